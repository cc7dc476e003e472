//! A value for each key.

use std::cell::Cell;

use rankflow_comms::mail::Address;

use super::by_key::ByKey;
use super::{Container, Insert, Posted, Updater};
use crate::codec::{Codec, Item, Keyed, Present, View, decode, item, refill};
use crate::store::Keep;
use crate::{Network, Record, Result, Scope};

/// A value for each key. The entries are spread over the ranks by the hashes of their keys, and spill at the budget.
pub struct Map<K, V> {
    pub(super) entries: ByKey<K, V>,
    insert: Address,
    erase: Address,
    get: Address,
}

handle!(Map<K, V> { entries, insert, erase, get });

impl<K: Record, V: Record> Map<K, V> {
    /// An empty one on the ranks of `net`. It is collective.
    #[track_caller]
    pub fn new(net: &Network) -> Result<Self> {
        Self::open::<Self>(net, "map")
    }

    /// As a part of a `C`.
    #[track_caller]
    pub(super) fn open<C>(net: &Network, kind: &str) -> Result<Self> {
        let entries = ByKey::<K, V>::open::<C>(net, kind, false)?;
        let insert = entries.changing::<V, _>(net, |_| {
            |local, key, value| {
                let is_new = Cell::new(false);
                local.update(
                    (key, value.len()),
                    || decode(value).map(Some).inspect(|_| is_new.set(true)),
                    |_, old| if is_new.get() { Ok(()) } else { refill(old, value) }.map(|()| Keep::Yes),
                )
            }
        })?;
        let get = entries.answering(|value, answers| answers.push(Present(value)))?;
        let map = Self { erase: entries.erasing()?, entries, insert, get };
        map.mail().quiet("new").map(|()| map)
    }

    /// Gives `key` this value, in place of any that it has.
    #[inline(always)]
    #[track_caller]
    pub fn insert(&self, key: &Item<K>, value: &Item<V>) -> Result<()> {
        self.entries.post::<V>(&self.insert, key, value)
    }

    /// Removes `key`, if it is there.
    #[inline]
    #[track_caller]
    pub fn erase(&self, key: &Item<K>) -> Result<()> {
        self.entries.post::<()>(&self.erase, key, &())
    }

    lookups! {
        /// The value of `key`, if it has one.
        &Item<K>, K => Option<V>
    }

    /// Calls `each` with the entries of this rank, in no order. It is collective.
    ///
    /// `each` may read and change any container. Its changes to this one are made after the visit.
    #[track_caller]
    pub fn for_each(&self, each: impl FnMut(&K, &V) -> Result<()>) -> Result<()> {
        self.entries.for_each("for_each", each)
    }

    /// Like [`for_each`](Self::for_each), but `keep` may change a value, and says whether its entry stays. It
    /// cannot read this map.
    #[track_caller]
    pub fn retain(&self, mut keep: impl FnMut(&K, &mut V) -> Result<bool>) -> Result<()> {
        self.entries.retain(|key, value| Ok(keep(key, value)?.then_some(0)))
    }

    /// Like [`try_updater`](Self::try_updater), but it adds no key: `visit` gets `None` for one that has no value.
    /// So a handler can read an entry, and post what follows from it.
    #[track_caller]
    pub fn visitor<'r, A: Record>(
        &self,
        net: impl Into<Scope<'r>>,
        mut visit: impl FnMut(&K, Option<&mut V>, View<'_, A>, &Updater<Self, A>) -> Result<()> + 'r,
    ) -> Result<Updater<Self, A>> {
        let placement = &self.entries.placement;
        let address = self.entries.changing::<A, _>(net, |own| {
            let own = Updater::new(placement, own);
            move |local, key, argument| {
                let mut is_there = false;
                local.update(
                    (key, argument.len()),
                    || Ok(None),
                    |key, value| {
                        is_there = true;
                        visit(key, Some(value), A::Codec::view(argument)?, &own).map(|()| Keep::Yes)
                    },
                )?;
                if is_there {
                    Ok(())
                } else {
                    visit(&decode(key.bytes)?, None, A::Codec::view(argument)?, &own)
                }
            }
        })?;
        Updater::new(placement, address).announced()
    }

    growing!(map => map.entries.local_len().0);
}

impl<K: Record, V: Record + Default> Map<K, V> {
    /// A way to change a value where it lies, with an argument that is posted to it. A key that has no value
    /// first gets the default.
    ///
    /// It is collective. `net` is a `&Network`, or a [`Scope`] if `change` borrows.
    #[track_caller]
    pub fn updater<'r, A: Record>(
        &self,
        net: impl Into<Scope<'r>>,
        mut change: impl FnMut(&mut V, View<'_, A>) + 'r,
    ) -> Result<Updater<Self, A>> {
        self.try_updater(net, move |_, value, argument, _| {
            change(value, argument);
            Ok(())
        })
    }

    /// The same for a `change` that can fail, and so can post. It also gets the key, and the updater itself.
    #[track_caller]
    pub fn try_updater<'r, A: Record>(
        &self,
        net: impl Into<Scope<'r>>,
        mut change: impl FnMut(&K, &mut V, View<'_, A>, &Updater<Self, A>) -> Result<()> + 'r,
    ) -> Result<Updater<Self, A>> {
        let placement = &self.entries.placement;
        let address = self.entries.changing::<A, _>(net, |own| {
            let own = Updater::new(placement, own);
            move |local, key, argument| {
                local.update(
                    (key, argument.len()),
                    || Ok(Some(V::default())),
                    |key, value| change(key, value, A::Codec::view(argument)?, &own).map(|()| Keep::Yes),
                )
            }
        })?;
        Updater::new(placement, address).announced()
    }
}

keyed!(Map<K, V> => Option<V>, (K, V), |key, value, each| each(&Keyed::<K, V>(item(key), item(value))));

impl<K: Record, V: Record> Insert<(K, V)> for Map<K, V> {
    #[inline(always)]
    fn insert_record(&self, (key, value): &(K, V)) -> Result<()> {
        self.insert(item(key), item(value))
    }
}
