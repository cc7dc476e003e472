//! The routes of the keyed operations' senders.

use crate::codec::{Item, Keyed, Raw, item, split_key};
use crate::edge::EdgeSender;
use crate::operation::{Route, Sender};
use crate::{Bytes, Partition, Record, Result, TaskId};

/// Hands every record to the operation's first step, which passes it on when it knows more.
#[derive(Clone)]
pub struct ToOwnRank;

impl<T: Record> Route<T> for ToOwnRank {
    #[inline(always)]
    fn lane(&mut self, _: &EdgeSender<T>, _: TaskId, _: &Item<T>) -> Result<usize> {
        Ok(0)
    }

    #[inline(always)]
    fn send_encoded(&mut self, edge: &EdgeSender<T>, source: TaskId, record: &[u8]) -> Option<Result<()>> {
        Some(edge.send(source, 0, Raw(record)))
    }

    #[track_caller]
    fn send_slice(&mut self, edge: &EdgeSender<T>, source: TaskId, records: &[T]) -> Result<()> {
        edge.send_slice(source, 0, records)
    }
}

/// Sends a pair to the target that a [`Partition`] would send its key to.
#[derive(Clone)]
pub struct ToKeyOwner;

impl<K: Record, V: Record> Route<(K, V)> for ToKeyOwner {
    #[inline(always)]
    fn lane(&mut self, edge: &EdgeSender<(K, V)>, _: TaskId, pair: &(K, V)) -> Result<usize> {
        Partition::<K>::position_of(item(&pair.0), edge.lanes())
    }
}

/// The lane that [`ToKeyOwner`] picks, for an encoded `(K, _)`.
#[inline]
pub(crate) fn owner_of<K: Record>(record: &[u8], lanes: usize) -> Result<usize> {
    Partition::<Bytes>::position_of(split_key::<K>(record)?.0, lanes)
}

impl<K: Record, V: Record> Sender<(K, V), ToOwnRank> {
    /// Like [`send`](Self::send), for a key and a value that are borrowed apart.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline(always)]
    #[track_caller]
    pub fn send_pair(&mut self, source: TaskId, key: &Item<K>, value: &Item<V>) -> Result<()> {
        self.edge().send(source, 0, Keyed::<K, V>(key, value))
    }
}

impl<K: Record, V: Record> Sender<(K, V), ToKeyOwner> {
    /// Like [`send`](Self::send), for a key and a value that are borrowed apart.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline(always)]
    #[track_caller]
    pub fn send_pair(&mut self, source: TaskId, key: &Item<K>, value: &Item<V>) -> Result<()> {
        let lane = Partition::<K>::position_of(key, self.edge().lanes())?;
        self.edge().send(source, lane, Keyed::<K, V>(key, value))
    }
}
