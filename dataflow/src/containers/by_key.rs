//! What the keyed containers are made of: a store on each rank, and handlers that work on it.

use std::cell::RefCell;
use std::rc::Rc;

use rankflow_comms::Evictable;
use rankflow_comms::mail::{Access, Address, Answers, MailStream};

use super::Placement;
use super::placement::ByHash;
use crate::codec::{Item, field};
use crate::store::{Keep, Key, Keys, Store};
use crate::{Budget, Network, Record, Result, Scope};

/// So many look-ups wait for memory together, once a table has outgrown the cache.
const TOGETHER: usize = 32;
const LARGE_TABLE: u64 = 1 << 14;

/// The entries of one rank.
pub(super) struct Local<K, S> {
    pub(super) store: Store<K, S>,
    /// With lists, a key that has spilled may be counted again.
    pub(super) keys: u64,
    /// How many values all keys have, in a container that has several for each.
    pub(super) values: u64,
}

impl<K: Record, S: Record> Local<K, S> {
    fn new(budget: &Budget, has_lists: bool) -> Self {
        Self { store: Store::lasting(budget, new_keys(), has_lists), keys: 0, values: 0 }
    }

    /// Has `change` work on a key's state, which is from `start` if it has none. `input` is the size of its argument.
    #[inline(always)]
    pub(super) fn update(
        &mut self,
        (key, input): (Key<'_>, usize),
        start: impl FnOnce() -> Result<Option<S>>,
        change: impl FnOnce(&K, &mut S) -> Result<Keep>,
    ) -> Result<()> {
        let (mut is_added, mut is_removed) = (false, false);
        self.store.update(
            (0, key),
            input,
            || start().inspect(|state| is_added = state.is_some()),
            |key, state| change(key, state).inspect(|keep| is_removed = *keep == Keep::No),
        )?;
        self.keys = self.keys + u64::from(is_added) - u64::from(is_removed);
        Ok(())
    }

    /// Calls `each` with the key and the argument of every one of `records`, which are pairs of a `K` and an `A`.
    #[inline(always)]
    fn for_records<A: Record, L: std::ops::Deref<Target = Self>>(
        mut local: L,
        mut records: &[u8],
        mut each: impl FnMut(&mut L, Key<'_>, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut keys = new_keys::<K>();
        while !records.is_empty() {
            let mut ahead = if local.keys > LARGE_TABLE { records } else { &[] };
            for _ in 0..TOGETHER {
                if !ahead.is_empty() {
                    local.store.expect(keys.of_pair(field::take::<(K, A)>(&mut ahead)?)?.0);
                }
            }
            for _ in 0..TOGETHER {
                if !records.is_empty() {
                    let (key, argument) = keys.of_pair(field::take::<(K, A)>(&mut records)?)?;
                    each(&mut local, key, argument)?;
                }
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn new_keys<K: Record>() -> Keys<K> {
    Keys::new(1)
}

struct Shard<K, S>(RefCell<Local<K, S>>);

impl<K: Record, S: Record> Evictable for Shard<K, S> {
    fn evictable(&self) -> usize {
        self.0.try_borrow_mut().map_or(0, |local| local.store.evictable())
    }

    fn evict(&self) -> Result<()> {
        self.0.borrow_mut().store.evict()
    }
}

/// A state of `S` for each key.
pub(super) struct ByKey<K, S> {
    pub(super) placement: ByHash<K>,
    pub(super) stream: MailStream,
    shard: Rc<Shard<K, S>>,
    has_lists: bool,
}

handle!(ByKey<K, S> { placement, stream, shard, has_lists });

impl<K: Record, S: Record> ByKey<K, S> {
    /// For a container of the type `C`, which must then add its handlers and wait until the stream is quiet.
    #[track_caller]
    pub(super) fn open<C>(net: &Network, kind: &str, has_lists: bool) -> Result<Self> {
        let stream = MailStream::of_container::<C>(net, kind)?;
        let shard = Rc::new(Shard(RefCell::new(Local::new(stream.budget(), has_lists))));
        stream.budget().allow_eviction(Rc::downgrade(&shard) as _);
        Ok(Self { placement: ByHash::among(net.ranks()), stream, shard, has_lists })
    }

    /// Adds a handler that changes the entries, which `make` makes from its own address. It gets a key and an
    /// encoded `A`.
    pub(super) fn changing<'r, A: Record, H: FnMut(&mut Local<K, S>, Key<'_>, &[u8]) -> Result<()> + 'r>(
        &self,
        scope: impl Into<Scope<'r>>,
        make: impl FnOnce(Address) -> H,
    ) -> Result<Address> {
        let shard = self.shard.clone();
        self.stream.serve(scope, |own| {
            let mut change = make(own);
            move |records, _| {
                Local::for_records::<A, _>(&mut *shard.0.borrow_mut(), records, |local, key, argument| {
                    change(local, key, argument)
                })
            }
        })
    }

    /// Adds one that removes a key.
    pub(super) fn erasing(&self) -> Result<Address> {
        self.changing::<(), _>(self.stream.net(), |_| {
            |local, key, _| local.update((key, 0), || Ok(None), |_, _| Ok(Keep::No))
        })
    }

    /// Adds one that answers questions for keys.
    pub(super) fn answering(
        &self,
        answer: impl Fn(Option<&S>, &mut Answers<'_>) -> Result<()> + 'static,
    ) -> Result<Address> {
        let shard = self.shard.clone();
        self.stream.serve(self.stream.net(), |_| {
            move |records, answers| {
                Local::for_records::<(), _>(&*shard.0.borrow(), records, |local, key, _| {
                    local.store.peek(key, |state| answer(state, answers))
                })
            }
        })
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn post<A: Record>(&self, address: &Address, key: &Item<K>, argument: &Item<A>) -> Result<()> {
        self.placement.post::<A>(address, key, argument).map(drop)
    }

    /// How many keys this rank has, and how many values.
    pub(super) fn local_len(&self) -> (u64, u64) {
        let local = self.shard.0.borrow();
        (local.keys, local.values)
    }

    pub(super) fn clear_local(&self) {
        self.shard.0.replace(Local::new(self.stream.budget(), self.has_lists));
    }

    #[track_caller]
    pub(super) fn for_each(&self, call: &str, each: impl FnMut(&K, &S) -> Result<()>) -> Result<()> {
        self.stream.visit(call, Access::Read, || self.for_each_local(each))
    }

    /// Only inside a visit.
    pub(super) fn for_each_local(&self, each: impl FnMut(&K, &S) -> Result<()>) -> Result<()> {
        self.shard.0.borrow_mut().store.consolidate()?;
        self.shard.0.borrow().store.for_each(each)
    }

    /// Keeps the states for which `change` gives a number of values.
    #[track_caller]
    pub(super) fn retain(&self, mut change: impl FnMut(&K, &mut S) -> Result<Option<u64>>) -> Result<()> {
        self.stream.visit("retain", Access::Write, || {
            let Local { store, keys, values } = &mut *self.shard.0.borrow_mut();
            (*keys, *values) = (0, 0);
            store.retain(|key, state| {
                let Some(kept) = change(key, state)? else { return Ok(Keep::No) };
                (*keys, *values) = (*keys + 1, *values + kept);
                Ok(Keep::Yes)
            })
        })
    }
}

/// Makes a [`Lookup`](super::Lookup) and a [`Container`](super::Container) of a type with the fields
/// `entries` and `get`. The closure gives `each` the entries of one key.
macro_rules! keyed {
    ($name:ident<$($parameter:ident),+> => $answer:ty, $entry:ty, |$key:ident, $state:pat_param, $each:ident| $entries:expr $(, $more:item)*) => {
        impl<$($parameter: Record),+> $name<$($parameter),+> {
            /// The rank that has `key`, or would. It is the same in all keyed containers of the group.
            pub fn owner(&self, key: &Item<K>) -> Result<crate::Rank> {
                self.entries.placement.owner(key)
            }
        }

        impl<$($parameter: Record),+> super::Posted for $name<$($parameter),+> {
            fn mail(&self) -> &rankflow_comms::mail::MailStream {
                &self.entries.stream
            }
        }

        impl<$($parameter: Record),+> super::Lookup for $name<$($parameter),+> {
            type Key = K;
            type Answer = $answer;
            type Placement = super::placement::ByHash<K>;

            fn questions(&self) -> (&Self::Placement, &Address) {
                (&self.entries.placement, &self.get)
            }
        }

        impl<$($parameter: Record),+> Container for $name<$($parameter),+> {
            type Entry = $entry;

            fn kind(&self) -> String {
                stringify!($name).to_owned()
            }

            fn visit_encoded(&self, call: &str, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
                let mut $each = super::whole::encoding::<$entry>(each);
                self.entries.for_each(call, |$key, $state| $entries)
            }

            $($more)*

            fn clear_local(&self) {
                self.entries.clear_local();
            }
        }
    };
}
