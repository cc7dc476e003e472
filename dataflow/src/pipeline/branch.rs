//! One stream into two. It does not move a record to another task.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::downstream::{BoxedDownstream, Downstream};
use super::job::Run;
use super::plan::Node;
use super::signal::{Advice, Signal, SplitId, Stamp};
use super::stream::{About, Boxed};
use super::{Flow, Form, Stream};
use crate::snapshot::Snapshot;
use crate::{Result, Step};

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Two streams that each get every record. The steps so far run once, at the pace of the
    /// slower branch, so both must end in one [`Job`](super::Job).
    #[track_caller]
    pub fn fork(self) -> (Stream<'r, T>, Stream<'r, T>)
    where
        for<'a> T::Of<'a>: Clone,
    {
        let about = About { is_by_key: self.about.is_by_key, ..self.about.clone().then("fork") };
        self.branch(about, |record, stamp, first, second| {
            first.push(record.clone(), stamp).and_then(|()| second.push(record, stamp))
        })
    }

    /// Two streams, to which `deal` hands the records.
    pub(super) fn branch<A: Form + ?Sized + 'r, B: Form + ?Sized + 'r>(
        self,
        about: About,
        deal: impl Fn(T::Of<'_>, Stamp, &mut dyn Downstream<A>, &mut dyn Downstream<B>) -> Result<()> + Copy + 'r,
    ) -> (Stream<'r, A>, Stream<'r, B>) {
        let connect = move |run: &mut Run<'r>, first: Downstreams<'r, A>, second: Downstreams<'r, B>| {
            let tee =
                |(first, second)| Tee { first: Some(first), second: Some(second), deal, input: PhantomData };
            self.flow.connect(run, first.into_iter().zip(second).map(tee).collect())
        };
        let fork =
            Fork { node: about.node.clone(), connect: Some(Box::new(connect)), first: None, second: None };
        let fork = Rc::new(RefCell::new(fork));
        let shared = fork.clone();
        let first = Boxed::from_fn(move |run, sinks| {
            shared.borrow_mut().attach(run, |fork| fork.first = Some(sinks))
        });
        let second =
            Boxed::from_fn(move |run, sinks| fork.borrow_mut().attach(run, |fork| fork.second = Some(sinks)));
        (Stream::new(about.clone(), first), Stream::new(about, second))
    }
}

impl<'r, A: 'r, B: 'r, S: Flow<'r, Result<A, B>>> Stream<'r, Result<A, B>, S> {
    /// The successes and the failures, as two streams that must end in one [`Job`](super::Job).
    #[track_caller]
    pub fn partition_results(self) -> (Stream<'r, A>, Stream<'r, B>) {
        let about = self.about.clone().then("partition_results");
        self.into_sides(about)
    }

    pub(super) fn into_sides(self, about: About) -> (Stream<'r, A>, Stream<'r, B>) {
        self.branch::<A, B>(about, |record, stamp, first, second| match record {
            Ok(success) => first.push(success, stamp),
            Err(failure) => second.push(failure, stamp),
        })
    }
}

type Downstreams<'r, T> = Vec<BoxedDownstream<'r, T>>;
type ConnectBoth<'r, A, B> =
    dyn FnOnce(&mut Run<'r>, Downstreams<'r, A>, Downstreams<'r, B>) -> Result<()> + 'r;

/// The steps before a fork, which are opened once both branches have been.
struct Fork<'r, A: ?Sized, B: ?Sized> {
    node: Rc<Node>,
    connect: Option<Box<ConnectBoth<'r, A, B>>>,
    first: Option<Downstreams<'r, A>>,
    second: Option<Downstreams<'r, B>>,
}

impl<'r, A: ?Sized, B: ?Sized> Fork<'r, A, B> {
    fn attach(&mut self, run: &mut Run<'r>, keep_branch: impl FnOnce(&mut Self)) -> Result<()> {
        keep_branch(self);
        let is_whole = run.half_forks.extract_if(.., |fork| Rc::ptr_eq(fork, &self.node)).count() > 0;
        if is_whole
            && let (Some(connect), Some(first), Some(second)) =
                (self.connect.take(), self.first.take(), self.second.take())
        {
            return connect(run, first, second);
        }
        run.half_forks.push(self.node.clone());
        Ok(())
    }
}

/// A branch is `None` once it has finished.
struct Tee<'r, T: ?Sized, A: ?Sized, B: ?Sized, F> {
    first: Option<BoxedDownstream<'r, A>>,
    second: Option<BoxedDownstream<'r, B>>,
    deal: F,
    input: PhantomData<fn(&T)>,
}

/// Calls a method on both branches of a tee, and gives the results of those that are left.
macro_rules! both {
    ($first:expr, $second:expr, $($call:tt)+) => {
        [$first.map(|sink| sink.$($call)+), $second.map(|sink| sink.$($call)+)].into_iter().flatten()
    };
}

impl<T, A, B, F> Downstream<T> for Tee<'_, T, A, B, F>
where
    T: Form + ?Sized,
    A: Form + ?Sized,
    B: Form + ?Sized,
    F: Fn(T::Of<'_>, Stamp, &mut dyn Downstream<A>, &mut dyn Downstream<B>) -> Result<()>,
{
    #[inline]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp) -> Result<()> {
        let (first, second) =
            self.first.as_mut().zip(self.second.as_mut()).expect("no record follows the end");
        (self.deal)(record, stamp, &mut **first, &mut **second)
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        both!(self.first.as_mut(), self.second.as_mut(), signal(signal)).collect()
    }

    fn is_behind(&self) -> bool {
        both!(self.first.as_ref(), self.second.as_ref(), is_behind()).any(|is_behind| is_behind)
    }

    fn awaits_answers(&self) -> bool {
        let (first, second) = (self.first.as_ref(), self.second.as_ref());
        both!(first, second, is_behind())
            .zip(both!(first, second, awaits_answers()))
            .all(|(is_behind, awaits)| awaits || !is_behind)
    }

    fn turn(&mut self) -> Result<()> {
        both!(self.first.as_mut(), self.second.as_mut(), turn()).collect()
    }

    fn advise(&mut self, split: SplitId) -> Advice {
        both!(self.first.as_mut(), self.second.as_mut(), advise(split)).fold(Advice::ANY, Advice::and)
    }

    fn has_enough(&self) -> bool {
        both!(self.first.as_ref(), self.second.as_ref(), has_enough()).all(|has_enough| has_enough)
    }

    fn has_timer(&self) -> bool {
        both!(self.first.as_ref(), self.second.as_ref(), has_timer()).any(|has_timer| has_timer)
    }

    fn settle(&mut self) -> Result<bool> {
        both!(self.first.as_mut(), self.second.as_mut(), settle()).try_fold(true, |all, own| Ok(own? && all))
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let has_first = state.echo(self.first.is_some())?;
        both!(self.first.as_mut().filter(|_| has_first), self.second.as_mut(), persist(state)).collect()
    }

    // One at a time, since the branches may meet again, and one's end can leave that behind.
    fn finish(&mut self) -> Result<Step> {
        match (&mut self.first, &mut self.second) {
            (Some(first), _) => {
                first.finish().map(|step| drop(self.first.take_if(|_| step == Step::Done)))?
            }
            (None, Some(second)) => return second.finish(),
            (None, None) => {}
        }
        Ok(Step::Working)
    }
}
