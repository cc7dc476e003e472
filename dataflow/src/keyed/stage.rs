//! A keyed operation is a chain of stages. Each takes in a round, and then gives out what it made
//! of it, a little at a time.

use std::collections::BTreeMap;

use crate::codec::{Encoded, Message, Raw};
use crate::edge::{EdgeSender, EdgeSpec, Results};
use crate::{Receiver, Record, Result, Round, Scope, Step, TaskId, Tasks};

/// How many bytes a stage sends in one call, which is the most that it overdraws.
pub(super) const BYTES_PER_CALL: usize = 32 << 10;
/// What a record counts for at the least, so that a call ends however small they are.
const LEAST_COST: usize = 4;

/// A receiver of `T` that sends `U`.
pub(crate) trait Stage<T: Record, U: Record> {
    /// Takes the first records, and returns how many.
    fn take(&mut self, source: TaskId, records: Encoded<'_, T>, out: &mut Outlet<U>) -> Result<usize>;

    /// Sends results while `out` has room. After [`Step::Done`] it is ready for the next round.
    fn give(&mut self, out: &mut Outlet<U>) -> Result<Step>;
}

/// The edge that a stage sends on.
pub(crate) struct Outlet<U> {
    pub(crate) edge: EdgeSender<U>,
    task: TaskId,
    /// The lane to its own task, or the only one.
    lane: usize,
    sent: usize,
}

impl<U: Record> Outlet<U> {
    pub(crate) fn new(edge: EdgeSender<U>, task: TaskId) -> Self {
        Self { lane: edge.lane_to(task).unwrap_or(0), edge, task, sent: 0 }
    }

    /// Starts a call of the stage.
    pub(crate) fn renew(&mut self) {
        self.sent = 0;
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.sent < BYTES_PER_CALL
    }

    /// Counts work that sent nothing toward the end of this call.
    #[inline]
    pub(super) fn pass_over(&mut self) {
        self.sent += LEAST_COST;
    }

    #[inline]
    pub(super) fn send(&mut self, message: impl Message<U>) -> Result<()> {
        self.sent += LEAST_COST + message.size()?;
        self.edge.send(self.task, self.lane, message)
    }

    #[inline]
    pub(super) fn send_to(&mut self, lane: usize, record: &[u8]) -> Result<()> {
        self.send_as(self.task, lane, record)
    }

    pub(super) fn send_to_all(&mut self, record: &[u8]) -> Result<()> {
        (0..self.edge.lanes()).try_for_each(|lane| self.send_to(lane, record))
    }

    /// Sends for another local source.
    #[inline]
    pub(super) fn send_as(&mut self, source: TaskId, lane: usize, record: &[u8]) -> Result<()> {
        self.sent += LEAST_COST + record.len();
        self.edge.send(source, lane, Raw(record))
    }
}

/// The edges of an operation that are open so far, from the user's receivers up to one of `T`.
pub(super) struct Chain<'a, 'r, T, Out: Record, R: Receiver<Out>> {
    scope: &'a Scope<'r>,
    sources: Tasks,
    pub(super) edge: EdgeSender<T>,
    pub(super) results: Results<Out, R>,
}

impl<'a, 'r, Out: Record, R: Receiver<Out> + 'r> Chain<'a, 'r, Out, Out, R> {
    /// Opens the last edge, on which each target hands results to its own receiver.
    pub(super) fn ending_in(
        scope: &'a Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<Self> {
        let targets = spec.targets();
        let links = targets.iter().map(|target| (target, target));
        Self::of(scope, &spec.stage(targets, targets).linked(links), make)
    }

    /// Opens the last edge, which is `spec`.
    pub(super) fn of(
        scope: &'a Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<Self> {
        let (edge, results) = spec.open(scope, make)?;
        Ok(Self { scope, sources: spec.sources().clone(), edge, results })
    }
}

impl<'a, 'r, U: Record, Out: Record, R: Receiver<Out>> Chain<'a, 'r, U, Out, R> {
    /// Opens the edge before, with a stage on each of its local targets. If those are fewer than
    /// the local sources of the edge after, there is one, and it sends for them all.
    pub(super) fn fed_by<T: Record, S: Stage<T, U> + 'r>(
        self,
        spec: &EdgeSpec,
        mut make: impl FnMut() -> S,
    ) -> Result<Chain<'a, 'r, T, Out, R>> {
        let Self { scope, sources, edge, mut results } = self;
        let (edge, stages) = spec.open(scope, |task| {
            let out = Outlet::new(edge.clone(), task);
            let is_one_each = spec.targets().len() == sources.len();
            let speaks_for = if is_one_each { vec![task] } else { sources.local().collect() };
            Ok(Staged { stage: make(), out, speaks_for })
        })?;
        results.attach(stages);
        Ok(Chain { scope, sources: spec.sources().clone(), edge, results })
    }
}

/// An edge from each source to the first source on its rank. Those are its targets.
pub(super) fn within_ranks(spec: &EdgeSpec) -> EdgeSpec {
    let (sources, mut first_on) = (spec.sources(), BTreeMap::new());
    let mut link = |source| (source, *first_on.entry(sources.rank_of(source)).or_insert(source));
    let links: Vec<_> = sources.iter().map(&mut link).collect();
    spec.stage(sources, &sources.filter(|source| link(source).1 == source)).linked(links)
}

/// The position of `source`, as the tag that keeps equal records in the order of their sources.
pub(crate) fn tag_of(sources: &Tasks, source: TaskId) -> u32 {
    sources.position(source).unwrap_or_default() as u32
}

struct Staged<S, U> {
    stage: S,
    out: Outlet<U>,
    speaks_for: Vec<TaskId>,
}

impl<T: Record, U: Record, S: Stage<T, U>> Receiver<T> for Staged<S, U> {
    type Output = ();

    fn receive_encoded(&mut self, source: TaskId, records: Encoded<'_, T>) -> Result<usize> {
        self.out.renew();
        self.stage.take(source, records, &mut self.out)
    }

    fn end_round(&mut self, round: Round) -> Result<Step> {
        let step = self.end_stream()?;
        if step == Step::Done {
            self.speaks_for.iter().try_for_each(|&task| self.out.edge.pass_round(task, round))?;
        }
        Ok(step)
    }

    fn end_stream(&mut self) -> Result<Step> {
        self.out.renew();
        self.stage.give(&mut self.out)
    }

    fn into_output(self) {}

    fn may_wait_outside(&self) -> bool {
        false
    }
}
