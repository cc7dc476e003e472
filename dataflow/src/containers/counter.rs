//! A count for each key.

use rankflow_comms::mail::Address;

use super::by_key::{ByKey, Local};
use super::{Container, Insert, Posted};
use crate::codec::{Item, Keyed, decode, item};
use crate::store::{Keep, Key};
use crate::{Error, ErrorKind, Network, Record, Result};

/// How often each key has been inserted. The keys are spread over the ranks by their hashes, and spill at the budget.
pub struct Counter<K> {
    entries: ByKey<K, u64>,
    insert: Address,
    add: Address,
    erase: Address,
    get: Address,
}

handle!(Counter<K> { entries, insert, add, erase, get });

#[inline(always)]
fn add<K: Record>(local: &mut Local<K, u64>, key: Key<'_>, more: u64) -> Result<()> {
    local.update(
        (key, 0),
        || Ok((more > 0).then_some(0)),
        |_, count| {
            *count = count
                .checked_add(more)
                .ok_or_else(|| Error::new(ErrorKind::Usage, "a count has passed 2^64"))?;
            Ok(Keep::Yes)
        },
    )
}

impl<K: Record> Counter<K> {
    /// An empty one on the ranks of `net`. It is collective.
    #[track_caller]
    pub fn new(net: &Network) -> Result<Self> {
        let entries = ByKey::<K, u64>::open::<Self>(net, "counter", false)?;
        let counter = Self {
            insert: entries.changing::<(), _>(net, |_| |local, key, _| add(local, key, 1))?,
            add: entries.changing::<u64, _>(net, |_| |local, key, more| add(local, key, decode(more)?))?,
            erase: entries.erasing()?,
            get: entries.answering(|count, answers| answers.push::<u64>(count.unwrap_or(&0)))?,
            entries,
        };
        counter.mail().quiet("new").map(|()| counter)
    }

    /// Counts `key` once more.
    #[inline(always)]
    #[track_caller]
    pub fn insert(&self, key: &Item<K>) -> Result<()> {
        self.entries.post::<()>(&self.insert, key, &())
    }

    /// Counts it so many times more.
    #[inline(always)]
    #[track_caller]
    pub fn add(&self, key: &Item<K>, count: u64) -> Result<()> {
        self.entries.post::<u64>(&self.add, key, &count)
    }

    /// Forgets `key`.
    #[inline]
    #[track_caller]
    pub fn erase(&self, key: &Item<K>) -> Result<()> {
        self.entries.post::<()>(&self.erase, key, &())
    }

    lookups! {
        /// The count of `key`, which is zero if it has none.
        &Item<K>, K => u64
    }

    /// Calls `each` with the keys of this rank and their counts, as [`Map::for_each`](super::Map::for_each)
    /// does. It is collective.
    #[track_caller]
    pub fn for_each(&self, mut each: impl FnMut(&K, u64) -> Result<()>) -> Result<()> {
        self.entries.for_each("for_each", |key, &count| each(key, count))
    }

    /// Keeps the keys for which `keep` is true. It is collective.
    #[track_caller]
    pub fn retain(&self, mut keep: impl FnMut(&K, u64) -> Result<bool>) -> Result<()> {
        self.entries.retain(|key, count| Ok(keep(key, *count)?.then_some(0)))
    }

    /// The `count` most frequent keys, on every rank. Of equally frequent ones the least is first. It is collective.
    #[track_caller]
    pub fn top(&self, count: usize) -> Result<Vec<(K, u64)>>
    where
        K: Ord,
    {
        self.top_by(count, |one, other| other.1.cmp(&one.1).then_with(|| one.0.cmp(&other.0)))
    }

    growing!(counter => counter.entries.local_len().0);
}

keyed!(Counter<K> => u64, (K, u64), |key, count, each| each(&Keyed::<K, u64>(item(key), count)));

impl<K: Record> Insert<K> for Counter<K> {
    #[inline(always)]
    fn insert_record(&self, key: &Item<K>) -> Result<()> {
        self.insert(key)
    }
}

impl<K: Record> Insert<(K, u64)> for Counter<K> {
    #[inline(always)]
    fn insert_record(&self, (key, count): &(K, u64)) -> Result<()> {
        self.add(item(key), *count)
    }
}
