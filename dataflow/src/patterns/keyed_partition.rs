//! Keyed partition: a partition of `(key, value)` pairs, which are sent from borrowed halves.

use std::marker::PhantomData;

use super::partition::{ByFunction, ByHash, Partition};
use crate::codec::{Item, Keyed, Raw, item, split_key};
use crate::edge::{EdgeSender, EdgeSpec};
use crate::operation::{AnyTarget, Builder, Route, Sender};
use crate::{Bytes, Error, ErrorKind, Record, Result, Scope, TaskId, Tasks};

/// Sends the pairs with equal keys to the same target: by the key's hash, its range, or a function.
///
/// Beside the usual verbs it has [`send_pair`](Sender::send_pair).
pub struct KeyedPartition<K, V>(PhantomData<fn(K, V)>);

type Pairs<'r, K, V, P> = Builder<'r, Partition<(K, V), OnKey<P>>>;

impl<K: Record, V: Record> KeyedPartition<K, V> {
    /// A keyed partition from `sources` to `targets`, by the hash of the key unless the builder is
    /// told otherwise. `net` is a `&Network` or a [`Scope`].
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        targets: impl AsRef<Tasks>,
    ) -> Pairs<'r, K, V, ByHash> {
        Builder::new(net, EdgeSpec::new("keyed_partition", sources, targets), Partition::along(OnKey(ByHash)))
    }
}

impl<'r, K: Record, V: Record> Pairs<'r, K, V, ByHash> {
    /// Partitions by range. The target at position `n` gets the keys from `bounds[n - 1]` up to,
    /// but not including, `bounds[n]`.
    ///
    /// # Errors
    /// Unless the bounds are in order, and one fewer than the targets.
    pub fn by_range(self, bounds: impl IntoIterator<Item = K>) -> Result<Pairs<'r, K, V, KeyRange<K>>>
    where
        Item<K>: PartialOrd,
    {
        let (bounds, targets) = (Vec::from_iter(bounds), self.spec.targets().len());
        let problem = if bounds.len() + 1 != targets {
            format!("ranges need one bound fewer than the targets, not {} for {targets}", bounds.len())
        } else if !bounds.iter().map(item).is_sorted() {
            "the bounds of ranges must be in rising order".to_owned()
        } else {
            return Ok(self.with(|_| Partition::along(OnKey(KeyRange(bounds)))));
        };
        Err(Error::new(ErrorKind::Usage, problem))
    }

    /// Sends each pair to the target at the position that `position` returns for its key.
    pub fn by<F: FnMut(&Item<K>) -> usize>(self, position: F) -> Pairs<'r, K, V, ByFunction<F>> {
        self.with(|_| Partition::along(OnKey(ByFunction(position))))
    }
}

impl<K: Record, V: Record, P: KeyRule<K>> Sender<(K, V), OnKey<P>> {
    /// Like [`send`](Self::send), with a borrowed key and value.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline(always)]
    #[track_caller]
    pub fn send_pair(&mut self, source: TaskId, key: &Item<K>, value: &Item<V>) -> Result<()> {
        self.edge.send(source, self.route.0.position(key, self.edge.lanes())?, Keyed::<K, V>(key, value))
    }

    /// Like [`try_send`](Self::try_send), with a borrowed key and value.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline(always)]
    pub fn try_send_pair(&mut self, source: TaskId, key: &Item<K>, value: &Item<V>) -> Result<bool> {
        self.edge.try_send(source, self.route.0.position(key, self.edge.lanes())?, Keyed::<K, V>(key, value))
    }
}

/// Routes a pair by what the rule `P` makes of its key.
#[derive(Clone)]
pub struct OnKey<P>(P);

impl<P> AnyTarget for OnKey<P> {}

impl<K: Record, V: Record, P: KeyRule<K>> Route<(K, V)> for OnKey<P> {
    #[inline(always)]
    fn lane(&mut self, edge: &EdgeSender<(K, V)>, _: TaskId, pair: &(K, V)) -> Result<usize> {
        self.0.position(item(&pair.0), edge.lanes())
    }

    #[inline(always)]
    fn send_encoded(
        &mut self,
        edge: &EdgeSender<(K, V)>,
        source: TaskId,
        record: &[u8],
    ) -> Option<Result<()>> {
        let send = || {
            edge.send(
                source,
                Partition::<Bytes>::position_of(split_key::<K>(record)?.0, edge.lanes())?,
                Raw(record),
            )
        };
        (P::IS_BY_HASH && K::is_canonical()).then(send)
    }
}

/// Picks a key's target.
pub trait KeyRule<K: Record> {
    /// Whether it picks as [`Partition::position_of`] does, which needs only the key's encoding.
    const IS_BY_HASH: bool = false;

    /// The position of the target of `key`, among `targets` targets.
    ///
    /// # Errors
    /// If the key cannot be encoded.
    fn position(&mut self, key: &Item<K>, targets: usize) -> Result<usize>;
}

impl<K: Record> KeyRule<K> for ByHash {
    const IS_BY_HASH: bool = true;

    #[inline(always)]
    fn position(&mut self, key: &Item<K>, targets: usize) -> Result<usize> {
        Partition::<K>::position_of(key, targets)
    }
}

/// Picks by the range that the key lies in.
#[derive(Clone)]
pub struct KeyRange<K>(Vec<K>);

impl<K: Record> KeyRule<K> for KeyRange<K>
where
    Item<K>: PartialOrd,
{
    #[inline]
    fn position(&mut self, key: &Item<K>, _: usize) -> Result<usize> {
        Ok(self.0.partition_point(|bound| item(bound) <= key))
    }
}

impl<K: Record, F: FnMut(&Item<K>) -> usize> KeyRule<K> for ByFunction<F> {
    #[inline(always)]
    fn position(&mut self, key: &Item<K>, _: usize) -> Result<usize> {
        Ok(self.0(key))
    }
}
