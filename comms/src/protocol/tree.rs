//! The one tree over ranks. Control messages, broadcasts and reductions all travel on it.
//!
//! It is the binary tree whose node of level `l` covers an aligned run of `2^l` ranks. A node lies
//! with the root if it covers that, and otherwise with its first rank. So values meet in the same
//! order whichever rank is the root.

use crate::Rank;

/// One rank's place in the tree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tree {
    pub(crate) here: Rank,
    pub(crate) root: Rank,
    pub(crate) ranks: usize,
}

impl Tree {
    /// The rank that has the node of `level` which covers `rank`.
    #[inline]
    fn holder(self, rank: usize, level: u32) -> Rank {
        if rank >> level == self.root.index() >> level {
            self.root
        } else {
            Rank::new(rank >> level << level)
        }
    }

    #[inline]
    fn levels(self) -> std::ops::Range<u32> {
        0..self.ranks.next_power_of_two().trailing_zeros()
    }

    #[inline]
    pub(crate) fn parent(self) -> Option<Rank> {
        self.levels()
            .map(|level| self.holder(self.here.index(), level + 1))
            .find(|&holder| holder != self.here)
    }

    /// Those with the smallest subtrees first.
    #[inline]
    pub(crate) fn children(self) -> impl DoubleEndedIterator<Item = Rank> + Clone {
        let own = self.levels().filter(move |level| self.holder(self.here.index(), level + 1) == self.here);
        own.map(move |level| self.holder(self.here.index() ^ 1 << level, level))
            .filter(move |child| child.index() < self.ranks)
    }
}

/// How many of `leaves` leaves, which are at least two, the left half of the tree has.
pub(crate) fn left_half(leaves: usize) -> usize {
    leaves.next_power_of_two() / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reduced(tree: Tree) -> String {
        tree.children().fold(tree.here.to_string(), |own, child| {
            assert_eq!(Tree { here: child, ..tree }.parent(), Some(tree.here));
            let theirs = reduced(Tree { here: child, ..tree });
            if child < tree.here { format!("({theirs} {own})") } else { format!("({own} {theirs})") }
        })
    }

    fn halved(leaves: std::ops::Range<usize>) -> String {
        let middle = leaves.start + left_half(leaves.len());
        match leaves.len() {
            1 => leaves.start.to_string(),
            _ => format!("({} {})", halved(leaves.start..middle), halved(middle..leaves.end)),
        }
    }

    #[test]
    fn values_meet_in_one_order_whichever_rank_is_the_root() {
        for ranks in 1..40 {
            for root in (0..ranks).map(Rank::new) {
                let tree = Tree { here: root, root, ranks };
                assert_eq!((tree.parent(), reduced(tree)), (None, halved(0..ranks)));
            }
        }
    }
}
