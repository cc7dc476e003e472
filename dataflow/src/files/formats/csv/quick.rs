//! The quick way to write a row that is shaped as the first was, and has nothing odd in it.

use serde::ser::{self, Impossible, Serialize, Serializer};

use super::cells::is_string;
use super::odd::{Odd, Result};
use super::quoting::{Quoting, passes_for_a_value};
use crate::files::formats::text::is_decimal;

/// Writes each cell with a delimiter after it.
pub(super) struct Quick<'a> {
    out: &'a mut Vec<u8>,
    quoting: &'a Quoting<'a>,
    /// The names of the cells to come, where they have one.
    keys: &'a [Option<&'static str>],
    /// Of the next cell.
    key: Option<&'static str>,
    is_string: bool,
    is_decimal: bool,
    is_in_some: bool,
}

impl<'a> Quick<'a> {
    /// Says whether it has written the row. If not, it may have added anything to `out`.
    #[inline]
    pub(super) fn write<T: Serialize + ?Sized>(
        record: &T,
        keys: &'a [Option<&'static str>],
        quoting: &'a Quoting<'a>,
        out: &'a mut Vec<u8>,
    ) -> bool {
        let least = out.len() + keys.len();
        let mut quick =
            Self { out, quoting, keys, key: None, is_string: false, is_decimal: false, is_in_some: false };
        let is_written = quick.value(record).is_ok() && quick.keys.is_empty() && quick.out.len() > least;
        quick.out.last_mut().into_iter().filter(|_| is_written).for_each(|last| *last = b'\n');
        is_written
    }

    #[inline(always)]
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        (self.is_string, self.is_decimal) = (is_string::<T>(), is_decimal(std::any::type_name::<T>()));
        value.serialize(self)
    }

    #[inline(always)]
    fn end_cell(&mut self) -> Result {
        self.out.push(self.quoting.syntax.delimiter);
        self.is_in_some = false;
        match (self.keys.split_off_first(), self.key.take()) {
            (Some(None), None) => Ok(()),
            (Some(Some(wanted)), Some(key)) if std::ptr::eq(*wanted, key) || *wanted == key => Ok(()),
            _ => Err(Odd),
        }
    }

    #[inline(always)]
    fn plain(&mut self, text: &str) -> Result {
        self.out.extend_from_slice(text.as_bytes());
        self.end_cell()
    }

    #[inline(always)]
    fn open(&mut self) -> Result<&mut Self> {
        if self.key.is_some() || self.is_in_some { Err(Odd) } else { Ok(self) }
    }
}

macro_rules! numbers {
    ($printer:ident: $($method:ident $number:ty $(where $is_usual:path)?),*) => {$(
        #[inline]
        fn $method(self, number: $number) -> Result {
            $(if !$is_usual(number) {
                return Err(Odd);
            })?
            self.plain($printer::Buffer::new().format(number))
        }
    )*};
}

macro_rules! odd {
    ($($method:ident$(<$value:ident>)?($($argument:ty),*) -> $outcome:ty;)*) => {$(
        fn $method$(<$value: Serialize + ?Sized>)?(self, $(_: $argument),*) -> Result<$outcome> {
            Err(Odd)
        }
    )*};
}

type Never = Impossible<(), Odd>;

impl Serializer for &mut Quick<'_> {
    type Ok = ();
    type Error = Odd;
    type SerializeSeq = Never;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Self;
    type SerializeStructVariant = Never;

    numbers!(itoa: serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64);
    numbers!(itoa: serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64);
    numbers!(zmij: serialize_f32 f32 where f32::is_finite, serialize_f64 f64 where f64::is_finite);

    odd! {
        serialize_char(char) -> ();
        serialize_bytes(&[u8]) -> ();
        serialize_unit() -> ();
        serialize_unit_struct(&'static str) -> ();
        serialize_newtype_variant<T>(&'static str, u32, &'static str, &T) -> ();
        serialize_seq(Option<usize>) -> Never;
        serialize_map(Option<usize>) -> Never;
        serialize_tuple_struct(&'static str, usize) -> Never;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Never;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Never;
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result {
        self.plain(if value { "true" } else { "false" })
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result {
        if self.is_decimal {
            return self.plain(text);
        }
        let must_quote = (!self.is_string || self.key.is_some()) && passes_for_a_value(text);
        match self.quoting.text(text, must_quote, self.out) {
            Ok(has_quotes) if !(text.is_empty() || has_quotes && text.contains(['\n', '\r'])) => {
                self.end_cell()
            }
            _ => Err(Odd),
        }
    }

    #[inline]
    fn serialize_none(self) -> Result {
        if self.is_in_some { Err(Odd) } else { self.end_cell() }
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        self.is_in_some = true;
        self.value(value)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        self.value(value)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self> {
        self.open()
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self> {
        self.open()
    }
}

impl ser::SerializeTuple for &mut Quick<'_> {
    type Ok = ();
    type Error = Odd;

    #[inline(always)]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.value(value)
    }

    fn end(self) -> Result {
        Ok(())
    }
}

impl ser::SerializeStruct for &mut Quick<'_> {
    type Ok = ();
    type Error = Odd;

    #[inline(always)]
    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result {
        self.key = Some(name);
        self.value(value)
    }

    fn skip_field(&mut self, _: &'static str) -> Result {
        Err(Odd)
    }

    fn end(self) -> Result {
        Ok(())
    }
}
