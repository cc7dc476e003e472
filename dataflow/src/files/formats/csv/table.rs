//! The rows of one file, checked against its header.

use super::formula::unmarked;
use super::header::Header;
use super::options::Options;
use super::row::{OwnedRow, Row};
use super::syntax::{Field, Marks, RowEnd, Syntax};
use crate::files::formats::lines::{first_line, text};
use crate::files::formats::names::brief;
use crate::files::{FolderKey, Parsed};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Table {
    pub(super) header: Header,
    /// The columns in the order in which rows give them. Those past the file's are `constants`.
    order: Vec<usize>,
    /// The values of the columns that its folders stand for.
    constants: Vec<Option<String>>,
    /// In the order of rows.
    pub(super) names: Vec<String>,
    nulls: Vec<String>,
    /// Whether formulas have a `'` before them, which is not data.
    has_marks: bool,
    is_quote_chosen: bool,
    /// Whether a row with no escapes is read where it lies.
    is_direct: bool,
    /// Of the last row.
    fields: Vec<Field>,
    copy: OwnedRow,
}

impl Table {
    /// The columns `first` come first, and the others follow in the file's order.
    pub(super) fn new(header: Header, first: &[usize], keys: &[FolderKey], options: &Options) -> Self {
        let mut is_first = vec![false; header.names.len() + keys.len()];
        first.iter().for_each(|&column| is_first[column] = true);
        let order = Vec::from_iter(
            first.iter().copied().chain((0..is_first.len()).filter(|&column| !is_first[column])),
        );
        let name = |&column: &usize| {
            header.names.get(column).unwrap_or_else(|| &keys[column - header.names.len()].column)
        };
        let (has_marks, mut nulls) = (options.for_spreadsheets == Some(true), options.nulls.clone());
        nulls.extend(options.escaped_null());
        let is_as_written = !has_marks && nulls.is_empty() && !header.syntax.is_padded;
        Self {
            names: order.iter().map(name).cloned().collect(),
            is_direct: is_as_written && keys.is_empty() && order.iter().copied().eq(0..is_first.len()),
            constants: keys.iter().map(|key| key.value.clone()).collect(),
            header,
            order,
            nulls,
            has_marks,
            is_quote_chosen: options.is_quote_chosen,
            fields: Vec::new(),
            copy: OwnedRow::default(),
        }
    }

    pub(super) fn parse<'a>(&'a mut self, bytes: &'a [u8], is_last: bool) -> Result<Parsed<Row<'a>>> {
        let (syntax, width) = (self.header.syntax, self.header.names.len());
        if syntax.comment == Some(bytes[0]) {
            return Ok(first_line(bytes, is_last).map_or(Parsed::Incomplete, |(_, size)| Parsed::Skip(size)));
        }
        let Some(end) = syntax.split_row(bytes, is_last, &mut self.fields)? else {
            return Ok(Parsed::Incomplete);
        };
        let written = &bytes[..end.size];
        if self.fields.iter().all(|field| field.is_blank(written)) {
            return Ok(Parsed::Skip(end.size));
        }
        if self.fields.len() != width || end.has_breaks {
            self.check_odd_row(written)?;
        }
        let text = text(written)?;
        if self.is_direct && !end.has_escapes {
            return Ok(Parsed::Record(
                Row { names: &self.names, text, fields: &self.fields[..width] },
                end.size,
            ));
        }
        self.copy_row(text);
        Ok(Parsed::Record(self.copy.row(&self.names), end.size))
    }

    /// Hands over the rows at the start of `text` that are read where they lie, until `each` gives
    /// `None` for one that it has not taken, or says to stop.
    #[inline(always)]
    pub(super) fn for_direct_rows(
        &mut self,
        text: &str,
        mut each: impl FnMut(Row<'_>) -> Result<Option<bool>>,
    ) -> Result<(usize, bool)> {
        let (syntax, bytes, mut start) = (self.header.syntax, text.as_bytes(), 0);
        let (mut marks, mut is_plain) = (Marks::new(syntax, bytes, 0), true);
        self.fields.resize(self.names.len(), Field { range: 0..0, is_quoted: false });
        self.fields.iter_mut().for_each(|field| field.is_quoted = false);
        while self.is_direct && syntax.comment != bytes.get(start).copied() {
            let size = if is_plain {
                let Some(size) = syntax.split_plain(&mut marks, start, &mut self.fields) else {
                    // Where one row has quotes, most have.
                    (marks, is_plain) = (Marks::new(syntax, bytes, start), false);
                    continue;
                };
                size
            } else {
                match syntax.split_next(&mut marks, start, false, &mut self.fields) {
                    Ok(Some(RowEnd { size, has_escapes: false, has_breaks: false }))
                        if self.fields.len() == self.names.len() =>
                    {
                        size
                    }
                    _ => break,
                }
            };
            if self.fields.iter().all(|field| field.is_blank(bytes)) {
                break;
            }
            match each(Row { names: &self.names, text, fields: &self.fields })? {
                Some(true) => start = size,
                Some(false) => return Ok((size, false)),
                None => break,
            }
        }
        Ok((start, true))
    }

    fn copy_row(&mut self, row: &str) {
        self.copy.clear();
        for &column in &self.order {
            if let Some(key) = column.checked_sub(self.header.names.len()) {
                let value = self.constants[key].as_deref();
                self.copy.push(value.unwrap_or_default(), value == Some(""));
                continue;
            }
            let (field, is_padded) = (&self.fields[column], self.header.is_padded[column]);
            let trimmed = |text| if is_padded && !field.is_quoted { str::trim_ascii(text) } else { text };
            let is_null =
                !field.is_quoted && self.nulls.iter().any(|null| null == trimmed(&row[field.range.clone()]));
            let value = if is_null { "".into() } else { self.header.syntax.text(field, row) };
            let value = trimmed(&value);
            self.copy.push(if self.has_marks { unmarked(value) } else { value }, field.is_quoted);
        }
    }

    #[inline(never)]
    fn check_odd_row(&self, row: &[u8]) -> Result<()> {
        let (syntax, width) = (self.header.syntax, self.header.names.len());
        let is_empty = |field: &Field| field.range.is_empty() || field.is_blank(row);
        if !self.fields.get(width..).is_some_and(|extra| extra.iter().all(is_empty)) {
            Err(self.wrong_width(row))
        } else if !self.is_quote_chosen
            && self.fields.iter().any(|field| field.is_quoted)
            && syntax.may_be_many_rows(row, width)
        {
            Err(Error::msg(
                "a quote opens here and closes on a later line, but each of those lines could be a row; call \
                 `without_quotes()` if quotes are text in this file, or `quote(b'\"')` if it is one field",
            ))
        } else {
            Ok(())
        }
    }

    fn wrong_width(&self, row: &[u8]) -> Error {
        let (found, width, names) = (self.fields.len(), self.header.names.len(), brief(&self.header.names));
        let advice = match char::from(self.header.syntax.delimiter) {
            _ if let Some(advice) = advice_on(row, self.header.syntax) => advice.to_owned(),
            _ if self.header.names[0].starts_with('#') => COMMENTS.to_owned(),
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

const COMMENTS: &str = "if lines that start with `#` are comments, call `comment(b'#')`";

/// The option that may read a `row` which has been refused.
#[cold]
pub(super) fn advice_on(row: &[u8], syntax: Syntax) -> Option<&'static str> {
    let row = first_line(row, true)?.0;
    let has = |pair: [u8; 2]| row.windows(2).any(|own| own == pair);
    match row {
        [b'#', ..] if !row.starts_with(b"#N/A") => Some(COMMENTS),
        _ if syntax.escape.is_none() && (has(*b"\\\"") || has([b'\\', syntax.delimiter])) => Some(
            "if `\\` escapes in this file, call `escape(b'\\\\')`, and `without_quotes()` if it has none",
        ),
        _ if syntax.quote == Some(b'"') && (row.starts_with(b"'") || has([syntax.delimiter, b'\''])) => {
            Some("if `'` quotes in this file, call `quote(b'\\'')`")
        }
        _ => None,
    }
}
