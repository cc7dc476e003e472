//! The allreduce of the vectors of tasks.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Element;
use super::of_slices::{block_length, splits};
use crate::error::error;
use crate::protocol::schedule::Schedule;
use crate::protocol::sites::Verb;
use crate::{Network, Result, Tasks};

/// Combines the sources' vectors element by element, again and again, and gives every rank the
/// result. Unlike [`Network::allreduce_slice`], it gives the same bits on any number of ranks.
///
/// It needs no finishing: drop it.
pub struct AllReducer<T, F> {
    net: Network,
    schedule: Schedule,
    combine: F,
    length: usize,
    /// A hash of the length and of the sources' ranks.
    terms: u64,
    /// The values of subtrees that wait for their sibling.
    slots: Vec<Vec<T>>,
}

impl<T: Element, F: Fn(T, T) -> T> AllReducer<T, F> {
    /// Opens one for vectors of `length` elements from `sources`. It never waits.
    ///
    /// # Errors
    /// If there is no source, or they are of another group.
    pub fn open(net: &Network, sources: impl AsRef<Tasks>, length: usize, combine: F) -> Result<Self> {
        let sources = sources.as_ref();
        net.check_tasks(sources)?;
        if sources.is_empty() {
            return Err(error!(Usage, "an allreduce of vectors needs at least one source task"));
        }
        let leaves: Vec<_> = sources.iter().map(|task| sources.rank_of(task)).collect();
        let schedule = net.group.schedule_from(&leaves, splits::<T>(length));
        let slots = vec![vec![T::zeroed(); length.min(block_length::<T>())]; schedule.slots];
        let terms = xxh3_64_with_seed(bytemuck::cast_slice(&leaves), length as u64);
        Ok(Self { net: net.clone(), schedule, combine, length, terms, slots })
    }

    /// Fills `total` from the vectors of all sources. Every rank calls it, with one vector for
    /// each of its sources, in their order.
    ///
    /// # Errors
    /// If the number of vectors or a length is wrong, or as [`Network::allreduce`].
    #[inline]
    #[track_caller]
    pub fn reduce(&mut self, vectors: &[impl AsRef<[T]>], total: &mut [T]) -> Result<()> {
        let Self { net, schedule, combine, length, terms, slots } = self;
        let mut lengths = vectors.iter().map(|vector| vector.as_ref().len()).chain([total.len()]);
        if let Some(given) = lengths.find(|given| given != length) {
            return Err(error!(Usage, "this allreduce is for vectors of {length} elements, not {given}"));
        }
        if vectors.len() != schedule.inputs {
            let (sources, given) = (schedule.inputs, vectors.len());
            return Err(error!(
                Usage,
                "an allreduce takes a vector for each local source, not {given} for {sources}"
            ));
        }
        let call = net.call::<[T]>(Verb::Allreduce, None, *terms)?;
        call.run(async |call| call.allreduce_slices(schedule, vectors, Some(slots), total, combine).await)
    }
}
