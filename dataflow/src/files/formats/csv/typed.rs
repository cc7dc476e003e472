//! Rows as `serde` types.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::discriminant;

use hashbrown::HashMap;
use serde::de::DeserializeOwned;

use super::cursor::{Cursor, Empty, Map, Matching, Omission, Reading};
use super::guess::{self, Guess};
use super::odd::Odd;
use super::options::Options;
use super::planned::Planned;
use super::row::{OwnedRow, Row};
use super::spelling::missed_field;
use crate::files::formats::fault::{Cause, Fault};
use crate::files::formats::names::{brief, columns_of};
use crate::files::formats::shape::{Shape, aliased, has_fields, shape_at};
use crate::files::formats::spellings::Spellings;
use crate::{Error, Result};

/// How the rows of one file become records.
#[derive(Clone, Default)]
pub(super) struct Typed {
    matching: Matching,
    spellings: Spellings,
    /// The column of each field, if all have one.
    plan: Vec<usize>,
    /// Whether a row has been read by name, which shows that the struct allows the other columns.
    pub(super) may_use_plan: bool,
    pub(super) misses: u8,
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
    /// For a `T` with these `fields`. It respells the `names` that mean one of them.
    pub(super) fn new<T: DeserializeOwned>(
        names: &mut [String],
        fields: &[&'static str],
        options: &Options,
    ) -> Result<Self> {
        let (columns, has_header) = (options.columns.as_deref().unwrap_or_default(), options.has_header);
        if !has_header && columns.len() == names.len() {
            names.clone_from_slice(columns);
        }
        let has_columns = names == columns;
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
        let found = if matching == Matching::InOrder {
            Vec::new()
        } else {
            columns_of(names, fields, &options.may_lack)?
        };
        for (field, column) in fields.iter().zip(&found) {
            column.iter().for_each(|&column| names[column] = (*field).to_owned());
        }
        let plan = match shape_at::<T>(&[]) {
            Ok((Shape::Tuple(_), _)) => (0..names.len()).collect(),
            Ok((Shape::Struct(_), _)) if matching == Matching::InOrder => (0..names.len()).collect(),
            _ => plan_of::<T>(fields, &found).unwrap_or_default(),
        };
        let mut last = HashMap::new();
        let repeats = names.iter().enumerate().filter_map(|(at, name)| Some([last.insert(name, at)?, at]));
        Ok(Self {
            repeats: repeats.collect(),
            map: None,
            checked_variants: Vec::new(),
            matching,
            spellings: options.spellings.clone(),
            plan,
            may_use_plan: false,
            misses: 0,
            is_struct: !fields.is_empty(),
            empties: vec![Empty::default(); names.len()],
        })
    }

    /// Only if it [may use its plan](Self::may_use_plan).
    #[inline(always)]
    pub(super) fn by_plan<T: DeserializeOwned>(&mut self, row: Row<'_>) -> Result<T, Odd> {
        let Self { spellings, empties, plan, is_struct, .. } = self;
        T::deserialize(&mut Planned { row, spellings, empties, columns: plan, is_struct: *is_struct })
    }

    pub(super) fn deserialize<T: DeserializeOwned>(&mut self, row: Row<'_>) -> Result<T> {
        /// After so many rows in a row that the plan has failed for, the type is one that it cannot read.
        const MOST_MISSES: u8 = 32;
        if self.may_use_plan
            && let Ok(record) = self.by_plan(row)
        {
            self.misses = 0;
            return Ok(record);
        }
        let record = self.by_search(row)?;
        self.misses = self.misses.saturating_add(1);
        self.may_use_plan = !self.plan.is_empty() && self.map.is_none() && self.misses < MOST_MISSES;
        Ok(record)
    }

    fn by_search<T: DeserializeOwned>(&mut self, row: Row<'_>) -> Result<T> {
        let record = match self.read(row, Reading::Exact, &mut []) {
            Ok(record) => record,
            Err(_) => self.read_any_way(row).map_err(|fault| explain(row, fault, self.map))?.0,
        };
        if let Some(map) = self.map {
            self.check_repeats(row, map)?;
            if map.has_fields && map.first_column == 0 {
                self.check_spelling(&record, row)?;
            }
        }
        Ok(record)
    }

    /// The record, and how it was read.
    fn read_any_way<T: DeserializeOwned>(&mut self, row: Row<'_>) -> Result<(T, Reading, Vec<Guess>), Fault> {
        let mut read = |reading| {
            let found = guess::search(row, |guesses| self.read(row, reading, guesses));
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
    fn check_spelling<T: DeserializeOwned>(&mut self, record: &T, row: Row<'_>) -> Result<()> {
        let variant = BuildHasherDefault::<DefaultHasher>::new().hash_one(discriminant(record));
        if self.checked_variants.contains(&variant) {
            return Ok(());
        }
        let Ok((_, reading, mut guesses)) = self.read_any_way::<T>(row) else { return Ok(()) };
        let read_with = |more: &[&str], value: &str| {
            let names = Vec::from_iter(row.columns().chain(more.iter().copied()).map(str::to_owned));
            let (mut wider, mut values) = (self.clone(), OwnedRow::default());
            (0..row.names.len()).for_each(|column| values.push(&row[column], row.is_quoted(column)));
            more.iter().for_each(|_| values.push(value, false));
            wider.empties.resize(names.len(), Empty::default());
            wider.read::<T>(values.row(&names), reading, &mut guesses).map(drop)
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
        reading: Reading,
        guesses: &mut [Guess],
    ) -> Result<T, Fault> {
        let mut needed = Vec::new();
        loop {
            let mut cursor =
                Cursor::new(row, &self.spellings, &mut self.empties, guesses, self.matching, reading);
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

/// The column of each field, if each has just one. Aliases are among `fields`, beside their own.
fn plan_of<T: DeserializeOwned>(fields: &[&'static str], found: &[Option<usize>]) -> Option<Vec<usize>> {
    let own = |&name: &&'static str| aliased::<T>(&[], name).unwrap_or_else(|| name.to_owned());
    let named = Vec::from_iter(fields.iter().map(own).zip(found));
    let only = |names: &[(String, &Option<usize>)]| match Vec::from_iter(
        names.iter().filter_map(|name| *name.1),
    )[..]
    {
        [column] => Some(column),
        _ => None,
    };
    let plan = named.chunk_by(|one, other| one.0 == other.0).map(only).collect::<Option<Vec<_>>>()?;
    has_fields::<T>(plan.len()).then_some(plan)
}

#[cold]
fn explain(row: Row<'_>, fault: Fault, map: Option<Map>) -> Error {
    let fault = if row.names.len() == 1 { fault.in_column(0) } else { fault };
    let column = fault.column().and_then(|at| Some((row.names.get(at)?, row.field(at)?)));
    Error::msg(match (column, fault.cause()) {
        (Some((name, value)), cause) => format!("column {name:?} has {}: {cause}", brief([value])),
        (None, cause @ Cause::Missing(_)) if map.is_some() => format!(
            "{cause}; the columns are {}. With `flatten` or `tag`, the header must name each field exactly, \
             and a title above it needs `skip_lines`",
            brief(row.names)
        ),
        (None, cause) => format!("{cause}; the columns are {}", brief(row.names)),
    })
}
