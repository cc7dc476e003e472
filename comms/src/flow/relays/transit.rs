//! The relay's part: it passes envelopes on, and confirms them once they no longer need it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::queues::Queues;
use crate::protocol::segment::{Kind, Segment};
use crate::{Rank, Result};

/// How many envelopes each sender has yet to hear of.
type Counts = BTreeMap<Rank, u64>;

pub(crate) struct Transit {
    /// They spill, so a relay never refuses an envelope and cannot deadlock.
    queues: Queues,
    queued: Counts,
    /// Those that the transport has, and how many sends it had begun then.
    sent: Option<(Counts, u64)>,
    /// How many of the oldest the rank waits to confirm.
    awaited: u64,
    /// A round is over, and waits for no timer, when a mark has come for each pair of ranks.
    marks: usize,
    pairs: usize,
}

impl Transit {
    pub(super) fn new(pairs: usize, queues: Queues) -> Self {
        Self { queues, queued: Counts::new(), sent: None, awaited: 0, marks: 0, pairs }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queued.is_empty() && self.sent.is_none()
    }

    pub(crate) fn take(&mut self, Segment { header, payload }: Segment<'_>) -> Result<()> {
        *self.queued.entry(header.from).or_default() += 1;
        self.marks += usize::from(Kind::of_first(payload) == Some(Kind::Mark));
        self.queues.push(header.to, header, [payload, &[]])
    }

    pub(super) fn begin_settling(&mut self) {
        self.awaited = self.queued.values().chain(self.sent.iter().flat_map(|sent| sent.0.values())).sum();
    }

    pub(super) fn is_settled(&self) -> bool {
        self.awaited == 0
    }

    /// Gives `pack` what is due.
    pub(crate) fn advance(
        &mut self,
        now: Duration,
        pack: impl FnMut(Rank, Segment<'_>) -> Result<bool>,
    ) -> Result<()> {
        self.queues.is_due |= self.marks >= self.pairs || self.awaited > 0;
        self.queues.advance(now, pack)?;
        if self.queues.by_hop.is_empty() {
            self.marks = 0;
        }
        Ok(())
    }

    /// What to confirm now, if all that was packed has been sent and the transport is `sending` these.
    pub(crate) fn confirmations(&mut self, sending: Range<u64>) -> Counts {
        if self.sent.is_none() && self.queues.by_hop.is_empty() && !self.queued.is_empty() {
            self.sent = Some((std::mem::take(&mut self.queued), sending.end));
        }
        let left = self.sent.take_if(|(_, last)| sending.is_empty() || sending.start >= *last);
        let counts = left.map(|(counts, _)| counts).unwrap_or_default();
        self.awaited = self.awaited.saturating_sub(counts.values().sum());
        counts
    }
}
