//! Which rank has an entry, and how a call for it is posted there.

use std::marker::PhantomData;

use rankflow_comms::mail::Address;

use crate::codec::{Item, Keyed};
use crate::{Partition, Rank, Record, Result};

pub trait Placement: Clone + 'static {
    type Key: Record;
    /// A key as the program gives it.
    type Of<'a>: Copy;

    fn lend(key: &Item<Self::Key>) -> Self::Of<'_>;

    /// Posts a pair of the key, as its rank knows it, and `argument`. Gives that rank.
    #[track_caller]
    fn post<A: Record>(&self, address: &Address, key: Self::Of<'_>, argument: &Item<A>) -> Result<Rank>;
}

/// On the rank that a [`Partition`] over one task for each rank would send the key to.
pub struct ByHash<K> {
    ranks: usize,
    keys: PhantomData<fn(K)>,
}

impl<K> Clone for ByHash<K> {
    fn clone(&self) -> Self {
        Self::among(self.ranks)
    }
}

impl<K> ByHash<K> {
    pub(super) fn among(ranks: usize) -> Self {
        Self { ranks, keys: PhantomData }
    }
}

impl<K: Record> ByHash<K> {
    #[inline(always)]
    pub(super) fn owner(&self, key: &Item<K>) -> Result<Rank> {
        Partition::<K>::position_of(key, self.ranks).map(Rank::new)
    }
}

impl<K: Record> Placement for ByHash<K> {
    type Key = K;
    type Of<'a> = &'a Item<K>;

    #[inline(always)]
    fn lend(key: &Item<K>) -> &Item<K> {
        key
    }

    #[inline(always)]
    fn post<A: Record>(&self, address: &Address, key: &Item<K>, argument: &Item<A>) -> Result<Rank> {
        let owner = self.owner(key)?;
        address.post(owner, Keyed::<K, A>(key, argument)).map(|()| owner)
    }
}
