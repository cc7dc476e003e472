//! One task's part of one file, from its bytes to its records.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

use super::decode::UTF_8_MARK;
use super::listing::Listed;
use super::place::LineCounter;
use super::window::{Feed, Window};
use crate::files::{Content, Format, Parsed, Split};
use crate::{Context, Error, Result, Step};

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) block: usize,
    pub(super) max_record: usize,
    /// Then a pipe gets no thread, whose timing would not replay.
    pub(super) is_simulated: bool,
}

/// Where two tasks' byte ranges meet, and the state of the format's scanner there.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub(super) offset: u64,
    pub(super) state: u8,
}

/// A piece that is not open yet, so that a task has few files open.
pub(super) struct Piece<F> {
    pub(super) file: Listed,
    /// `None` if the file cannot be split.
    pub(super) cuts: Option<Range<Cut>>,
    pub(super) format: F,
    pub(super) limits: Limits,
}

impl<F: Format> Piece<F> {
    pub(super) fn open(mut self) -> Result<Parser<F>> {
        let Some(cuts) = self.cuts.take() else {
            let feed = self.stream().context(|| format!("cannot read {}", self.file))?;
            return Ok(self.parser(feed, Some(LineCounter::new(F::CONTENT))));
        };
        let mut parser = self.after_header()?;
        let first = parser.window.offset;
        let (start, end) = (parser.record_after(cuts.start, first)?, parser.record_after(cuts.end, first)?);
        if start > end {
            return parser.locate(0, Err(Error::msg("the format found its records' starts out of order")));
        }
        parser.seek(start..end).map(|()| parser)
    }

    /// The state at the end of `range` for each state at its start. `pump` is called between blocks.
    pub(super) fn scan(
        self,
        range: Range<u64>,
        states: u8,
        pump: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<u8>> {
        let mut parser = self.after_header()?;
        let first = parser.window.offset;
        parser.seek(range.start.max(first)..range.end.max(first))?;
        let mut ends: Vec<u8> = (0..states).collect();
        while !parser.window.is_last {
            parser.fill()?;
            // Most states soon merge, and then share the work.
            let mut known = vec![None; states.into()];
            for state in &mut ends {
                let scan = || parser.format.scan(*state, parser.window.bytes());
                *state = *known[usize::from(*state)].get_or_insert_with(scan);
            }
            parser.consume(parser.window.bytes().len());
            pump()?;
        }
        Ok(ends)
    }

    fn stream(&self) -> io::Result<Feed> {
        let file = self.file.clone();
        let open = move || {
            let bytes: Box<dyn Read> =
                if file.is_stdin() { Box::new(io::stdin()) } else { Box::new(File::open(file.path())?) };
            file.decoding.apply(bytes)
        };
        if self.file.size.is_some() || self.limits.is_simulated {
            open().map(Feed::Stream)
        } else {
            Feed::on_thread(self.limits.block, open)
        }
    }

    fn after_header(self) -> Result<Parser<F>> {
        let feed = range_of(&self.file, 0..self.file.size.unwrap_or(0))?;
        let mut parser = self.parser(feed, None);
        while parser.is_in_header && !parser.window.is_last {
            parser.fill()?;
            parser.parse_header()?;
        }
        Ok(parser)
    }

    fn parser(self, feed: Feed, lines: Option<LineCounter>) -> Parser<F> {
        let Self { file, format, limits, .. } = self;
        Parser { window: Window::new(feed, limits.block), file, format, limits, lines, is_in_header: true }
    }
}

fn range_of(file: &Listed, range: Range<u64>) -> Result<Feed> {
    Ok(Feed::Range(File::open(file.path()).context(|| format!("cannot read {file}"))?, range))
}

/// An open piece.
pub(super) struct Parser<F> {
    file: Listed,
    format: F,
    limits: Limits,
    window: Window,
    /// For a stream, which cannot be read again to count them.
    lines: Option<LineCounter>,
    is_in_header: bool,
}

impl<F: Format> Parser<F> {
    pub(super) fn is_ready(&self) -> bool {
        self.window.is_ready()
    }

    /// Reads a block, and calls `each` with its records.
    #[inline]
    pub(super) fn read(&mut self, each: &mut impl FnMut(F::Record<'_>) -> Result<()>) -> Result<Step> {
        if !self.fill()? {
            return Ok(Step::Waiting);
        }
        self.parse_header()?;
        let (bytes, is_last) = (self.window.bytes(), self.window.is_last);
        let mut rest = bytes;
        let mut outcome = Ok(());
        while !self.is_in_header && !rest.is_empty() {
            let size = match self.format.parse(rest, is_last) {
                Ok(Parsed::Record(record, size)) if (1..=self.limits.max_record).contains(&size) => {
                    each(record).map(|()| size)?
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
        self.locate(parsed, outcome)?;
        self.consume(parsed);
        Ok(if is_last { Step::Done } else { Step::Working })
    }

    fn parse_header(&mut self) -> Result<()> {
        let is_last = self.window.is_last;
        if self.is_in_header && self.window.offset == 0 && self.file.decoding.text {
            match self.window.bytes() {
                head if head.starts_with(UTF_8_MARK) => self.consume(UTF_8_MARK.len()),
                head if UTF_8_MARK.starts_with(head) && !is_last => return Ok(()),
                [0, ..] | [_, 0, ..] => return self.locate(0, Err(Error::msg(NOT_TEXT))),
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

    /// Where the records after `cut` start, in a file whose first record is at `first`. The tasks
    /// on both sides of a cut ask this, so no record is lost or doubled.
    fn record_after(&mut self, cut: Cut, first: u64) -> Result<u64> {
        let size = self.file.size.unwrap_or(0);
        if cut.offset <= first || cut.offset >= size {
            return Ok(cut.offset.clamp(first, size));
        }
        if let Split::Every(stride) = self.format.split() {
            return Ok(size.min(first + (cut.offset - first).next_multiple_of(stride.max(1) as u64)));
        }
        self.seek(cut.offset..size)?;
        while !self.window.is_last {
            self.fill()?;
            if let Some(start) = self.format.next_record(cut.state, self.window.bytes()) {
                return Ok(size.min(cut.offset + start as u64));
            }
        }
        Ok(size)
    }

    fn seek(&mut self, range: Range<u64>) -> Result<()> {
        self.window = Window::new(range_of(&self.file, range)?, self.limits.block);
        Ok(())
    }

    fn fill(&mut self) -> Result<bool> {
        if self.window.bytes().len() > self.limits.max_record {
            return self.locate(0, Err(self.limits.too_long()));
        }
        self.window.fill().context(|| format!("cannot read {}", self.file))
    }

    fn consume(&mut self, size: usize) {
        if let Some(lines) = &mut self.lines {
            lines.count(&self.window.bytes()[..size]);
        }
        self.window.consume(size);
    }

    /// Adds to an error the place that is `at` bytes into the window.
    fn locate<T>(&self, at: usize, result: Result<T>) -> Result<T> {
        result.context(|| {
            let offset = self.window.offset + at as u64;
            let lines = match self.lines {
                _ if F::CONTENT == Content::Binary => None,
                Some(mut lines) => {
                    lines.count(&self.window.bytes()[..at]);
                    Some(lines)
                }
                None => LineCounter::up_to(F::CONTENT, self.file.path(), offset).ok(),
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
