//! One field, or the name of a column, as a `serde` value.

use std::fmt;

use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};

use super::fault::{Cause, Fault, Result};

pub(super) struct Text<'de> {
    text: &'de str,
    /// Whether it was read as the name of a struct's field, and not as a map's key.
    pub(super) is_field_name: bool,
}

impl<'de> Text<'de> {
    #[inline]
    pub(super) fn new(text: &'de str) -> Self {
        Self { text, is_field_name: false }
    }
}

#[cold]
fn bad_number(cause: impl fmt::Display) -> Fault {
    Cause::Number(cause.to_string()).into()
}

macro_rules! integers {
    ($($method:ident $visit:ident $number:ty),*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let number = match self.text.strip_prefix("0x") {
                Some(digits) => <$number>::from_str_radix(digits, 16),
                None => self.text.parse(),
            };
            visitor.$visit(number.map_err(bad_number)?)
        }
    )*};
}

macro_rules! parsed {
    ($($method:ident $visit:ident $fault:path),*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.text.parse().map_err($fault)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Text<'de> {
    type Error = Fault;

    integers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128
    }

    parsed! {
        deserialize_f32 visit_f32 bad_number, deserialize_f64 visit_f64 bad_number,
        deserialize_bool visit_bool Fault::custom, deserialize_char visit_char Fault::custom
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.is_field_name = true;
        visitor.visit_borrowed_str(self.text)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.text)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_bytes(self.text.as_bytes())
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_byte_buf(self.text.into())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(self.text.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        option unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
