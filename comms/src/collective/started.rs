//! The collective calls that do not wait.

use super::Element;
use super::of_slices::splits;
use crate::codec::Record;
use crate::protocol::sites::Verb;
use crate::request::Request;
use crate::{Network, Rank, Result};

/// # Collective calls that do not wait
///
/// Each takes its place in the group's order of calls when it starts, and any pump advances it. It
/// matches the call that waits, so some ranks may use one form and some the other.
#[allow(clippy::missing_errors_doc, reason = "they are those of the calls that wait")]
impl Network {
    /// Starts a [`barrier`](Self::barrier).
    #[track_caller]
    pub fn start_barrier(&self) -> Result<Request<()>> {
        self.call::<()>(Verb::Barrier, None, 0)?
            .start(async move |call| call.allreduce((), |(), ()| ()).await)
    }

    /// Starts a [`broadcast`](Self::broadcast).
    #[track_caller]
    pub fn start_broadcast<T: Record>(&self, root: Rank, value: Option<T>) -> Result<Request<T>> {
        self.call::<T>(Verb::Broadcast, Some(root), 0)?
            .start(async move |call| call.broadcast(root, value).await)
    }

    /// Starts a [`reduce`](Self::reduce).
    #[track_caller]
    pub fn start_reduce<T: Record>(
        &self,
        root: Rank,
        value: T,
        combine: impl FnMut(T, T) -> T + 'static,
    ) -> Result<Request<Option<T>>> {
        self.call::<T>(Verb::Reduce, Some(root), 0)?
            .start(async move |call| call.reduce(root, value, combine).await)
    }

    /// Starts an [`allreduce`](Self::allreduce).
    #[track_caller]
    pub fn start_allreduce<T: Record>(
        &self,
        value: T,
        combine: impl FnMut(T, T) -> T + 'static,
    ) -> Result<Request<T>> {
        self.call::<T>(Verb::Allreduce, None, 0)?
            .start(async move |call| call.allreduce(value, combine).await)
    }

    /// Starts a [`gather`](Self::gather).
    #[track_caller]
    pub fn start_gather<T: Record>(&self, root: Rank, value: T) -> Result<Request<Option<Vec<T>>>> {
        self.call::<T>(Verb::Gather, Some(root), 0)?.start(async move |call| call.gather(root, value).await)
    }

    /// Starts an [`allgather`](Self::allgather).
    #[track_caller]
    pub fn start_allgather<T: Record>(&self, value: T) -> Result<Request<Vec<T>>> {
        self.call::<T>(Verb::Allgather, None, 0)?.start(async move |call| call.allgather(value).await)
    }

    /// Starts a [`scatter`](Self::scatter).
    #[track_caller]
    pub fn start_scatter<T: Record>(&self, root: Rank, values: Vec<T>) -> Result<Request<T>> {
        self.call::<T>(Verb::Scatter, Some(root), 0)?
            .start(async move |call| call.scatter(root, values).await)
    }

    /// Starts a [`scan`](Self::scan).
    #[track_caller]
    pub fn start_scan<T: Record>(
        &self,
        value: T,
        combine: impl FnMut(T, T) -> T + 'static,
    ) -> Result<Request<T>> {
        self.call::<T>(Verb::Scan, None, 0)?.start(async move |call| call.scan(0, value, combine).await)
    }

    /// Starts an [`exclusive_scan`](Self::exclusive_scan).
    #[track_caller]
    pub fn start_exclusive_scan<T: Record>(
        &self,
        value: T,
        combine: impl FnMut(T, T) -> T + 'static,
    ) -> Result<Request<Option<T>>> {
        self.call::<T>(Verb::ExclusiveScan, None, 0)?
            .start(async move |call| call.exclusive_scan(value, combine).await)
    }

    /// Starts a [`reduce_scatter`](Self::reduce_scatter).
    #[track_caller]
    pub fn start_reduce_scatter<T: Record>(
        &self,
        values: Vec<T>,
        combine: impl FnMut(T, T) -> T + 'static,
    ) -> Result<Request<T>> {
        self.call::<T>(Verb::ReduceScatter, None, 0)?
            .start(async move |call| call.reduce_scatter(values, combine).await)
    }

    /// Starts an [`all_to_all`](Self::all_to_all).
    #[track_caller]
    pub fn start_all_to_all<T: Record>(&self, values: Vec<T>) -> Result<Request<Vec<T>>> {
        self.call::<T>(Verb::AllToAll, None, 0)?.start(async move |call| call.all_to_all(values).await)
    }

    /// Starts an [`allreduce_slice`](Self::allreduce_slice) of a vector, which its request gives back.
    #[track_caller]
    pub fn start_allreduce_slice<T: Element>(
        &self,
        mut vector: Vec<T>,
        combine: impl Fn(T, T) -> T + 'static,
    ) -> Result<Request<Vec<T>>> {
        self.call::<[T]>(Verb::Allreduce, None, vector.len() as u64)?.start(async move |call| {
            let (schedule, no_inputs): (_, [&[T]; 0]) =
                (call.group().schedule(splits::<T>(vector.len())), []);
            call.allreduce_slices(schedule, &no_inputs, None, &mut vector, &combine).await.map(|()| vector)
        })
    }
}
