//! How far an input has run ahead of the slowest.

use crate::Budget;
use crate::pipeline::signal::Time;

/// Measures a lead by what it makes later steps hold, since a span of event time may be any amount.
pub(in crate::pipeline) struct Lead {
    /// A watermark that the slowest input has yet to reach, and how many records had been given by then.
    mark: Option<(Time, u64)>,
    limit: u64,
}

impl Lead {
    /// More than the buffers of an edge hold, so that inputs which keep pace seldom wait.
    const MOST_BYTES: usize = 4 << 20;

    pub(in crate::pipeline) fn new(budget: &Budget) -> Self {
        Self { mark: None, limit: (budget.total() / 32).min(Self::MOST_BYTES) as u64 }
    }

    /// For an input that is at the watermark `own`, and has `given` so many records in all, of about `size` bytes.
    pub(in crate::pipeline) fn is_too_long(
        &mut self,
        own: Time,
        [given, size]: [u64; 2],
        slowest: Time,
    ) -> bool {
        self.mark.take_if(|mark| mark.0 <= slowest);
        own > slowest && (given - self.mark.get_or_insert((own, given)).1) * size > self.limit
    }
}
