//! One row of a column, as a `serde` value.

use std::any::type_name;
use std::ops::Range;

use arrow_schema::DataType;
use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Error as _, Visitor};

use super::column::{Column, Members, Values};
use super::exact::Number;
use super::ticks::SECOND;
use crate::codec::without_modules;
use crate::files::formats::fault::{Fault, Result};
use crate::files::formats::names::{brief, columns_of};
use crate::files::formats::spellings::USUAL;
use crate::files::formats::text::{Text, visit_text};

/// How the structs of one file find their columns.
pub(super) struct Matching {
    pub(super) may_lack: Vec<String>,
    /// Whether they are given their fields in order, which is faster. A hand-written `Deserialize`
    /// may not take that.
    pub(super) is_in_order: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'de> {
    pub(super) column: &'de Column,
    pub(super) row: usize,
    pub(super) matching: &'de Matching,
}

impl<'de> Cell<'de> {
    #[inline(always)]
    pub(super) fn read<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self).map_err(|fault| self.explain(fault, type_name::<S::Value>()))
    }

    /// Names the innermost column that a fault is about.
    #[cold]
    fn explain(self, fault: Fault, wanted: &str) -> Fault {
        if fault.column().is_some() {
            return fault;
        }
        let Column { path, data_type, .. } = self.column;
        let value =
            self.column.text(self.row).map(|text| format!(" has {} and", brief([text]))).unwrap_or_default();
        let (found, wanted) = (data_type.to_string().replace("View", ""), without_modules(wanted));
        Fault::custom(format_args!(
            "column {path:?}{value} is {found:.200}, but is read as {wanted}: {fault}"
        ))
        .in_column(0)
    }

    #[cold]
    fn refusal(self) -> Fault {
        Fault::custom(match self.column.values {
            _ if self.column.is_null(self.row) => "it has a null; use an `Option`",
            Values::Ticks(..) if self.column.text(self.row).is_none() => "its value is out of range",
            Values::Ticks(..) => {
                "read it as a date or a time of `chrono` or `jiff`, a `SystemTime`, a `Duration` or text"
            }
            _ => "that would change the value",
        })
    }

    /// A number or a `bool` that the column does not hold as it is. Only a folder's name is parsed.
    #[inline(never)]
    fn converted<T: de::DeserializeOwned>(
        column: &'de Column,
        row: usize,
        matching: &'de Matching,
        convert: impl FnOnce(Number) -> Option<T>,
    ) -> Result<T> {
        let cell = Self { column, row, matching };
        match cell.values() {
            _ if let Some(number) = column.number(row).and_then(convert) => Ok(number),
            Values::Folder(texts) => T::deserialize(&mut Text::new(texts.value(row), &USUAL)),
            _ => Err(cell.refusal()),
        }
    }

    #[inline(never)]
    fn odd_text<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.values() {
            Values::Bytes(values) => visitor.visit_borrowed_bytes(values.value(self.row)),
            Values::Folder(_) | Values::Ticks(..) | Values::Decimal(..)
                if let Some(text) = self.column.text(self.row) =>
            {
                visit_text(&text, &USUAL, visitor)
            }
            _ => Err(self.refusal()),
        }
    }

    #[inline(always)]
    fn values(self) -> &'de Values {
        if self.column.is_null(self.row) { &Values::Nothing } else { &self.column.values }
    }

    #[inline(always)]
    fn with(self, column: &'de Column, row: usize) -> Self {
        Self { column, row, ..self }
    }

    fn visit_all<V: Visitor<'de>>(
        self,
        cells: impl ExactSizeIterator<Item = Self>,
        visitor: V,
    ) -> Result<V::Value> {
        let mut cells = InOrder(cells);
        let value = visitor.visit_seq(&mut cells)?;
        // A row may have columns that a tuple does not want.
        let is_whole = cells.0.len() == 0 || self.column.path.is_empty();
        if is_whole { Ok(value) } else { Err(Fault::custom("it has more values than that")) }
    }

    #[cold]
    fn plan(self, members: &Members, fields: &[&str]) -> Result<Vec<Option<usize>>> {
        columns_of(&members.names, fields, &self.matching.may_lack).map_err(Fault::custom)
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident: $usual:ident $quick:expr, $convert:expr;)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let usual = if let Values::$usual(numbers) = self.values() { numbers.get(self.row).copied().and_then($quick) } else { None };
            visitor.$visit(match usual { Some(number) => number, None => Self::converted(self.column, self.row, self.matching, $convert)? })
        }
    )*};
    ($($method:ident $visit:ident),*) => {
        numbers! { $($method $visit: Signed narrowed, |number| narrowed(number.scaled(0)?);)* }
    };
}

#[inline(always)]
fn narrowed<N>(number: impl TryInto<N>) -> Option<N> {
    number.try_into().ok()
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = Fault;

    numbers! {
        deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32, deserialize_i64 visit_i64,
        deserialize_u8 visit_u8, deserialize_u16 visit_u16, deserialize_u32 visit_u32, deserialize_u64 visit_u64,
        deserialize_i128 visit_i128, deserialize_u128 visit_u128
    }

    numbers! {
        deserialize_f32 visit_f32: Float |number| Number::Float(number).to_f32(), Number::to_f32;
        deserialize_f64 visit_f64: Float Some, Number::to_f64;
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.values() {
            Values::Bool(values) => visitor.visit_bool(values.value(self.row)),
            _ => visitor.visit_bool(Self::converted(self.column, self.row, self.matching, |_| None)?),
        }
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.values() {
            Values::Text(texts) => Text::new(texts.value(self.row), &USUAL).deserialize_str(visitor),
            _ => self.odd_text(visitor),
        }
    }

    #[inline(always)]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.column.is_null(self.row) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &self.column.values {
            _ if self.column.is_null(self.row) => visitor.visit_unit(),
            Values::Bool(values) => visitor.visit_bool(values.value(self.row)),
            Values::Signed(numbers) => visitor.visit_i64(numbers[self.row]),
            Values::Unsigned(numbers) => visitor.visit_u64(numbers[self.row]),
            Values::Float(numbers) if self.column.data_type == DataType::Float64 => {
                visitor.visit_f64(numbers[self.row])
            }
            Values::Float(numbers) => visitor.visit_f32(numbers[self.row] as f32),
            Values::List(..) if !matches!(self.column.data_type, DataType::Map(..)) => {
                self.deserialize_seq(visitor)
            }
            Values::List(..) | Values::Struct(_) => self.deserialize_map(visitor),
            Values::Nothing => Err(Fault::custom("no field can hold that type; read `Batches`")),
            _ => self.deserialize_str(visitor),
        }
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.values() {
            Values::List(starts, items) => self.visit_all(
                (starts[self.row]..starts[self.row + 1]).map(|row| self.with(items, row)),
                visitor,
            ),
            Values::Struct(members) => {
                self.visit_all(members.columns.iter().map(|column| self.with(column, self.row)), visitor)
            }
            Values::Bytes(values) => {
                SeqDeserializer::new(values.value(self.row).iter().copied()).deserialize_any(visitor)
            }
            _ => Err(self.refusal()),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.values() {
            Values::Struct(Members { names, columns, .. }) => {
                let entries =
                    names.iter().zip(columns).map(|(name, column)| (&**name, self.with(column, self.row)));
                visitor.visit_map(ByName { entries, value: None })
            }
            Values::List(starts, entries)
                if let Values::Struct(members) = &entries.values
                    && let [keys, values] = &members.columns[..] =>
            {
                visitor.visit_map(Entries {
                    keys: self.with(keys, 0),
                    values,
                    rows: starts[self.row]..starts[self.row + 1],
                })
            }
            _ => Err(self.refusal()),
        }
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let members = match (self.values(), name, &self.column.data_type) {
            (Values::Struct(members), ..) => members,
            (Values::Ticks(counts, tick), "SystemTime", DataType::Timestamp(_, Some(_)))
            | (Values::Ticks(counts, tick), "Duration", DataType::Duration(_)) => {
                let nanoseconds = i128::from(counts[self.row]) * tick;
                let parts = [nanoseconds.div_euclid(SECOND) as i64, nanoseconds.rem_euclid(SECOND) as i64];
                return visitor.visit_seq(SeqDeserializer::new(parts.into_iter()));
            }
            _ => return self.deserialize_map(visitor),
        };
        let other;
        let plan = match members.plan.get() {
            Some((planned, plan)) if std::ptr::eq(*planned, fields) => plan,
            _ => {
                other = self.plan(members, fields)?;
                members.plan.get_or_init(|| (fields, other.clone()));
                &other
            }
        };
        if self.matching.is_in_order {
            let mut plan = plan.iter();
            let value = visitor.visit_seq(Planned { row: self, members, plan: &mut plan })?;
            return if plan.len() == 0 { Ok(value) } else { Err(Fault::custom("it has aliases")) };
        }
        let found = fields
            .iter()
            .zip(plan)
            .filter_map(|(&field, &at)| Some((field, self.with(&members.columns[at?], self.row))));
        visitor.visit_map(ByName { entries: found, value: None }).map_err(|fault| match fault.column() {
            Some(_) => fault,
            None => Fault::custom(format_args!("{fault}; the columns are {}", brief(&members.names))),
        })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.values() {
            Values::Text(texts) | Values::Folder(texts) => {
                Text::new(texts.value(self.row), &USUAL).deserialize_enum(name, variants, visitor)
            }
            _ => Err(self.refusal()),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { char bytes byte_buf unit unit_struct identifier }
}

struct InOrder<I>(I);

impl<'de, I: ExactSizeIterator<Item = Cell<'de>>> de::SeqAccess<'de> for InOrder<I> {
    type Error = Fault;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.0.next().map(|cell| cell.read(seed)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

struct Planned<'p, 'a, 'de> {
    row: Cell<'de>,
    members: &'de Members,
    plan: &'p mut std::slice::Iter<'a, Option<usize>>,
}

impl<'de> de::SeqAccess<'de> for Planned<'_, '_, 'de> {
    type Error = Fault;

    #[inline(always)]
    fn next_element<T: de::Deserialize<'de>>(&mut self) -> Result<Option<T>> {
        self.next_element_seed(std::marker::PhantomData)
    }

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(&Some(at)) = self.plan.next() else { return Err(Fault::custom("a field has no column")) };
        seed.deserialize(self.row.with(&self.members.columns[at], self.row.row)).map(Some)
    }
}

struct ByName<'de, I> {
    entries: I,
    value: Option<Cell<'de>>,
}

impl<'de, I: Iterator<Item = (&'de str, Cell<'de>)>> de::MapAccess<'de> for ByName<'de, I> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((name, value)) = self.entries.next() else { return Ok(None) };
        self.value = Some(value);
        seed.deserialize(&mut Text::new(name, &USUAL)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.value.take().ok_or_else(|| Fault::custom("a value has no key"))?.read(seed)
    }
}

struct Entries<'de> {
    /// At the row of the last key.
    keys: Cell<'de>,
    values: &'de Column,
    rows: Range<usize>,
}

impl<'de> de::MapAccess<'de> for Entries<'de> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(row) = self.rows.next() else { return Ok(None) };
        self.keys.row = row;
        self.keys.read(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.keys.with(self.values, self.keys.row).read(seed)
    }
}
