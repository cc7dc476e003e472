//! Tables of delimited text.

mod cells;
mod columns;
mod cursor;
mod fault;
mod formula;
mod guess;
mod header;
mod printer;
mod quoting;
mod seen;
mod spelling;
mod syntax;
mod table;
mod text;
mod typed;

use std::marker::PhantomData;

use header::{Wanted, brief};
use printer::Printer;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use table::Row;
use table::Table;
use typed::Typed;

use super::lines::check_start;
use crate::files::agree::share;
use crate::files::{Content, Format, OutputFormat, Parsed, Source, Split};
use crate::{Error, Network, Result};

/// A table whose rows are `serde` values of type `T`. A struct's fields and a map's entries are
/// read and written by the names of the columns.
///
/// Each file's header tells its delimiter: a comma, a semicolon, a tab or `|`. Empty rows and a
/// title above the header are skipped.
#[must_use]
pub struct Csv<T: ?Sized> {
    options: Options,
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

#[derive(Clone, Default)]
struct Options {
    delimiter: Option<u8>,
    has_header: bool,
    skipped_lines: usize,
    /// The header to write, or the one that every file of rows must have.
    columns: Option<Vec<String>>,
    first_columns: Vec<String>,
    /// `None` until the program has chosen.
    for_spreadsheets: Option<bool>,
}

impl<T: ?Sized> Csv<T> {
    /// A table with a header. It is written with commas.
    pub fn new() -> Self {
        let options = Options { has_header: true, ..Options::default() };
        Self {
            options,
            table: None,
            typed: Typed::default(),
            printer: Printer::default(),
            record: PhantomData,
        }
    }

    /// Reads or writes with this delimiter.
    ///
    /// # Panics
    /// If it is a quote, a line end, or not ASCII.
    #[track_caller]
    pub fn delimiter(mut self, delimiter: u8) -> Self {
        assert!(syntax::can_delimit(delimiter), "{:?} cannot be a delimiter", char::from(delimiter));
        self.options.delimiter = Some(delimiter);
        self
    }

    /// The first row is a record, and fields are taken in order.
    pub fn without_header(mut self) -> Self {
        self.options.has_header = false;
        self
    }

    /// Skips the first `lines` of each file that it reads, and leaves as many empty in one that it
    /// writes.
    pub fn skip_lines(mut self, lines: usize) -> Self {
        self.options.skipped_lines = lines;
        self
    }

    /// Writes these columns, in place of those of the first record. Values go under their own
    /// names. If that leaves out a field of a struct that has as many, it renames the fields in order.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Whether to write `'` before text that a spreadsheet would run as a formula. That keeps it
    /// text there, and this format reads it back without the `'`, but to other programs it is data.
    ///
    /// Unless this is called, such text is an error at the write.
    pub fn for_spreadsheets(mut self, is_for_spreadsheets: bool) -> Self {
        self.options.for_spreadsheets = Some(is_for_spreadsheets);
        self
    }

    fn read_header(
        &mut self,
        mut wanted: Wanted<'_>,
        bytes: &[u8],
        is_last: bool,
        make_table: impl FnOnce(header::Header, &Wanted<'_>) -> Result<Table>,
    ) -> Result<Parsed<()>> {
        wanted.names.retain(|_| self.options.has_header);
        header::find(&mut self.options, &wanted, bytes, is_last)?.try_map(|header| {
            self.table = Some(make_table(header, &wanted)?);
            Ok(())
        })
    }
}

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

        fn split(&self) -> Split {
            Split::Scan { states: syntax::STATES }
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
        let (fields, columns) = (typed::field_names::<T>(), self.options.columns.clone().unwrap_or_default());
        let renamed = columns.iter().map(String::as_str).filter(|_| !fields.is_empty());
        let wanted = Wanted { names: fields.iter().copied().chain(renamed).collect(), needs_all: false };
        let (has_header, mut typed) = (self.options.has_header, Typed::default());
        let parsed = self.read_header(wanted, bytes, is_last, |mut header, _| {
            typed = Typed::new::<T>(&mut header, has_header, fields, &columns)?;
            Ok(Table::new(header, &[]))
        });
        self.typed = typed;
        parsed
    }

    fn parse(&mut self, bytes: &[u8], is_last: bool) -> Result<Parsed<T>> {
        let table = after_header(&mut self.table)?;
        table.parse(bytes, is_last)?.try_map(|()| self.typed.deserialize(table))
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
        let wanted = Wanted { names: first_columns.iter().map(String::as_str).collect(), needs_all: true };
        self.read_header(wanted, bytes, is_last, |header, _| {
            let find = |name: &String| {
                header.column(name)?.ok_or_else(|| Error::msg(format!("no column is {name:?}")))
            };
            let first: Vec<_> = first_columns.iter().map(find).collect::<Result<_>>()?;
            match (Table::new(header, &first), columns) {
                (table, Some(columns)) if table.names != columns => Err(Error::msg(format_args!(
                    "its columns are {}, but must be {}, as in the other files",
                    brief(&table.names),
                    brief(columns)
                ))),
                (table, _) => Ok(table),
            }
        })
    }

    fn parse<'a>(&'a mut self, bytes: &'a [u8], is_last: bool) -> Result<Parsed<Row<'a>>> {
        let table = after_header(&mut self.table)?;
        table.parse(bytes, is_last)?.try_map(|()| Ok(table.row()))
    }

    split_between_rows!();
}

impl Source<CsvRows> {
    /// The names of the columns, from the first header. All the source's files must then have the
    /// same. Every rank calls it, before the source is opened.
    ///
    /// # Errors
    /// If there is no header, or it cannot be read.
    #[track_caller]
    pub fn columns(&mut self, net: &Network) -> Result<Vec<String>> {
        let table = self.first_header(net)?.and_then(|format| format.table);
        let columns = share(net, table.iter().flat_map(|table| &table.names).map(str::to_owned))?;
        self.format.options.columns = Some(columns.clone());
        Ok(columns)
    }
}

impl<T: Serialize + ?Sized> OutputFormat for Csv<T> {
    type Item = T;
    const EXTENSION: &'static str = "csv";

    fn write(&mut self, record: &T, out: &mut Vec<u8>) -> Result<()> {
        self.printer.print(&self.options, record, out)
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
        self.printer.header(&self.options).map(drop)
    }

    fn check_start(bytes: &[u8]) -> Result<()> {
        check_start(Content::Text, bytes)
    }
}
