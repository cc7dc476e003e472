//! Finding where a row starts, from any place in a file.

use memchr::{memchr2, memchr3};

use super::syntax::Syntax;
use crate::files::formats::lines::first_line;

pub(super) const STATES: u8 = 7;
const ROW_START: u8 = 0;
const FIELD_START: u8 = 1;
const UNQUOTED: u8 = 2;
const QUOTED: u8 = 3;
/// After a quote that either closes its field or is the first of a pair.
const CLOSING: u8 = 4;
const ESCAPED: u8 = 5;
const COMMENT: u8 = 6;

impl Syntax {
    /// The state after `bytes`. It looks only at quotes and their like, and at what stands just before them.
    pub(super) fn scan(self, mut state: u8, mut bytes: &[u8]) -> u8 {
        let marks = [self.quote, self.escape, self.comment];
        let any = marks.into_iter().flatten().next().unwrap_or(b'"');
        let [a, b, c] = marks.map(|mark| mark.unwrap_or(any));
        while let Some((&first, rest)) = bytes.split_first() {
            (state, bytes) = (self.step(state, first), rest);
            if state == COMMENT {
                bytes = &bytes[memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len())..];
            } else if state != ESCAPED {
                let end = memchr3(a, b, c, bytes).unwrap_or(bytes.len());
                let start = bytes[..end].iter().rposition(|&byte| byte != b' ').unwrap_or(0);
                state = bytes[start..end].iter().fold(state, |state, &byte| self.step(state, byte));
                bytes = &bytes[end..];
            }
        }
        state
    }

    /// Just past the first line end that ends a row.
    pub(super) fn next_row(self, mut state: u8, bytes: &[u8]) -> Option<usize> {
        let end = bytes.iter().position(|&byte| {
            state = self.step(state, byte);
            state == ROW_START
        })?;
        first_line(&bytes[end..], false).map(|(_, size)| end + size)
    }

    #[inline]
    fn step(self, state: u8, byte: u8) -> u8 {
        let (is_quote, is_escape) = (Some(byte) == self.quote, Some(byte) == self.escape);
        match (state, byte) {
            (ESCAPED, _) if self.quote.is_none() => UNQUOTED,
            (QUOTED, _) if is_quote => CLOSING,
            (QUOTED, _) if is_escape => ESCAPED,
            (QUOTED | ESCAPED, _) => QUOTED,
            (_, b'\n' | b'\r') => ROW_START,
            (COMMENT, _) => COMMENT,
            (ROW_START, _) if Some(byte) == self.comment => COMMENT,
            (ROW_START | FIELD_START | CLOSING, _) if is_quote => QUOTED,
            _ if byte == self.delimiter => FIELD_START,
            _ if is_escape && self.quote.is_none() => ESCAPED,
            (ROW_START | FIELD_START, b' ') if self.is_padded => FIELD_START,
            _ => UNQUOTED,
        }
    }
}
