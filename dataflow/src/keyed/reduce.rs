//! Keyed reduce: each rank combines what its sources send, and each key's target does the rest.

use std::marker::PhantomData;
use std::rc::Rc;

use super::canonical::CanonicalKeys;
use super::combiner::Combiner;
use super::local::{Reducer, Share};
use super::routes::ToOwnRank;
use super::stage::{Chain, Outlet, Stage, within_ranks};
use crate::codec::{Encoded, Raw};
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Builder, Pattern, Sender};
use crate::{Receiver, Record, Result, Scope, Step, TaskId, Tasks};

/// Combines the values of each key into one. It takes and gives pairs `(K, V)`.
///
/// `combine` must be associative. It meets one source's values in order, and different sources in
/// any order. A target gets its keys in an order that depends only on the keys.
pub struct KeyedReduce<K, V, F> {
    combine: F,
    pair: PhantomData<fn(K, V)>,
}

impl<K: Record, V: Record, F: Fn(V, V) -> V> KeyedReduce<K, V, F> {
    /// A keyed reduce from `sources` to `targets`. `net` is a `&Network` or a [`Scope`].
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        targets: impl AsRef<Tasks>,
        combine: F,
    ) -> Builder<'r, Self> {
        Builder::new(
            net,
            EdgeSpec::new("keyed_reduce", sources, targets),
            Self { combine, pair: PhantomData },
        )
    }
}

impl<'r, K: Record, V: Record, F: Fn(V, V) -> V + 'r> Pattern<'r> for KeyedReduce<K, V, F> {
    type In = (K, V);
    type Out = (K, V);
    type Route = ToOwnRank;

    fn open<R: Receiver<(K, V)> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<(K, V), ToOwnRank>, Results<(K, V), R>)> {
        let (combine, first, share) =
            (Rc::new(self.combine), within_ranks(spec), || Share::new(&spec.budget(scope)));
        let chain = Chain::ending_in(scope, spec, make)?
            .fed_by(&spec.stage(first.targets(), spec.targets()), || Reducer::new(share(), combine.clone()))?
            .fed_by(&first, || CanonicalKeys::new(Combiner::new(&share(), combine.clone())))?;
        Ok((Sender::new(chain.edge, ToOwnRank), chain.results))
    }
}

impl<K: Record, V: Record, F: Fn(V, V) -> V> Stage<(K, V), (K, V)> for Reducer<K, V, F> {
    fn take(&mut self, _: TaskId, pairs: Encoded<'_, (K, V)>, _: &mut Outlet<(K, V)>) -> Result<usize> {
        self.add(pairs).map(|()| pairs.len())
    }

    fn give(&mut self, out: &mut Outlet<(K, V)>) -> Result<Step> {
        while out.has_room() {
            let Some(pair) = self.pull()? else { return Ok(Step::Done) };
            out.send(Raw(pair))?;
        }
        Ok(Step::Working)
    }
}
