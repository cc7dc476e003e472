//! Any number of values for each key.

use rankflow_comms::mail::Address;

use super::by_key::ByKey;
use super::{Container, Insert, Posted};
use crate::codec::{Item, Keyed, decode, item, split_key};
use crate::store::Keep;
use crate::{Network, Record, Result};

/// A list of values for each key. The lists are spread over the ranks by the hashes of their keys, and spill
/// at the budget.
///
/// An entry is a key with one value. Each list must fit in memory.
pub struct MultiMap<K, V> {
    entries: ByKey<K, Vec<V>>,
    insert: Address,
    erase: Address,
    get: Address,
}

handle!(MultiMap<K, V> { entries, insert, erase, get });

impl<K: Record, V: Record> MultiMap<K, V> {
    /// An empty one on the ranks of `net`. It is collective.
    #[track_caller]
    pub fn new(net: &Network) -> Result<Self> {
        let entries = ByKey::<K, Vec<V>>::open::<Self>(net, "multimap", true)?;
        let insert = entries.changing::<V, _>(net, |_| {
            |local, key, value| {
                local.values += 1;
                local.update(
                    (key, value.len()),
                    || Ok(Some(Vec::new())),
                    |_, list| {
                        list.push(decode(value)?);
                        Ok(Keep::Yes)
                    },
                )
            }
        })?;
        let get =
            entries.answering(|list, answers| answers.push::<Vec<V>>(list.map_or(&[][..], Vec::as_slice)))?;
        let erase = entries.changing::<(), _>(net, |_| {
            |local, key, _| {
                let mut erased = 0;
                local.store.peek(key, |list| {
                    erased = list.map_or(0, Vec::len);
                    Ok(())
                })?;
                local.values -= erased as u64;
                local.update((key, 0), || Ok((erased > 0).then(Vec::new)), |_, _| Ok(Keep::No))
            }
        })?;
        let multimap = Self { erase, entries, insert, get };
        multimap.mail().quiet("new").map(|()| multimap)
    }

    /// Adds `value` to the end of the list of `key`.
    #[inline(always)]
    #[track_caller]
    pub fn insert(&self, key: &Item<K>, value: &Item<V>) -> Result<()> {
        self.entries.post::<V>(&self.insert, key, value)
    }

    /// Removes `key` with all its values.
    #[inline]
    #[track_caller]
    pub fn erase(&self, key: &Item<K>) -> Result<()> {
        self.entries.post::<()>(&self.erase, key, &())
    }

    lookups! {
        /// The values of `key`, which may be none.
        &Item<K>, K => Vec<V>
    }

    /// Calls `each` with the keys of this rank and their lists, as [`Map::for_each`](super::Map::for_each)
    /// does. It is collective.
    #[track_caller]
    pub fn for_each(&self, mut each: impl FnMut(&K, &[V]) -> Result<()>) -> Result<()> {
        self.entries.for_each("for_each", |key, list| each(key, list))
    }

    /// Lets `change` sort, filter or extend each list of this rank. A key whose list is then empty is
    /// removed. It is collective.
    #[track_caller]
    pub fn for_each_mut(&self, mut change: impl FnMut(&K, &mut Vec<V>) -> Result<()>) -> Result<()> {
        self.entries
            .retain(|key, list| change(key, list).map(|()| (!list.is_empty()).then_some(list.len() as u64)))
    }

    growing!(multimap => multimap.entries.local_len().1);
}

keyed!(MultiMap<K, V> => Vec<V>, (K, V), |key, list, each| list.iter().try_for_each(|value| each(&Keyed::<K, V>(item(key), item(value)))),
    fn list_of(entry: &[u8]) -> Result<Option<&[u8]>> {
        split_key::<K>(entry).map(|(key, _)| Some(key))
    }
);

impl<K: Record, V: Record> Insert<(K, V)> for MultiMap<K, V> {
    #[inline(always)]
    fn insert_record(&self, (key, value): &(K, V)) -> Result<()> {
        self.insert(item(key), item(value))
    }
}
