//! Envelopes that wait to leave together, so that few and full buffers carry them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::PATIENCE;
use crate::flow::segments::Segments;
use crate::protocol::segment::{Header, Segment};
use crate::settings::FlushTimer;
use crate::{Budget, Rank, Result};

pub(super) struct Queues {
    /// By the rank that they go to next. None is empty.
    pub(super) by_hop: BTreeMap<Rank, Segments>,
    pub(super) budget: Budget,
    /// Set from when they should leave until all have.
    pub(super) is_due: bool,
    /// They are due at `batch` bytes.
    bytes: usize,
    batch: usize,
    timer: FlushTimer,
    since: Option<Duration>,
}

impl Queues {
    pub(super) fn new(budget: &Budget, batch: usize, timer: FlushTimer) -> Self {
        Self {
            by_hop: BTreeMap::new(),
            budget: budget.clone(),
            is_due: false,
            bytes: 0,
            batch,
            timer,
            since: None,
        }
    }

    pub(super) fn push(&mut self, hop: Rank, header: Header, payload: [&[u8]; 2]) -> Result<()> {
        self.bytes += payload[0].len() + payload[1].len();
        self.is_due |= self.bytes >= self.batch;
        self.by_hop.entry(hop).or_insert_with(|| Segments::new(&self.budget)).push_joined(header, payload)
    }

    pub(super) fn cost(&self, hop: Rank) -> usize {
        self.by_hop.get(&hop).map_or(0, Segments::cost)
    }

    /// Once they are due, gives `pack` those for each hop until it refuses one.
    pub(super) fn advance(
        &mut self,
        now: Duration,
        mut pack: impl FnMut(Rank, Segment<'_>) -> Result<bool>,
    ) -> Result<()> {
        let waited = now - *self.since.get_or_insert(now);
        self.is_due |= self.timer.is_due(waited, self.by_hop.len()) || waited >= PATIENCE / 4;
        if self.is_due {
            for (hop, mut queue) in std::mem::take(&mut self.by_hop) {
                if !queue.drain(|envelope| pack(hop, envelope))? {
                    self.by_hop.insert(hop, queue);
                }
            }
        }
        if self.by_hop.is_empty() {
            (self.is_due, self.bytes, self.since) = (false, 0, None);
        }
        Ok(())
    }
}
