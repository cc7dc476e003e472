//! The sender's part: its envelopes, and their copies.

use std::collections::BTreeMap;
use std::time::Duration;

use super::PATIENCE;
use super::queues::Queues;
use crate::error::error;
use crate::flow::segments::Segments;
use crate::protocol::routes::Routes;
use crate::protocol::segment::{Header, Kind, Segment};
use crate::{Rank, Result};

/// A longer gap between two pumps was this rank's own computing, and says nothing of a relay.
const LONGEST_GAP: Duration = Duration::from_millis(25);

pub(crate) struct Outbound {
    here: Rank,
    routes: Routes,
    /// Of the next envelope for each rank.
    numbers: Vec<u64>,
    queues: Queues,
    /// The relays that have anything of this rank's to pass on.
    legs: BTreeMap<Rank, Leg>,
    /// The bytes that may be queued or unconfirmed for one hop.
    limit: usize,
    unsettled: Unsettled,
    last_pump: Duration,
}

struct Leg {
    /// Of those that have left. `None` once the relay has been given up on, until it confirms all.
    copies: Option<Segments>,
    unconfirmed: u64,
    silence: Duration,
}

/// Counts the envelopes that may yet need this rank, from before and since it last began to settle.
/// Each has that epoch for its round, or 0 if it holds credit, which a rank that finishes need not wait for.
struct Unsettled {
    epoch: u32,
    counts: [usize; 2],
}

impl Unsettled {
    fn remove(&mut self, envelope: Segment<'_>) {
        if envelope.header.round != 0 {
            self.counts[usize::from(envelope.header.round == self.epoch)] -= 1;
        }
    }
}

impl Outbound {
    pub(super) fn new(here: Rank, routes: Routes, limit: usize, queues: Queues) -> Self {
        let (numbers, legs) = (vec![0; routes.ranks()], BTreeMap::new());
        let unsettled = Unsettled { epoch: 1, counts: [0; 2] };
        Self { here, routes, numbers, queues, legs, limit, unsettled, last_pump: Duration::ZERO }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queues.by_hop.is_empty() && self.legs.values().all(|leg| leg.copies.is_none())
    }

    pub(super) fn begin_settling(&mut self) {
        let Unsettled { epoch, counts: [before, since] } = self.unsettled;
        self.unsettled = Unsettled { epoch: epoch.wrapping_add(1).max(1), counts: [before + since, 0] };
    }

    pub(super) fn is_settled(&self) -> bool {
        self.unsettled.counts[0] == 0
    }

    /// Sends segments to `to`. False if too much is under way, but credit is never refused.
    pub(crate) fn send(&mut self, to: Rank, contents: [&[u8]; 2]) -> Result<bool> {
        let relay = self.routes.next_hop(self.here, to);
        let is_credit = Kind::of_first(contents[0]) == Some(Kind::Credit);
        let new = || Leg {
            copies: Some(Segments::new(&self.queues.budget)),
            unconfirmed: 0,
            silence: Duration::ZERO,
        };
        let copies = &self.legs.entry(relay).or_insert_with(new).copies;
        let (hop, copied) = copies.as_ref().map_or((to, 0), |copies| (relay, copies.cost()));
        if !is_credit && self.queues.cost(hop) + copied >= self.limit {
            self.queues.is_due = true;
            return Ok(false);
        }
        let round = if is_credit { 0 } else { self.unsettled.epoch };
        let header =
            Header { round, ..Header::between(self.here, to, Kind::Envelope, self.numbers[to.index()]) };
        self.numbers[to.index()] += 1;
        self.unsettled.counts[1] += usize::from(!is_credit);
        self.queues.push(hop, header, contents).map(|()| true)
    }

    /// `relay` has passed on `count` more.
    pub(crate) fn confirm(&mut self, relay: Rank, count: u64) -> Result<()> {
        let leg = self.legs.get_mut(&relay).filter(|leg| leg.unconfirmed >= count);
        let leg = leg.ok_or_else(|| error!(Codec, "rank {relay} has confirmed more than it was sent"))?;
        (leg.unconfirmed, leg.silence) = (leg.unconfirmed - count, Duration::ZERO);
        if let Some(copies) = &mut leg.copies {
            for _ in 0..count {
                copies.offer(|copy| Ok((true, self.unsettled.remove(copy))))?;
            }
        }
        if leg.unconfirmed == 0 && (leg.copies.is_none() || self.queues.cost(relay) == 0) {
            self.legs.remove(&relay);
        }
        Ok(())
    }

    /// Goes round the relays that are silent, and gives `pack` what is due, or all with `flush`.
    pub(crate) fn advance(
        &mut self,
        now: Duration,
        flush: bool,
        mut pack: impl FnMut(Rank, Segment<'_>) -> Result<bool>,
    ) -> Result<()> {
        self.bypass_silent_relays(now)?;
        self.queues.is_due |= flush && self.unsettled.counts != [0; 2];
        self.queues.advance(now, |hop, envelope| {
            if !pack(hop, envelope)? {
                return Ok(false);
            }
            match self.legs.get_mut(&hop) {
                Some(Leg { copies: Some(copies), unconfirmed, .. }) => {
                    *unconfirmed += 1;
                    copies.push(envelope)?;
                }
                _ => self.unsettled.remove(envelope),
            }
            Ok(true)
        })
    }

    fn bypass_silent_relays(&mut self, now: Duration) -> Result<()> {
        let gap = LONGEST_GAP.min(now - std::mem::replace(&mut self.last_pump, now));
        for (relay, leg) in &mut self.legs {
            leg.silence += gap;
            let Some(copies) = leg.copies.take_if(|_| leg.silence >= PATIENCE) else { continue };
            for mut envelopes in [copies].into_iter().chain(self.queues.by_hop.remove(relay)) {
                envelopes.drain(|Segment { header, payload }| {
                    self.queues.push(header.to, header, [payload, &[]]).map(|()| true)
                })?;
            }
        }
        // One that was sent nothing will confirm nothing.
        self.legs.retain(|_, leg| leg.copies.is_some() || leg.unconfirmed > 0);
        Ok(())
    }
}
