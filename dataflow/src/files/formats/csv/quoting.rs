//! Writing one field, with quotes wherever a reader could take it for something else.

use super::formula::{MARK, is_formula, needs_mark};
use super::options::Options;
use super::syntax::{DELIMITERS, ESCAPED, Syntax};
use crate::files::formats::names::brief;
use crate::files::formats::refusal::Refusal;
use crate::files::formats::times::{Moment, TimeKind};

type Result<T = ()> = std::result::Result<T, Refusal>;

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

/// Whether a type that takes any value would read it as something other than text.
#[inline]
pub(super) fn passes_for_a_value(text: &str) -> bool {
    match text.as_bytes() {
        [b'0'..=b'9' | b'+' | b'-' | b'.', ..] | [b'i' | b'I', b'n' | b'N', ..] | [b'n' | b'N', _, _] => {
            text.parse::<f64>().is_ok()
        }
        _ => matches!(text, "true" | "false"),
    }
}

#[derive(Clone, Copy)]
pub(super) struct Quoting<'a> {
    pub(super) syntax: Syntax,
    options: &'a Options,
    /// Whether no option changes how a word or a number is written.
    pub(super) is_usual: bool,
}

impl<'a> Quoting<'a> {
    #[inline]
    pub(super) fn of(options: &'a Options) -> Self {
        let has_comma = options.spellings.has_decimal_comma;
        let syntax = options.syntax(options.delimiter.unwrap_or(if has_comma { b';' } else { b',' }));
        let has_usual_marks = NEEDS_QUOTES[usize::from(syntax.delimiter)]
            && syntax.quote == Some(b'"')
            && syntax.comment.is_none();
        Self { syntax, options, is_usual: has_usual_marks && !has_comma && options.nulls.is_empty() }
    }

    /// A number or a `bool`. Quotes would make text of it, for a type that takes any value.
    #[inline]
    pub(super) fn plain(&self, value: &str, out: &mut Vec<u8>) -> Result {
        if self.is_usual {
            out.extend_from_slice(value.as_bytes());
            return Ok(());
        }
        let value =
            if self.options.spellings.has_decimal_comma { value.replace('.', ",") } else { value.to_owned() };
        if value.as_bytes().contains(&self.syntax.delimiter) {
            return Err(Refusal(format!("{value} has the delimiter in it; choose another delimiter")));
        } else if self.is_null_or_comment(&value) {
            return Err(Refusal(format!("{value} would be read as no value, or as a comment")));
        }
        out.extend_from_slice(value.as_bytes());
        Ok(())
    }

    pub(super) fn null(&self, out: &mut Vec<u8>) {
        out.extend(
            self.options
                .nulls
                .first()
                .cloned()
                .or_else(|| self.options.escaped_null())
                .unwrap_or_default()
                .bytes(),
        );
    }

    pub(super) fn check_empty(&self, is_in_some: bool) -> Result {
        if is_in_some && self.syntax.quote.is_none() {
            return Err(Refusal("with no quotes, `Some(\"\")` would be read as `None`".to_owned()));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn has_date_formats(&self) -> bool {
        !self.options.spellings.date_formats.is_empty()
    }

    /// It stays `iso` if no format holds all of it.
    pub(super) fn time(&self, kind: TimeKind, iso: &str, out: &mut Vec<u8>) -> Result {
        let formats = &self.options.spellings.date_formats;
        let spelled = Moment::read(iso, &[]).and_then(|moment| moment.spelled(kind, formats));
        if spelled.is_none() && Moment::read(iso, formats) != Moment::read(iso, &[]) {
            return Err(Refusal(format!("no `date_format` holds all of {iso}; add one that does")));
        }
        self.text(spelled.as_deref().unwrap_or(iso), false, out).map(drop)
    }

    /// Says whether it took quotes.
    #[inline(always)]
    pub(super) fn text(&self, text: &str, must_quote: bool, out: &mut Vec<u8>) -> Result<bool> {
        let bytes = text.as_bytes();
        let is_word = bytes.first().is_some_and(u8::is_ascii_alphanumeric)
            && bytes.first_chunk() != Some(b"sep=")
            && !bytes.iter().fold(false, |any, &byte| any | NEEDS_QUOTES[usize::from(byte)]);
        if is_word && self.is_usual && !must_quote {
            out.extend_from_slice(bytes);
            return Ok(false);
        }
        self.odd_text(text, must_quote, out)
    }

    #[inline(never)]
    fn odd_text(&self, text: &str, must_quote: bool, out: &mut Vec<u8>) -> Result<bool> {
        let (is_formula, Syntax { delimiter, quote, .. }) = (is_formula(text), self.syntax);
        if is_formula && self.options.for_spreadsheets.is_none() {
            return Err(undecided(text));
        }
        let is_marked = self.options.for_spreadsheets == Some(true) && needs_mark(text);
        let is_misread = self.would_be_skipped(text) || self.is_null_or_comment(text);
        let marked = is_marked.then_some(MARK as u8).into_iter().chain(text.bytes());
        let Some(quote) = quote else { return self.escaped(marked, is_misread, text, out).map(|()| false) };
        let is_special = |byte| NEEDS_QUOTES[usize::from(byte)] || byte == delimiter || byte == quote;
        let is_number = self.options.spellings.has_decimal_comma
            && text.contains(',')
            && passes_for_a_value(&text.replace(',', "."));
        if !(must_quote || is_formula || is_marked || is_misread || is_number || text.bytes().any(is_special))
        {
            out.extend_from_slice(text.as_bytes());
            return Ok(false);
        }
        out.push(quote);
        for byte in marked {
            out.extend(
                (byte == quote || Some(byte) == self.syntax.escape)
                    .then_some(self.syntax.escape.unwrap_or(quote)),
            );
            out.push(byte);
        }
        out.push(quote);
        Ok(true)
    }

    /// For a file with no quotes.
    fn escaped(
        &self,
        bytes: impl Iterator<Item = u8>,
        is_misread: bool,
        text: &str,
        out: &mut Vec<u8>,
    ) -> Result {
        let Syntax { delimiter, escape, .. } = self.syntax;
        for (at, byte) in bytes.enumerate() {
            let is_special = b"\r\n".contains(&byte) || byte == delimiter || Some(byte) == escape;
            match escape {
                _ if !is_special && (at > 0 || !is_misread) => out.push(byte),
                Some(escape) if byte != b'N' && ESCAPED.iter().all(|it| it.0 != byte) => {
                    out.extend([escape, ESCAPED.iter().find(|it| it.1 == byte).map_or(byte, |it| it.0)]);
                }
                _ => {
                    return Err(Refusal(format!(
                        "with no quotes, {} would be misread; allow quotes, or call `escape`",
                        brief([text])
                    )));
                }
            }
        }
        Ok(())
    }

    fn is_null_or_comment(&self, text: &str) -> bool {
        self.options.nulls.iter().any(|null| null == text)
            || text.bytes().next().is_some_and(|first| Some(first) == self.syntax.comment)
    }

    /// As a blank row, a byte-order mark, or the line that names the delimiter.
    fn would_be_skipped(&self, text: &str) -> bool {
        (!text.is_empty() && text.trim_ascii_start().is_empty())
            || text.starts_with('\u{feff}')
            || text.starts_with("sep=")
            || (self.syntax.delimiter == b'=' && text == "sep")
    }
}

#[cold]
fn undecided(text: &str) -> Refusal {
    Refusal(format!(
        "a spreadsheet would run {} as a formula; choose `for_spreadsheets(true)` to write ' before such \
         text, or `for_spreadsheets(false)` to write it as it is",
        brief([text])
    ))
}
