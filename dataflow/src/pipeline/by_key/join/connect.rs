//! Planning a join, and opening it.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::arm::{Arm, Onward, Steps};
use super::task::{Arrivals, JoinTask, Rows, SharedTask, Side, Way};
use super::vote::{Outcome, Vote};
use crate::codec::Shape;
use crate::edge::EdgeSpec;
use crate::keyed::Joined;
use crate::keyed::join::{HashJoin, Index, Input, Rule};
use crate::keyed::local::{Share, Tape};
use crate::pipeline::by_key::pairs::ToOwners;
use crate::pipeline::contents::{Contents, Plan};
use crate::pipeline::downstream::Downstream;
use crate::pipeline::job::Run;
use crate::pipeline::plan::Node;
use crate::pipeline::stream::{About, Upstream};
use crate::pipeline::{Flow, Stream};
use crate::{Network, Record, Result};

/// One input of a join, whose values are `V`.
struct Source<'r, K, V, W> {
    side: Input,
    is_by_key: bool,
    cached: Option<Rc<Contents>>,
    upstream: Upstream<'r, Vec<Arm<'r, K, V, W>>>,
}

pub(super) struct Join<'r, K, V, W, F> {
    about: About,
    rule: Rule,
    shape: F,
    left: Source<'r, K, V, W>,
    right: Source<'r, K, W, V>,
    /// The side that keeps an index, and those that may be broadcast.
    indexed: Option<Input>,
    candidates: [bool; 2],
}

impl<'r, K: Record, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    #[track_caller]
    pub(super) fn joined<W: Record, U: 'r, F: Fn(Joined<K, V, W>) -> Option<U> + Copy + 'r>(
        self,
        name: &'static str,
        rule: Rule,
        other: Stream<'r, (K, W), impl Flow<'r, (K, W)>>,
        shape: F,
    ) -> Stream<'r, U, Join<'r, K, V, W, F>> {
        let inputs = [&self.about, &other.about];
        // A broadcast and an index are of a rank, and depend on its budget. A checkpoint is of tasks.
        let is_saved = self.about.pipeline.checkpoints.is_some();
        let has_index = |&side: &Input| {
            inputs[side as usize].cached.as_ref().is_some_and(|it| it.kept.plan.get() == Plan::Index)
        };
        // An index whose own pairs make rows is read whole in each join.
        let indexed = Input::BOTH.into_iter().filter(has_index).min_by_key(|&side| rule.may_be_alone(side));
        let is_candidate = |side: Input| {
            !is_saved
                && indexed.is_none()
                && !rule.may_be_alone(side)
                && !inputs[side.other() as usize].is_by_key
        };
        let candidates = Input::BOTH.map(is_candidate);
        let about = About {
            node: Node::exchange(name, &inputs.map(|input| &input.node)),
            is_by_key: candidates == [false; 2],
            ..self.about.clone().keyed(name)
        };
        about.node.describe(|| format!("{rule:?} {}", Shape::of::<(K, V, W)>()));
        let (left, right) =
            (self.into_source(Input::Left, indexed), other.into_source(Input::Right, indexed));
        Stream::new(about.clone(), Join { about, rule, shape, left, right, indexed, candidates })
    }

    #[track_caller]
    fn into_source<W: Record>(mut self, side: Input, indexed: Option<Input>) -> Source<'r, K, V, W> {
        let (is_by_key, cached) = (self.about.is_by_key, self.about.cached.clone());
        if indexed.is_none() || is_by_key {
            return Source {
                side,
                is_by_key,
                cached,
                upstream: Box::new(|run, arms| self.flow.connect(run, arms)),
            };
        }
        // Pairs that arrive this way can wait for the index's rows, and so need not be kept.
        self.about.has_event_time = false;
        let flow = self.partition_by_key().flow;
        Source { side, is_by_key: true, cached, upstream: Box::new(|run, arms| flow.connect(run, arms)) }
    }
}

impl<'r, K: Record, V: Record, W: Record> Source<'r, K, V, W> {
    /// The indexes of a cached side. Where they do not fit, its pairs are read again from the tasks of their keys.
    fn indexes(&mut self) -> Result<Option<Vec<Rc<Index>>>> {
        let Some(mut cached) = self.cached.clone() else { return Ok(None) };
        if !cached.is_by_key {
            if cached.kept.by_key.get().is_none() {
                let by_key = cached.stream::<(K, V)>().partition_by_key().cache().run()?.contents;
                cached.kept.by_key.get_or_init(|| by_key);
            }
            cached = cached.kept.by_key.get().cloned().unwrap_or(cached);
        }
        let flow = cached.stream::<(K, V)>().flow;
        self.upstream = Box::new(|run, arms| flow.connect(run, arms));
        cached.indexes::<K, V>()
    }

    /// Opens its edge if it may need one, and then the steps before it.
    fn connect(
        self,
        run: &mut Run<'r>,
        spec: Option<&EdgeSpec>,
        tasks: &[SharedTask<K>],
        onward: impl Iterator<Item = Box<dyn Onward<K, V, W> + 'r>>,
    ) -> Result<()> {
        let (side, net) = (self.side, Network::clone(&run.scope));
        if let Some(spec) = spec {
            let edge = run.open_pairs::<K, V>(spec, tasks.iter().map(|task| Arrivals(task.clone(), side)))?;
            for (task, shared) in run.tasks.local().zip(tasks) {
                let own = &mut shared.borrow_mut().sides[side as usize];
                own.edge = Some(Box::new(ToOwners { net: net.clone(), task, edge: edge.clone() }));
                own.has_arrivals = true;
            }
        }
        let arm = |(task, onward): (&SharedTask<K>, _)| {
            task.borrow_mut().sides[side as usize].has_input = true;
            Arm {
                net: net.clone(),
                side,
                task: task.clone(),
                onward,
                encoded: Vec::new(),
                is_probing: false,
                is_behind: false,
            }
        };
        (self.upstream)(run, tasks.iter().zip(onward).map(arm).collect())
    }
}

impl<'r, K: Record, V: Record, W: Record, U: 'r, F: Fn(Joined<K, V, W>) -> Option<U> + Copy + 'r> Flow<'r, U>
    for Join<'r, K, V, W, F>
{
    fn connect<D: Downstream<U> + 'r>(mut self, run: &mut Run<'r>, sinks: Vec<D>) -> Result<()> {
        // A side with an index is never connected, which would check this.
        [&self.left.cached, &self.right.cached]
            .into_iter()
            .flatten()
            .try_for_each(|cached| run.check_tasks(&cached.pipeline))?;
        let indexes = match self.indexed {
            Some(Input::Left) => self.left.indexes()?,
            Some(Input::Right) => self.right.indexes()?,
            None => None,
        };
        let (spec, is_by_key) =
            (self.about.spec(&self.rule.name()), [self.left.is_by_key, self.right.is_by_key]);
        let vote =
            self.candidates.contains(&true).then(|| Vote::open(run, &spec, self.candidates)).transpose()?;
        let tasks = new_tasks::<K>(run, &spec, self.rule, is_by_key, vote.as_ref());
        run.tasks.clone().local().zip(&tasks).for_each(|(task, own)| run.keep(task, own));
        let in_index = self.indexed.filter(|_| indexes.is_some());
        for ((task, index), side) in
            tasks.iter().zip(indexes.into_iter().flatten()).zip(in_index.iter().cycle())
        {
            task.borrow_mut().look_up_in(index, *side);
        }
        let (shape, sinks) =
            (self.shape, Vec::from_iter(sinks.into_iter().map(|sink| Rc::new(RefCell::new(sink)))));
        let rows =
            tasks.iter().map(|task| Rows::<K, V, W, F> { task: task.clone(), shape, values: PhantomData });
        run.start::<U, _, _>(&self.about, rows.zip(sinks.iter().cloned()).collect())?;

        for (side, cached) in Input::BOTH.into_iter().zip([&self.left.cached, &self.right.cached]) {
            let Some(cached) =
                cached.clone().filter(|it| it.kept.plan.get() != Plan::NeverIndex && run.saved.is_none())
            else {
                continue;
            };
            let (net, vote) = (Network::clone(&run.scope), vote.clone());
            let has_index = (self.indexed == Some(side)).then_some(in_index.is_some());
            run.afterwards.push(Box::new(move || {
                let is_small = vote.is_some_and(|vote| vote.outcome.get() == Some(Outcome::Broadcast(side)));
                let fits = has_index.unwrap_or_else(|| {
                    cached.kept.plan.get() == Plan::Index || cached.room_for_indexes().is_some()
                });
                // Ranks differ in their room, and those with no task have not heard the vote.
                let is_worthwhile = net.allreduce(fits && !is_small, |a, b| a && b)?;
                cached.kept.plan.set(if is_worthwhile { Plan::Index } else { Plan::NeverIndex });
                Ok(())
            }));
        }
        let edge_for = |side: usize| (!is_by_key[side] || self.candidates[side]).then_some(&spec);
        if in_index != Some(Input::Left) {
            let row = move |key, own, partner| shape((key, Some(own), partner));
            let onward = sinks.iter().map(|sink| Box::new(Steps(sink.clone(), row, PhantomData)) as _);
            self.left.connect(run, edge_for(0), &tasks, onward)?;
        }
        if in_index != Some(Input::Right) {
            let row = move |key, own, partner| shape((key, partner, Some(own)));
            let onward = sinks.iter().map(|sink| Box::new(Steps(sink.clone(), row, PhantomData)) as _);
            self.right.connect(run, edge_for(1), &tasks, onward)?;
        }
        Ok(())
    }
}

fn new_tasks<K: Record>(
    run: &Run<'_>,
    spec: &EdgeSpec,
    rule: Rule,
    is_by_key: [bool; 2],
    vote: Option<&Rc<Vote>>,
) -> Vec<SharedTask<K>> {
    let (budget, firsts) = (spec.budget(&run.scope), run.first_tasks());
    let (first_lanes, waiting) =
        (Rc::from_iter(firsts.iter().filter_map(|task| run.tasks.position(task))), Share::new(&budget));
    let side = |is_by_key| Side {
        way: if vote.is_some() {
            Way::Undecided
        } else if is_by_key {
            Way::Here
        } else {
            Way::ToOwners
        },
        is_by_key,
        waiting: Tape::new(&waiting),
        edge: None,
        has_input: false,
        has_arrivals: false,
    };
    let new = |task| JoinTask {
        rule,
        sides: is_by_key.map(side),
        join: HashJoin::new(&budget, rule),
        probe: None,
        vote: vote.cloned(),
        first_lanes: first_lanes.clone(),
        is_first: firsts.position(task).is_some(),
        backlog: 0,
    };
    run.tasks.local().map(|task| Rc::new(RefCell::new(new(task)))).collect()
}
