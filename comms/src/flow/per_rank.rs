//! A map for the few ranks that one has dealt with, which is quick enough for every message.

use crate::Rank;

/// Entries are sorted, and stay once made.
pub(crate) struct PerRank<T>(Vec<(Rank, T)>);

impl<T> Default for PerRank<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PerRank<T> {
    #[inline(always)]
    fn find(&self, rank: Rank) -> Result<usize, usize> {
        self.0.binary_search_by_key(&rank, |entry| entry.0)
    }

    #[inline]
    pub(crate) fn get(&self, rank: Rank) -> Option<&T> {
        self.find(rank).ok().map(|at| &self.0[at].1)
    }

    #[inline(always)]
    pub(crate) fn entry(&mut self, rank: Rank) -> &mut T
    where
        T: Default,
    {
        let at = self.find(rank).unwrap_or_else(|at| self.insert(at, rank));
        &mut self.0[at].1
    }

    #[cold]
    fn insert(&mut self, at: usize, rank: Rank) -> usize
    where
        T: Default,
    {
        self.0.insert(at, (rank, T::default()));
        at
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (Rank, &mut T)> {
        self.0.iter_mut().map(|(rank, value)| (*rank, value))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Rank, &T)> {
        self.0.iter().map(|(rank, value)| (*rank, value))
    }
}
