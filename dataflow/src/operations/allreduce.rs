//! Allreduce: a reduce whose results go to every target.

use super::Reduce;
use super::to_all::ToAll;
use crate::edge::EdgeSpec;
use crate::operation::Builder;
use crate::rank_tasks::task_of;
use crate::{Network, Record, Result, Scope, TaskId, Tasks};

/// A [`Reduce`] to many targets, each of which gets every result, with the same bits.
///
/// For numbers and vectors of them in a loop, an [`AllReducer`](super::AllReducer) is much faster.
pub type AllReduce<T, F> = ToAll<Reduce<T, F>>;

impl<T: Record, F: Fn(T, T) -> T> AllReduce<T, F> {
    /// A batch allreduce from `sources` to `targets`. Each target gets one result at the end of
    /// each round and of the stream, unless there was no value.
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: &Tasks,
        targets: &Tasks,
        combine: F,
    ) -> Builder<'r, Self> {
        Builder::new(net, EdgeSpec::new("allreduce", sources, targets), Self(Reduce::batch(combine)))
    }
}

impl<T, F> Builder<'_, AllReduce<T, F>> {
    /// Makes it a stream: the n-th result combines each source's n-th value, as in a [`Reduce`].
    pub fn streaming(self) -> Self {
        self.with(|ToAll(reduce)| ToAll(reduce.into_stream()))
    }
}

/// Combines `values`, which come from this rank's `sources`, and returns the result on every
/// rank. It is `None` if no rank has a value.
///
/// # Errors
/// If a value is not from a local source, or the job fails.
#[track_caller]
pub fn allreduce<T: Record>(
    net: &Network,
    sources: &Tasks,
    values: impl IntoIterator<Item = (TaskId, T)>,
    combine: impl Fn(T, T) -> T + 'static,
) -> Result<Option<T>> {
    let results = AllReduce::between(net, sources, &*net.plan(net.ranks())?, combine).exchange(values)?;
    Ok(results.and_then(|mut results| results.pop()))
}

/// Combines one value from each rank, in the order of the ranks, and returns the result on all.
///
/// The bits of a floating-point sum depend on the number of ranks. Those of an [`allreduce`] do not.
///
/// # Errors
/// If the job fails.
#[track_caller]
pub fn allreduce_ranks<T: Record>(
    net: &Network,
    value: T,
    combine: impl Fn(T, T) -> T + 'static,
) -> Result<T> {
    let total = allreduce(net, &*net.plan(net.ranks())?, [(task_of(net.rank()), value)], combine)?;
    Ok(total.expect("every rank gave a value"))
}
