//! Finding the values that JSON writes as `null`, and that `null` is not read back as.

use std::fmt;

use serde::ser::{self, Serialize, Serializer};

use crate::files::formats::refusal::Refusal;

type Result<T = ()> = std::result::Result<T, Refusal>;

pub(super) fn check<T: Serialize + ?Sized>(value: &T) -> Result {
    value.serialize(Check { is_in_some: false })
}

struct Check {
    is_in_some: bool,
}

#[cold]
fn not_finite(number: impl fmt::Display) -> Refusal {
    Refusal(format!("JSON cannot hold the number {number}; write `None` or text in its place, or write CSV"))
}

macro_rules! always_held {
    ($($method:ident($($argument:ty),*))*) => {$(
        #[inline]
        fn $method(self, $(_: $argument),*) -> Result {
            Ok(())
        }
    )*};
}

macro_rules! opened {
    ($($method:ident($($argument:ty),*) $compound:ident)*) => {$(
        type $compound = Self;

        #[inline]
        fn $method(self, $(_: $argument),*) -> Result<Self> {
            Ok(self)
        }
    )*};
}

impl Serializer for Check {
    type Ok = ();
    type Error = Refusal;
    type SerializeMap = Entries;

    always_held! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_unit_variant(&'static str, u32, &'static str)
    }

    opened! {
        serialize_seq(Option<usize>) SerializeSeq
        serialize_tuple(usize) SerializeTuple
        serialize_tuple_struct(&'static str, usize) SerializeTupleStruct
        serialize_tuple_variant(&'static str, u32, &'static str, usize) SerializeTupleVariant
        serialize_struct(&'static str, usize) SerializeStruct
        serialize_struct_variant(&'static str, u32, &'static str, usize) SerializeStructVariant
    }

    #[inline]
    fn serialize_f32(self, number: f32) -> Result {
        self.serialize_f64(number.into())
    }

    #[inline]
    fn serialize_f64(self, number: f64) -> Result {
        if number.is_finite() { Ok(()) } else { Err(not_finite(number)) }
    }

    #[inline]
    fn serialize_none(self) -> Result {
        if !self.is_in_some {
            return Ok(());
        }
        Err(ser::Error::custom(
            "JSON cannot hold `Some(None)` or another `Some` of null, which would be read as `None`; use an enum",
        ))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(Self { is_in_some: true })
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        self.serialize_none()
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Result {
        check(value)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Entries> {
        Ok(Entries)
    }

    fn collect_str<T: fmt::Display + ?Sized>(self, _: &T) -> Result {
        Ok(())
    }
}

macro_rules! compound {
    ($($compound:ident $method:ident($($name:ident)?))*) => {$(
        impl ser::$compound for Check {
            type Ok = ();
            type Error = Refusal;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result {
                check(value)$(.map_err(|refusal| refusal.at(format_args!("field {:?}", $name))))?
            }

            #[inline]
            fn end(self) -> Result {
                Ok(())
            }
        }
    )*};
}

compound! {
    SerializeSeq serialize_element()
    SerializeTuple serialize_element()
    SerializeTupleStruct serialize_field()
    SerializeTupleVariant serialize_field()
    SerializeStruct serialize_field(name)
    SerializeStructVariant serialize_field(name)
}

struct Entries;

impl ser::SerializeMap for Entries {
    type Ok = ();
    type Error = Refusal;

    fn serialize_key<K: Serialize + ?Sized>(&mut self, _: &K) -> Result {
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        check(value)
    }

    fn serialize_entry<K: Serialize + ?Sized, T: Serialize + ?Sized>(
        &mut self,
        key: &K,
        value: &T,
    ) -> Result {
        let name = || serde_json::to_string(key).unwrap_or_default();
        check(value).map_err(|refusal| refusal.at(format_args!("field {}", name())))
    }

    fn end(self) -> Result {
        Ok(())
    }
}
