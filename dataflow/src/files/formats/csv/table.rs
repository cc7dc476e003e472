//! The rows of one file, checked against its header.

use csv::StringRecord;

use super::formula::unmarked;
use super::header::{Header, brief};
use super::syntax::Field;
use crate::files::Parsed;
use crate::files::formats::lines::text;
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Table {
    pub(super) header: Header,
    /// The file's columns, in the order in which rows give them.
    order: Vec<usize>,
    /// Their names, in that order.
    pub(super) names: StringRecord,
    /// Of the last row.
    pub(super) fields: Vec<Field>,
    values: StringRecord,
}

impl Table {
    /// The columns `first` come first, and the others follow in the file's order.
    pub(super) fn new(header: Header, first: &[usize]) -> Self {
        let others = (0..header.names.len()).filter(|column| !first.contains(column));
        let order: Vec<_> = first.iter().copied().chain(others).collect();
        let names = order.iter().map(|&column| &header.names[column]).collect();
        Self { header, order, names, fields: Vec::new(), values: StringRecord::new() }
    }

    /// The last one that was parsed.
    #[inline]
    pub(super) fn row(&self) -> Row<'_> {
        Row { names: &self.names, values: &self.values }
    }

    pub(super) fn parse(&mut self, bytes: &[u8], is_last: bool) -> Result<Parsed<()>> {
        let Some(size) = self.header.syntax.split_row(bytes, is_last, &mut self.fields)? else {
            return Ok(Parsed::Incomplete);
        };
        let are_blank = |fields: &[Field]| fields.iter().all(|field| field.is_blank(bytes));
        if are_blank(&self.fields) {
            return Ok(Parsed::Skip(size));
        }
        let is_empty = |field: &Field| field.range.is_empty() || field.is_blank(bytes);
        if !self.fields.get(self.order.len()..).is_some_and(|extra| extra.iter().all(is_empty)) {
            return Err(self.wrong_width());
        }
        let row = text(&bytes[..size])?;
        self.values.clear();
        for &column in &self.order {
            let (field, is_padded) = (&self.fields[column], self.header.is_padded[column]);
            let value = field.text(row);
            let value = if is_padded && !field.is_quoted { value.trim_ascii() } else { &value };
            self.values.push_field(if self.header.has_marks { unmarked(value) } else { value });
        }
        Ok(Parsed::Record((), size))
    }

    #[cold]
    fn wrong_width(&self) -> Error {
        let (found, width, names) = (self.fields.len(), self.order.len(), brief(&self.header.names));
        let advice = match char::from(self.header.syntax.delimiter) {
            _ if found < width => "give every column a field, and remove notes or totals".to_owned(),
            delimiter => {
                format!(
                    "quote a field that holds {delimiter:?}, or pass a title above the header with `skip_lines`"
                )
            }
        };
        let fields = if found == 1 { "field" } else { "fields" };
        Error::msg(format_args!(
            "this row has {found} {fields}, but the table has {width} ({names}); {advice}"
        ))
    }
}

/// A row of [`CsvRows`](super::CsvRows), with its file's header.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub(super) names: &'a StringRecord,
    pub(super) values: &'a StringRecord,
}

impl<'a> Row<'a> {
    /// The names of the columns.
    pub fn columns(self) -> impl ExactSizeIterator<Item = &'a str> + Clone {
        (0..self.names.len()).map(move |at| &self.names[at])
    }

    /// A field for each column.
    pub fn fields(self) -> impl ExactSizeIterator<Item = &'a str> + Clone {
        (0..self.values.len()).map(move |at| &self.values[at])
    }

    /// The field in the first column of exactly this name.
    pub fn get(self, column: &str) -> Option<&'a str> {
        self.values.get(self.names.iter().position(|name| name == column)?)
    }
}

impl std::ops::Index<usize> for Row<'_> {
    type Output = str;

    fn index(&self, column: usize) -> &str {
        &self.values[column]
    }
}
