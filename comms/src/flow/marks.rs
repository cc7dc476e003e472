//! Whom a rank tells that its sources have ended a round or the stream.

use std::collections::{BTreeMap, BTreeSet};

use super::{Edge, Lane, Links};
use crate::protocol::mark::{Mark, merge_orders};
use crate::protocol::routes::Routes;
use crate::protocol::segment::{Header, Kind, Segment};
use crate::{Rank, Result, TaskId};

pub(crate) struct Marks {
    listeners: Vec<Listener>,
    latest: Mark,
    /// The listeners that have not been sent the latest mark.
    behind: Vec<usize>,
}

struct Listener {
    rank: Rank,
    /// The lanes whose data must leave before the mark.
    lanes: Vec<usize>,
    /// What a relay needs to merge the mark. `None` for a rank that the mark is for.
    orders: Option<Vec<u8>>,
}

impl Marks {
    fn new(listeners: impl Iterator<Item = Listener>) -> Self {
        Self { listeners: listeners.collect(), latest: Mark::default(), behind: Vec::new() }
    }

    /// Marks for each rank that a lane leads to.
    pub(crate) fn direct(lanes: &[(TaskId, Rank)]) -> Self {
        Self::new(by_rank(lanes, |rank| rank).map(|(rank, lanes)| Listener { rank, lanes, orders: None }))
    }

    /// Marks for the relays of an edge from all `senders` to all targets, and how many relays will
    /// send merged marks to this rank.
    pub(crate) fn through_relays(
        routes: Routes,
        here: Rank,
        senders: &[Rank],
        lanes: &[(TaskId, Rank)],
    ) -> (Self, usize) {
        let listeners = by_rank(lanes, |rank| routes.corner(here, rank)).map(|(relay, through)| {
            let merged = senders.iter().filter(|&&sender| routes.corner(sender, relay) == relay).count();
            let rows = through.iter().map(|&lane| routes.row(lanes[lane].1));
            Listener { rank: relay, orders: Some(merge_orders(merged, rows)), lanes: through }
        });
        let relays: BTreeSet<Rank> = senders.iter().map(|&sender| routes.corner(sender, here)).collect();
        (Self::new(listeners), relays.len())
    }

    #[inline]
    pub(super) fn latest(&self) -> Mark {
        self.latest
    }

    #[inline]
    pub(super) fn are_sent(&self) -> bool {
        self.behind.is_empty()
    }

    pub(super) fn announce(&mut self, mark: Mark) {
        self.latest = mark;
        self.behind = (0..self.listeners.len()).collect();
    }

    /// Sends the latest mark to the listeners whose data has left.
    pub(super) fn send(&mut self, edge: &Edge, lanes: &[Lane], links: &mut Links) -> Result<()> {
        for index in std::mem::take(&mut self.behind) {
            let Listener { rank, lanes: ahead, orders } = &self.listeners[index];
            if ahead.iter().all(|&lane| !lanes[lane].is_backed_up()) {
                let mut payload = self.latest.to_bytes();
                payload.extend(orders.iter().flatten());
                let header = Header {
                    id: edge.id,
                    from: links.here(),
                    to: *rank,
                    source: TaskId(0),
                    target: TaskId(0),
                    round: 0,
                    kind: if orders.is_some() { Kind::Merge } else { Kind::Mark },
                };
                if links
                    .pack(edge.routes.next_hop(links.here(), *rank), Segment { header, payload: &payload })?
                {
                    continue;
                }
            }
            self.behind.push(index);
        }
        Ok(())
    }
}

fn by_rank(lanes: &[(TaskId, Rank)], by: impl Fn(Rank) -> Rank) -> impl Iterator<Item = (Rank, Vec<usize>)> {
    let mut groups = BTreeMap::<Rank, Vec<usize>>::new();
    for (lane, &(_, rank)) in lanes.iter().enumerate() {
        groups.entry(by(rank)).or_default().push(lane);
    }
    groups.into_iter()
}
