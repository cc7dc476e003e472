//! Writing one field, with quotes wherever a reader could take it for something else.

use super::Options;
use super::formula::{MARK, is_formula, needs_mark};
use super::header::{DELIMITERS, brief};
use crate::files::formats::Refusal;

/// Every usual delimiter is among them, so that a reader or a spreadsheet that splits at another
/// one finds no new cell inside a field.
const NEEDS_QUOTES: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < DELIMITERS.len() {
        table[DELIMITERS[byte] as usize] = true;
        byte += 1;
    }
    (table[b'"' as usize], table[b'\n' as usize], table[b'\r' as usize]) = (true, true, true);
    table
};

#[derive(Clone, Copy)]
pub(super) struct Quoting {
    pub(super) delimiter: u8,
    for_spreadsheets: Option<bool>,
}

impl Quoting {
    pub(super) fn of(options: &Options) -> Self {
        Self { delimiter: options.delimiter.unwrap_or(b','), for_spreadsheets: options.for_spreadsheets }
    }

    /// A number or a `bool`. Quotes would make text of it, for a type that takes any value.
    #[inline]
    pub(super) fn plain(self, value: &str, out: &mut Vec<u8>) -> Result<(), Refusal> {
        if !NEEDS_QUOTES[usize::from(self.delimiter)] && value.as_bytes().contains(&self.delimiter) {
            return Err(Refusal(format!("{value} has the delimiter in it; choose another delimiter")));
        }
        out.extend_from_slice(value.as_bytes());
        Ok(())
    }

    pub(super) fn text(self, text: &str, must_quote: bool, out: &mut Vec<u8>) -> Result<(), Refusal> {
        let is_formula = is_formula(text);
        if is_formula && self.for_spreadsheets.is_none() {
            return Err(undecided(text));
        }
        let is_marked = self.for_spreadsheets == Some(true) && needs_mark(text);
        if must_quote
            || is_formula
            || is_marked
            || self.would_be_skipped(text)
            || text.bytes().any(|byte| NEEDS_QUOTES[usize::from(byte)] || byte == self.delimiter)
        {
            quoted(text, is_marked, out);
        } else {
            out.extend_from_slice(text.as_bytes());
        }
        Ok(())
    }

    /// As a blank row, a byte-order mark, or the line that names the delimiter.
    fn would_be_skipped(self, text: &str) -> bool {
        (!text.is_empty() && text.trim_ascii_start().is_empty())
            || text.starts_with('\u{feff}')
            || text.starts_with("sep=")
            || (self.delimiter == b'=' && text == "sep")
    }
}

fn quoted(text: &str, is_marked: bool, out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend(is_marked.then_some(MARK as u8));
    for piece in text.split_inclusive('"') {
        out.extend_from_slice(piece.as_bytes());
        out.extend(piece.ends_with('"').then_some(b'"'));
    }
    out.push(b'"');
}

#[cold]
fn undecided(text: &str) -> Refusal {
    Refusal(format!(
        "a spreadsheet would run {} as a formula; choose `for_spreadsheets(true)` to write ' before such \
         text, or `for_spreadsheets(false)` to write it as it is",
        brief([text])
    ))
}
