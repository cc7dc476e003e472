//! The steps that combine the values of each key.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::pairs::{HoldPairs, Local, PairBatch};
use crate::codec::{Encoded, Item, Keyed, Raw, field, item};
use crate::edge::EdgeSender;
use crate::keyed::local::{Reducer, Share};
use crate::keyed::{Combiner, Outlet, Stage, Values, owner_of};
use crate::pipeline::downstream::{Downstream, push_encoded};
use crate::pipeline::form::peek;
use crate::pipeline::held::{Holding, Shared};
use crate::pipeline::job::Run;
use crate::pipeline::signal::Stamp;
use crate::pipeline::stream::{About, Upstream};
use crate::pipeline::{Flow, Form, Sendable, Stream};
use crate::snapshot::Snapshot;
use crate::{Network, Partition, Record, Result, SpillQueue, Step, TaskId};

/// A larger state costs more to copy for each value than the values cost to send and group.
const LARGE_STATE: usize = 256;

impl<'r, T: Sendable + ?Sized, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Each different record, with how often it came.
    #[track_caller]
    pub fn counts(self) -> Stream<'r, (T::Owned, u64), impl Flow<'r, (T::Owned, u64)>> {
        self.reduce_pairs("counts", false, Copies(1), std::ops::Add::add)
    }

    /// Each different record, once.
    #[track_caller]
    pub fn distinct(self) -> Stream<'r, T::Owned, impl Flow<'r, T::Owned>> {
        self.reduce_pairs("distinct", false, Copies(()), neither).keys().unlisted()
    }
}

impl<'r, K: Record, V: 'r, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Combines each key's values into one. `combine` must be associative, and meets the values of
    /// different tasks in any order. Each rank combines its own before it sends them, if that pays.
    #[track_caller]
    pub fn reduce_by_key(self, combine: impl Fn(V, V) -> V + 'r) -> Stream<'r, (K, V), impl Flow<'r, (K, V)>>
    where
        V: Record,
    {
        let is_local = self.about.is_by_key;
        self.reduce_pairs("reduce_by_key", is_local, Halves, combine)
    }

    /// Has `step` fold a key's values into copies of `start`, and `combine` merge those, as in
    /// [`reduce_by_key`](Self::reduce_by_key). To merge with `start` must change nothing.
    #[track_caller]
    pub fn fold_by_key<A: Record + Clone>(
        self,
        start: A,
        step: impl Fn(&mut A, V) + 'r,
        combine: impl Fn(A, A) -> A + 'r,
    ) -> Stream<'r, (K, A)>
    where
        V: Record,
    {
        if field::size::<A>(item(&start)).is_ok_and(|size| size > LARGE_STATE) {
            return self.group("fold_by_key", all_steps(start, step)).boxed();
        }
        let (is_local, states) = (self.about.is_by_key, self.map_values(first_step(start, step)).unlisted());
        states.reduce_pairs("fold_by_key", is_local, Halves, combine).boxed()
    }
}

// These are no closures in the methods, for the reason given at `Then`.

fn neither((): (), (): ()) {}

fn all_steps<K, A: Clone, V: Record>(start: A, step: impl Fn(&mut A, V)) -> impl Fn(&K, Values<'_, V>) -> A {
    move |_, values| {
        let mut state = start.clone();
        values.for_each(|value| step(&mut state, value));
        state
    }
}

fn first_step<A: Clone, V>(start: A, step: impl Fn(&mut A, V)) -> impl Fn(V) -> A {
    move |value| {
        let mut state = start.clone();
        step(&mut state, value);
        state
    }
}

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    #[track_caller]
    fn reduce_pairs<K: Record, V: Record, P: Pairing<T, K, V> + 'r, F: Fn(V, V) -> V + 'r>(
        self,
        name: &'static str,
        is_local: bool,
        pairing: P,
        combine: F,
    ) -> Stream<'r, (K, V), Reduced<'r, K, V, F>> {
        let about = self.about.clone().keyed(name);
        about.node.describe_type::<(K, V)>();
        let upstream = Box::new(move |run: &mut Run<'r>, ways: Vec<Way<K, V, F>>| {
            self.flow.connect(run, ways.into_iter().map(|way| Reducing { pairing, way }).collect())
        });
        Stream::new(about.clone(), Reduced { about, is_local, combine, upstream })
    }
}

/// Where a record of `T` has its key and its value.
trait Pairing<T: ?Sized, K: Record, V: Record>: Copy {
    fn pair<'a>(&'a self, record: &'a T) -> (&'a Item<K>, &'a Item<V>);
}

#[derive(Clone, Copy)]
struct Halves;

impl<K: Record, V: Record> Pairing<(K, V), K, V> for Halves {
    #[inline(always)]
    fn pair<'a>(&'a self, (key, value): &'a (K, V)) -> (&'a Item<K>, &'a Item<V>) {
        (item(key), item(value))
    }
}

/// Each record is a key, with this value.
#[derive(Clone, Copy)]
struct Copies<V>(V);

impl<T: Sendable + ?Sized, V: Record + Copy> Pairing<T, T::Owned, V> for Copies<V> {
    #[inline(always)]
    fn pair<'a>(&'a self, record: &'a T) -> (&'a Item<T::Owned>, &'a Item<V>) {
        (record.item(), item(&self.0))
    }
}

struct Reduced<'r, K, V, F> {
    about: About,
    is_local: bool,
    combine: F,
    upstream: Upstream<'r, Vec<Way<K, V, F>>>,
}

impl<'r, K: Record, V: Record, F: Fn(V, V) -> V + 'r> Flow<'r, (K, V)> for Reduced<'r, K, V, F> {
    fn connect<D: Downstream<(K, V)> + 'r>(self, run: &mut Run<'r>, sinks: Vec<D>) -> Result<()> {
        let (spec, combine) = (self.about.spec("keyed_reduce"), Rc::new(self.combine));
        let (budget, tasks) = (spec.budget(&run.scope), sinks.len());
        let steps = run.hold::<(K, V), _, _>(&self.about, sinks, || {
            Reducer::new(Share::new(&budget), combine.clone())
        })?;
        if self.is_local {
            return (self.upstream)(
                run,
                steps.into_iter().map(|step| Way::Local(Local::new(step))).collect(),
            );
        }
        let edge = run.open_pairs(&spec, steps)?;
        let of_rank = run.tasks.local().next().map(|task| {
            let (combiner, out) =
                (Combiner::new(&Share::new(&budget), combine), Outlet::new(edge.clone(), task));
            (
                task,
                Rc::new(RefCell::new(OfRank {
                    combiner,
                    out,
                    open: tasks,
                    alive: run.tasks.local().collect(),
                    unsent: SpillQueue::new(&budget),
                })),
            )
        });
        let ways = of_rank.iter().cycle().zip(run.tasks.local()).map(|((task, of_rank), own)| {
            let (net, edge, of_rank) = (Network::clone(&run.scope), edge.clone(), of_rank.clone());
            let (batch, is_waiting, resting, is_open) = (PairBatch::default(), false, 0, true);
            Way::Sent(Combining { net, task: *task, own, edge, of_rank, batch, is_waiting, resting, is_open })
        });
        let ways = ways.collect();
        (self.upstream)(run, ways)
    }
}

impl<K: Record, V: Record, F: Fn(V, V) -> V> HoldPairs<K, V> for Reducer<K, V, F> {
    fn hold(&mut self, _: u32, pairs: Encoded<'_, (K, V)>) -> Result<()> {
        self.add(pairs)
    }
}

impl<K: Record, V: Record, F: Fn(V, V) -> V> Holding<(K, V)> for Reducer<K, V, F> {
    #[inline]
    fn give(&mut self, sink: &mut impl Downstream<(K, V)>) -> Result<bool> {
        self.pull()?.map_or(Ok(false), |pair| push_encoded::<(K, V)>(sink, pair).map(|()| true))
    }
}

enum Way<K, V, F> {
    Local(Local<K, V, Shared<Reducer<K, V, F>>>),
    Sent(Combining<K, V, F>),
}

/// The table that a rank's tasks share, and how many of them have yet to end.
struct OfRank<K, V, F> {
    combiner: Combiner<K, V, F>,
    out: Outlet<(K, V)>,
    open: usize,
    /// Those whose steps are still there. The first saves the table.
    alive: BTreeSet<TaskId>,
    /// What the tables of an earlier run had.
    unsent: SpillQueue,
}

struct Combining<K, V, F> {
    net: Network,
    /// The rank's first. All send as that, so that no pair overtakes one that the table had.
    task: TaskId,
    own: TaskId,
    edge: EdgeSender<(K, V)>,
    of_rank: Rc<RefCell<OfRank<K, V, F>>>,
    batch: PairBatch,
    /// Whether the batch waits for a full table to be sent.
    is_waiting: bool,
    /// How many more pairs go past the table.
    resting: usize,
    is_open: bool,
}

impl<K: Record, V: Record, F: Fn(V, V) -> V> Combining<K, V, F> {
    #[inline(never)]
    fn combine(&mut self) -> Result<()> {
        let (OfRank { combiner, out, .. }, mut copy) = (&mut *self.of_rank.borrow_mut(), Vec::new());
        let mut pairs = self.batch.pairs::<K, V>(&mut copy)?;
        out.renew();
        while !pairs.is_empty()
            && let taken @ 1.. = combiner.take(self.task, pairs, out)?
        {
            pairs = pairs.skip(taken);
        }
        let (left, bytes) = (pairs.len(), pairs.size());
        self.batch.keep_last(left, bytes);
        self.is_waiting = left > 0;
        self.resting += combiner.take_rest();
        Ok(())
    }

    /// Restored pairs leave in the pause with which a run starts, so that no later one overtakes them.
    fn settle(&mut self) -> Result<bool> {
        self.combine()?;
        let unsent = &mut self.of_rank.borrow_mut().unsent;
        let block = unsent.front()?;
        for pair in Encoded::<(K, V)>::new(block)?.iter() {
            self.edge.send(self.task, owner_of::<K>(pair, self.edge.lanes())?, Raw(pair))?;
        }
        let size = block.len();
        unsent.consume(size).map(|()| !self.is_waiting && unsent.is_empty())
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let OfRank { combiner, alive, unsent, .. } = &mut *self.of_rank.borrow_mut();
        if state.echo(alive.first() == Some(&self.own))? { combiner.persist(state, unsent) } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<Step> {
        self.combine()?;
        if self.is_waiting {
            return Ok(Step::Working);
        }
        let OfRank { combiner, out, open, .. } = &mut *self.of_rank.borrow_mut();
        *open -= usize::from(std::mem::take(&mut self.is_open));
        if *open == 0 { combiner.give(out) } else { Ok(Step::Done) }
    }
}

impl<K, V, F> Drop for Combining<K, V, F> {
    fn drop(&mut self) {
        self.of_rank.borrow_mut().alive.remove(&self.own);
    }
}

/// The end of the stage before a reduce.
struct Reducing<P, K, V, F> {
    pairing: P,
    way: Way<K, V, F>,
}

impl<T: Form + ?Sized, K: Record, V: Record, P: Pairing<T, K, V>, F: Fn(V, V) -> V> Downstream<T>
    for Reducing<P, K, V, F>
{
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, _: Stamp) -> Result<()> {
        let (key, value) = self.pairing.pair(peek::<T>(&record));
        let sent = match &mut self.way {
            Way::Local(local) => return local.add(Keyed::<K, V>(key, value)),
            Way::Sent(sent) => sent,
        };
        if sent.resting > 0 {
            sent.resting -= 1;
            return sent.edge.send(
                sent.task,
                Partition::<K>::position_of(key, sent.edge.lanes())?,
                Keyed::<K, V>(key, value),
            );
        }
        if sent.batch.add(&Keyed::<K, V>(key, value))? && !sent.is_waiting { sent.combine() } else { Ok(()) }
    }

    #[inline(always)]
    fn is_behind(&self) -> bool {
        matches!(&self.way, Way::Sent(sent) if sent.is_waiting || sent.net.has_overdrawn())
    }

    fn turn(&mut self) -> Result<()> {
        match &mut self.way {
            Way::Sent(sent) if sent.is_waiting => sent.combine(),
            _ => Ok(()),
        }
    }

    fn settle(&mut self) -> Result<bool> {
        match &mut self.way {
            Way::Local(local) => local.hand_over().map(|()| true),
            Way::Sent(sent) => sent.settle(),
        }
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        if let Way::Sent(sent) = &mut self.way { sent.persist(state) } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<Step> {
        match &mut self.way {
            Way::Local(local) => local.finish(),
            Way::Sent(sent) => sent.finish(),
        }
    }
}
