//! What a program has said of a table.

use super::syntax::Syntax;
use crate::files::formats::spellings::Spellings;
use crate::files::formats::times::is_format;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Default)]
pub(super) struct Options {
    pub(super) delimiter: Option<u8>,
    pub(super) quote: Option<u8>,
    pub(super) is_quote_chosen: bool,
    pub(super) escape: Option<u8>,
    pub(super) comment: Option<u8>,
    pub(super) nulls: Vec<String>,
    pub(super) spellings: Spellings,
    pub(super) has_header: bool,
    pub(super) skipped_lines: usize,
    /// The header to write, or the one that every file of rows must have.
    pub(super) columns: Option<Vec<String>>,
    pub(super) first_columns: Vec<String>,
    pub(super) may_lack: Vec<String>,
    /// `None` until the program has chosen.
    pub(super) for_spreadsheets: Option<bool>,
}

impl Options {
    pub(super) fn new() -> Self {
        Self { has_header: true, quote: Some(b'"'), ..Self::default() }
    }

    #[inline]
    pub(super) fn syntax(&self, delimiter: u8) -> Syntax {
        let escape = self.escape.filter(|_| self.escape != self.quote);
        Syntax { delimiter, quote: self.quote, escape, comment: self.comment, is_padded: false }
    }

    /// `\N`, in the text that databases write with no quotes.
    pub(super) fn escaped_null(&self) -> Option<String> {
        self.escape.filter(|_| self.quote.is_none()).map(|escape| format!("{}N", char::from(escape)))
    }

    pub(super) fn check(&self) -> Result<()> {
        let Syntax { quote, escape, comment, .. } = self.syntax(0);
        let marks = Vec::from_iter([quote, escape, comment].into_iter().flatten());
        let delimiters = self.delimiter.as_ref().map_or(&super::syntax::DELIMITERS[..], std::slice::from_ref);
        let is_bad = |(at, mark): &(usize, &u8)| {
            !mark.is_ascii_punctuation() || delimiters.contains(mark) || marks[..*at].contains(mark)
        };
        let problem = match (
            marks.iter().enumerate().find(is_bad),
            self.spellings.date_formats.iter().find(|it| !is_format(it)),
        ) {
            (Some((_, &mark)), _) => format!(
                "{:?} cannot be the quote, the escape or the comment mark: each must be a sign of its own, and no delimiter",
                char::from(mark)
            ),
            (_, Some(format)) => {
                format!("{format:?} is not a date format; write one such as \"%d.%m.%Y %H:%M\"")
            }
            (None, None) => return Ok(()),
        };
        Err(Error::new(ErrorKind::Usage, problem))
    }
}
