//! Keyed reduce: each rank combines what its sources send, and each key's target does the rest.

use std::marker::PhantomData;
use std::rc::Rc;

use super::canonical::CanonicalKeys;
use super::local::{Reducer, Share, Table};
use super::routes::{ToOwnRank, owner_of};
use super::stage::{Chain, Outlet, Stage, within_ranks};
use crate::codec::{Encoded, Raw};
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Builder, Pattern, Sender};
use crate::{Receiver, Record, Result, Scope, Step, TaskId, Tasks};

/// The fraction of the golden ratio, which spreads runs of numbers evenly.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
/// A table that saved less than this part of its records rests for so many times as long.
const WORTHWHILE: usize = 5;
const REST: usize = 16;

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
        let combiner = || Combiner {
            combine: combine.clone(),
            table: Table::new(&share(), MULTIPLIER),
            record: Vec::new(),
            mode: Mode::Combining { records: 0 },
        };
        let chain = Chain::ending_in(scope, spec, make)?
            .fed_by(&spec.stage(first.targets(), spec.targets()), || Reducer::new(share(), combine.clone()))?
            .fed_by(&first, || CanonicalKeys::new(combiner()))?;
        Ok((Sender::new(chain.edge, ToOwnRank), chain.results))
    }
}

/// Combines a rank's records before they are sent. It never spills: a full table is sent on.
struct Combiner<K, V, F> {
    combine: Rc<F>,
    table: Table<K, V>,
    record: Vec<u8>,
    mode: Mode,
}

#[derive(Clone, Copy)]
enum Mode {
    Combining { records: usize },
    Draining { then_rest: usize },
    Resting { records: usize },
}

impl<K: Record, V: Record, F: Fn(V, V) -> V> Stage<(K, V), (K, V)> for Combiner<K, V, F> {
    fn take(&mut self, _: TaskId, pairs: Encoded<'_, (K, V)>, out: &mut Outlet<(K, V)>) -> Result<usize> {
        loop {
            match self.mode {
                Mode::Combining { records } => {
                    let taken = self.table.add(pairs, &*self.combine)?;
                    let records = records + taken;
                    self.mode = match records - self.table.len() {
                        _ if taken == pairs.len() => Mode::Combining { records },
                        saved if saved < records / WORTHWHILE => Mode::Draining { then_rest: REST * records },
                        _ => Mode::Draining { then_rest: 0 },
                    };
                    if taken > 0 || pairs.is_empty() {
                        return Ok(taken);
                    }
                }
                Mode::Draining { then_rest } => match self.give(out)? {
                    Step::Done => self.mode = Mode::Resting { records: then_rest },
                    _ => return Ok(0),
                },
                Mode::Resting { records: 0 } => self.mode = Mode::Combining { records: 0 },
                Mode::Resting { records } => {
                    for pair in pairs.iter() {
                        out.send_to(owner_of::<K>(pair, out.edge.lanes())?, pair)?;
                    }
                    self.mode = Mode::Resting { records: records.saturating_sub(pairs.len()) };
                    return Ok(pairs.len());
                }
            }
        }
    }

    fn give(&mut self, out: &mut Outlet<(K, V)>) -> Result<Step> {
        while out.has_room() {
            if !self.table.drain_into(&mut self.record)? {
                self.mode = Mode::Combining { records: 0 };
                return Ok(Step::Done);
            }
            out.send_to(owner_of::<K>(&self.record, out.edge.lanes())?, &self.record)?;
        }
        Ok(Step::Working)
    }
}

impl<K: Record, V: Record, F: Fn(V, V) -> V> Stage<(K, V), (K, V)> for Reducer<K, V, F> {
    fn take(&mut self, _: TaskId, pairs: Encoded<'_, (K, V)>, _: &mut Outlet<(K, V)>) -> Result<usize> {
        self.add(pairs).map(|()| pairs.len())
    }

    fn lull(&mut self) -> Result<()> {
        self.spill_early()
    }

    fn give(&mut self, out: &mut Outlet<(K, V)>) -> Result<Step> {
        while out.has_room() {
            let Some(pair) = self.pull()? else { return Ok(Step::Done) };
            out.send(Raw(pair))?;
        }
        Ok(Step::Working)
    }
}
