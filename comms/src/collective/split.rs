//! Splitting a group.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::error::error;
use crate::{Group, Network, Rank, Result};

impl Network {
    /// The group of the ranks whose key is this one's, in their order.
    ///
    /// A `key` that tells ranks apart must be the same function on every rank, and nothing is sent. One
    /// that gives a single value is this rank's own, as in `MPI_Comm_split`: every rank then makes the
    /// call, and they exchange their keys.
    ///
    /// Groups of the same ranks in the same order are one group, with one order of operations and calls.
    ///
    /// # Errors
    /// If `key` does not give the same twice for this rank, or as a collective call.
    #[track_caller]
    pub fn split<K: Eq + Hash>(&self, mut key: impl FnMut(Rank) -> K) -> Result<Group> {
        let own = key(self.rank());
        let mut members: Vec<_> = (0..self.ranks()).map(Rank::new).filter(|&rank| key(rank) == own).collect();
        if members.len() == self.ranks() {
            let mut hasher = DefaultHasher::new();
            own.hash(&mut hasher);
            let keys = self.allgather(hasher.finish())?;
            members.retain(|rank| keys[rank.index()] == hasher.finish());
        }
        self.select(members)?.ok_or_else(|| {
            error!(Usage, "the key that a split gives rank {} is not equal to itself", self.rank())
        })
    }
}
