//! From a window of bytes to records, or to an error that says where.

use super::decode::{UTF_8_MARK, starts_with_zero};
use super::listing::Listed;
use super::place::LineCounter;
use super::window::{Feed, Window};
use crate::files::{Content, Format, Parsed};
use crate::{Context, Error, Result, Step};

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) block: usize,
    pub(super) max_record: usize,
}

/// An open piece.
pub(super) struct Parser<F> {
    pub(super) file: Listed,
    pub(super) format: F,
    pub(super) limits: Limits,
    pub(super) window: Window,
    /// For a stream, which cannot be read again to count them.
    lines: Option<LineCounter>,
    pub(super) is_in_header: bool,
    /// Whether the window may still hold whole records.
    has_leftovers: bool,
}

impl<F: Format> Parser<F> {
    pub(super) fn new(file: Listed, format: F, limits: Limits, feed: Feed) -> Self {
        let lines = (!matches!(feed, Feed::Range(..))).then(|| LineCounter::new(F::CONTENT));
        let window = Window::new(feed, limits.block);
        Self { file, format, limits, window, lines, is_in_header: true, has_leftovers: false }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.has_leftovers || self.window.is_ready()
    }

    /// Reads a block. It is done at the end of the header, or of a file that has none.
    pub(super) fn seek_header(&mut self) -> Result<Step> {
        if !self.fill()? {
            return Ok(Step::Waiting);
        }
        self.parse_header()?;
        self.has_leftovers = !self.is_in_header;
        Ok(if self.is_in_header && !self.window.is_last { Step::Working } else { Step::Done })
    }

    /// Reads a block, and calls `each` with its records until that returns false.
    #[inline]
    pub(super) fn read(
        &mut self,
        joins_lines: bool,
        each: &mut impl FnMut(F::Record<'_>) -> Result<bool>,
    ) -> Result<Step> {
        if !std::mem::take(&mut self.has_leftovers) && !self.fill()? {
            return Ok(Step::Waiting);
        }
        self.parse_header()?;
        let (bytes, is_last) = (self.window.bytes(), self.window.is_last);
        let mut rest = bytes;
        let (mut outcome, mut wants_more) = (Ok(()), !self.is_in_header);
        while wants_more && !rest.is_empty() {
            let joined = if joins_lines { self.limits.join_lines::<F>(rest) } else { None };
            let size = match joined.map_or_else(|| self.format.parse(rest, is_last), Ok) {
                Ok(Parsed::Record(record, size)) if (1..=self.limits.max_record).contains(&size) => {
                    wants_more = each(record)?;
                    size
                }
                Ok(Parsed::Skip(size @ 1..)) => size,
                other => {
                    outcome = other.and_then(|parsed| self.limits.check_stop(parsed, is_last));
                    break;
                }
            };
            rest = &rest[size..];
        }
        let parsed = bytes.len() - rest.len();
        self.has_leftovers = !wants_more && !self.is_in_header && !rest.is_empty();
        self.locate(parsed, outcome)?;
        self.consume(parsed);
        Ok(if is_last && !self.has_leftovers { Step::Done } else { Step::Working })
    }

    fn parse_header(&mut self) -> Result<()> {
        let is_last = self.window.is_last;
        if self.is_in_header && self.window.offset == 0 && self.file.decoding.text {
            match self.window.bytes() {
                head if head.starts_with(UTF_8_MARK) => self.consume(UTF_8_MARK.len()),
                head if UTF_8_MARK.starts_with(head) && !is_last => return Ok(()),
                head if starts_with_zero(head) => return self.locate(0, Err(Error::msg(NOT_TEXT))),
                _ => {}
            }
        }
        while self.is_in_header && !self.window.bytes().is_empty() {
            let parsed = self.format.header(self.window.bytes(), is_last);
            match self.locate(0, parsed)? {
                Parsed::Record((), size) => {
                    self.consume(size);
                    self.is_in_header = false;
                }
                Parsed::Skip(size @ 1..) => self.consume(size),
                other => return self.locate(0, self.limits.check_stop(other, is_last)),
            }
        }
        Ok(())
    }

    pub(super) fn fill(&mut self) -> Result<bool> {
        if self.window.bytes().len() > self.limits.max_record {
            return self.locate(0, Err(self.limits.too_long()));
        }
        self.window.fill().with_context(|| format!("cannot read {}", self.file))
    }

    pub(super) fn consume(&mut self, size: usize) {
        if let Some(lines) = &mut self.lines {
            lines.count(&self.window.bytes()[..size]);
        }
        self.window.consume(size);
    }

    /// Adds to an error the place that is `at` bytes into the window.
    pub(super) fn locate<T>(&self, at: usize, result: Result<T>) -> Result<T> {
        result.with_context(|| {
            let offset = self.window.offset + at as u64;
            let lines = match self.lines {
                _ if F::CONTENT == Content::Binary => None,
                Some(mut lines) => {
                    lines.count(&self.window.bytes()[..at]);
                    Some(lines)
                }
                None => LineCounter::up_to(F::CONTENT, &self.file, offset).ok(),
            };
            match lines {
                Some(lines) => format!("{}, line {}", self.file, lines.line()),
                None => format!("{}, byte {offset}", self.file),
            }
        })
    }
}

const NOT_TEXT: &str =
    "it starts with a zero byte, so it is binary, or UTF-16 with no byte-order mark; save it as UTF-8";

impl Limits {
    /// The first lines as one record: few enough that what a step makes of them stays small.
    fn join_lines<'a, F: Format + 'a>(self, bytes: &'a [u8]) -> Option<Parsed<F::Record<'a>>> {
        let most = bytes.len().min(self.block / 16).min(self.max_record);
        let size = memchr::memrchr(b'\n', &bytes[..most])? + 1;
        Some(Parsed::Record(F::as_one_record(&bytes[..size])?, size))
    }

    /// Parsing has stopped at `parsed`, which is right only if more bytes can complete it.
    fn check_stop<R>(self, parsed: Parsed<R>, is_last: bool) -> Result<()> {
        match parsed {
            Parsed::Incomplete if is_last => Err(Error::msg("the file ends in the middle of this record")),
            Parsed::Incomplete => Ok(()),
            Parsed::Record(_, 1..) => Err(self.too_long()),
            Parsed::Record(..) | Parsed::Skip(_) => Err(Error::msg("the format took no bytes")),
        }
    }

    fn too_long(self) -> Error {
        Error::msg(format_args!(
            "a record is longer than {} bytes; look for a missing line end or closing quote, or raise \
             the source's `max_record`",
            self.max_record
        ))
    }
}
