//! Writing rows.

use std::cell::RefCell;
use std::io;

use serde::Serialize;

use super::Options;
use super::syntax::{Field, Syntax};
use crate::{Error, Result};

/// Makes records into rows. A clone starts afresh.
#[derive(Default)]
pub(super) struct Printer {
    serializer: Option<csv::Writer<Spool>>,
    fields: Vec<Field>,
    /// The names of a struct's fields.
    names: Option<Vec<String>>,
    /// The number of fields in the first row.
    width: Option<usize>,
}

impl Clone for Printer {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// A `csv::Writer` lends its output only as a shared reference.
#[derive(Default)]
struct Spool(RefCell<Vec<u8>>);

impl io::Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Printer {
    pub(super) fn header(&self, options: &Options) -> Vec<u8> {
        let mut out = Vec::new();
        if let Some(names) = options.columns.as_ref().or(self.names.as_ref()).filter(|_| options.has_header) {
            print_row(options, names.iter(), &mut out);
        }
        out
    }

    pub(super) fn print(
        &mut self,
        options: &Options,
        record: impl Serialize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let new = || csv::WriterBuilder::new().flexible(true).from_writer(Spool::default());
        // After an error it holds half a row, and so is not put back.
        let mut serializer = self.serializer.take().unwrap_or_else(new);
        serializer.serialize(record)?;
        serializer.flush()?;
        let printed = self.reprint(options, &serializer.get_ref().0.borrow(), out);
        serializer.get_ref().0.borrow_mut().clear();
        self.serializer = Some(serializer);
        printed
    }

    /// `rows` are a record, after a header if it is the first struct.
    fn reprint(&mut self, options: &Options, rows: &[u8], out: &mut Vec<u8>) -> Result<()> {
        const PLAIN: Syntax = Syntax { delimiter: b',', is_padded: false };
        let text = str::from_utf8(rows)?;
        let size = PLAIN.split_row(rows, true, &mut self.fields)?.unwrap_or(rows.len());
        let values = self.fields.iter().map(|field| field.text(text));
        if size < rows.len() {
            self.names = Some(values.map(String::from).collect());
            return self.reprint(options, &rows[size..], out);
        }
        let named = options.columns.as_ref().or(self.names.as_ref()).map(Vec::len);
        let width = *self.width.get_or_insert(named.unwrap_or(values.len()));
        if values.len() != width {
            return Err(Error::msg(format_args!(
                "a row has {} fields, but the table has {width}",
                values.len()
            )));
        }
        print_row(options, values, out);
        Ok(())
    }
}

fn print_row(options: &Options, values: impl Iterator<Item = impl AsRef<str>> + Clone, out: &mut Vec<u8>) {
    let syntax = Syntax { delimiter: options.delimiter.unwrap_or(b','), is_padded: false };
    // Unquoted, such a row would be skipped as an empty one.
    let is_blank = values.clone().all(|value| value.as_ref().trim_ascii_start().is_empty());
    for (column, value) in values.enumerate() {
        let value = value.as_ref();
        if column > 0 {
            out.push(syntax.delimiter);
        }
        let is_formula = is_formula(value);
        // A spreadsheet that splits at `;` or tabs would otherwise find a new cell inside a field.
        let is_special = |byte| syntax.ends_field(byte) || matches!(byte, b'"' | b';' | b'\t');
        if !(is_blank || is_formula || value.bytes().any(is_special)) {
            out.extend_from_slice(value.as_bytes());
            continue;
        }
        out.extend_from_slice(if is_formula && options.is_for_spreadsheets { b"\"'" } else { b"\"" });
        for byte in value.bytes() {
            out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')));
        }
        out.push(b'"');
    }
    out.push(b'\n');
}

fn is_formula(value: &str) -> bool {
    let value = value.trim_ascii_start();
    value.starts_with(['=', '+', '-', '@']) && !value.parse().is_ok_and(f64::is_finite)
}
