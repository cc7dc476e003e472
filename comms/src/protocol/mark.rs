//! Marks end rounds and streams. They travel behind the data, and relays merge them.

use hashbrown::HashMap;

use super::frontier::{Frontier, Progress};
use super::segment::{Header, Kind, Segment};
use crate::error::error;
use crate::{Error, Result};

const ENDED: u32 = 1;
const PACED: u32 = 2;

/// Each mark replaces the last, so those that wait for a buffer take no memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) progress: Progress,
    /// Whether the program looks at the targets' states between rounds.
    pub(crate) paced: bool,
}

impl Mark {
    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let flags = if self.progress.ended { ENDED } else { 0 } | if self.paced { PACED } else { 0 };
        [&self.progress.rounds.to_le_bytes()[..], &flags.to_le_bytes()].concat()
    }

    /// The mark at the start of `payload`, and the rest.
    pub(crate) fn parse(payload: &[u8]) -> Result<(Self, &[u8])> {
        let (rounds, rest) = payload.split_first_chunk().ok_or_else(cut_off)?;
        let (flags, rest) = rest.split_first_chunk().ok_or_else(cut_off)?;
        let flags = u32::from_le_bytes(*flags);
        let progress = Progress { rounds: u64::from_le_bytes(*rounds), ended: flags & ENDED != 0 };
        Ok((Self { progress, paced: flags & PACED != 0 }, rest))
    }
}

fn cut_off() -> Error {
    error!(Codec, "a mark is cut off")
}

/// What follows the mark in a [`Kind::Merge`] segment: how many ranks send through the relay, and
/// a bit for each row of its column that has a target. So a relay need not have opened the edge.
pub(crate) fn merge_orders(senders: usize, rows: impl IntoIterator<Item = usize>) -> Vec<u8> {
    let mut bits = Vec::new();
    for row in rows {
        bits.resize(bits.len().max(row / 8 + 1), 0);
        bits[row / 8] |= 1 << (row % 8);
    }
    [&(senders as u32).to_le_bytes()[..], &bits].concat()
}

/// A relay's merging of marks, by edge.
#[derive(Default)]
pub(crate) struct Merges(HashMap<u64, (Frontier, bool)>);

impl Merges {
    /// Takes one sender's mark. If that moves the joint mark, returns it and the rows to tell.
    pub(crate) fn merge(&mut self, segment: Segment<'_>) -> Result<Option<(Mark, Vec<usize>)>> {
        let Header { id, from, kind, .. } = segment.header;
        debug_assert_eq!(kind, Kind::Merge);
        let (mark, orders) = Mark::parse(segment.payload)?;
        let (senders, bits) = orders.split_first_chunk().ok_or_else(cut_off)?;
        let start = || (Frontier::new(u32::from_le_bytes(*senders) as usize), false);
        let (frontier, paced) = self.0.entry(id).or_insert_with(start);

        let before = frontier.progress();
        frontier.advance(from.0, mark.progress)?;
        *paced |= mark.paced;
        let joint = Mark { progress: frontier.progress(), paced: *paced };
        if joint.progress.ended {
            self.0.remove(&id);
        }
        let rows = (0..8 * bits.len()).filter(|row| bits[row / 8] & 1 << (row % 8) != 0);
        Ok((joint.progress != before).then(|| (joint, rows.collect())))
    }
}
