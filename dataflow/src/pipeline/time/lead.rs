//! How far an input has run ahead of the slowest.

use crate::Budget;
use crate::pipeline::signal::Time;

/// Measures a lead by what it makes later steps hold, since a span of event time may be any amount.
pub(in crate::pipeline) struct Lead {
    /// A watermark that the slowest input has yet to reach, and how much had been given by then.
    mark: Option<(Time, u64)>,
    limit: u64,
}

impl Lead {
    /// More than the buffers of an edge hold, so that inputs which keep pace seldom wait.
    const MOST_BYTES: usize = 2 << 20;
    const BYTES_PER_RECORD: usize = 32;

    pub(in crate::pipeline) fn in_bytes(budget: &Budget) -> Self {
        Self { mark: None, limit: (budget.total() / 32).min(Self::MOST_BYTES) as u64 }
    }

    pub(in crate::pipeline) fn in_records(budget: &Budget) -> Self {
        Self { mark: None, limit: Self::in_bytes(budget).limit / Self::BYTES_PER_RECORD as u64 }
    }

    /// For an input that is at the watermark `own`, and has `given` so much in all.
    pub(in crate::pipeline) fn is_too_long(&mut self, own: Time, given: u64, slowest: Time) -> bool {
        self.mark.take_if(|mark| mark.0 <= slowest);
        own > slowest && given - self.mark.get_or_insert((own, given)).1 > self.limit
    }
}
