//! The steps that end a stream, and so make it a job.

use std::cell::{OnceCell, RefCell};
use std::cmp::Ordering;
use std::panic::Location;
use std::rc::Rc;

use super::checkpoint::Registry;
use super::downstream::Downstream;
use super::job::Run;
use super::signal::{Advice, SplitId, Stamp};
use super::stop::Stop;
use super::{Flow, Form, Job, Sendable, Stream};
use crate::snapshot::{Persist, Snapshot};
use crate::{Record, Result, Scope, Step, TaskId, allreduce};

/// The state of each local task.
pub(super) type States<A> = Vec<(TaskId, A)>;

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Calls `each` with every record, on the rank of the task that has it.
    #[track_caller]
    pub fn for_each(self, mut each: impl FnMut(T::Of<'_>) + 'r) -> Job<'r, ()> {
        self.try_for_each(move |record| {
            each(record);
            Ok(())
        })
    }

    /// Like [`for_each`](Self::for_each), with a function that can fail. An error fails the job.
    #[track_caller]
    pub fn try_for_each(self, each: impl FnMut(T::Of<'_>) -> Result<()> + 'r) -> Job<'r, ()> {
        let (each, stop) = (RefCell::new(each), Rc::<OnceCell<Rc<Stop>>>::default());
        let (muted_by, needs_the_end) = (stop.clone(), self.about.needs_the_end);
        let step = move |(): &mut (), record: T::Of<'_>| {
            if muted_by.get().is_some_and(|stop| stop.is_under_way()) {
                Ok(())
            } else {
                each.borrow_mut()(record)
            }
        };
        self.output("for_each", |_| (), step, |_, _| Ok(())).preparing(move |run| {
            if needs_the_end {
                stop.get_or_init(|| run.stop.clone());
            }
        })
    }

    /// Has `step` fold each task's records into a copy of `start`, and `combine` merge those over
    /// one fixed tree. Every rank gets the result, with the same bits on any number of ranks.
    #[track_caller]
    pub fn fold<A: Record + Clone>(
        self,
        start: A,
        step: impl Fn(&mut A, T::Of<'_>) + 'r,
        combine: impl Fn(A, A) -> A + 'r,
    ) -> Job<'r, A> {
        let (tasks, nothing) = (self.about.pipeline.tasks.clone(), start.clone());
        let step = move |state: &mut A, record: T::Of<'_>| {
            step(state, record);
            Ok(())
        };
        let net = self.about.pipeline.net.called_at(Location::caller());
        let conclude = move |_: &_, states| Ok(allreduce(&net, tasks, states, combine)?.unwrap_or(nothing));
        self.output("fold", move |_| start.clone(), step, conclude).ending_together()
    }

    /// How many records there are, on every rank.
    #[track_caller]
    pub fn count(self) -> Job<'r, u64> {
        let net = self.about.pipeline.net.called_at(Location::caller());
        let conclude = move |_: &_, counts: States<u64>| {
            net.allreduce(counts.iter().map(|own| own.1).sum(), |a, b| a + b)
        };
        self.output("count", |_| 0, Counting, conclude).ending_together()
    }

    /// An output that folds each task's records into a state, and makes its result of those.
    #[track_caller]
    fn output<A: Record, R: 'r>(
        self,
        name: &'static str,
        start: impl FnMut(TaskId) -> A + 'r,
        step: impl Folding<A, T> + 'r,
        conclude: impl FnOnce(&Scope<'r>, States<A>) -> Result<R> + 'r,
    ) -> Job<'r, R> {
        let about = self.about.then(name);
        about.node.describe_type::<A>();
        Job::new(about.pipeline, about.node, move |run| {
            let (saved, tasks) = (run.saved.as_mut().map(Registry::result), run.tasks.clone());
            if let Some(saved) = saved.as_ref().filter(|_| run.is_replay()) {
                let states =
                    tasks.local().map(|task| Ok((task, saved.take(task)?))).collect::<Result<_>>()?;
                return Ok(Box::new(move |scope| conclude(scope, states)));
            }
            let states = run.fold(self.flow, start, step)?;
            Ok(Box::new(move |scope| {
                let states = states();
                states
                    .iter()
                    .try_for_each(|(task, state)| saved.iter().try_for_each(|it| it.put(*task, state)))?;
                conclude(scope, states)
            }))
        })
    }
}

impl<'r> Run<'r> {
    /// Has each task fold the records of `flow` into a state, and gives what gets those once they have ended.
    pub(super) fn fold<
        T: Form + ?Sized,
        A: Persist + 'r,
        F: Folding<A, T> + 'r,
        S: Flow<'r, T>,
        M: FnMut(TaskId) -> A,
    >(
        &mut self,
        flow: S,
        mut start: M,
        step: F,
    ) -> Result<Box<dyn FnOnce() -> States<A> + 'r>> {
        let (step, mut all, mut sinks) = (Rc::new(step), Vec::new(), Vec::new());
        for task in self.tasks.clone().local() {
            // A checkpoint that has its last state needs a new one to restore it to.
            let spare = self.saved.is_some().then(|| start(task));
            let ended = Rc::new(RefCell::new(Ended { state: None, spare }));
            self.keep(task, &ended);
            sinks.push(Folder { state: Some(start(task)), step: step.clone(), ended: ended.clone() });
            all.push((task, ended));
        }
        flow.connect(self, sinks)?;
        let state =
            |(task, ended): (_, Rc<RefCell<Ended<A>>>)| Some((task, ended.borrow_mut().state.take()?));
        Ok(Box::new(move || all.into_iter().filter_map(state).collect()))
    }
}

impl<'r, T: Sendable + ?Sized, S: Flow<'r, T>> Stream<'r, T, S> {
    /// All records, in the order of [`gather`](Self::gather), on the rank of the first task. That is
    /// rank 0 unless the pipeline was given other tasks. The other ranks get an empty vector.
    #[track_caller]
    pub fn collect(self) -> Job<'r, Vec<T::Owned>> {
        let keep = |records: &mut Vec<_>, record: T::Of<'_>| {
            records.push(T::into_owned(record));
            Ok(())
        };
        let longest = |states: States<Vec<_>>| states.into_iter().map(|state| state.1).max_by_key(Vec::len);
        self.gather().output(
            "collect",
            |_| Vec::new(),
            keep,
            move |_, states| Ok(longest(states).unwrap_or_default()),
        )
    }
}

impl<'r, T: Record, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Combines each task's records in order, then the tasks' results over one fixed tree. Every
    /// rank gets the result, which is `None` if there are no records.
    #[track_caller]
    pub fn reduce(self, combine: impl Fn(T, T) -> T + 'r) -> Job<'r, Option<T>> {
        let (tasks, combine) = (self.about.pipeline.tasks.clone(), Rc::new(combine));
        let (locally, net) = (combine.clone(), self.about.pipeline.net.called_at(Location::caller()));
        let step = move |state: &mut Option<T>, record: T| {
            *state = Some(if let Some(before) = state.take() { locally(before, record) } else { record });
            Ok(())
        };
        let conclude = move |_: &_, states: States<Option<T>>| {
            let values = states.into_iter().filter_map(|(task, value)| Some((task, value?)));
            allreduce(&net, tasks, values, &*combine)
        };
        self.output("reduce", |_| None, step, conclude).ending_together()
    }

    /// The least record, on every rank. Of equal ones it is the first.
    #[track_caller]
    pub fn min_by(self, compare: impl Fn(&T, &T) -> Ordering + 'r) -> Job<'r, Option<T>> {
        self.reduce(move |first, second| std::cmp::min_by(first, second, &compare))
    }

    /// The greatest record, on every rank. Of equal ones it is the last.
    #[track_caller]
    pub fn max_by(self, compare: impl Fn(&T, &T) -> Ordering + 'r) -> Job<'r, Option<T>> {
        self.reduce(move |first, second| std::cmp::max_by(first, second, &compare))
    }
}

/// How an output folds records into its state.
pub(super) trait Folding<A, T: Form + ?Sized> {
    fn step(&self, state: &mut A, record: T::Of<'_>) -> Result<()>;

    /// As [`Downstream::forward`].
    #[inline(always)]
    fn forward(&self, _state: &mut A, _record: &[u8]) -> Option<Result<()>> {
        None
    }
}

impl<A, T: Form + ?Sized, F: Fn(&mut A, T::Of<'_>) -> Result<()>> Folding<A, T> for F {
    #[inline(always)]
    fn step(&self, state: &mut A, record: T::Of<'_>) -> Result<()> {
        self(state, record)
    }
}

struct Counting;

impl<T: Form + ?Sized> Folding<u64, T> for Counting {
    #[inline(always)]
    fn step(&self, count: &mut u64, _: T::Of<'_>) -> Result<()> {
        *count += 1;
        Ok(())
    }

    #[inline(always)]
    fn forward(&self, count: &mut u64, _: &[u8]) -> Option<Result<()>> {
        *count += 1;
        Some(Ok(()))
    }
}

/// A task's state once it has had all records.
struct Ended<A> {
    state: Option<A>,
    spare: Option<A>,
}

impl<A: Persist> Persist for Ended<A> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.option(&mut self.state, || self.spare.take().expect("it is restored once"), A::persist)
    }
}

struct Folder<A, F> {
    /// `None` once it has been handed in.
    state: Option<A>,
    step: Rc<F>,
    ended: Rc<RefCell<Ended<A>>>,
}

impl<T: Form + ?Sized, A: Persist, F: Folding<A, T>> Downstream<T> for Folder<A, F> {
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, _: Stamp) -> Result<()> {
        self.step.step(self.state.as_mut().expect("no record follows the end"), record)
    }

    #[inline(always)]
    fn forward(&mut self, record: &[u8]) -> Option<Result<()>> {
        self.step.forward(self.state.as_mut()?, record)
    }

    fn advise(&mut self, _: SplitId) -> Advice {
        Advice::ANY
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let is_open = state.echo(self.state.is_some())?;
        self.state.iter_mut().filter(|_| is_open).try_for_each(|own| own.persist(state))
    }

    fn finish(&mut self) -> Result<Step> {
        let ended = &mut self.ended.borrow_mut().state;
        *ended = ended.take().or(self.state.take());
        Ok(Step::Done)
    }
}
