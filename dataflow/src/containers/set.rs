//! Keys with no values.

use rankflow_comms::mail::Address;

use super::by_key::ByKey;
use super::{Container, Insert, Posted};
use crate::codec::{Item, item};
use crate::store::Keep;
use crate::{Network, Record, Result};

/// Each key once. The keys are spread over the ranks by their hashes, and spill at the budget.
pub struct Set<K> {
    entries: ByKey<K, ()>,
    insert: Address,
    erase: Address,
    get: Address,
}

handle!(Set<K> { entries, insert, erase, get });

impl<K: Record> Set<K> {
    /// An empty one on the ranks of `net`. It is collective.
    #[track_caller]
    pub fn new(net: &Network) -> Result<Self> {
        let entries = ByKey::<K, ()>::open::<Self>(net, "set", false)?;
        let insert = entries.changing::<(), _>(net, |_| {
            |local, key, _| local.update((key, 0), || Ok(Some(())), |_, ()| Ok(Keep::Yes))
        })?;
        let get = entries.answering(|found, answers| answers.push::<bool>(&found.is_some()))?;
        let set = Self { erase: entries.erasing()?, entries, insert, get };
        set.mail().quiet("new").map(|()| set)
    }

    /// Adds `key`, unless it is there.
    #[inline(always)]
    #[track_caller]
    pub fn insert(&self, key: &Item<K>) -> Result<()> {
        self.entries.post::<()>(&self.insert, key, &())
    }

    /// Removes `key`, if it is there.
    #[inline]
    #[track_caller]
    pub fn erase(&self, key: &Item<K>) -> Result<()> {
        self.entries.post::<()>(&self.erase, key, &())
    }

    lookups! {
        /// Whether it has `key`.
        &Item<K>, K => bool
    }

    /// The same as [`get`](Self::get).
    #[track_caller]
    pub fn contains(&self, key: &Item<K>) -> Result<bool> {
        self.get(key)
    }

    /// Calls `each` with the keys of this rank, as [`Map::for_each`](super::Map::for_each) does. It is collective.
    #[track_caller]
    pub fn for_each(&self, mut each: impl FnMut(&K) -> Result<()>) -> Result<()> {
        self.entries.for_each("for_each", |key, ()| each(key))
    }

    /// Keeps the keys for which `keep` is true. It is collective.
    #[track_caller]
    pub fn retain(&self, mut keep: impl FnMut(&K) -> Result<bool>) -> Result<()> {
        self.entries.retain(|key, ()| Ok(keep(key)?.then_some(0)))
    }

    growing!(set => set.entries.local_len().0);
}

keyed!(Set<K> => bool, K, |key, _, each| each(&item(key)));

impl<K: Record> Insert<K> for Set<K> {
    #[inline(always)]
    fn insert_record(&self, key: &Item<K>) -> Result<()> {
        self.insert(key)
    }
}
