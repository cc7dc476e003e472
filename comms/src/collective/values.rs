//! The collective calls on records.

use crate::codec::Record;
use crate::protocol::sites::Verb;
use crate::{Network, Rank, Result};

/// # Collective calls on records
///
/// Every rank of the group makes the same ones, in the same order. A `combine` gets the lower ranks'
/// value on the left. It must be associative, and give the same result on every rank. For a given
/// number of ranks a floating-point result has the same bits on every run.
///
/// A call fails if its root does not exist, it comes from inside a receiver, or the job fails. If
/// ranks make different calls, the job fails with a report of both.
#[allow(clippy::missing_errors_doc, reason = "the block's doc lists them")]
impl Network {
    /// An allreduce that reports call `quiet`.
    pub(crate) fn wave<T: Record>(&self, value: T, combine: impl FnMut(T, T) -> T) -> Result<T> {
        self.call::<T>(Verb::Quiet, None, 0)?.run(async |call| call.allreduce(value, combine).await)
    }

    /// Waits until every rank has called it.
    #[inline]
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        self.call::<()>(Verb::Barrier, None, 0)?.run(async |call| call.allreduce((), |(), ()| ()).await)
    }

    /// Returns on every rank the `value` that `root` gives. The others' are ignored.
    #[inline]
    #[track_caller]
    pub fn broadcast<T: Record>(&self, root: Rank, value: Option<T>) -> Result<T> {
        self.call::<T>(Verb::Broadcast, Some(root), 0)?.run(async |call| call.broadcast(root, value).await)
    }

    /// Combines a value from each rank, and returns the result on `root`.
    #[inline]
    #[track_caller]
    pub fn reduce<T: Record>(
        &self,
        root: Rank,
        value: T,
        combine: impl FnMut(T, T) -> T,
    ) -> Result<Option<T>> {
        self.call::<T>(Verb::Reduce, Some(root), 0)?.run(async |call| call.reduce(root, value, combine).await)
    }

    /// Combines a value from each rank, and returns the result on all.
    #[inline]
    #[track_caller]
    pub fn allreduce<T: Record>(&self, value: T, combine: impl FnMut(T, T) -> T) -> Result<T> {
        self.call::<T>(Verb::Allreduce, None, 0)?.run(async |call| call.allreduce(value, combine).await)
    }

    /// Returns on `root` the value of each rank, in their order.
    #[inline]
    #[track_caller]
    pub fn gather<T: Record>(&self, root: Rank, value: T) -> Result<Option<Vec<T>>> {
        self.call::<T>(Verb::Gather, Some(root), 0)?.run(async |call| call.gather(root, value).await)
    }

    /// Returns on every rank the value of each, in their order.
    #[inline]
    #[track_caller]
    pub fn allgather<T: Record>(&self, value: T) -> Result<Vec<T>> {
        self.call::<T>(Verb::Allgather, None, 0)?.run(async |call| call.allgather(value).await)
    }

    /// Returns on each rank its own of the `values` that `root` gives, one for each. The others' are
    /// ignored.
    #[inline]
    #[track_caller]
    pub fn scatter<T: Record>(&self, root: Rank, values: impl IntoIterator<Item = T>) -> Result<T> {
        self.call::<T>(Verb::Scatter, Some(root), 0)?.run(async |call| call.scatter(root, values).await)
    }

    /// Combines the values of the ranks up to and including this one.
    #[inline]
    #[track_caller]
    pub fn scan<T: Record>(&self, value: T, combine: impl FnMut(T, T) -> T) -> Result<T> {
        self.call::<T>(Verb::Scan, None, 0)?.run(async |call| call.scan(0, value, combine).await)
    }

    /// Combines the values of the ranks before this one. Rank 0 gets `None`.
    #[inline]
    #[track_caller]
    pub fn exclusive_scan<T: Record>(&self, value: T, combine: impl FnMut(T, T) -> T) -> Result<Option<T>> {
        self.call::<T>(Verb::ExclusiveScan, None, 0)?
            .run(async |call| call.exclusive_scan(value, combine).await)
    }

    /// Takes a value for each rank, and returns the combination of those that all gave for this one.
    #[track_caller]
    pub fn reduce_scatter<T: Record>(
        &self,
        values: impl IntoIterator<Item = T>,
        combine: impl FnMut(T, T) -> T,
    ) -> Result<T> {
        self.call::<T>(Verb::ReduceScatter, None, 0)?
            .run(async |call| call.reduce_scatter(values, combine).await)
    }

    /// Takes a value for each rank, and returns those that all gave for this one, in their order.
    #[track_caller]
    pub fn all_to_all<T: Record>(&self, values: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
        self.call::<T>(Verb::AllToAll, None, 0)?.run(async |call| call.all_to_all(values).await)
    }
}
