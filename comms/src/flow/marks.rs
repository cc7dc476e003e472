//! Whom a rank tells that its sources have ended a round or the stream.

use super::{Edge, Lane, Links};
use crate::protocol::mark::Mark;
use crate::protocol::segment::{Header, Kind, Segment};
use crate::{Rank, Result, TaskId};

pub(super) struct Marks {
    /// Each lane after the rank that it leads to. Those through a relay come first.
    lanes: Vec<(Rank, usize)>,
    latest: Mark,
    /// The lanes to the ranks that have not been sent the latest mark.
    behind: Vec<(Rank, usize)>,
}

impl Marks {
    pub(super) fn new(lanes: &[(TaskId, Rank)], is_relayed: impl Fn(Rank) -> bool) -> Self {
        let mut lanes: Vec<_> = lanes.iter().map(|&(_, rank)| rank).zip(0..).collect();
        lanes.sort_by_cached_key(|&(rank, _)| (!is_relayed(rank), rank));
        Self { lanes, latest: Mark::default(), behind: Vec::new() }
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
        self.behind.clone_from(&self.lanes);
    }

    /// Sends the latest mark to the ranks whose data has left.
    pub(super) fn send(&mut self, edge: &Edge, lanes: &[Lane], links: &mut Links) -> Result<()> {
        let (payload, mut follows_envelopes) = (&self.latest.to_bytes(), false);
        for ahead in std::mem::take(&mut self.behind).chunk_by(|a, b| a.0 == b.0) {
            let (to, is_relayed) = (ahead[0].0, lanes[ahead[0].1].is_relayed);
            // A relay may finish on its own mark, so it should have those for others by then.
            if std::mem::replace(&mut follows_envelopes, is_relayed) && !is_relayed {
                links.pack_envelopes(true)?;
            }
            let mark = Segment { header: Header::between(links.here(), to, Kind::Mark, edge.id), payload };
            if ahead.iter().any(|&(_, lane)| lanes[lane].is_backed_up()) || !links.pack(is_relayed, mark)? {
                self.behind.extend(ahead);
            }
        }
        Ok(())
    }
}
