//! Winding a streaming job up when it is told to: by a signal, or by the program.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use crate::{Error, ErrorKind, Network, Result};

/// How often the ranks ask each other whether one has been told.
const BETWEEN_ASKINGS: Duration = Duration::from_millis(50);
const PLACES_SHOWN: usize = 20;
/// Why it stops, beside the numbers of signals.
const NOT_TOLD: u8 = 0;
const BY_THE_PROGRAM: u8 = 1;
const SIGINT: u8 = 2;

pub(super) type Condition<'r> = Box<dyn FnMut() -> bool + 'r>;

/// What the stages of a job on one rank know of its stop.
#[derive(Default)]
pub(super) struct Stop {
    /// Set on every rank before any source is cut, so that no step takes the end of its input for the real one.
    cause: Cell<u8>,
    are_sources_cut: Cell<bool>,
    places: RefCell<Vec<String>>,
}

impl Stop {
    #[inline(always)]
    pub(super) fn is_under_way(&self) -> bool {
        self.cause.get() != NOT_TOLD
    }

    pub(super) fn are_sources_cut(&self) -> bool {
        self.are_sources_cut.get()
    }

    pub(super) fn note_places(&self, places: Vec<String>) {
        self.places.borrow_mut().extend(places);
    }

    /// Pumps until the job `is_done` on all ranks or is told to stop, if anything can tell it. Every rank calls it.
    pub(super) fn listen(
        &self,
        net: &Network,
        is_streaming: bool,
        mut conditions: Vec<Condition<'_>>,
        mut is_done: impl FnMut() -> bool,
    ) -> Result<Option<crate::Signals>> {
        let signals = if is_streaming { net.catch_signals()? } else { None };
        while (signals.is_some() || !conditions.is_empty()) && !self.is_under_way() {
            let next = net.now() + BETWEEN_ASKINGS;
            net.wait_until(|| is_done() || net.now() >= next)?;
            let by_the_program = conditions.iter_mut().any(|condition| condition()).then_some(BY_THE_PROGRAM);
            let cause = signals.as_ref().and_then(|signals| signals.caught()).or(by_the_program);
            match net.allreduce((cause.unwrap_or(NOT_TOLD), is_done()), |a, b| (a.0.max(b.0), a.1 && b.1))? {
                (NOT_TOLD | BY_THE_PROGRAM, true) => break,
                (cause, _) => self.cause.set(cause),
            }
        }
        if self.is_under_way() {
            net.barrier()?;
            self.are_sources_cut.set(true);
        }
        Ok(signals)
    }

    /// Says why and where it has stopped. Every rank calls it.
    pub(super) fn report(&self, net: &Network) -> Result<Error> {
        let mut own = self.places.take();
        let count = net.allreduce(own.len(), |a, b| a + b)?;
        own.truncate(PLACES_SHOWN);
        let mut lines = Vec::from_iter(net.allgather(own)?.into_iter().flatten().take(PLACES_SHOWN));
        lines.extend((count > lines.len()).then(|| format!("and {} more", count - lines.len())));
        let cause = match self.cause.get() {
            BY_THE_PROGRAM => "the program",
            SIGINT => "SIGINT",
            _ => "SIGTERM",
        };
        let places: String = lines.iter().map(|line| format!("\n  {line}")).collect();
        let message = format!("the job was stopped by {cause}, and has published what was complete{places}");
        Ok(Error::new(ErrorKind::Interrupted, message))
    }
}
