//! Where fields and rows end.
//!
//! The `csv` crate reads past a quote that is never closed, which silently merges rows. This does
//! not, and its scanner follows the same rules as its parser.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memchr;

use crate::files::formats::lines::first_line;
use crate::{Error, Result};

pub(super) const STATES: u8 = 4;
const FIELD_START: u8 = 0;
const UNQUOTED: u8 = 1;
const QUOTED: u8 = 2;
/// After a quote that either closes its field or is the first of a pair.
const CLOSING: u8 = 3;

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub(super) delimiter: u8,
    /// Whether spaces may stand around a quoted field.
    pub(super) is_padded: bool,
}

/// A field's place in its row, inside its quotes if it has them.
#[derive(Clone)]
pub(super) struct Field {
    pub(super) range: Range<usize>,
    pub(super) is_quoted: bool,
}

impl Field {
    #[inline]
    pub(super) fn text<'a>(&self, row: &'a str) -> Cow<'a, str> {
        match &row[self.range.clone()] {
            text if self.is_quoted && text.contains('"') => text.replace("\"\"", "\"").into(),
            text => text.into(),
        }
    }

    pub(super) fn is_blank(&self, row: &[u8]) -> bool {
        !self.is_quoted && row[self.range.clone()].trim_ascii_start().is_empty()
    }
}

impl Syntax {
    /// Finds the fields of the first row, and returns its size with its end, if all of it is there.
    pub(super) fn split_row(
        self,
        bytes: &[u8],
        is_last: bool,
        fields: &mut Vec<Field>,
    ) -> Result<Option<usize>> {
        fields.clear();
        let mut start = 0;
        loop {
            let quote = self.past_padding(bytes, start);
            let end = if bytes.get(quote) == Some(&b'"') {
                let Some(closing) = closing_quote(bytes, quote + 1) else {
                    return if is_last { Err(bad_quote(fields.len(), "is never closed")) } else { Ok(None) };
                };
                fields.push(Field { range: quote + 1..closing, is_quoted: true });
                self.past_padding(bytes, closing + 1)
            } else {
                let size = bytes[start..].iter().position(|&byte| self.ends_field(byte));
                let end = size.map_or(bytes.len(), |size| start + size);
                fields.push(Field { range: start..end, is_quoted: false });
                end
            };
            match bytes.get(end) {
                Some(&byte) if byte == self.delimiter => start = end + 1,
                Some(b'\n') => return Ok(Some(end + 1)),
                Some(b'\r') | None => {
                    return Ok(first_line(&bytes[end..], is_last).map(|(_, size)| end + size));
                }
                Some(_) => return Err(bad_quote(fields.len() - 1, "is not closed at the field's end")),
            }
        }
    }

    /// The state after `bytes`. It looks only at quotes and at what stands just before them.
    pub(super) fn scan(self, mut state: u8, mut bytes: &[u8]) -> u8 {
        while !bytes.is_empty() {
            let end = memchr(b'"', bytes).map_or(bytes.len(), |quote| quote + 1);
            let start = bytes[..end - 1].iter().rposition(|&byte| byte != b' ').unwrap_or(0);
            state = bytes[start..end].iter().fold(state, |state, &byte| self.step(state, byte));
            bytes = &bytes[end..];
        }
        state
    }

    /// Just past the first line end that is not in quotes.
    pub(super) fn next_row(self, mut state: u8, bytes: &[u8]) -> Option<usize> {
        let end = bytes.iter().position(|&byte| {
            state = self.step(state, byte);
            state != QUOTED && matches!(byte, b'\n' | b'\r')
        })?;
        first_line(&bytes[end..], false).map(|(_, size)| end + size)
    }

    #[inline]
    fn step(self, state: u8, byte: u8) -> u8 {
        match (state, byte) {
            (QUOTED, b'"') => CLOSING,
            (QUOTED, _) | (FIELD_START | CLOSING, b'"') => QUOTED,
            _ if self.ends_field(byte) => FIELD_START,
            (FIELD_START, b' ') if self.is_padded => FIELD_START,
            _ => UNQUOTED,
        }
    }

    #[inline]
    pub(super) fn ends_field(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    #[inline]
    fn past_padding(self, bytes: &[u8], start: usize) -> usize {
        let is_padding = |&&byte: &&u8| self.is_padded && byte == b' ' && byte != self.delimiter;
        start + bytes[start..].iter().take_while(is_padding).count()
    }
}

fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

#[cold]
fn bad_quote(field: usize, fault: &str) -> Error {
    Error::msg(format_args!(
        "the quote that opens field {} {fault}; inside a quoted field, a quote is written twice",
        field + 1
    ))
}

pub(super) fn can_delimit(byte: u8) -> bool {
    byte.is_ascii() && !matches!(byte, b'"' | b'\n' | b'\r')
}
