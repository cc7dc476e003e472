//! One watermark from those of many inputs.

use crate::Result;
use crate::pipeline::Form;
use crate::pipeline::downstream::Downstream;
use crate::pipeline::signal::{DAWN, Signal, Time};
use crate::snapshot::{Persist, Snapshot};

/// The least watermark of the inputs that are active. If none is, it is the greatest of all.
pub(in crate::pipeline) struct Frontier {
    inputs: Vec<(State, Time)>,
    /// The greatest that any has had. After a restart, an input that had ended does so again with none.
    greatest: Time,
    has_news: bool,
    herald: Herald,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Active,
    Idle,
    Ended,
}

impl Frontier {
    pub(in crate::pipeline) fn new(inputs: usize) -> Self {
        Self {
            inputs: vec![(State::Active, DAWN); inputs],
            greatest: DAWN,
            has_news: false,
            herald: Herald::new(),
        }
    }

    /// The last that it has announced.
    pub(in crate::pipeline) fn watermark(&self) -> Time {
        self.herald.watermark
    }

    pub(in crate::pipeline) fn watermark_of(&self, input: usize) -> Time {
        self.inputs[input].1
    }

    pub(in crate::pipeline) fn advance(&mut self, input: usize, watermark: Time) {
        self.set(input, (State::Active, watermark));
    }

    pub(in crate::pipeline) fn rest(&mut self, input: usize) {
        self.set(input, (State::Idle, self.inputs[input].1));
    }

    pub(in crate::pipeline) fn end(&mut self, input: usize) {
        self.set(input, (State::Ended, self.inputs[input].1));
    }

    #[inline]
    pub(in crate::pipeline) fn note_record(&mut self, input: usize) {
        if self.inputs[input].0 == State::Idle {
            self.advance(input, self.inputs[input].1);
        }
    }

    fn set(&mut self, input: usize, now: (State, Time)) {
        self.greatest = self.greatest.max(now.1);
        self.herald.has_woken |= now.0 == State::Active && self.inputs[input].0 == State::Idle;
        self.has_news |= std::mem::replace(&mut self.inputs[input], now) != now;
    }

    /// Tells `next` what has changed, as far as it can take signals.
    pub(in crate::pipeline) fn announce<T: Form + ?Sized>(
        &mut self,
        next: &mut impl Downstream<T>,
    ) -> Result<()> {
        if self.has_news && !next.is_behind() {
            let having = |state| self.inputs.iter().filter(move |input| input.0 == state);
            let least = having(State::Active).map(|input| input.1).min();
            self.has_news =
                !self.herald.tell(least, self.greatest, having(State::Idle).next().is_some(), next)?;
        }
        Ok(())
    }
}

impl Persist for Frontier {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.greatest)
    }
}

/// Passes on a watermark that never goes back, and says when its inputs become idle.
pub(super) struct Herald {
    pub(super) watermark: Time,
    is_idle: bool,
    /// Whether an input has given records since it was idle, even if it is so again.
    has_woken: bool,
}

impl Herald {
    pub(super) fn new() -> Self {
        Self { watermark: DAWN, is_idle: false, has_woken: false }
    }

    /// `least` is of the active inputs, and `greatest` of all. False if `next` could not hear it all.
    pub(super) fn tell<T: Form + ?Sized>(
        &mut self,
        least: Option<Time>,
        greatest: Time,
        is_any_idle: bool,
        next: &mut impl Downstream<T>,
    ) -> Result<bool> {
        let watermark = least.unwrap_or(greatest);
        let has_woken = std::mem::take(&mut self.has_woken) || least.is_some();
        if watermark > self.watermark || self.is_idle && has_woken {
            (self.watermark, self.is_idle) = (self.watermark.max(watermark), false);
            next.signal(Signal::Watermark(self.watermark))?;
        }
        // A stream that has ended is not idle: later steps are about to release what they hold.
        if least.is_none() && is_any_idle && !self.is_idle {
            if next.is_behind() {
                return Ok(false);
            }
            self.is_idle = true;
            next.signal(Signal::Idle)?;
        }
        Ok(true)
    }
}
