//! Partition: the record decides its target.

use std::marker::PhantomData;

use crate::codec::{Item, item, key_hash};
use crate::edge::{EdgeSender, EdgeSpec, Results};
use crate::operation::{AnyTarget, Builder, Pattern, Route, Sender};
use crate::{Receiver, Record, Result, Scope, TaskId, Tasks};

/// Sends equal records, or records with equal keys, to the same target.
///
/// A key's target depends only on its encoding and the number of targets, so it is the same in
/// every process and build.
pub struct Partition<T, W = ByHash> {
    pub(super) route: W,
    record: PhantomData<fn(T)>,
}

impl<T, W> Partition<T, W> {
    pub(super) fn along(route: W) -> Self {
        Self { route, record: PhantomData }
    }
}

impl<T: Record> Partition<T> {
    /// A partition from `sources` to `targets`, by the hash of the whole record unless the builder
    /// is told otherwise. `net` is a `&Network` or a [`Scope`].
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        targets: impl AsRef<Tasks>,
    ) -> Builder<'r, Self> {
        Builder::new(net, EdgeSpec::new("partition", sources, targets), Self::along(ByHash))
    }

    /// The position of the target that the key `key` goes to, among `targets` targets.
    ///
    /// # Errors
    /// If the key cannot be encoded.
    #[inline]
    pub fn position_of(key: &Item<T>, targets: usize) -> Result<usize> {
        Ok(((u128::from(key_hash::<T>(key)?) * targets as u128) >> 64) as usize)
    }
}

impl<'r, T: Record> Builder<'r, Partition<T>> {
    /// Partitions by the hash of a key that `key` computes.
    pub fn by_key<K: Record, F: FnMut(&Item<T>) -> K>(self, key: F) -> Builder<'r, Partition<T, ByKey<F>>> {
        self.routed(ByKey(key))
    }

    /// Partitions by the hash of a key that lies in the record.
    pub fn by_key_ref<K: Record, F: FnMut(&Item<T>) -> &K>(
        self,
        key: F,
    ) -> Builder<'r, Partition<T, ByKeyRef<F>>> {
        self.routed(ByKeyRef(key))
    }

    /// Sends each record to the target at the position that `position` returns.
    pub fn by<F: FnMut(&Item<T>) -> usize>(self, position: F) -> Builder<'r, Partition<T, ByFunction<F>>> {
        self.routed(ByFunction(position))
    }

    /// Partitions by a [`Route`] of your own.
    pub fn routed<W>(self, route: W) -> Builder<'r, Partition<T, W>> {
        self.with(|_| Partition::along(route))
    }
}

impl<'r, T: Record, W> Pattern<'r> for Partition<T, W> {
    type In = T;
    type Out = T;
    type Route = W;

    fn open<R: Receiver<T> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<T, W>, Results<T, R>)> {
        let (edge, results) = spec.open(scope, make)?;
        Ok((Sender::new(edge, self.route), results))
    }
}

impl AnyTarget for ByHash {}
impl<F> AnyTarget for ByKey<F> {}
impl<F> AnyTarget for ByKeyRef<F> {}
impl<F> AnyTarget for ByFunction<F> {}

/// Routes by the hash of the whole record.
#[derive(Clone)]
pub struct ByHash;

impl<T: Record> Route<T> for ByHash {
    #[inline(always)]
    fn lane(&mut self, edge: &EdgeSender<T>, _: TaskId, record: &Item<T>) -> Result<usize> {
        Partition::<T>::position_of(record, edge.lanes())
    }
}

/// Routes by the hash of a computed key.
#[derive(Clone)]
pub struct ByKey<F>(F);

impl<T: Record, K: Record, F: FnMut(&Item<T>) -> K> Route<T> for ByKey<F> {
    #[inline(always)]
    fn lane(&mut self, edge: &EdgeSender<T>, _: TaskId, record: &Item<T>) -> Result<usize> {
        Partition::<K>::position_of(item(&self.0(record)), edge.lanes())
    }
}

/// Routes by the hash of a borrowed key.
#[derive(Clone)]
pub struct ByKeyRef<F>(F);

impl<T: Record, K: Record, F: FnMut(&Item<T>) -> &K> Route<T> for ByKeyRef<F> {
    #[inline(always)]
    fn lane(&mut self, edge: &EdgeSender<T>, _: TaskId, record: &Item<T>) -> Result<usize> {
        Partition::<K>::position_of(item(self.0(record)), edge.lanes())
    }
}

/// Routes by the user's function.
#[derive(Clone)]
pub struct ByFunction<F>(pub(super) F);

impl<T: Record, F: FnMut(&Item<T>) -> usize> Route<T> for ByFunction<F> {
    #[inline(always)]
    fn lane(&mut self, _: &EdgeSender<T>, _: TaskId, record: &Item<T>) -> Result<usize> {
        Ok(self.0(record))
    }
}
