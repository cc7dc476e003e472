//! Writing a header and rows.

use std::ops::Range;

use serde::Serialize;

use super::cells::Cells;
use super::columns::{Columns, Parts};
use super::options::Options;
use super::quick::Quick;
use super::quoting::Quoting;
use crate::codec::{decode, encode};
use crate::files::formats::names::brief;
use crate::{Context, Error, Result};

/// Makes records into rows.
#[derive(Default)]
pub(super) struct Printer {
    /// From the first record that was written on.
    columns: Option<Columns>,
    has_printed: bool,
    cells: Cells,
    /// The names of the first row's cells, if such rows can be written in the quick way.
    quick_keys: Vec<Option<&'static str>>,
    /// For a row whose cells have to be moved: where each column's is, and their bytes.
    places: Vec<Option<Range<usize>>>,
    moved: Vec<u8>,
}

impl Printer {
    pub(super) fn names<'a>(&'a self, options: &'a Options) -> Option<&'a [String]> {
        options.columns.as_deref().or(self.columns.as_ref().map(|columns| &columns.names[..]))
    }

    pub(super) fn decisions(&self) -> Result<Vec<u8>> {
        encode::<Option<Parts>>(&self.columns.as_ref().map(Columns::parts))
    }

    pub(super) fn go_on_from(&mut self, decisions: &[u8]) -> Result<()> {
        self.columns = decode::<Option<Parts>>(decisions)?.map(Columns::of).transpose()?;
        Ok(())
    }

    /// All that comes before the first row.
    pub(super) fn header(&self, options: &Options) -> Result<Vec<u8>> {
        self.names(options).map_or(Ok(Vec::new()), |names| header(options, names))
    }

    #[inline]
    pub(super) fn print<T: Serialize + ?Sized>(
        &mut self,
        options: &Options,
        record: &T,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (start, quoting) = (out.len(), Quoting::of(options));
        if !self.quick_keys.is_empty() && Quick::write(record, &self.quick_keys, &quoting, out) {
            return Ok(());
        }
        out.truncate(start);
        self.cells.fill(record, quoting, out)?;
        self.finish_row(options, start, out)
    }

    fn finish_row(&mut self, options: &Options, start: usize, out: &mut Vec<u8>) -> Result<()> {
        // A first record that is refused does not decide the columns.
        let mut first = None;
        let columns = match &self.columns {
            Some(columns) => columns,
            None => {
                let columns = Columns::new(options, &self.cells)?;
                header(options, &columns.names)?;
                first.insert(columns)
            }
        };
        let (width, syntax) = (columns.names.len(), Quoting::of(options).syntax);
        let delimiter = syntax.delimiter;
        if !columns.fit(&self.cells) {
            columns.place(&self.cells, &mut self.places)?;
            self.moved.clear();
            for place in &self.places {
                self.moved.extend_from_slice(place.clone().map_or(&[delimiter], |place| &out[place]));
            }
            out.truncate(start);
            out.extend_from_slice(&self.moved);
        }
        // Readers skip a row of only delimiters, so a row with no values is `"",""`.
        if out.len() - start == width {
            if self.cells.has_skipped {
                return Err(Error::msg(
                    "CSV cannot hold a row in which every field is skipped or `None`, which would be read as \
                     a row of empty text; remove `skip_serializing_if`, or add a column",
                ));
            }
            let quote =
                syntax.quote.context("with no quotes, CSV cannot hold a row with no values; call `nulls`")?;
            out.truncate(start);
            (0..width).for_each(|_| out.extend_from_slice(&[quote, quote, delimiter]));
        } else if self.cells.quoted_empties == width && self.cells.depends_on_quotes {
            return Err(Error::msg(
                "CSV cannot hold a row of nothing but `Some(\"\")` or other empty text, which would be read \
                 as a row of `None`; write `None`, or add a column",
            ));
        }
        out.pop();
        out.push(b'\n');
        if self.cells.has_quotes
            && !options.is_quote_chosen
            && memchr::memchr2(b'\n', b'\r', &out[start..out.len() - 1]).is_some()
            && syntax.may_be_many_rows(&out[start..], width)
        {
            return Err(Error::msg(
                "a field has lines that look like rows, so a reader could not tell; call `quote(b'\"')` on the \
                 format, for writing and for reading",
            ));
        }
        if !std::mem::replace(&mut self.has_printed, true) {
            let is_usual = Quoting::of(options).is_usual
                && !Quoting::of(options).has_date_formats()
                && columns.fit(&self.cells);
            self.quick_keys = self.cells.fixed_keys().filter(|_| is_usual).unwrap_or_default();
            self.columns = first.or(self.columns.take());
        }
        Ok(())
    }
}

fn header(options: &Options, names: &[String]) -> Result<Vec<u8>> {
    let Some(last) = names.last() else { return Err(Error::msg("CSV cannot hold a row with no fields")) };
    let mut out = vec![b'\n'; options.skipped_lines];
    if !options.has_header {
        return Ok(out);
    }
    if last.is_empty() {
        return Err(Error::msg("the last column has no name, so a reader would ignore it; name it"));
    }
    let quoting = Quoting::of(options);
    for name in names {
        if name != name.trim() {
            return Err(Error::msg(format_args!(
                "the column {} would be read without the spaces around its name; trim it",
                brief([name])
            )));
        }
        quoting.text(name, false, &mut out).map(drop).context("the header")?;
        out.push(quoting.syntax.delimiter);
    }
    out.pop();
    out.push(b'\n');
    Ok(out)
}
