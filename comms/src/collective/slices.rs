//! The collective calls on slices.

use super::Element;
use super::of_slices::splits;
use crate::protocol::sites::Verb;
use crate::{Network, Rank, Result};

/// # Collective calls on slices
///
/// These work in the caller's memory, and combine element by element. Otherwise they are like the
/// calls on records, and give the same bits.
///
/// `parts` are a slice for each rank, in their order, such as `all.chunks(n)` or `all.chunks_mut(n)`.
/// Their lengths may differ, but the job fails if what is sent is not as long as the slice for it.
#[allow(clippy::missing_errors_doc, reason = "they are those of the calls on records")]
impl Network {
    /// Overwrites `slice` with that of `root`.
    #[inline]
    #[track_caller]
    pub fn broadcast_slice<T: Element>(&self, root: Rank, slice: &mut [T]) -> Result<()> {
        let call = self.call::<[T]>(Verb::Broadcast, Some(root), slice.len() as u64)?;
        call.run(async |call| call.broadcast_slice(root, slice).await)
    }

    /// Combines the slices of all ranks into that of `root`. The others stay as they are.
    #[inline]
    #[track_caller]
    pub fn reduce_slice<T: Element>(
        &self,
        root: Rank,
        slice: &mut [T],
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        self.call::<[T]>(Verb::Reduce, Some(root), slice.len() as u64)?.run(async |call| {
            match self.rank() == root {
                true => call.reduce_here(None, slice, &combine).await,
                false => call.reduce_towards(root, slice, &combine).await,
            }
        })
    }

    /// Overwrites `slice` with the combination of those of all ranks.
    #[inline]
    #[track_caller]
    pub fn allreduce_slice<T: Element>(&self, slice: &mut [T], combine: impl Fn(T, T) -> T) -> Result<()> {
        let (schedule, no_inputs): (_, [&[T]; 0]) = (self.group.schedule(splits::<T>(slice.len())), []);
        let call = self.call::<[T]>(Verb::Allreduce, None, slice.len() as u64)?;
        call.run(async |call| call.allreduce_slices(schedule, &no_inputs, None, slice, &combine).await)
    }

    /// Fills the `parts` of `root` with the `own` slice of each rank. The others' are ignored.
    #[inline]
    #[track_caller]
    pub fn gather_slices<'p, T: Element>(
        &self,
        root: Rank,
        own: &[T],
        parts: impl IntoIterator<Item = &'p mut [T]>,
    ) -> Result<()> {
        self.call::<[T]>(Verb::Gather, Some(root), 0)?
            .run(async |call| call.gather_slices(root, own, parts).await)
    }

    /// Fills the `parts` of every rank with the `own` slice of each.
    #[inline]
    #[track_caller]
    pub fn allgather_slices<'p, T: Element>(
        &self,
        own: &[T],
        parts: impl IntoIterator<Item = &'p mut [T]>,
    ) -> Result<()> {
        self.call::<[T]>(Verb::Allgather, None, 0)?.run(async |call| call.allgather_slices(own, parts).await)
    }

    /// Fills each rank's `own` slice with its one of the `parts` of `root`. The others' are ignored.
    #[inline]
    #[track_caller]
    pub fn scatter_slices<'p, T: Element>(
        &self,
        root: Rank,
        parts: impl IntoIterator<Item = &'p [T]>,
        own: &mut [T],
    ) -> Result<()> {
        self.call::<[T]>(Verb::Scatter, Some(root), 0)?
            .run(async |call| call.scatter_slices(root, parts, own).await)
    }

    /// Overwrites `slice` with the combination of those of the ranks up to and including this one.
    #[inline]
    #[track_caller]
    pub fn scan_slice<T: Element>(&self, slice: &mut [T], combine: impl Fn(T, T) -> T) -> Result<()> {
        self.call::<[T]>(Verb::Scan, None, slice.len() as u64)?
            .run(async |call| call.scan_slice(0, slice, &combine).await)
    }

    /// Overwrites `slice` with the combination of those of the ranks before this one. That of rank 0
    /// is filled with `first`.
    #[track_caller]
    pub fn exclusive_scan_slice<T: Element>(
        &self,
        slice: &mut [T],
        first: T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let call = self.call::<[T]>(Verb::ExclusiveScan, None, slice.len() as u64)?;
        call.run(async |call| call.exclusive_scan_slice(slice, first, &combine).await)
    }

    /// Fills `own` with the combination of the `parts` that all ranks give for this one.
    #[track_caller]
    pub fn reduce_scatter_slices<'p, T: Element>(
        &self,
        parts: impl IntoIterator<Item = &'p [T]>,
        own: &mut [T],
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let call = self.call::<[T]>(Verb::ReduceScatter, None, 0)?;
        call.run(async |call| call.reduce_scatter_slices(parts, own, &combine).await)
    }

    /// Sends each rank its one of `parts`, and fills each of `into` with what its rank sends.
    #[inline]
    #[track_caller]
    pub fn all_to_all_slices<'p, 'q, T: Element>(
        &self,
        parts: impl IntoIterator<Item = &'p [T]>,
        into: impl IntoIterator<Item = &'q mut [T]>,
    ) -> Result<()> {
        self.call::<[T]>(Verb::AllToAll, None, 0)?.run(async |call| call.all_to_all_slices(parts, into).await)
    }
}
