//! Keys with no values.

use rankflow_comms::mail::{Address, MailStream};

use super::by_key::ByKey;
use super::placement::ByHash;
use super::{Container, Insert, Lookup};
use crate::codec::{Item, field, item};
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
        let entries = ByKey::<K, ()>::open::<Self>(net, "set")?;
        let insert = entries.changing::<(), _>(net, |_| {
            |local, key, _| local.update((key, 0), || Ok(Some(())), |_, ()| Ok(Keep::Yes))
        })?;
        let get = entries.answering(|found, answers| answers.push::<bool>(&found.is_some()))?;
        let set = Self { erase: entries.erasing(|()| 0)?, entries, insert, get };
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

impl<K: Record> Lookup for Set<K> {
    type Key = K;
    type Answer = bool;
    type Placement = ByHash<K>;

    fn questions(&self) -> (&ByHash<K>, &Address) {
        (&self.entries.placement, &self.get)
    }
}

impl<K: Record> Container for Set<K> {
    type Entry = K;

    fn mail(&self) -> &MailStream {
        &self.entries.stream
    }

    fn kind(&self) -> String {
        "Set".to_owned()
    }

    fn visit_encoded(&self, call: &str, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut scratch = Vec::new();
        self.entries.for_each(call, |key, ()| {
            scratch.clear();
            field::append_bare::<K>(&item(key), &mut scratch).and_then(|()| each(&scratch))
        })
    }

    fn clear_local(&self) {
        self.entries.clear_local();
    }
}

impl<K: Record> Insert<K> for Set<K> {
    #[inline(always)]
    fn insert_record(&self, key: &Item<K>) -> Result<()> {
        self.insert(key)
    }
}
