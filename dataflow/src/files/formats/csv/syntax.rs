//! Where fields and rows end.
//!
//! The `csv` crate reads past a quote that is never closed, which silently merges rows. This does
//! not, and the [scanner](super::scanner) follows the same rules.

use std::borrow::Cow;
use std::ops::Range;

use crate::byte_mask::byte_mask;
use crate::files::formats::lines::first_line;
use crate::{Error, Result};

pub(super) const DELIMITERS: [u8; 4] = *b",;\t|";
/// The letters that PostgreSQL and MySQL write after an escape, and what those stand for.
pub(super) const ESCAPED: [(u8, u8); 8] =
    [(b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'0', 0), (b'b', 8), (b'v', 11), (b'f', 12), (b'Z', 26)];
/// A field takes more memory than its delimiter does.
const MOST_FIELDS: usize = 1_000_000;

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub(super) delimiter: u8,
    pub(super) quote: Option<u8>,
    /// It holds inside quotes, or everywhere if there are none.
    pub(super) escape: Option<u8>,
    pub(super) comment: Option<u8>,
    /// Whether spaces may stand around a quoted field.
    pub(super) is_padded: bool,
}

/// A field's place in its row, inside its quotes if it has them.
#[derive(Clone, Debug)]
pub(super) struct Field {
    pub(super) range: Range<usize>,
    pub(super) is_quoted: bool,
}

impl Field {
    #[inline(always)]
    pub(super) fn is_blank(&self, row: &[u8]) -> bool {
        !self.is_quoted && row[self.range.clone()].iter().all(u8::is_ascii_whitespace)
    }
}

/// What is known of a row once it has been split.
#[derive(Default)]
pub(super) struct RowEnd {
    /// Up to the end of its line end.
    pub(super) size: usize,
    /// Whether some field is not as it is written.
    pub(super) has_escapes: bool,
    /// Whether some quoted field has a line break.
    pub(super) has_breaks: bool,
}

impl Syntax {
    /// Finds the fields of the first row, if all of it is there.
    pub(super) fn split_row(
        self,
        bytes: &[u8],
        is_last: bool,
        fields: &mut Vec<Field>,
    ) -> Result<Option<RowEnd>> {
        self.split_next(&mut Marks::new(self, bytes, 0), 0, is_last, fields)
    }

    /// The same for the row at `start`, up to which `marks` has come. All places count from the start of its bytes.
    #[inline(always)]
    pub(super) fn split_next(
        self,
        marks: &mut Marks<'_>,
        mut start: usize,
        is_last: bool,
        fields: &mut Vec<Field>,
    ) -> Result<Option<RowEnd>> {
        fields.clear();
        let (bytes, mut row) = (marks.bytes, RowEnd::default());
        let end = loop {
            let Some(at) = marks.next() else { break bytes.len() };
            if fields.len() == fields.capacity() {
                make_room(fields)?;
            }
            match bytes[at] {
                byte if byte == self.delimiter => {
                    fields.push(Field { range: start..at, is_quoted: false });
                    start = at + 1;
                }
                // The rest of the line end before.
                _ if at < start => {}
                b'\n' | b'\r' => break at,
                _ if self.quote.is_none() => {
                    row.has_escapes = true;
                    marks.skip(at + 1);
                }
                byte if Some(byte) == self.quote && self.past_padding(bytes, start) == at => {
                    let Some(closing) = self.closing_quote(marks, &mut row) else {
                        return if is_last {
                            Err(self.bad_quote(bytes, fields.len(), "is never closed"))
                        } else {
                            Ok(None)
                        };
                    };
                    fields.push(Field { range: at + 1..closing, is_quoted: true });
                    let end = self.past_padding(bytes, closing + 1);
                    match bytes.get(end) {
                        Some(&byte) if byte == self.delimiter => start = end + 1,
                        Some(b'\n' | b'\r') | None => return Ok(row.ending_at(end, bytes, is_last)),
                        Some(_) => {
                            return Err(self.bad_quote(
                                &bytes[..end],
                                fields.len() - 1,
                                "is not closed at the field's end",
                            ));
                        }
                    }
                    marks.skip(end);
                }
                _ => {}
            }
        };
        fields.push(Field { range: start..end, is_quoted: false });
        Ok(row.ending_at(end, bytes, is_last))
    }

    /// Fills `fields` from the row at `start` if it has as many, and nothing but delimiters in it.
    /// Gives where the next row starts.
    #[inline(always)]
    pub(super) fn split_plain(
        self,
        marks: &mut Marks<'_>,
        mut start: usize,
        fields: &mut [Field],
    ) -> Option<usize> {
        let (last, others) = fields.split_last_mut()?;
        for field in others {
            let end = marks.next().filter(|&end| marks.bytes.get(end) == Some(&self.delimiter))?;
            (field.range, start) = (start..end, end + 1);
        }
        last.range = start..marks.next()?;
        match marks.bytes[last.range.end..] {
            [b'\n', ..] => Some(last.range.end + 1),
            [b'\r', b'\n', ..] => marks.next().map(|end| end + 1),
            _ => None,
        }
    }

    #[inline(always)]
    fn closing_quote(self, marks: &mut Marks<'_>, row: &mut RowEnd) -> Option<usize> {
        loop {
            let at = marks.next()?;
            let (byte, next) = (Some(marks.bytes[at]), marks.bytes.get(at + 1).copied());
            if byte == self.quote && next != byte {
                return Some(at);
            } else if byte == self.quote || byte == self.escape {
                row.has_escapes = true;
                marks.skip(at + 1);
            } else {
                row.has_breaks |= byte != Some(self.delimiter);
            }
        }
    }

    /// What a field stands for.
    pub(super) fn text<'a>(self, field: &Field, row: &'a str) -> Cow<'a, str> {
        let written = &row[field.range.clone()];
        let [quote, escape] = [self.quote, self.escape].map(|byte| byte.map(char::from));
        let is_special = |letter| Some(letter) == quote || Some(letter) == escape;
        if (quote.is_some() && !field.is_quoted) || !written.contains(is_special) {
            return written.into();
        }
        let (mut text, mut letters) = (String::with_capacity(written.len()), written.chars().peekable());
        while let Some(letter) = letters.next() {
            text.push(
                match letters.next_if(|&next| is_special(letter) && (quote.is_none() || is_special(next))) {
                    Some(letter)
                        if quote.is_none()
                            && let Some(at) = ESCAPED.iter().position(|it| char::from(it.0) == letter) =>
                    {
                        ESCAPED[at].1.into()
                    }
                    escaped => escaped.unwrap_or(letter),
                },
            );
        }
        text.into()
    }

    /// Whether the lines of a `row` with one quoted field could as well be rows of `width` fields
    /// that happen to hold a quote. Tables with tabs or bars are often written with no quoting. With
    /// commas that is rare, so there the lines must be several, and start with numbers.
    #[cold]
    pub(super) fn may_be_many_rows(self, row: &[u8], width: usize) -> bool {
        let count = |bytes: &[u8], wanted| bytes.iter().filter(|&&byte| Some(byte) == wanted).count();
        let lines = Vec::from_iter(row.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty()));
        let starts_with_number = |line: &&[u8]| {
            line.split(|&byte| byte == self.delimiter)
                .next()
                .is_some_and(|it| !it.is_empty() && it.iter().all(u8::is_ascii_digit))
        };
        width > 1
            && lines.len() > 1
            && count(row, self.quote) == 2
            && lines.iter().all(|line| count(line, Some(self.delimiter)) == width - 1)
            && (b"\t|".contains(&self.delimiter) || (lines.len() > 2 && lines.iter().all(starts_with_number)))
    }

    #[inline]
    fn past_padding(self, bytes: &[u8], start: usize) -> usize {
        let is_padding = |&&byte: &&u8| self.is_padded && byte == b' ' && byte != self.delimiter;
        start + bytes[start..].iter().take_while(is_padding).count()
    }

    #[cold]
    fn bad_quote(self, row: &[u8], field: usize, fault: &str) -> Error {
        let advice = if self.escape.is_none()
            && row.windows(2).any(|pair| pair[0] == b'\\' && Some(pair[1]) == self.quote)
        {
            "if `\\` escapes a quote in this file, call `escape(b'\\\\')`"
        } else {
            "inside a quoted field, a quote is written twice, and if this file quotes nothing, call `without_quotes()`"
        };
        Error::msg(format_args!("the quote that opens field {} {fault}; {advice}", field + 1))
    }
}

impl RowEnd {
    #[inline(always)]
    fn ending_at(self, end: usize, bytes: &[u8], is_last: bool) -> Option<Self> {
        let line_end = if bytes.get(end) == Some(&b'\n') { 1 } else { first_line(&bytes[end..], is_last)?.1 };
        Some(Self { size: end + line_end, ..self })
    }
}

/// The places of the bytes that mean something, found 64 bytes at a time.
pub(super) struct Marks<'a> {
    bytes: &'a [u8],
    wanted: [u8; 3],
    /// Where the chunk starts, and its places that have not been given yet.
    base: usize,
    mask: u64,
}

impl<'a> Marks<'a> {
    #[inline(always)]
    pub(super) fn new(syntax: Syntax, bytes: &'a [u8], start: usize) -> Self {
        let wanted = [syntax.delimiter, syntax.quote.unwrap_or(b'\n'), syntax.escape.unwrap_or(b'\n')];
        Self { bytes, wanted, base: start.wrapping_sub(64), mask: 0 }
    }

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.mask == 0 {
            self.base = self.base.wrapping_add(64);
            let (rest, [a, b, c]) = (self.bytes.get(self.base..)?, self.wanted);
            let is_wanted =
                |byte| (byte == a) | (byte == b) | (byte == c) | (byte == b'\n') | (byte == b'\r');
            self.mask = match rest.first_chunk() {
                Some(chunk) => byte_mask(chunk, is_wanted),
                None => rest.iter().rev().fold(0, |mask, &byte| mask << 1 | u64::from(is_wanted(byte))),
            };
        }
        let at = self.base + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        Some(at)
    }

    /// Passes the byte at `at`, before which there is no mark left.
    #[inline(always)]
    fn skip(&mut self, at: usize) {
        if self.bytes.get(at).is_some_and(|byte| self.wanted.contains(byte) || b"\r\n".contains(byte)) {
            self.next();
        }
    }
}

#[cold]
fn make_room(fields: &mut Vec<Field>) -> Result<()> {
    if fields.len() >= MOST_FIELDS {
        return Err(Error::msg(format_args!(
            "a row has more than {MOST_FIELDS} fields; look for missing line ends"
        )));
    }
    fields.reserve_exact((fields.len() + 8).min(MOST_FIELDS - fields.len()));
    Ok(())
}

pub(super) fn can_delimit(byte: u8) -> bool {
    byte.is_ascii() && !matches!(byte, b'"' | b'\n' | b'\r')
}
