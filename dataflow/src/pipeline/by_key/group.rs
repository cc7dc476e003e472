//! The steps that look at all values of a key together.

use std::marker::PhantomData;
use std::rc::Rc;

use super::pairs::{HoldPairs, Local, Pairs, ToOwners};
use crate::codec::Encoded;
use crate::keyed::local::{Share, by_key_encoding};
use crate::keyed::{Groups, Side, Values};
use crate::pipeline::downstream::Downstream;
use crate::pipeline::held::{Holding, Shared};
use crate::pipeline::job::Run;
use crate::pipeline::signal::Stamp;
use crate::pipeline::stream::{About, Upstream};
use crate::pipeline::{Flow, Stream};
use crate::snapshot::{Persist, Snapshot};
use crate::{Network, Record, Result};

impl<'r, K: Record, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Pairs each key with what `each` makes of that key and its values, which need not fit in memory.
    /// They come by task, and from each in their order. `|_, values| values.collect::<Vec<_>>()` keeps them.
    #[track_caller]
    pub fn group_by_key<U: 'r>(
        self,
        each: impl Fn(&K, Values<'_, V>) -> U + 'r,
    ) -> Stream<'r, (K, U), impl Flow<'r, (K, U)>> {
        self.group("group_by_key", each)
    }

    /// Each key of either stream, with its values in this one and its values in `other`.
    #[track_caller]
    #[allow(clippy::type_complexity, reason = "a name would hide what the records are")]
    pub fn cogroup<W: Record>(
        self,
        other: Stream<'r, (K, W), impl Flow<'r, (K, W)>>,
    ) -> Stream<'r, (K, (Vec<V>, Vec<W>)), impl Flow<'r, (K, (Vec<V>, Vec<W>))>> {
        let both = self.map_values(Side::Left).unlisted().union(other.map_values(Side::Right).unlisted());
        both.group("cogroup", by_side)
    }

    #[track_caller]
    pub(super) fn group<U: 'r, F: Fn(&K, Values<'_, V>) -> U + 'r>(
        self,
        name: &'static str,
        each: F,
    ) -> Stream<'r, (K, U), Grouped<'r, K, V, F>> {
        self.about.node.keep_order();
        let (is_local, about) = (self.about.is_by_key, self.about.clone().keyed(name));
        about.node.describe_type::<(K, V)>();
        let upstream = Box::new(move |run: &mut Run<'r>, sinks| self.flow.connect(run, sinks));
        Stream::new(about.clone(), Grouped { about, is_local, each, upstream })
    }
}

fn by_side<K, V: Record, W: Record>(_: &K, values: Values<'_, Side<V, W>>) -> (Vec<V>, Vec<W>) {
    let mut sides = (Vec::new(), Vec::new());
    values.for_each(|value| match value {
        Side::Left(value) => sides.0.push(value),
        Side::Right(value) => sides.1.push(value),
    });
    sides
}

type Input<K, V, F> = Pairs<K, V, Shared<Grouping<V, F>>>;

pub(super) struct Grouped<'r, K, V, F> {
    about: About,
    is_local: bool,
    each: F,
    upstream: Upstream<'r, Vec<Input<K, V, F>>>,
}

impl<'r, K: Record, V: Record, U: 'r, F: Fn(&K, Values<'_, V>) -> U + 'r> Flow<'r, (K, U)>
    for Grouped<'r, K, V, F>
{
    fn connect<D: Downstream<(K, U)> + 'r>(self, run: &mut Run<'r>, sinks: Vec<D>) -> Result<()> {
        let (spec, each) = (self.about.spec("keyed_gather"), Rc::new(self.each));
        let budget = spec.budget(&run.scope);
        let steps = run.hold::<(K, U), _, _>(&self.about, sinks, || Grouping {
            groups: Groups::new(&Share::new(&budget), by_key_encoding::<K>()),
            each: each.clone(),
            values: PhantomData,
        })?;
        let inputs = if self.is_local {
            steps.into_iter().map(|step| Pairs::Local(Local::new(step))).collect()
        } else {
            let edge = run.open_pairs(&spec, steps)?;
            let sent =
                |task| Pairs::Sent(ToOwners { net: Network::clone(&run.scope), task, edge: edge.clone() });
            run.tasks.local().map(sent).collect()
        };
        (self.upstream)(run, inputs)
    }
}

struct Grouping<V, F> {
    groups: Groups,
    each: Rc<F>,
    values: PhantomData<fn(V)>,
}

impl<V, F> Persist for Grouping<V, F> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.groups.persist(state)
    }
}

impl<K: Record, V: Record, F> HoldPairs<K, V> for Grouping<V, F> {
    fn hold(&mut self, source: u32, pairs: Encoded<'_, (K, V)>) -> Result<()> {
        self.groups.add(source, pairs)
    }
}

impl<K: Record, V, U, F: Fn(&K, Values<'_, V>) -> U> Holding<(K, U)> for Grouping<V, F> {
    #[inline]
    fn give(&mut self, sink: &mut impl Downstream<(K, U)>) -> Result<bool> {
        let group = self.groups.next(|key, values| Ok(((self.each)(&key, values), key)))?;
        group.map_or(Ok(false), |(result, key)| sink.push((key, result), Stamp::NONE).map(|()| true))
    }
}
