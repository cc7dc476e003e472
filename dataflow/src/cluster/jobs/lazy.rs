//! Yielding outcomes one at a time, with a bounded number in flight.

use std::collections::BTreeMap;
use std::time::Duration;

use super::FailedJob;
use super::sweep::{Outcomes, Sweep};
use super::worker::SLICE;
use crate::codec::decode;
use crate::{Error, ErrorKind, Record, Reservation, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Yield {
    Input,
    Finish,
}

/// Outcomes that wait to be yielded.
struct Waiting<R> {
    order: Yield,
    /// By their place in the output, each with its size.
    outcomes: BTreeMap<usize, (usize, Result<(usize, R)>)>,
    yielded: usize,
    in_flight: usize,
    memory: Reservation,
}

impl<R: Record> Outcomes for Waiting<R> {
    fn accept(&mut self, index: usize, outcome: Result<&[u8], FailedJob>) -> Result<()> {
        let size = outcome.as_ref().map_or_else(|failure| failure.message.len(), |result| result.len());
        let outcome = match outcome {
            Ok(result) => Ok((index, decode(result)?)),
            Err(failure) => Err(failure.into()),
        };
        let place = if self.order == Yield::Input { index } else { self.yielded + self.outcomes.len() };
        self.memory.grow(size);
        self.outcomes.insert(place, (size, outcome));
        Ok(())
    }

    /// Large results stop the intake sooner, when they hold half of the memory that was free.
    fn limit(&self) -> usize {
        if self.memory.bytes() > self.memory.available() {
            0
        } else {
            self.yielded.saturating_add(self.in_flight)
        }
    }
}

pub(super) struct Lazy<'r, R> {
    /// `None` once it has ended.
    sweep: Option<Sweep<'r, 'r>>,
    waiting: Waiting<R>,
    last_poll: Duration,
    /// Set during a call, so that it stays set if the inputs panic with a batch half made.
    is_busy: bool,
}

impl<'r, R: Record> Lazy<'r, R> {
    pub(super) fn new(sweep: Sweep<'r, 'r>, order: Yield, in_flight: usize) -> Self {
        let memory = sweep.root.letters.net.budget().reserve();
        let waiting = Waiting { order, outcomes: BTreeMap::new(), yielded: 0, in_flight, memory };
        Self { sweep: Some(sweep), waiting, last_poll: Duration::ZERO, is_busy: false }
    }

    fn next_outcome(&mut self) -> Result<Option<Result<(usize, R)>>> {
        let (Some(sweep), waiting) = (&mut self.sweep, &mut self.waiting) else { return Ok(None) };
        // A slow reader with results in hand must not leave the workers idle.
        let now = sweep.root.letters.net.now();
        if now >= self.last_poll + SLICE {
            self.last_poll = now;
            sweep.poll(waiting)?;
        }
        loop {
            if let Some((size, outcome)) = waiting.outcomes.remove(&waiting.yielded) {
                waiting.memory.shrink(size);
                waiting.yielded += 1;
                return Ok(Some(outcome));
            }
            if !sweep.advance(waiting)? {
                return Ok(None);
            }
        }
    }
}

impl<R: Record> Iterator for Lazy<'_, R> {
    type Item = Result<(usize, R)>;

    fn next(&mut self) -> Option<Self::Item> {
        let outcome = if std::mem::replace(&mut self.is_busy, true) {
            Err(Error::new(ErrorKind::Usage, "a sweep cannot go on after a panic, which may have lost jobs"))
        } else {
            self.next_outcome()
        };
        self.is_busy = false;
        match outcome {
            Ok(Some(outcome)) => Some(outcome),
            ended => {
                self.sweep = None;
                ended.err().map(Err)
            }
        }
    }
}
