//! How far a stage of a sort has come with the records of one round.

use crate::Network;
use crate::statistics::{Meter, Unit};

pub(super) struct Progress {
    net: Network,
    label: &'static str,
    /// `None` between rounds, and in a round that one call is enough for.
    meter: Option<Meter>,
}

impl Progress {
    pub(super) fn new(net: &Network, label: &'static str) -> Self {
        Self { net: net.clone(), label, meter: None }
    }

    /// `records` more of the round's `total` have left.
    pub(super) fn advance(&mut self, records: u64, total: u64) {
        if self.meter.is_none() && records == total {
            return;
        }
        let start = || {
            let meter = self.net.meter(self.label, Unit::Items);
            meter.expect(total);
            meter
        };
        self.meter.get_or_insert_with(start).advance(records);
    }

    /// The last `records` of the round have left.
    pub(super) fn end(&mut self, records: u64) {
        self.meter.take().inspect(|meter| meter.advance(records));
    }
}
