//! Allreduce: a reduce whose results go to every target.

use super::Reduce;
use super::to_all::ToAll;
use crate::edge::EdgeSpec;
use crate::operation::Builder;
use crate::{Record, Scope, Tasks};

/// A [`Reduce`] to many targets, each of which gets every result, with the same bits.
///
/// For numbers and vectors of them in a loop, an [`AllReducer`](crate::AllReducer) is much faster.
pub type AllReduce<T, F> = ToAll<Reduce<T, F>>;

impl<T: Record, F: Fn(T, T) -> T> AllReduce<T, F> {
    /// A batch allreduce from `sources` to `targets`. Each target gets one result at the end of
    /// each round and of the stream, unless there was no value.
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        targets: impl AsRef<Tasks>,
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
