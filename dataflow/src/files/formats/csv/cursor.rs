//! One attempt to read a row as a `serde` value.

use std::any::type_name;

use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

use super::guess::{Guess, Look};
use super::row::Row;
use super::syntax::Field;
use crate::files::formats::fault::{Cause, Fault, Result};
use crate::files::formats::names::numbered;
use crate::files::formats::seen::Seen;
use crate::files::formats::spellings::{Spellings, null_bit};
use crate::files::formats::text::{Text, is_decimal, visit_decimal};

/// What the record's type makes of an empty field in one column. `serde` tells only when it is
/// tried, so that is learned, and the row is read again.
#[derive(Clone, Copy, Default)]
pub(super) struct Empty {
    pub(super) omission: Omission,
    /// Whether `""` is `None`, as it is for an optional number.
    pub(super) is_none_in_quotes: bool,
    /// Whether it is a struct's string, to which `""` is text even in a row of nothing else.
    is_string: bool,
    /// The [spellings of nothing](null_bit) that its `Option` cannot hold as a value.
    nulls: u16,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Omission {
    #[default]
    Untried,
    /// The struct does not get the field, and so takes its default.
    Omitted,
    /// It has no default.
    Needed,
}

/// From the reading that gives back what a sink wrote, to those that other files may need.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    Exact,
    /// Quotes do not make text of a number, and an empty field is text.
    Loose,
    /// Nor is any field left out.
    Whole,
}

/// How a struct's fields find their columns.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Matching {
    #[default]
    InOrder,
    ByName,
    /// The program has named the columns, and a sink fills those from a tuple in order, whatever
    /// structs are in it.
    OutermostByName,
}

/// Columns that were read as a map, as a struct with `flatten` or an enum with `tag` also is.
#[derive(Clone, Copy)]
pub(super) struct Map {
    pub(super) first_column: usize,
    /// Whether its keys are, or may be, the names of fields.
    pub(super) has_fields: bool,
}

pub(super) struct Cursor<'a, 'de> {
    row: Row<'de>,
    spellings: &'de Spellings,
    empties: &'a mut [Empty],
    /// Empty until the type has rejected one.
    guesses: &'a mut [Guess],
    matching: Matching,
    reading: Reading,
    column: usize,
    is_nested: bool,
    /// Whether a struct has begun that has said what its fields are.
    is_in_struct: bool,
    /// Whether the next field is the whole of a struct's field.
    may_omit: bool,
    /// Whether the outcome is void, because `empties` has changed.
    pub(super) has_learned: bool,
    pub(super) map: Option<Map>,
}

impl<'a, 'de> Cursor<'a, 'de> {
    #[inline]
    pub(super) fn new(
        row: Row<'de>,
        spellings: &'de Spellings,
        empties: &'a mut [Empty],
        guesses: &'a mut [Guess],
        matching: Matching,
        reading: Reading,
    ) -> Self {
        let (column, is_nested, may_omit, has_learned) = (0, false, false, false);
        Self {
            row,
            spellings,
            empties,
            guesses,
            matching,
            reading,
            column,
            is_nested,
            is_in_struct: false,
            may_omit,
            has_learned,
            map: None,
        }
    }

    /// Reads one column as a field, unless a struct is to take its default. It fails unless that is
    /// all there is to it.
    #[inline]
    pub(super) fn read_one<S: DeserializeSeed<'de>>(
        row: Row<'de>,
        spellings: &'de Spellings,
        empties: &'a mut [Empty],
        column: usize,
        is_in_struct: bool,
        seed: S,
    ) -> Result<Option<S::Value>> {
        let cursor = Self::new(row, spellings, empties, &mut [], Matching::InOrder, Reading::Exact);
        let mut cursor = Self { column, is_nested: true, is_in_struct, may_omit: is_in_struct, ..cursor };
        if is_in_struct && cursor.is_omitted() {
            return Ok(None);
        }
        let value = seed.deserialize(&mut cursor)?;
        if cursor.has_learned || cursor.column != column + 1 {
            Err(Cause::TooFew.into())
        } else {
            Ok(Some(value))
        }
    }

    /// The column that was left out, and that `fault` says the struct needs.
    pub(super) fn needed_for(&self, fault: &Fault) -> Option<usize> {
        let is_omitted =
            |&at: &usize| self.empties.get(at).is_some_and(|it| it.omission == Omission::Omitted);
        match fault.cause() {
            Cause::Missing(field) => {
                (0..self.empties.len()).filter(is_omitted).find(|&at| self.row.names[at] == *field)
            }
            Cause::Short(_) => self.column.checked_sub(1).filter(is_omitted),
            _ => None,
        }
    }

    #[inline]
    fn peek(&self) -> Result<&'de str> {
        self.row.field(self.column).ok_or_else(|| Cause::TooFew.into())
    }

    #[inline]
    fn is_at_end(&self) -> bool {
        self.column >= self.empties.len()
    }

    /// Whether the next field is empty and has no quotes, or is in a row of only `""`.
    #[inline]
    fn has_no_value(&self) -> bool {
        let is_quoted_empty = |field: &Field| field.is_quoted && field.range.is_empty();
        self.row.field(self.column) == Some("")
            && (!self.row.is_quoted(self.column) || self.row.fields.iter().all(is_quoted_empty))
    }

    #[inline]
    fn is_omitted(&self) -> bool {
        let empty = &self.empties[self.column];
        empty.omission == Omission::Omitted
            && self.reading != Reading::Whole
            && self.has_no_value()
            && !(empty.is_string && self.row.is_quoted(self.column))
    }

    fn is_by_name(&self) -> bool {
        self.matching != Matching::InOrder
    }

    #[inline]
    fn take(&mut self) -> Result<&'de str> {
        let text = self.peek()?;
        if text.is_empty()
            && self.may_omit
            && self.empties[self.column].omission == Omission::Untried
            && self.has_no_value()
        {
            (self.empties[self.column].omission, self.has_learned) = (Omission::Omitted, true);
        }
        self.column += 1;
        Ok(text)
    }

    #[inline]
    fn value<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let column = self.column;
        seed.deserialize(&mut *self).map_err(|fault| fault.in_column(column))
    }

    #[inline]
    fn in_order<V: Visitor<'de>>(&mut self, visitor: V, of: Sequence) -> Result<V::Value> {
        self.is_nested = true;
        visitor.visit_seq(InOrder { cursor: self, of })
    }

    #[inline]
    fn named<V: Visitor<'de>>(&mut self, visitor: V, end: usize) -> Result<V::Value> {
        self.is_nested = true;
        visitor.visit_map(ByName { cursor: self, end })
    }
}

macro_rules! from_text {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            Text::new(self.take()?, self.spellings).$method(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Cursor<'_, 'de> {
    type Error = Fault;

    from_text! {
        deserialize_bool deserialize_char deserialize_f32 deserialize_f64 deserialize_identifier
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_bytes deserialize_byte_buf
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let text = self.take()?;
        if text.is_empty() && self.is_in_struct {
            self.empties[self.column - 1].is_string = true;
        }
        Text::new(text, self.spellings).deserialize_str(visitor)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if is_decimal(type_name::<V::Value>()) {
            return visit_decimal(self.take()?, self.spellings, visitor);
        } else if !self.is_nested {
            if self.is_by_name() && self.row.columns().enumerate().any(|(at, name)| name != numbered(at)) {
                return self.deserialize_map(visitor);
            } else if self.empties.len() > 1 {
                return self.deserialize_seq(visitor);
            }
        }
        let (column, has_no_value, text) = (self.column, self.has_no_value(), self.take()?);
        let (guess, is_quoted) = (self.guesses.get_mut(column), self.row.is_quoted(column));
        let seen = match (guess.as_ref().map_or(Look::Guessed, |guess| guess.look), self.reading) {
            (Look::Parsed, _) => Seen::lenient(text),
            (Look::Text, _) => Seen::text(text),
            (_, Reading::Exact) if has_no_value => Seen::Nothing,
            (_, Reading::Exact) if is_quoted => Seen::text(text),
            _ => Seen::exact(text, self.spellings),
        };
        if let Some(guess) = guess {
            (guess.seen, guess.is_quoted) = (Some(seen), is_quoted && self.reading == Reading::Exact);
        }
        seen.show(text, visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let (column, text) = (self.column, self.peek()?);
        let (null, empty) = (null_bit(text), self.empties[column]);
        if empty.nulls & null != 0 || (text.is_empty() && (self.has_no_value() || empty.is_none_in_quotes)) {
            self.column += 1;
            return visitor.visit_none();
        }
        visitor.visit_some(&mut *self).inspect_err(|_| {
            if text.is_empty() {
                (self.empties[column].is_none_in_quotes, self.has_learned) = (true, true);
            } else if null != 0 && self.column == column + 1 {
                (self.empties[column].nulls, self.has_learned) = (empty.nulls | null, true);
            }
        })
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.column += 1;
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.in_order(visitor, Sequence::List)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, size: usize, visitor: V) -> Result<V::Value> {
        self.in_order(visitor, Sequence::Tuple(size))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        size: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_tuple(size, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is_by_name() {
            self.map = Some(Map { first_column: self.column, has_fields: false });
            self.named(visitor, self.empties.len())
        } else {
            self.deserialize_seq(visitor)
        }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let (start, width, names) = (self.column, self.empties.len(), self.row.names);
        // In a tuple, it has the next columns that are named as its fields.
        let is_own =
            |at: usize| fields.contains(&&*names[at]) && (start..at).all(|it| names[it] != names[at]);
        self.is_in_struct = true;
        let end = match (self.matching, self.is_nested) {
            (Matching::InOrder, _) | (Matching::OutermostByName, true) => start,
            (_, false) => width,
            (Matching::ByName, true) => (start..width).find(|&at| !is_own(at)).unwrap_or(width),
        };
        if end > start { self.named(visitor, end) } else { self.in_order(visitor, Sequence::Struct) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        Text::new(self.take()?, self.spellings).deserialize_enum(name, variants, visitor)
    }
}

enum Sequence {
    List,
    /// With this many elements to come.
    Tuple(usize),
    Struct,
}

struct InOrder<'c, 'a, 'de> {
    cursor: &'c mut Cursor<'a, 'de>,
    of: Sequence,
}

impl<'de> de::SeqAccess<'de> for InOrder<'_, '_, 'de> {
    type Error = Fault;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        match &mut self.of {
            Sequence::Tuple(0) => return Ok(None),
            // The last may be a list with no fields.
            Sequence::Tuple(left) => *left -= 1,
            _ if self.cursor.is_at_end() => return Ok(None),
            Sequence::Struct if self.cursor.is_omitted() => {
                self.cursor.column += 1;
                return Ok(None);
            }
            Sequence::Struct | Sequence::List => {}
        }
        self.cursor.may_omit = matches!(self.of, Sequence::Struct);
        self.cursor.value(seed).map(Some)
    }
}

struct ByName<'c, 'a, 'de> {
    cursor: &'c mut Cursor<'a, 'de>,
    end: usize,
}

impl<'de> de::MapAccess<'de> for ByName<'_, '_, 'de> {
    type Error = Fault;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let cursor = &mut *self.cursor;
        while cursor.column < self.end && cursor.is_omitted() {
            cursor.column += 1;
        }
        if cursor.column >= self.end {
            return Ok(None);
        }
        let mut name = Text::new(&cursor.row.names[cursor.column], cursor.spellings);
        let key = seed.deserialize(&mut name)?;
        cursor.may_omit = name.is_field_name;
        if let Some(map) = &mut cursor.map {
            map.has_fields = name.is_field_name;
        }
        Ok(Some(key))
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.cursor.value(seed)
    }
}
