//! Rows as `serde` types.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::discriminant;

use hashbrown::HashMap;
use serde::de::value::{Error as Stop, MapDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};

use super::Row;
use super::cursor::{Cursor, Empty, Map, Matching, Omission, Reading};
use super::fault::{Cause, Fault};
use super::guess::{self, Guess};
use super::header::{Header, brief};
use super::spelling::missed_field;
use super::syntax::Field;
use super::table::Table;
use crate::{Error, Result};

/// The names of the fields of `T`, if it is a struct.
pub(super) fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut names: &[&str] = &[];
    // It always fails, once it has seen the names.
    drop(T::deserialize(NameTaker(&mut names)));
    names
}

struct NameTaker<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for NameTaker<'_> {
    type Error = Stop;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Stop> {
        Err(Stop::custom("it has no data"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// Whether `T` is a struct with at least `count` fields. Its names do not tell, since aliases are
/// among them.
fn has_fields<T: DeserializeOwned>(count: usize) -> bool {
    let mut is_read = false;
    let last = count.checked_sub(1).map(|last| (last as u64, ValueTaker(&mut is_read)));
    drop(T::deserialize(MapDeserializer::<_, Stop>::new(last.into_iter())));
    is_read
}

/// Notes that a struct wants a value, which it does not for a field that it lacks.
struct ValueTaker<'a>(&'a mut bool);

impl IntoDeserializer<'_> for ValueTaker<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for ValueTaker<'_> {
    type Error = Stop;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        *self.0 = true;
        self.deserialize_ignored_any(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Stop> {
        Err(Stop::custom("it has no data"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier
    }
}

/// The header's names, with those that mean one of `fields` spelled as it is.
fn respell(header: &Header, fields: &[&str]) -> Result<csv::StringRecord> {
    let mut names: Vec<_> = header.names.iter().collect();
    for field in fields {
        if let Some(column) = header.column(field)?.filter(|&column| !fields.contains(&names[column])) {
            names[column] = field;
        }
    }
    Ok(names.into())
}

/// How the rows of one file become records.
#[derive(Clone, Default)]
pub(super) struct Typed {
    matching: Matching,
    /// Then what one row needs, every row needs. The variants of an enum differ.
    is_struct: bool,
    empties: Vec<Empty>,
    /// Pairs of columns with one name.
    repeats: Vec<[usize; 2]>,
    /// Of the last reading.
    map: Option<Map>,
    /// The variants whose fields have been compared with the columns. A struct has one.
    checked_variants: Vec<u64>,
}

impl Typed {
    /// For a `T` with these `fields`, in a format that has been given these `columns`.
    pub(super) fn new<T: DeserializeOwned>(
        header: &mut Header,
        has_header: bool,
        fields: &[&str],
        columns: &[String],
    ) -> Result<Self> {
        if !has_header && columns.len() == header.names.len() {
            header.names = columns.iter().collect();
        }
        let has_columns = header.names == *columns;
        let is_renamed = has_columns
            && fields.len() >= columns.len()
            && columns.iter().any(|column| !fields.contains(&column.as_str()))
            // A `Deserialize` that is not derived may know its fields only by name.
            && (has_fields::<T>(columns.len()) || !has_fields::<T>(1));
        let matching = match (has_columns, has_header) {
            (true, _) if !is_renamed => Matching::OutermostByName,
            (false, true) => Matching::ByName,
            _ => Matching::InOrder,
        };
        if matching != Matching::InOrder {
            header.names = respell(header, fields)?;
        }
        let mut last = HashMap::new();
        let repeats =
            header.names.iter().enumerate().filter_map(|(at, name)| Some([last.insert(name, at)?, at]));
        Ok(Self {
            repeats: repeats.collect(),
            map: None,
            checked_variants: Vec::new(),
            matching,
            is_struct: !fields.is_empty(),
            empties: vec![Empty::default(); header.names.len()],
        })
    }

    /// The table's last row.
    #[inline]
    pub(super) fn deserialize<T: DeserializeOwned>(&mut self, table: &Table) -> Result<T> {
        let (row, fields) = (table.row(), &table.fields[..self.empties.len()]);
        let record = match self.read(row, fields, Reading::Exact, &mut []) {
            Ok(record) => record,
            Err(_) => self.read_any_way(row, fields).map_err(|fault| explain(row, &fault, self.map))?.0,
        };
        if let Some(map) = self.map {
            self.check_repeats(row, map)?;
            if map.has_fields && map.first_column == 0 {
                self.check_spelling(&record, row, fields)?;
            }
        }
        Ok(record)
    }

    /// The record, and how it was read.
    fn read_any_way<T: DeserializeOwned>(
        &mut self,
        row: Row<'_>,
        fields: &[Field],
    ) -> Result<(T, Reading, Vec<Guess>), Fault> {
        let mut read = |reading| {
            let found = guess::search(row, |guesses| self.read(row, fields, reading, guesses));
            found.map(|(record, guesses)| (record, reading, guesses))
        };
        let mut record = read(Reading::Exact);
        for reading in [Reading::Loose, Reading::Whole] {
            let Err(first) = record else { break };
            record = read(reading).map_err(|last| if first.column().is_some() { first } else { last });
        }
        record
    }

    /// A map would keep only one of the values. Columns with no name may be there as spacing.
    fn check_repeats(&self, row: Row<'_>, map: Map) -> Result<()> {
        let is_used = |&at: &usize| !(row.names[at].is_empty() && row[at].is_empty());
        match self.repeats.iter().find(|pair| pair[0] >= map.first_column && pair.iter().any(is_used)) {
            Some(&[first, second]) => Err(Error::msg(format_args!(
                "columns {} and {} are both named {}; rename one of them",
                first + 1,
                second + 1,
                brief([&row.names[first]])
            ))),
            None => Ok(()),
        }
    }

    /// Refuses a column that a plain struct would have matched with one of the fields of `record`.
    fn check_spelling<T: DeserializeOwned>(
        &mut self,
        record: &T,
        row: Row<'_>,
        fields: &[Field],
    ) -> Result<()> {
        let variant = BuildHasherDefault::<DefaultHasher>::new().hash_one(discriminant(record));
        if self.checked_variants.contains(&variant) {
            return Ok(());
        }
        let Ok((_, reading, mut guesses)) = self.read_any_way::<T>(row, fields) else { return Ok(()) };
        let read_with = |more: &[&str], value: &str| {
            let names = row.columns().chain(more.iter().copied()).collect();
            let values = row.fields().chain(more.iter().map(|_| value)).collect();
            let (mut wider, mut fields, width) = (self.clone(), fields.to_vec(), fields.len() + more.len());
            fields.resize(width, Field { range: 0..value.len(), is_quoted: false });
            wider.empties.resize(width, Empty::default());
            wider.read::<T>(Row { names: &names, values: &values }, &fields, reading, &mut guesses).map(drop)
        };
        if let Some((column, field)) = missed_field(row.names, read_with) {
            let name = &row.names[column];
            return Err(Error::msg(format_args!(
                "column {name:?} is not read as the field {field:?}, since with `flatten` or `tag` names must \
                 be exact; rename the column, or give the field `#[serde(alias = {name:?})]`"
            )));
        }
        self.checked_variants.push(variant);
        Ok(())
    }

    fn read<T: DeserializeOwned>(
        &mut self,
        row: Row<'_>,
        fields: &[Field],
        reading: Reading,
        guesses: &mut [Guess],
    ) -> Result<T, Fault> {
        let mut needed = Vec::new();
        loop {
            let mut cursor = Cursor::new(row, fields, &mut self.empties, guesses, self.matching, reading);
            let record = T::deserialize(&mut cursor);
            self.map = cursor.map;
            if cursor.has_learned {
                continue;
            }
            let Some(column) = record.as_ref().err().and_then(|fault| cursor.needed_for(fault)) else {
                needed
                    .into_iter()
                    .for_each(|column: usize| self.empties[column].omission = Omission::Omitted);
                return record;
            };
            self.empties[column].omission = Omission::Needed;
            needed.extend((!self.is_struct).then_some(column));
        }
    }
}

#[cold]
fn explain(row: Row<'_>, fault: &Fault, map: Option<Map>) -> Error {
    let column = fault.column().and_then(|at| Some((row.names.get(at)?, row.values.get(at)?)));
    Error::msg(match (column, fault.cause()) {
        (Some((name, value)), Cause::Number(_)) if value.contains([',', ' ']) => format!(
            "column {name:?} has {}: write numbers as 1234.5, with no comma or space, or read the column as text",
            brief([value])
        ),
        (Some((name, value)), cause) => format!("column {name:?} has {}: {cause}", brief([value])),
        (None, cause @ Cause::Missing(_)) if map.is_some() => format!(
            "{cause}; the columns are {}. With `flatten` or `tag`, the header must name each field exactly, \
             and a title above it needs `skip_lines`",
            brief(row.names)
        ),
        (None, cause) => format!("{cause}; the columns are {}", brief(row.names)),
    })
}
