//! From a `serde` value to tokens.

use std::any::type_name;

use serde::ser::{self, Serialize, Serializer};

use super::output::Output;
use super::token::{Fault, Tag};

type Written = Result<(), Fault>;

/// Writes `value`, and gives back the output.
#[inline]
pub(super) fn write<T: Serialize, O: Output>(value: &T, out: O) -> Result<O, Fault> {
    let mut encoder = Encoder(out);
    value.serialize(&mut encoder).map(|()| encoder.0)
}

struct Encoder<O>(O);

impl<O: Output> Encoder<O> {
    #[inline(always)]
    fn tag(&mut self, tag: Tag) -> Written {
        self.token(tag, &[])
    }

    #[inline(always)]
    fn token(&mut self, tag: Tag, payload: &[u8]) -> Written {
        self.0.put(&[tag as u8], payload)
    }

    #[inline(always)]
    fn framed(&mut self, tag: Tag, bytes: &[u8]) -> Written {
        if bytes.len() < 0x80 {
            return self.0.put(&[tag as u8, bytes.len() as u8], bytes);
        }
        self.tag(tag)?;
        self.after_length(bytes)
    }

    #[inline(always)]
    fn after_length(&mut self, bytes: &[u8]) -> Written {
        let mut length = bytes.len();
        while length >= 0x80 {
            self.0.put(&[length as u8 | 0x80], &[])?;
            length >>= 7;
        }
        self.0.put(&[length as u8], bytes)
    }

    #[inline(always)]
    fn variant(&mut self, tag: Tag, index: u32, name: &str) -> Written {
        self.token(tag, &index.to_le_bytes())?;
        self.after_length(name.as_bytes())
    }

    #[inline(always)]
    fn collection(&mut self, tag: Tag, length: Option<usize>) -> Result<&mut Self, Fault> {
        let hint = length.and_then(|length| u32::try_from(length).ok()).unwrap_or(0);
        self.token(tag, &hint.to_le_bytes()).map(|()| self)
    }
}

/// `serde` shows a set as a sequence, so only its type says that the order means nothing.
#[inline(always)]
fn is_set<I>() -> bool {
    let name = type_name::<I>();
    name.starts_with("&std::collections::hash::set::HashSet<")
        || name.starts_with("&hashbrown::set::HashSet<")
        || name.starts_with("&indexmap::set::IndexSet<")
}

macro_rules! numbers {
    ($($method:ident: $type:ty => $tag:ident),*) => {$(
        #[inline]
        fn $method(self, number: $type) -> Written {
            self.token(Tag::$tag, &number.to_le_bytes())
        }
    )*};
}

// It stays "human readable", because `serde` reads flattened and untagged values back as such.
impl<O: Output> Serializer for &mut Encoder<O> {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers! {
        serialize_i8: i8 => I8, serialize_i16: i16 => I16, serialize_i32: i32 => I32,
        serialize_i64: i64 => I64, serialize_i128: i128 => I128,
        serialize_u8: u8 => U8, serialize_u16: u16 => U16, serialize_u32: u32 => U32,
        serialize_u64: u64 => U64, serialize_u128: u128 => U128,
        serialize_f32: f32 => F32, serialize_f64: f64 => F64
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Written {
        self.token(Tag::Bool, &[value.into()])
    }

    #[inline]
    fn serialize_char(self, value: char) -> Written {
        self.token(Tag::Char, &u32::from(value).to_le_bytes())
    }

    #[inline(always)]
    fn serialize_str(self, text: &str) -> Written {
        self.framed(Tag::Text, text.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Written {
        self.framed(Tag::Bytes, bytes)
    }

    #[inline]
    fn serialize_none(self) -> Written {
        self.tag(Tag::None)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        self.tag(Tag::Some)?;
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Written {
        self.tag(Tag::Unit)
    }

    #[inline]
    fn serialize_unit_struct(self, _: &'static str) -> Written {
        self.serialize_unit()
    }

    #[inline(always)]
    fn serialize_unit_variant(self, _: &'static str, index: u32, name: &'static str) -> Written {
        self.variant(Tag::UnitVariant, index, name)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Written {
        value.serialize(self)
    }

    #[inline(always)]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        index: u32,
        name: &'static str,
        value: &T,
    ) -> Written {
        self.variant(Tag::Variant, index, name)?;
        value.serialize(self)
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Self, Fault> {
        self.collection(Tag::List, length)
    }

    #[inline]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Written {
        let mut items = items.into_iter();
        self.collection(if is_set::<I>() { Tag::Set } else { Tag::List }, Some(items.size_hint().0))?;
        items.try_for_each(|item| item.serialize(&mut *self))?;
        self.tag(Tag::End)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, Fault> {
        self.tag(Tag::Tuple).map(|()| self)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, length: usize) -> Result<Self, Fault> {
        self.serialize_tuple(length)
    }

    #[inline(always)]
    fn serialize_tuple_variant(
        self,
        _: &'static str,
        index: u32,
        name: &'static str,
        length: usize,
    ) -> Result<Self, Fault> {
        self.variant(Tag::Variant, index, name)?;
        self.serialize_tuple(length)
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Self, Fault> {
        self.collection(Tag::Map, length)
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, length: usize) -> Result<Self, Fault> {
        self.token(Tag::Struct, &[length as u8]).map(|()| self)
    }

    #[inline(always)]
    fn serialize_struct_variant(
        self,
        _: &'static str,
        index: u32,
        name: &'static str,
        length: usize,
    ) -> Result<Self, Fault> {
        self.variant(Tag::Variant, index, name)?;
        self.serialize_struct(name, length)
    }
}

macro_rules! unnamed {
    ($($trait:ident: $($method:ident),+;)*) => {$(
        impl<O: Output> ser::$trait for &mut Encoder<O> {
            type Ok = ();
            type Error = Fault;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
                    value.serialize(&mut **self)
                }
            )+

            #[inline]
            fn end(self) -> Written {
                self.tag(Tag::End)
            }
        }
    )*};
}

unnamed! {
    SerializeSeq: serialize_element;
    SerializeTuple: serialize_element;
    SerializeTupleStruct: serialize_field;
    SerializeTupleVariant: serialize_field;
    SerializeMap: serialize_key, serialize_value;
}

macro_rules! named {
    ($($trait:ident),*) => {$(
        impl<O: Output> ser::$trait for &mut Encoder<O> {
            type Ok = ();
            type Error = Fault;

            #[inline(always)]
            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Written {
                self.serialize_str(name)?;
                value.serialize(&mut **self)
            }

            #[inline]
            fn skip_field(&mut self, name: &'static str) -> Written {
                self.serialize_str(name)?;
                self.tag(Tag::Absent)
            }

            #[inline]
            fn end(self) -> Written {
                self.tag(Tag::End)
            }
        }
    )*};
}

named!(SerializeStruct, SerializeStructVariant);
