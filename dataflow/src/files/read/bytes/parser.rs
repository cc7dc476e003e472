//! From a window of bytes to records, or to an error that says where.

use std::cell::OnceCell;
use std::rc::Rc;

use super::decode::Decoding;
use super::store::{Mark, Store};
use crate::files::line_counter::LineCounter;
use crate::files::read::Block;
use crate::files::read::window::Window;
use crate::files::signatures::{UTF_8_MARK, starts_with_zero};
use crate::files::{Content, Format, InputFile, Parsed, Split};
use crate::{Context, Error, Result, Step};

/// What DOS ended a text with, and some exports still do.
const CONTROL_Z: u8 = 0x1a;
/// How many bytes are checked for UTF-8 at a time. Reading may stop after any record.
const CHECKED_AT_ONCE: usize = 16 << 10;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) block: usize,
    pub(super) max_record: usize,
}

/// An open piece.
pub struct Parser<F> {
    pub(super) file: Rc<InputFile>,
    pub(super) format: F,
    pub(super) limits: Limits,
    pub(super) decoding: Decoding,
    pub(super) window: Window,
    /// `None` for a pipe.
    pub(super) store: Option<Store>,
    /// What the window's offsets count from.
    pub(super) origin: Mark,
    /// Those before the window. `None` if only an error needs them, and can count them then.
    pub(super) lines: Option<LineCounter>,
    pub(super) is_in_header: bool,
    /// Whether the window may still hold whole records.
    pub(super) has_leftovers: bool,
    pub(super) joins_lines: bool,
    /// How many bytes of whole records the window may keep when it is filled.
    pub(super) slack: usize,
    /// Gets the format once it has read its header, unless another has come before.
    pub(super) first: Rc<OnceCell<F>>,
    /// Whether the format has been shown `first`.
    pub(super) has_followed: bool,
}

impl<F: Format> Parser<F> {
    pub(super) fn is_ready(&self) -> bool {
        self.has_leftovers || self.window.is_ready()
    }

    /// Reads a block. It is done at the end of the header, or of a file that has none.
    pub(super) fn seek_header(&mut self) -> Result<Step> {
        if !self.has_leftovers && !self.fill()? {
            return Ok(Step::Waiting);
        }
        self.parse_header()?;
        self.has_leftovers = !self.is_in_header;
        Ok(if self.is_in_header && !self.window.is_last { Step::Working } else { Step::Done })
    }

    /// Reads a block, and calls `each` with its records until that returns false.
    #[inline]
    pub(in crate::files::read) fn read(
        &mut self,
        each: &mut impl FnMut(F::Record<'_>) -> Result<bool>,
    ) -> Result<Step> {
        if !std::mem::take(&mut self.has_leftovers) && !self.fill()? {
            return Ok(Step::Waiting);
        }
        self.parse_header()?;
        let (bytes, is_last) = (self.window.bytes(), self.window.is_last);
        let mut rest = bytes;
        let (mut outcome, mut wants_more) = (Ok(()), !self.is_in_header);
        let (joins_lines, mut lines) = (self.joins_lines, self.lines.unwrap_or_default());
        let mut text = "";
        while wants_more && !rest.is_empty() {
            if F::HAS_EASY_RECORDS && self.limits.max_record >= CHECKED_AT_ONCE {
                if text.is_empty() {
                    text = valid_start(&rest[..rest.len().min(CHECKED_AT_ONCE)]);
                }
                let size;
                (size, wants_more) = self.format.parse_easy(text, each)?;
                (rest, text) = (&rest[size..], &text[size..]);
                if !wants_more || rest.is_empty() {
                    break;
                }
            }
            if F::NEEDS_LINES {
                let offset = self.window.offset + (bytes.len() - rest.len()) as u64;
                self.format.at_line(if F::CONTENT == Content::Binary { offset } else { lines.line() });
            }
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
            if F::NEEDS_LINES {
                lines.count(F::CONTENT, &rest[..size]);
            }
            (rest, text) = (&rest[size..], text.get(size..).unwrap_or_default());
        }
        let parsed = bytes.len() - rest.len();
        self.has_leftovers = !wants_more && !self.is_in_header && !rest.is_empty();
        self.locate(parsed, outcome)?;
        self.consume(parsed);
        Ok(if is_last && !self.has_leftovers { Step::Done } else { Step::Working })
    }

    /// How many bytes of the content have been parsed.
    pub(in crate::files::read) fn offset(&self) -> u64 {
        self.window.offset
    }

    /// Whether no bytes follow those that it has.
    pub(in crate::files::read) fn is_at_end(&self) -> bool {
        self.window.is_last
    }

    pub(in crate::files::read) fn place_in(&self, name: &impl std::fmt::Display) -> String {
        let line = self
            .lines
            .filter(|_| F::CONTENT != Content::Binary)
            .map(|lines| format!(", line {}", lines.line()));
        format!("{name} before byte {}{}", self.origin.offset() + self.offset(), line.unwrap_or_default())
    }

    /// Drops a block of the records before `offset`, where one starts.
    pub(in crate::files::read) fn skip_towards(&mut self, offset: u64) -> Result<Step> {
        if self.is_in_header {
            return self.seek_header().map(|step| if self.is_in_header { step } else { Step::Working });
        }
        if !self.has_leftovers && !self.fill()? {
            return Ok(Step::Waiting);
        }
        let (bytes, wanted) = (self.window.bytes(), (offset - self.offset()) as usize);
        // Records that cannot be split may depend on earlier ones, so the format must see those.
        let mut size = if self.format.split() == Split::Never { 0 } else { wanted.min(bytes.len()) };
        while size < wanted.min(bytes.len())
            && let Parsed::Record(_, more @ 1..) | Parsed::Skip(more @ 1..) =
                self.format.parse(&bytes[size..], self.window.is_last)?
        {
            size += more;
        }
        self.has_leftovers = size >= wanted && size < bytes.len();
        self.consume(size);
        Ok(if self.window.is_last && !self.has_leftovers { Step::Done } else { Step::Working })
    }

    /// Goes on at `offset`, where a record starts. Only a plain file need not be read up to there.
    pub(super) fn skip_to(&mut self, offset: u64) -> Result<()> {
        while self.is_in_header || self.offset() < offset {
            if !self.is_in_header && self.lines.is_none() && self.window.jump_to(offset) {
                self.has_leftovers = false;
            } else if self.skip_towards(offset)? == Step::Done {
                break;
            }
        }
        Ok(())
    }

    /// Moves the records that start in the next `size` bytes to `block`, if the window holds them.
    pub(super) fn cut_block(&mut self, size: usize, block: &mut Block) -> Result<Step> {
        if !std::mem::take(&mut self.has_leftovers) {
            self.slack = size + 1;
            self.fill()?;
        }
        self.parse_header()?;
        let (bytes, is_last) = (self.window.bytes(), self.window.is_last);
        let end = bytes.split_at_checked(size + 1).and_then(|(before, after)| match self.format.split() {
            Split::Every(stride) => Some(before.len().next_multiple_of(stride.max(1))),
            _ => Some(before.len() + self.format.next_record(self.format.scan(0, before), after)?),
        });
        let end = end.filter(|&end| end <= bytes.len()).or(is_last.then_some(bytes.len()));
        if let Some(end) = end.filter(|_| !self.is_in_header) {
            (block.offset, block.lines, block.bytes) =
                (self.window.offset, self.lines, bytes[..end].to_vec());
            self.has_leftovers = end < bytes.len();
            self.consume(end);
        }
        Ok(if is_last && !self.has_leftovers { Step::Done } else { Step::Working })
    }

    pub(super) fn take_block(&mut self, block: Block) -> Result<()> {
        while self.is_in_header && self.seek_header()? != Step::Done {}
        (self.window, self.lines) = (Window::holding(block.bytes, block.offset), block.lines);
        Ok(())
    }

    #[inline]
    fn parse_header(&mut self) -> Result<()> {
        if self.is_in_header { self.parse_start() } else { Ok(()) }
    }

    fn parse_start(&mut self) -> Result<()> {
        let is_last = self.window.is_last;
        if self.window.offset == 0 {
            let head = self.window.bytes();
            self.decoding.check_start(self.file.path(), head).with_context(|| self.file.cannot_read())?;
            match head {
                _ if !self.decoding.is_text => {}
                _ if head.starts_with(UTF_8_MARK) => self.consume(UTF_8_MARK.len()),
                _ if UTF_8_MARK.starts_with(head) && !is_last => return Ok(()),
                _ if starts_with_zero(head) => return self.locate(0, Err(Error::msg(NOT_TEXT))),
                _ => {}
            }
        }
        if let Some(first) = self.first.get().filter(|_| !self.has_followed) {
            self.format.follow(first);
            self.has_followed = true;
        }
        while self.is_in_header && !self.window.bytes().is_empty() {
            let parsed = self.format.header(self.window.bytes(), is_last);
            match self.locate(0, parsed)? {
                Parsed::Record((), size) => {
                    self.consume(size);
                    self.is_in_header = false;
                    self.first.get_or_init(|| self.format.clone());
                }
                Parsed::Skip(size @ 1..) => self.consume(size),
                other => return self.locate(0, self.limits.check_stop(other, is_last)),
            }
        }
        Ok(())
    }

    pub(super) fn fill(&mut self) -> Result<bool> {
        if self.window.bytes().len() > self.limits.max_record.saturating_add(self.slack) {
            return self.locate(0, Err(self.limits.too_long()));
        }
        let has_more = self.window.fill().with_context(|| self.file.cannot_read())?;
        if self.decoding.is_text {
            self.window.drop_last(CONTROL_Z);
        }
        Ok(has_more)
    }

    pub(super) fn consume(&mut self, size: usize) {
        if let Some(lines) = &mut self.lines {
            lines.count(F::CONTENT, &self.window.bytes()[..size]);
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
                    lines.count(F::CONTENT, &self.window.bytes()[..at]);
                    Some(lines)
                }
                None => self.store.as_ref().and_then(|store| {
                    store.count_lines(F::CONTENT, Mark::default()..self.origin.plus(offset)).ok()
                }),
            };
            match lines {
                Some(lines) => format!("{}, line {}", self.file, lines.line()),
                None => format!("{}, byte {offset}", self.file),
            }
        })
    }
}

/// As much of `bytes` as is UTF-8.
fn valid_start(bytes: &[u8]) -> &str {
    let valid = simdutf8::compat::from_utf8(bytes);
    valid.or_else(|error| simdutf8::basic::from_utf8(&bytes[..error.valid_up_to()])).unwrap_or_default()
}

const NOT_TEXT: &str = "it starts with a zero byte, so it is binary, or UTF-16 with no byte-order mark, which the source's `encoding(\"utf-16le\")` reads";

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
