//! The steps that end a stream, and so make it a job.

use std::cell::{OnceCell, RefCell};
use std::cmp::Ordering;
use std::panic::Location;
use std::rc::Rc;

use super::downstream::Downstream;
use super::signal::{Advice, SplitId, Stamp};
use super::stop::Stop;
use super::{Flow, Form, Job, Sendable, Stream};
use crate::{Record, Result, Scope, Step, TaskId, allreduce};

/// The state of each local task.
type States<A> = Vec<(TaskId, A)>;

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
    pub(super) fn output<A: 'r, R: 'r>(
        self,
        name: &'static str,
        mut start: impl FnMut(TaskId) -> A + 'r,
        step: impl Folding<A, T> + 'r,
        conclude: impl FnOnce(&Scope<'r>, States<A>) -> Result<R> + 'r,
    ) -> Job<'r, R> {
        let about = self.about.then(name);
        Job::new(about.pipeline, about.node, move |run| {
            let (step, ended) = (Rc::new(step), Rc::<RefCell<States<A>>>::default());
            let sink =
                |task| Folder { task, state: Some(start(task)), step: step.clone(), ended: ended.clone() };
            let sinks = run.tasks.local().map(sink).collect();
            self.flow.connect(run, sinks)?;
            Ok(Box::new(move |scope| conclude(scope, ended.take())))
        })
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

struct Folder<A, F> {
    task: TaskId,
    /// `None` once it has been handed in.
    state: Option<A>,
    step: Rc<F>,
    ended: Rc<RefCell<States<A>>>,
}

impl<T: Form + ?Sized, A, F: Folding<A, T>> Downstream<T> for Folder<A, F> {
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

    fn finish(&mut self) -> Result<Step> {
        self.ended.borrow_mut().extend(self.state.take().map(|state| (self.task, state)));
        Ok(Step::Done)
    }
}
