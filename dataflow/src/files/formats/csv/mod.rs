//! Tables of delimited text.

mod cells;
mod columns;
mod cursor;
mod formula;
mod guess;
mod header;
mod odd;
mod options;
mod planned;
mod printer;
mod quick;
mod quoting;
mod row;
mod scanner;
mod settings;
mod spelling;
mod syntax;
mod table;
mod typed;

use std::marker::PhantomData;

use header::{Header, Wanted};
use options::Options;
use printer::Printer;
pub use row::Row;
use serde::Serialize;
use serde::de::DeserializeOwned;
use table::{Table, advice_on};
use typed::Typed;

use super::lines::check_start;
use super::names::{aligned, check_extension, column, columns_like, is_like};
use super::shape::{field_names, is_positional};
use crate::files::agree::share;
use crate::files::{Content, FolderKey, Format, OutputFormat, OutputName, Parsed, Source, Split};
use crate::{Error, Network, Result};

/// A table whose rows are `serde` values of type `T`. A struct's fields and a map's entries are
/// read and written by the names of the columns.
///
/// Each file's header tells its delimiter: a comma, a semicolon, a tab or `|`. Empty rows and a
/// title above the header are skipped.
#[must_use]
pub struct Csv<T: ?Sized> {
    options: Options,
    /// Those of the file.
    keys: Vec<FolderKey>,
    /// The columns of the source's first file.
    first_names: Option<Vec<String>>,
    /// From the header on.
    table: Option<Table>,
    typed: Typed,
    printer: Printer,
    record: PhantomData<fn(&T)>,
}

/// A table whose columns the program does not know. Its records are [`Row`]s.
pub type CsvRows = Csv<AnyColumns>;

/// The record type in [`CsvRows`].
pub enum AnyColumns {}

impl<T: ?Sized> Csv<T> {
    /// A table with a header. It is written with commas.
    pub fn new() -> Self {
        Self {
            options: Options::new(),
            keys: Vec::new(),
            first_names: None,
            table: None,
            typed: Typed::default(),
            printer: Printer::default(),
            record: PhantomData,
        }
    }

    fn find_header(&mut self, mut wanted: Wanted<'_>, bytes: &[u8], is_last: bool) -> Result<Parsed<Header>> {
        self.options.check()?;
        wanted.names.retain(|_| self.options.has_header);
        header::find(&mut self.options, &wanted, bytes, is_last)
    }

    /// The keys that are `wanted`, and that are no column of the file.
    fn keys_beside(&self, header: &Header, is_wanted: impl Fn(&FolderKey) -> bool) -> Vec<FolderKey> {
        let is_new =
            |key: &FolderKey| self.options.has_header && columns_like(&header.names, &key.column).is_empty();
        self.keys.iter().filter(|key| is_wanted(key) && is_new(key)).cloned().collect()
    }
}

#[inline]
fn after_header(table: &mut Option<Table>) -> Result<&mut Table> {
    table.as_mut().ok_or_else(|| Error::msg("the header must be read first"))
}

impl<T: ?Sized> Default for Csv<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> Clone for Csv<T> {
    fn clone(&self) -> Self {
        Self {
            options: self.options.clone(),
            keys: self.keys.clone(),
            first_names: self.first_names.clone(),
            table: self.table.clone(),
            typed: self.typed.clone(),
            ..Self::new()
        }
    }
}

/// The part of [`Format`] that does not depend on the record.
macro_rules! split_between_rows {
    () => {
        const CONTENT: Content = Content::Text;

        fn in_file(&mut self, _: &str, keys: &[FolderKey]) {
            self.keys = keys.to_vec();
        }

        fn follow(&mut self, first: &Self) {
            self.first_names =
                first.table.as_ref().filter(|_| self.options.has_header).map(|table| table.names.clone());
        }

        fn split(&self) -> Split {
            Split::Scan { states: scanner::STATES }
        }

        fn next_record(&self, state: u8, bytes: &[u8]) -> Option<usize> {
            self.table.as_ref()?.header.syntax.next_row(state, bytes)
        }

        fn scan(&self, state: u8, bytes: &[u8]) -> u8 {
            self.table.as_ref().map_or(state, |table| table.header.syntax.scan(state, bytes))
        }
    };
}

impl<T: DeserializeOwned> Format for Csv<T> {
    type Record<'a>
        = T
    where
        T: 'a;

    fn header(&mut self, bytes: &[u8], is_last: bool) -> Result<Parsed<()>> {
        let (fields, columns) = (field_names::<T>(), self.options.columns.clone().unwrap_or_default());
        let renamed = columns.iter().map(String::as_str).filter(|_| !fields.is_empty());
        let wanted = Wanted { names: fields.iter().copied().chain(renamed).collect(), needs_all: false };
        self.find_header(wanted, bytes, is_last)?.try_map(|header| {
            let is_positional = is_positional::<T>();
            let order = self
                .first_names
                .as_ref()
                .filter(|_| is_positional)
                .map(|first| aligned(&header.names, first));
            let keys = self.keys_beside(&header, |key| match fields {
                [] => !key.is_named && !is_positional,
                _ => fields.iter().any(|field| is_like(field, &key.column)),
            });
            let mut table = Table::new(header, &order.transpose()?.unwrap_or_default(), &keys, &self.options);
            self.typed = Typed::new::<T>(&mut table.names, fields, &self.options)?;
            self.table = Some(table);
            Ok(())
        })
    }

    fn parse(&mut self, bytes: &[u8], is_last: bool) -> Result<Parsed<T>> {
        let table = after_header(&mut self.table)?;
        let syntax = table.header.syntax;
        table.parse(bytes, is_last)?.try_map(|row| {
            self.typed.deserialize(row).map_err(|error| match advice_on(bytes, syntax) {
                Some(advice) => Error::msg(format_args!("{error}; {advice}")),
                None => error,
            })
        })
    }

    const HAS_EASY_RECORDS: bool = true;

    #[inline]
    fn parse_easy(&mut self, text: &str, each: &mut impl FnMut(T) -> Result<bool>) -> Result<(usize, bool)> {
        if !self.typed.may_use_plan {
            return Ok((0, true));
        }
        let parsed = after_header(&mut self.table)?.for_direct_rows(
            text,
            #[inline(always)]
            |row| match self.typed.by_plan(row) {
                Ok(record) => each(record).map(Some),
                Err(_) => Ok(None),
            },
        );
        parsed.inspect(|&(size, _)| self.typed.misses *= u8::from(size == 0))
    }

    split_between_rows!();
}

impl CsvRows {
    /// Needs these columns, and puts them first in every row. The others follow in the file's order.
    pub fn starting_with(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.first_columns = columns.into_iter().map(Into::into).collect();
        self
    }
}

impl Format for CsvRows {
    type Record<'a> = Row<'a>;

    fn header(&mut self, bytes: &[u8], is_last: bool) -> Result<Parsed<()>> {
        let Options { first_columns, columns, .. } = self.options.clone();
        let in_file = |name: &&String| !self.keys.iter().any(|key| key.column == **name);
        let names = first_columns.iter().filter(in_file).map(String::as_str).collect();
        self.find_header(Wanted { names, needs_all: true }, bytes, is_last)?.try_map(|header| {
            let keys = self.keys_beside(&header, |key| !key.is_named || first_columns.contains(&key.column));
            let all = Vec::from_iter(header.names.iter().chain(keys.iter().map(|key| &key.column)).cloned());
            let find = |name: &String| {
                column(&all, name)?.ok_or_else(|| Error::msg(format!("no column is {name:?}")))
            };
            let first = first_columns.iter().map(find).collect::<Result<Vec<_>>>()?;
            let mut table = Table::new(header.clone(), &first, &keys, &self.options);
            // Unless the columns have been agreed on, a file with others keeps its own.
            if let Some(wanted) =
                columns.as_ref().or(self.first_names.as_ref()).filter(|&wanted| *wanted != table.names)
            {
                match aligned(&all, wanted) {
                    Ok(order) => table = Table::new(header, &order, &keys, &self.options),
                    Err(error) if columns.is_some() => return Err(error),
                    Err(_) => {}
                }
            }
            self.table = Some(table);
            Ok(())
        })
    }

    #[inline]
    fn parse<'a>(&'a mut self, bytes: &'a [u8], is_last: bool) -> Result<Parsed<Row<'a>>> {
        after_header(&mut self.table)?.parse(bytes, is_last)
    }

    const HAS_EASY_RECORDS: bool = true;

    #[inline]
    fn parse_easy(
        &mut self,
        text: &str,
        each: &mut impl FnMut(Row<'_>) -> Result<bool>,
    ) -> Result<(usize, bool)> {
        after_header(&mut self.table)?.for_direct_rows(text, |row| each(row).map(Some))
    }

    split_between_rows!();
}

impl Source<CsvRows> {
    /// The names of the columns, from the first header. All the source's files must then have the
    /// same, in any order. Every rank calls it, before the source is opened.
    ///
    /// # Errors
    /// If there is no header, or it cannot be read.
    #[track_caller]
    pub fn columns(&mut self, net: &Network) -> Result<Vec<String>> {
        let table = self.first_header(net)?.and_then(|format| format.table);
        let columns = share(net, table.into_iter().flat_map(|table| table.names))?;
        self.format.options.columns = Some(columns.clone());
        Ok(columns)
    }
}

impl<T: Serialize + ?Sized> OutputFormat for Csv<T> {
    type Item = T;
    const EXTENSION: &'static str = "csv";

    fn prepare(&mut self, output: &OutputName<'_>) -> Result<()> {
        if matches!(output.extension, "tsv" | "tab") {
            self.options.delimiter = self.options.delimiter.or(Some(b'\t'));
        }
        check_extension(output.extension, "CSV", &["json", "jsonl", "ndjson"])
    }

    #[inline]
    fn write(&mut self, record: &T, out: &mut Vec<u8>) -> Result<()> {
        self.printer.print(&self.options, record, out)
    }

    fn decisions(&self) -> Result<Vec<u8>> {
        self.printer.decisions()
    }

    fn go_on_from(&mut self, decisions: &[u8]) -> Result<()> {
        self.printer.go_on_from(decisions)
    }

    fn file_header(&self) -> Vec<u8> {
        // A bad one has been refused by `check`, or with the first record.
        self.printer.header(&self.options).unwrap_or_default()
    }

    fn layout(&self) -> String {
        format!(
            "the columns {:?} (`Csv::columns` can name them all)",
            self.printer.names(&self.options).unwrap_or_default()
        )
    }

    fn check(&self) -> Result<()> {
        self.options.check()?;
        self.printer.header(&self.options).map(drop)
    }

    fn check_start(bytes: &[u8]) -> Result<()> {
        check_start(Content::Text, bytes)
    }
}
