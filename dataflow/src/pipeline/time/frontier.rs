//! One watermark from those of many inputs.

use crate::Result;
use crate::pipeline::Form;
use crate::pipeline::downstream::{Downstream, Signal};

/// The least watermark of the inputs that are active. If none is, it is the greatest of all.
pub(in crate::pipeline) struct Frontier {
    inputs: Vec<(State, u64)>,
    has_news: bool,
    watermark: u64,
    is_idle: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Active,
    Idle,
    Ended,
}

impl Frontier {
    pub(in crate::pipeline) fn new(inputs: usize) -> Self {
        Self { inputs: vec![(State::Active, 0); inputs], has_news: false, watermark: 0, is_idle: false }
    }

    #[inline]
    pub(in crate::pipeline) fn note(&mut self, input: usize, signal: Signal) {
        let before = self.inputs[input];
        self.inputs[input] = match signal {
            Signal::Watermark(watermark) => (State::Active, watermark),
            Signal::Idle => (State::Idle, before.1),
        };
        self.has_news |= self.inputs[input] != before;
    }

    #[inline]
    pub(in crate::pipeline) fn note_record(&mut self, input: usize) {
        if self.inputs[input].0 == State::Idle {
            (self.inputs[input].0, self.has_news) = (State::Active, true);
        }
    }

    pub(in crate::pipeline) fn end(&mut self, input: usize) {
        self.inputs[input].0 = State::Ended;
        self.has_news = true;
    }

    /// Tells `next` what has changed, as far as it can take signals.
    pub(in crate::pipeline) fn announce<T: Form + ?Sized>(
        &mut self,
        next: &mut impl Downstream<T>,
    ) -> Result<()> {
        if !self.has_news || next.is_behind() {
            return Ok(());
        }
        let least = self.inputs.iter().filter(|input| input.0 == State::Active).map(|input| input.1).min();
        let watermark = least.or_else(|| self.inputs.iter().map(|input| input.1).max()).unwrap_or(0);
        if watermark > self.watermark || self.is_idle && least.is_some() {
            (self.watermark, self.is_idle) = (self.watermark.max(watermark), false);
            next.signal(Signal::Watermark(self.watermark))?;
        }
        self.has_news = next.is_behind();
        // A stream that has ended is not idle: later steps are about to release what they hold.
        let is_idle = least.is_none() && self.inputs.iter().any(|input| input.0 == State::Idle);
        if !self.has_news && is_idle && !std::mem::replace(&mut self.is_idle, true) {
            next.signal(Signal::Idle)?;
        }
        Ok(())
    }
}
