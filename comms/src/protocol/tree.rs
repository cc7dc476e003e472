//! The tree over ranks that checks and counts travel on.

use crate::Rank;

const ARITY: usize = 4;

/// One rank's place in the tree, whose root is rank 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tree {
    pub(crate) here: Rank,
    pub(crate) ranks: usize,
}

impl Tree {
    pub(crate) fn parent(self) -> Option<Rank> {
        self.here.index().checked_sub(1).map(|index| Rank::new(index / ARITY))
    }

    pub(crate) fn children(self) -> impl ExactSizeIterator<Item = Rank> {
        let first = self.here.index() * ARITY + 1;
        (first..self.ranks.min(first + ARITY)).map(Rank::new)
    }

    pub(crate) fn neighbours(self) -> impl Iterator<Item = Rank> {
        self.parent().into_iter().chain(self.children())
    }
}
