//! Two-hop routing. Ranks form a grid; a segment goes along its sender's row, then down its
//! receiver's column.

use crate::Rank;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Routes {
    ranks: u32,
    /// The length of a row, or `None` if every rank sends straight to every other.
    width: Option<u32>,
}

impl Routes {
    pub(crate) fn new(ranks: usize, relay_above: usize) -> Self {
        let width = (ranks > relay_above).then(|| (ranks as u32 - 1).isqrt() + 1);
        Self { ranks: ranks as u32, width }
    }

    pub(crate) fn without_relays(self) -> Self {
        Self { width: None, ..self }
    }

    pub(crate) fn relays(&self) -> bool {
        self.width.is_some()
    }

    /// The rank where a segment turns from the row into the column. It may be either end.
    #[inline]
    fn corner(&self, from: Rank, to: Rank) -> Rank {
        let Some(width) = self.width else { return from };
        let (row, column) = (from.0 / width, to.0 % width);
        match row * width + column {
            corner if corner < self.ranks => Rank(corner),
            // The last row is short. Its ranks borrow different full rows, to spread the load.
            _ => Rank(from.0 % width % row * width + column),
        }
    }

    /// The rank that `from` hands a segment for `to`.
    #[inline]
    pub(crate) fn next_hop(&self, from: Rank, to: Rank) -> Rank {
        match self.corner(from, to) {
            corner if corner == from => to,
            corner => corner,
        }
    }

    pub(crate) fn ranks(&self) -> usize {
        self.ranks as usize
    }

    pub(crate) fn width(&self) -> usize {
        self.width.unwrap_or(self.ranks) as usize
    }

    /// How many pairs of other ranks have `relay` between them.
    pub(crate) fn pairs_through(&self, relay: Rank) -> usize {
        let others = || (0..self.ranks).map(Rank).filter(|&rank| rank != relay);
        others().filter(|&from| self.corner(from, relay) == relay).count()
            * others().filter(|to| to.index() % self.width() == relay.index() % self.width()).count()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_pair_is_two_hops_apart_and_peers_are_few() {
        for ranks in (1..150).chain([1000, 1024]) {
            let routes = Routes::new(ranks, 0);
            for from in (0..ranks).map(Rank::new) {
                let mut peers = BTreeSet::new();
                for to in (0..ranks).map(Rank::new).filter(|&to| to != from) {
                    let hop = routes.next_hop(from, to);
                    assert!(hop.index() < ranks && routes.next_hop(hop, to) == to);
                    assert_eq!(routes.next_hop(from, hop), hop, "a relay is reached directly");
                    peers.insert(hop);
                }
                assert!(peers.len() as f64 <= 2.0 * (ranks as f64).sqrt(), "{ranks} ranks");
            }
        }
    }
}
