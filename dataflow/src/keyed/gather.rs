//! Keyed gather: each key's target sorts its pairs, and reads them back a key at a time.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::canonical::CanonicalKeys;
use super::local::{Compare, Share, Sorter, Tagged, by_key_encoding, split_framed_key};
use super::order::{Ordered, grouped_in_key_order};
use super::routes::ToKeyOwner;
use super::stage::{Chain, Outlet, Stage, tag_of};
use crate::codec::{Codec, Encoded, View, field, item, own};
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Builder, Pattern, Sender};
use crate::snapshot::{Persist, Snapshot};
use crate::{Error, Receiver, Record, Result, Scope, Step, TaskId, Tasks};

/// Takes pairs `(K, V)`, and calls a function once for each key, on that key's target, with an
/// iterator over its values. The receivers get what the function returns.
///
/// A key's values need not fit in memory. They come by source, and from each in the order sent.
pub struct KeyedGather<K, V, F> {
    each: F,
    order: Rc<dyn Compare>,
    pair: PhantomData<fn(K, V)>,
}

impl<K: Record, V: Record, U: Record, F: FnMut(K, Values<'_, V>) -> Result<U>> KeyedGather<K, V, F> {
    /// A keyed gather from `sources` to `targets`. An error in `each` fails the job.
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        targets: impl AsRef<Tasks>,
        each: F,
    ) -> Builder<'r, Self> {
        let gather = Self { each, order: by_key_encoding::<K>(), pair: PhantomData };
        Builder::new(net, EdgeSpec::new("keyed_gather", sources, targets), gather)
    }
}

impl<K: Ordered, V, F> Builder<'_, KeyedGather<K, V, F>> {
    /// Gives each target its keys in rising order.
    pub fn in_key_order(self) -> Self {
        self.with(|gather| KeyedGather { order: grouped_in_key_order::<K>(), ..gather })
    }
}

impl<'r, K: Record, V: Record, U: Record, F> Pattern<'r> for KeyedGather<K, V, F>
where
    F: FnMut(K, Values<'_, V>) -> Result<U> + 'r,
{
    type In = (K, V);
    type Out = U;
    type Route = ToKeyOwner;

    fn open<R: Receiver<U> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<(K, V), ToKeyOwner>, Results<U, R>)> {
        let each = Rc::new(RefCell::new(self.each));
        let chain = Chain::ending_in(scope, spec, make)?.fed_by(spec, || {
            CanonicalKeys::new(Grouper {
                each: each.clone(),
                sources: spec.sources().clone(),
                groups: Groups::new(&Share::new(&spec.budget(scope)), self.order.clone()),
            })
        })?;
        Ok((Sender::new(chain.edge, ToKeyOwner), chain.results))
    }
}

/// The values of one key. Those that are not read are skipped.
///
/// If one cannot be read from disk, they end there and the job fails.
pub struct Values<'a, V> {
    sorter: &'a mut Sorter<'static>,
    key: &'a [u8],
    state: &'a mut Reading,
    value: PhantomData<fn() -> V>,
}

enum Reading {
    First,
    /// The sorter's least entry has been given out.
    Lent,
    Over(Result<(), Error>),
}

impl<V: Record> Values<'_, V> {
    /// The next value, borrowed, so that text and bytes need no allocation.
    #[inline]
    pub fn next_view(&mut self) -> Option<View<'_, V>> {
        let value = next_value(self.sorter, self.key, self.state)?;
        V::Codec::view(value).map_err(|error| *self.state = Reading::Over(Err(error))).ok()
    }
}

impl<V: Record> Iterator for Values<'_, V> {
    type Item = V;

    #[inline]
    fn next(&mut self) -> Option<V> {
        self.next_view().map(own::<V>)
    }
}

#[inline]
fn next_value<'s>(sorter: &'s mut Sorter<'static>, key: &[u8], state: &mut Reading) -> Option<&'s [u8]> {
    match state {
        Reading::First => *state = Reading::Lent,
        Reading::Lent => sorter.advance(),
        Reading::Over(_) => return None,
    }
    match sorter.peek().map(|entry| entry?.record.strip_prefix(key)) {
        Ok(Some(value)) => return Some(value),
        end => *state = Reading::Over(end.map(drop)),
    }
    None
}

/// Pairs on one task. Add, then read to the end. After that it is empty, and can be used again.
pub(crate) struct Groups {
    sorter: Sorter<'static>,
    key: Vec<u8>,
}

impl Groups {
    pub(crate) fn new(share: &Share, order: Rc<dyn Compare>) -> Self {
        Self { sorter: Sorter::new(share, order), key: Vec::new() }
    }

    /// A key's values come by their `tag`, and then in the order added.
    pub(crate) fn add<K: Record, V: Record>(&mut self, tag: u32, pairs: Encoded<'_, (K, V)>) -> Result<()> {
        pairs.iter().try_for_each(|record| self.sorter.push(Tagged { tag, record }))
    }

    /// What `each` makes of the next key and its values.
    #[inline]
    pub(crate) fn next<K: Record, V, U>(
        &mut self,
        each: impl FnOnce(K, Values<'_, V>) -> Result<U>,
    ) -> Result<Option<U>> {
        let Self { sorter, key } = self;
        let Some(Tagged { record, .. }) = sorter.peek()? else { return Ok(None) };
        split_framed_key::<K>(record)?.0.clone_into(key);
        let mut state = Reading::First;
        let values = Values { sorter, key, state: &mut state, value: PhantomData };
        let result = each(own::<K>(field::read::<K>(&mut &key[..])?), values);
        while result.is_ok() && next_value(sorter, key, &mut state).is_some() {}
        if let Reading::Over(end) = state {
            end?;
        }
        result.map(Some)
    }
}

impl Persist for Groups {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.sorter.persist(state)
    }
}

struct Grouper<F> {
    each: Rc<RefCell<F>>,
    sources: Tasks,
    groups: Groups,
}

impl<K: Record, V: Record, U: Record, F: FnMut(K, Values<'_, V>) -> Result<U>> Stage<(K, V), U>
    for Grouper<F>
{
    fn take(&mut self, source: TaskId, pairs: Encoded<'_, (K, V)>, _: &mut Outlet<U>) -> Result<usize> {
        self.groups.add(tag_of(&self.sources, source), pairs).map(|()| pairs.len())
    }

    fn give(&mut self, out: &mut Outlet<U>) -> Result<Step> {
        while out.has_room() {
            let Some(result) = self.groups.next(&mut *self.each.borrow_mut())? else { return Ok(Step::Done) };
            out.send(item(&result))?;
        }
        Ok(Step::Working)
    }
}
