//! Join: both inputs are partitioned by key, and each target joins what it gets.

mod hash;
mod index;
mod merge;
mod probe;
mod rule;
mod side;

use std::marker::PhantomData;
use std::rc::Rc;

pub(crate) use self::hash::HashJoin;
pub(crate) use self::index::{Index, IndexBuilder, OVERHEAD};
use self::merge::MergeJoin;
pub(crate) use self::probe::{Meeting, Probe};
pub(crate) use self::rule::{Input, Made, Row, Rule};
pub use self::rule::{JoinKind, Joined};
pub use self::side::Side;
use self::side::split_side;
use super::canonical::CanonicalKeys;
use super::local::{Compare, Share, Tagged, split_framed_key};
use super::order::{Ordered, grouped_in_key_order};
use super::routes::ToKeyOwner;
use super::stage::{Chain, Outlet, Stage, tag_of};
use crate::codec::{Encoded, field};
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Builder, Pattern, Sender};
use crate::{Receiver, Record, Result, Scope, Step, TaskId, Tasks};

/// Pairs each left value with each right value of the same key, as SQL does. So a key that is
/// `None`, or has a field that is, matches nothing.
///
/// It takes `(K, Side<L, R>)`, or [`send_left`](Sender::send_left) and
/// [`send_right`](Sender::send_right), in any order. It gives rows of [`Joined`]. Each target
/// hashes its smaller side, or sorts both if that does not fit in memory.
pub struct Join<K, L, R> {
    kind: JoinKind,
    /// `Some` in a sort-merge join.
    order: Option<Rc<dyn Compare>>,
    row: PhantomData<fn(K, L, R)>,
}

impl<K: Record, L: Record, R: Record> Join<K, L, R> {
    /// A hash join from `sources` to `targets`. `net` is a `&Network` or a [`Scope`].
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        targets: impl AsRef<Tasks>,
        kind: JoinKind,
    ) -> Builder<'r, Self> {
        let spec = EdgeSpec::new(Rule::Pairs(kind).name(), sources, targets);
        Builder::new(net, spec, Self { kind, order: None, row: PhantomData })
    }
}

impl<K: Ordered, L, R> Builder<'_, Join<K, L, R>> {
    /// Joins by sorting and merging. Each target's rows then come by rising key, and within a key
    /// in the order of their sources and of sending: by left value, and then by right.
    pub fn sort_merge(self) -> Self {
        self.with(|join| Join { order: Some(grouped_in_key_order::<K>()), ..join })
    }
}

impl<'r, K: Record, L: Record, R: Record> Pattern<'r> for Join<K, L, R> {
    type In = (K, Side<L, R>);
    type Out = Joined<K, L, R>;
    type Route = ToKeyOwner;

    fn open<Q: Receiver<Self::Out> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<Q>,
    ) -> Result<(Sender<Self::In, ToKeyOwner>, Results<Self::Out, Q>)> {
        let (chain, budget) = (Chain::ending_in(scope, spec, make)?, &spec.budget(scope));
        let (sources, rule) = (spec.sources(), Rule::Pairs(self.kind));
        let chain = match self.order {
            Some(order) => chain.fed_by(spec, || {
                Joiner::new(sources, MergeJoin::<K>::new(&Share::new(budget), order.clone(), rule))
            }),
            None => chain.fed_by(spec, || Joiner::new(sources, HashJoin::<K>::new(budget, rule))),
        }?;
        Ok((Sender::new(chain.edge, ToKeyOwner), chain.results))
    }
}

/// A way to join on one task. Push, then step to the end. After that it can be used again.
pub(crate) trait Method {
    /// Takes an encoded key and value, whose tag is the position of their source.
    fn push(&mut self, side: Input, pair: Tagged<'_>) -> Result<()>;

    /// Does a little work, which may make a row for `each`. False at the end.
    fn step(&mut self, each: &mut impl FnMut(Row<'_>) -> Result<()>) -> Result<bool>;
}

/// Whether the key that `pair` starts with is one that matches nothing.
#[inline]
fn is_null<K: Record>(mut pair: &[u8]) -> bool {
    field::has_none::<K>(&mut pair)
}

struct Joiner<M> {
    sources: Tasks,
    method: M,
}

impl<M> Joiner<M> {
    fn new<K>(sources: &Tasks, method: M) -> CanonicalKeys<K, Self> {
        CanonicalKeys::new(Self { sources: sources.clone(), method })
    }
}

impl<K: Record, L: Record, R: Record, M: Method> Stage<(K, Side<L, R>), Joined<K, L, R>> for Joiner<M> {
    fn take(
        &mut self,
        source: TaskId,
        pairs: Encoded<'_, (K, Side<L, R>)>,
        _: &mut Outlet<Joined<K, L, R>>,
    ) -> Result<usize> {
        let (tag, mut record) = (tag_of(&self.sources, source), Vec::new());
        for pair in pairs.iter() {
            let (key, value) = split_framed_key::<K>(pair)?;
            let (side, value) = split_side::<L, R>(value)?;
            key.clone_into(&mut record);
            record.extend_from_slice(value);
            self.method.push(side, Tagged { tag, record: &record })?;
        }
        Ok(pairs.len())
    }

    fn give(&mut self, out: &mut Outlet<Joined<K, L, R>>) -> Result<Step> {
        while out.has_room() {
            out.pass_over();
            if !self.method.step(&mut |row| out.send(row))? {
                return Ok(Step::Done);
            }
        }
        Ok(Step::Working)
    }
}
