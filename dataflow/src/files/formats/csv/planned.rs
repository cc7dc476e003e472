//! The quick way to read a struct or a tuple, for which each field's column is known.
//!
//! All here is small and is passed by value, so that a whole row compiles to one function that keeps
//! its fields in registers.

use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IntoDeserializer, SeqAccess, Visitor};

use super::cursor::{Cursor, Empty};
use super::odd::{Odd, Result};
use super::row::Row;
use crate::files::formats::digits::{fraction, natural};
use crate::files::formats::spellings::{Spellings, may_start_null, null_bit, truth};
use crate::files::formats::text::{Text, is_decimal, visit_decimal, visit_text};
use crate::files::formats::times::TimeKind;

pub(super) struct Planned<'a, 'de> {
    pub(super) row: Row<'de>,
    pub(super) spellings: &'de Spellings,
    pub(super) empties: &'a mut [Empty],
    pub(super) columns: &'a [usize],
    pub(super) is_struct: bool,
}

impl<'de> Planned<'_, 'de> {
    #[inline(never)]
    fn maybe_missing<S: DeserializeSeed<'de>>(&mut self, column: usize, seed: S) -> Result<Option<S::Value>> {
        Cursor::read_one(self.row, self.spellings, self.empties, column, self.is_struct, seed)
            .map_err(|_| Odd)
    }
}

impl<'de> Deserializer<'de> for &mut Planned<'_, 'de> {
    type Error = Odd;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(Fields {
            row: self.row,
            spellings: self.spellings,
            columns: self.columns,
            planned: self,
        })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

struct Fields<'p, 'a, 'de> {
    row: Row<'de>,
    spellings: &'de Spellings,
    /// Those that are left.
    columns: &'a [usize],
    planned: &'p mut Planned<'a, 'de>,
}

impl<'de> SeqAccess<'de> for Fields<'_, '_, 'de> {
    type Error = Odd;

    #[inline(always)]
    fn next_element<T: Deserialize<'de>>(&mut self) -> Result<Option<T>> {
        self.next_element_seed(PhantomData)
    }

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let &column = self.columns.split_off_first().ok_or(Odd)?;
        let place = &self.row.fields.get(column).ok_or(Odd)?.range;
        let (before, _) = self.row.text.split_at_checked(place.end).ok_or(Odd)?;
        let (_, text) = before.split_at_checked(place.start).ok_or(Odd)?;
        if text.as_bytes().first().is_none_or(|&first| may_start_null(first) && null_bit(text) != 0) {
            return self.planned.maybe_missing(column, seed);
        }
        seed.deserialize(Plain { text, window: before.as_bytes().last_chunk(), spellings: self.spellings })
            .map(Some)
    }
}

/// A field that is not empty.
#[derive(Clone, Copy)]
struct Plain<'de> {
    text: &'de str,
    /// The bytes that it ends, if there are so many.
    window: Option<&'de [u8; 16]>,
    spellings: &'de Spellings,
}

#[inline(never)]
fn in_any_spelling<N: for<'de> Deserialize<'de>>(text: &str, spellings: &Spellings) -> Option<N> {
    N::deserialize(&mut Text::new(text, spellings)).ok()
}

#[inline(never)]
fn integer<N: TryFrom<i64> + for<'de> Deserialize<'de>>(
    text: &str,
    window: Option<&[u8; 16]>,
    spellings: &Spellings,
) -> Option<N> {
    let is_negative = text.starts_with('-');
    let number = window.and_then(|window| natural(window, text.len() - usize::from(is_negative)));
    let number = number.and_then(|number| N::try_from(if is_negative { -number } else { number }).ok());
    number.or_else(|| in_any_spelling(text, spellings))
}

#[inline(never)]
fn float(text: &str, window: Option<&[u8; 16]>, spellings: &Spellings) -> Option<f64> {
    let is_negative = text.starts_with('-');
    match window
        .filter(|_| !spellings.has_decimal_comma)
        .and_then(|window| fraction(window, text.len() - usize::from(is_negative)))
    {
        Some(number) => Some(f64::from_bits(number.to_bits() | u64::from(is_negative) << 63)),
        None => in_any_spelling(text, spellings),
    }
}

macro_rules! numbers {
    ($parse:ident: $($method:ident $visit:ident),*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit($parse(self.text, self.window, self.spellings).ok_or(Odd)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Plain<'de> {
    type Error = Odd;

    numbers!(integer: deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32, deserialize_i64 visit_i64);
    numbers!(integer: deserialize_u8 visit_u8, deserialize_u16 visit_u16, deserialize_u32 visit_u32, deserialize_u64 visit_u64);
    numbers!(float: deserialize_f64 visit_f64);

    #[inline(always)]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_f32(in_any_spelling(self.text, self.spellings).ok_or(Odd)?)
    }

    #[inline(always)]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(truth(self.text).ok_or(Odd)?)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_char(char::from_str(self.text).or(Err(Odd))?)
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match TimeKind::of::<V::Value>() {
            Some(_) => visit_text(self.text, self.spellings, visitor).or(Err(Odd)),
            None => visitor.visit_borrowed_str(self.text),
        }
    }

    #[inline(always)]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    #[inline(always)]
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

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if is_decimal(std::any::type_name::<V::Value>()) {
            visit_decimal(self.text, self.spellings, visitor).or(Err(Odd))
        } else {
            Err(Odd)
        }
    }

    serde::forward_to_deserialize_any! {
        bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
