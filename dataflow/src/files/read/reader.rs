//! One task's records, a block at a time.

use std::collections::VecDeque;

use super::parser::Parser;
use super::piece::Piece;
use crate::files::{Format, block_size};
use crate::statistics::{Meter, Unit};
use crate::{Network, Reservation, Result, Step, TaskId};

/// The records of one task, in the order of the input.
///
/// Pipes come after files, and are read by turns, since any of them may never end.
#[must_use]
pub struct Reader<F> {
    net: Network,
    task: TaskId,
    closed: VecDeque<Piece<F>>,
    /// One file, or all the pipes.
    open: VecDeque<Parser<F>>,
    /// `None` if someone types the input, which a progress bar would draw over.
    meter: Option<Meter>,
    joins_lines: bool,
    _memory: Reservation,
}

impl<F: Format> Reader<F> {
    pub(super) fn new(net: &Network, task: TaskId, mut pieces: Vec<Piece<F>>) -> Self {
        pieces.sort_by_key(|piece| piece.file.size.is_none());
        let _memory = net.budget().charge(if pieces.is_empty() { 0 } else { block_size(net) });
        let meter = (!pieces.iter().any(Piece::is_typed_in)).then(|| net.meter("reading", Unit::Bytes));
        meter.iter().for_each(|meter| meter.expect(pieces.iter().map(Piece::size).sum()));
        Self {
            net: net.clone(),
            task,
            closed: pieces.into(),
            open: VecDeque::new(),
            meter,
            joins_lines: false,
            _memory,
        }
    }

    /// Whether it gives several lines [as one record](Format::as_one_record).
    pub(crate) fn joining_lines(self, joins_lines: bool) -> Self {
        Self { joins_lines, ..self }
    }

    /// The task that it reads for.
    pub fn task(&self) -> TaskId {
        self.task
    }

    /// Calls `each` with the records of the next block, which has at most 128 KiB unless a record
    /// is longer. It never pumps, and never waits for a pipe.
    ///
    /// It returns [`Step::Working`] if there is more, [`Step::Done`] once it has handed over the
    /// last record, and [`Step::Waiting`] if a pipe has nothing yet. Then do other work, or
    /// [`wait_until`](Network::wait_until) it [is ready](Self::is_ready).
    ///
    /// # Errors
    /// If a file cannot be read, a record is bad, or `each` fails.
    #[inline]
    pub fn read(&mut self, mut each: impl FnMut(F::Record<'_>) -> Result<()>) -> Result<Step> {
        self.read_while(|record| each(record).map(|()| true))
    }

    /// Like [`read`](Self::read), but it stops after a record for which `each` returns false. The
    /// rest of the block is kept for a later call.
    ///
    /// # Errors
    /// As [`read`](Self::read).
    #[inline]
    pub fn read_while(&mut self, mut each: impl FnMut(F::Record<'_>) -> Result<bool>) -> Result<Step> {
        self.open_next()?;
        for _ in 0..self.open.len() {
            let parser = &mut self.open[0];
            let (start, step) = (parser.window.position()?, parser.read(self.joins_lines, &mut each)?);
            let read = parser.window.position()? - start;
            self.meter.iter().for_each(|meter| meter.advance(read));
            match step {
                Step::Done => drop(self.open.pop_front()),
                Step::Working | Step::Waiting => self.open.rotate_left(1),
            }
            if step != Step::Waiting {
                return Ok(if self.open.is_empty() && self.closed.is_empty() {
                    Step::Done
                } else {
                    Step::Working
                });
            }
        }
        Ok(if self.open.is_empty() { Step::Done } else { Step::Waiting })
    }

    /// False while [`read`](Self::read) would say [`Step::Waiting`].
    pub fn is_ready(&self) -> bool {
        self.open.is_empty() || self.open.iter().any(Parser::is_ready)
    }

    /// Calls `each` with every record, and pumps meanwhile.
    ///
    /// # Errors
    /// As [`read`](Self::read), or if the job fails.
    pub fn for_each(self, mut each: impl FnMut(F::Record<'_>) -> Result<()>) -> Result<()> {
        drain(vec![self], &mut |_, record| each(record))
    }

    fn open_next(&mut self) -> Result<()> {
        if self.open.is_empty() {
            let is_pipe = self.closed.front().is_some_and(|piece| piece.file.size.is_none());
            let count = if is_pipe { self.closed.len() } else { self.closed.len().min(1) };
            self.open =
                self.closed.drain(..count).map(|piece| piece.open(&self.net)).collect::<Result<_>>()?;
        }
        Ok(())
    }
}

/// Reads them all to their ends, by turns.
pub(super) fn drain<F: Format>(
    readers: Vec<Reader<F>>,
    each: &mut impl FnMut(TaskId, F::Record<'_>) -> Result<()>,
) -> Result<()> {
    let mut readers = VecDeque::from(readers);
    while let Some(mut reader) = readers.pop_front() {
        let (net, task) = (reader.net.clone(), reader.task);
        if reader.read(|record| each(task, record))? != Step::Done {
            readers.push_back(reader);
        }
        net.progress()?;
        net.wait_until(|| readers.is_empty() || readers.iter().any(Reader::is_ready))?;
    }
    Ok(())
}
