//! One task's part of one file, and where in the file its records start and end.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::ops::Range;

use super::listing::Listed;
use super::parser::{Limits, Parser};
use super::window::{Feed, Window};
use crate::files::{Format, Split};
use crate::{Context, Error, Network, Result, Step};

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
    /// For a pipe whose header has been read already.
    pub(super) begun: Option<Parser<F>>,
}

impl<F: Format> Piece<F> {
    pub(super) fn whole(file: &Listed, format: &F, limits: Limits) -> Self {
        Self { file: file.clone(), cuts: None, format: format.clone(), limits, begun: None }
    }

    /// About how many bytes it has as stored, or 0 for a pipe.
    pub(super) fn size(&self) -> u64 {
        self.cuts.as_ref().map_or(self.file.size.unwrap_or(0), |cuts| cuts.end.offset - cuts.start.offset)
    }

    pub(super) fn is_typed_in(&self) -> bool {
        self.file.is_stdin() && io::stdin().is_terminal()
    }

    pub(super) fn open(mut self, net: &Network) -> Result<Parser<F>> {
        if let Some(parser) = self.begun {
            return Ok(parser);
        }
        let Some(cuts) = self.cuts.take() else {
            let feed = self.stream(net).with_context(|| format!("cannot read {}", self.file))?;
            return Ok(Parser::new(self.file, self.format, self.limits, feed));
        };
        let mut parser = self.after_header()?;
        let first = parser.window.offset;
        let (start, end) = (parser.record_after(cuts.start, first)?, parser.record_after(cuts.end, first)?);
        if start > end {
            return parser.locate(0, Err(Error::msg("the format found its records' starts out of order")));
        }
        parser.seek(start..end).map(|()| parser)
    }

    /// The state at the end of `range` for each state at its start.
    pub(super) fn scan(self, net: &Network, range: Range<u64>, states: u8) -> Result<Vec<u8>> {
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
            net.progress()?;
        }
        Ok(ends)
    }

    fn stream(&self, net: &Network) -> io::Result<Feed> {
        let file = self.file.clone();
        if file.size.is_some() {
            let stored = file.open()?;
            return Ok(Feed::Stream(file.decoding.apply(Box::new(stored.file.try_clone()?))?, Some(stored)));
        }
        let open = move || {
            let bytes: Box<dyn Read> =
                if file.is_stdin() { Box::new(io::stdin()) } else { Box::new(File::open(file.path())?) };
            file.decoding.apply(bytes)
        };
        // The timing of a thread would not replay in the simulator.
        if net.is_simulated() {
            Ok(Feed::Stream(open()?, None))
        } else {
            Feed::on_thread(self.limits.block, open)
        }
    }

    fn after_header(self) -> Result<Parser<F>> {
        let feed = range_of(&self.file, 0..self.file.size.unwrap_or(0))?;
        let mut parser = Parser::new(self.file, self.format, self.limits, feed);
        while parser.seek_header()? != Step::Done {}
        Ok(parser)
    }
}

fn range_of(file: &Listed, range: Range<u64>) -> Result<Feed> {
    Ok(Feed::Range(file.open().with_context(|| format!("cannot read {file}"))?, range))
}

impl<F: Format> Parser<F> {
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
}
