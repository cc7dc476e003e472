//! Reduce: the sources' values are combined over a fixed binary tree.
//!
//! The node of level `l` at position `p` covers the sources at `p..p + 2^l`, and runs on the first
//! of them. Each level is an edge, so the tree is the same wherever the tasks are.

use std::marker::PhantomData;
use std::rc::Rc;

use super::single_lane::SingleLane;
use crate::codec::{Encoded, item};
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Builder, Pattern, Sender};
use crate::{Batch, Receiver, Record, RecordQueue, Result, Round, Scope, Step, TaskId, Tasks};

/// Combines the sources' values into results for one target.
///
/// `combine(left, right)` always gets the earlier sources on the left, in one fixed tree, so the
/// result does not depend on ranks or placement, even for floating-point sums.
pub struct Reduce<T, F> {
    combine: F,
    is_stream: bool,
    record: PhantomData<fn(T)>,
}

impl<T: Record, F: Fn(T, T) -> T> Reduce<T, F> {
    /// A batch reduce from `sources` to `target`, which is any task of their plan. Each source's
    /// values are combined in order, and the target gets one result at the end of each round and
    /// of the stream, unless there was no value.
    ///
    /// # Errors
    /// If the plan has no such target.
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        target: TaskId,
        combine: F,
    ) -> Result<Builder<'r, Self>> {
        let sources = sources.as_ref();
        let spec = EdgeSpec::new("reduce", sources, &sources.select([target])?);
        Ok(Builder::new(net, spec, Self::batch(combine)))
    }
}

impl<T, F> Reduce<T, F> {
    pub(super) fn batch(combine: F) -> Self {
        Self { combine, is_stream: false, record: PhantomData }
    }

    pub(super) fn into_stream(self) -> Self {
        Self { is_stream: true, ..self }
    }
}

impl<T, F> Builder<'_, Reduce<T, F>> {
    /// Makes it a stream: the n-th result combines each source's n-th value. If some sources send
    /// fewer, the remaining results combine the others' values, when the round or the stream ends.
    pub fn streaming(self) -> Self {
        self.with(Reduce::into_stream)
    }
}

impl<'r, T: Record, F: Fn(T, T) -> T + 'r> Pattern<'r> for Reduce<T, F> {
    type In = T;
    type Out = T;
    type Route = SingleLane;

    fn open<R: Receiver<T> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<T, SingleLane>, Results<T, R>)> {
        let (sources, combine) = (spec.sources(), Rc::new(self.combine));
        let nodes = |level: u32| sources.select(sources.iter().step_by(1 << level));
        let top = sources.len().next_power_of_two().ilog2();
        let target = spec.targets().as_slice()[0];
        let (mut up, mut results) =
            SingleLane::open(scope, spec.stage(&nodes(top)?, spec.targets()), |_| target, make)?;

        for level in (1..=top).rev() {
            let (children, parents) = (nodes(level - 1)?, nodes(level)?);
            let node = |task| {
                let is_last = children.as_slice().last() == Some(&task);
                let waiting = (!is_last).then(|| RecordQueue::new(&spec.budget(scope)));
                Ok(Node { task, combine: combine.clone(), up: up.clone(), waiting, waiting_side: task })
            };
            let parent_of = |position: usize| parents.as_slice()[position / 2];
            let (sender, nodes) = SingleLane::open(scope, spec.stage(&children, &parents), parent_of, node)?;
            results.attach(nodes);
            up = sender;
        }
        if self.is_stream {
            return Ok((up, results));
        }
        let leaf = |task| Ok(Leaf { task, combine: combine.clone(), up: up.clone(), value: None });
        let (sender, leaves) =
            SingleLane::open(scope, spec.stage(sources, sources), |at| sources.as_slice()[at], leaf)?;
        results.attach(leaves);
        Ok((sender, results))
    }
}

/// Combines one source's values into one.
struct Leaf<T, F> {
    task: TaskId,
    combine: Rc<F>,
    up: Sender<T, SingleLane>,
    value: Option<T>,
}

impl<T: Record, F: Fn(T, T) -> T> Receiver<T> for Leaf<T, F> {
    type Output = ();

    fn receive(&mut self, _source: TaskId, batch: Batch<'_, T>) -> Result<usize> {
        let count = batch.len();
        self.value = self.value.take().into_iter().chain(batch.owned()).reduce(&*self.combine);
        Ok(count)
    }

    fn end_round(&mut self, round: Round) -> Result<Step> {
        self.end_stream()?;
        self.up.edge().pass_round(self.task, round).map(|()| Step::Done)
    }

    fn end_stream(&mut self) -> Result<Step> {
        self.up.send_all(self.task, self.value.take()).map(|()| Step::Done)
    }

    fn into_output(self) {}
}

/// Combines its two children's n-th values. The left child is its own task.
struct Node<T, F> {
    task: TaskId,
    combine: Rc<F>,
    up: Sender<T, SingleLane>,
    /// The values of the child that is ahead. `None` in a node with only one child.
    waiting: Option<RecordQueue<T>>,
    waiting_side: TaskId,
}

impl<T: Record, F: Fn(T, T) -> T> Receiver<T> for Node<T, F> {
    type Output = ();

    fn receive_encoded(&mut self, child: TaskId, records: Encoded<'_, T>) -> Result<usize> {
        match &mut self.waiting {
            None => self.up.forward(self.task, self.task, records)?,
            Some(waiting) if waiting.is_empty() || self.waiting_side == child => {
                self.waiting_side = child;
                waiting.push_encoded(records)?;
            }
            Some(_) => return self.receive(child, records.decode()?),
        }
        Ok(records.len())
    }

    /// Takes as many as have a partner. The rest are offered again, and then wait.
    fn receive(&mut self, child: TaskId, batch: Batch<'_, T>) -> Result<usize> {
        let mut paired = 0;
        for value in batch.owned() {
            let Some(partner) = self.waiting.as_mut().map_or(Ok(None), RecordQueue::pop)? else { break };
            let (left, right) = if child == self.task { (value, partner) } else { (partner, value) };
            self.up.send(self.task, item(&(self.combine)(left, right)))?;
            paired += 1;
        }
        Ok(paired)
    }

    fn end_round(&mut self, round: Round) -> Result<Step> {
        match self.end_stream()? {
            Step::Done => self.up.edge().pass_round(self.task, round).map(|()| Step::Done),
            step => Ok(step),
        }
    }

    fn end_stream(&mut self) -> Result<Step> {
        let Some(waiting) = &mut self.waiting else { return Ok(Step::Done) };
        let has_sent = waiting.pop_encoded(|records| self.up.forward(self.task, self.task, records))?;
        Ok(if has_sent { Step::Working } else { Step::Done })
    }

    fn into_output(self) {}
}
