//! How the steps that keep state on a stream are doing.

use std::rc::Rc;

use super::{Counters, Meter, StreamStatistics};

/// Shows one task's part of such a step in the progress line and the profile.
pub struct Gauge {
    meter: Meter,
    counters: Rc<Counters>,
    own: StreamStatistics,
}

impl Gauge {
    pub(crate) fn new(meter: Meter, counters: Rc<Counters>) -> Self {
        Self { meter, counters, own: StreamStatistics::default() }
    }

    /// Takes the task's figures so far. It keeps the peak itself.
    pub fn set(&mut self, now: StreamStatistics) {
        let before = std::mem::replace(&mut self.own, now);
        self.meter.advance(now.records - before.records);
        for rank in [&mut self.meter.edit().stream, &mut self.counters.edit().stream] {
            let rank = rank.get_or_insert_default();
            rank.records += now.records - before.records;
            rank.late_records += now.late_records - before.late_records;
            rank.state_bytes = rank.state_bytes + now.state_bytes - before.state_bytes;
            rank.peak_state_bytes = rank.peak_state_bytes.max(rank.state_bytes);
            (rank.watermark, rank.newest) = (now.watermark.or(rank.watermark), now.newest.max(rank.newest));
        }
    }
}

impl Drop for Gauge {
    fn drop(&mut self) {
        self.set(StreamStatistics { state_bytes: 0, ..self.own });
    }
}
