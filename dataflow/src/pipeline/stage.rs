//! What keeps a stage going. Each task of it is a chore, so the pump calls it again and again, and
//! holds it back while it has overdrawn an edge.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::rc::Rc;
use std::time::Duration;

use super::Form;
use super::downstream::{Downstream, Signal};
use super::job::Run;
use super::stream::About;
use crate::{Chore, Network, Result, Step, TaskId};

/// The input of a stage whose steps are `K`.
pub(super) trait Feed<K> {
    const MAY_WAIT_OUTSIDE: bool = true;

    fn pour(&mut self, sink: &mut K) -> Result<Step>;
}

/// The input of a stage that a receiver feeds: what that has done since the last pump.
#[derive(Clone)]
pub(super) struct Pushed(Rc<Cell<Step>>);

impl<K> Feed<K> for Pushed {
    const MAY_WAIT_OUTSIDE: bool = false;

    fn pour(&mut self, _: &mut K) -> Result<Step> {
        Ok(self.0.replace(Step::Waiting))
    }
}

/// A stage's steps, for the receiver that feeds them. The input ends when this is dropped.
pub(super) struct Inlet<T: ?Sized, K> {
    sink: Rc<RefCell<K>>,
    input: Pushed,
    records: PhantomData<fn(&T)>,
}

impl<T: Form + ?Sized, K: Downstream<T>> Inlet<T, K> {
    /// Has `push` give `inputs` to the steps until those are behind, and says how many it gave.
    #[inline]
    pub(super) fn feed<I: Iterator>(
        &mut self,
        mut inputs: I,
        mut push: impl FnMut(&mut K, I::Item) -> Result<()>,
    ) -> Result<usize> {
        let (sink, mut fed) = (&mut *self.sink.borrow_mut(), 0);
        self.input.0.set(Step::Working);
        if !sink.is_behind() {
            sink.turn()?;
        }
        while !sink.is_behind()
            && let Some(input) = inputs.next()
        {
            push(sink, input)?;
            fed += 1;
        }
        Ok(fed)
    }
}

impl<T: ?Sized, K> Drop for Inlet<T, K> {
    fn drop(&mut self) {
        self.input.0.set(Step::Done);
    }
}

impl<'r> Run<'r> {
    /// Starts the stage that begins with the step of `about`, from its part on each local task.
    pub(super) fn start<T: Form + ?Sized + 'r, F: Feed<K> + 'r, K: Downstream<T> + 'r>(
        &mut self,
        about: &About,
        parts: Vec<(F, Rc<RefCell<K>>)>,
    ) -> Result<()> {
        self.check_tasks(&about.pipeline)?;
        let (net, idle_after) = (&*self.scope, about.is_live.then_some(about.pipeline.idle_after));
        let stage = |(feed, sink)| Stage {
            feed,
            sink,
            net: net.clone(),
            idle_after,
            input: Input::Flowing,
            records: PhantomData,
        };
        let label = ("stage", about.node.label(), about.node.location);
        self.stages.push(self.scope.spawn_named(label, parts.into_iter().map(stage))?);
        Ok(())
    }

    /// Starts a stage that receivers feed, and gives its inlet on each local task.
    pub(super) fn inlets<T: Form + ?Sized + 'r, K: Downstream<T> + 'r>(
        &mut self,
        about: &About,
        sinks: Vec<K>,
    ) -> Result<Vec<Inlet<T, K>>> {
        let both = |sink| {
            let (sink, input) = (Rc::new(RefCell::new(sink)), Pushed(Rc::new(Cell::new(Step::Waiting))));
            ((input.clone(), sink.clone()), Inlet { sink, input, records: PhantomData })
        };
        let (stages, inlets) = sinks.into_iter().map(both).unzip();
        self.start::<T, _, _>(about, stages).map(|()| inlets)
    }
}

/// Hands out what has been made for each local task, as an operation asks for its receivers.
pub(super) fn in_turn<R>(made: impl IntoIterator<Item = R>) -> impl FnMut(TaskId) -> Result<R> {
    let mut made = made.into_iter();
    move |_| Ok(made.next().expect("one was made for each local task"))
}

/// One task's stage: where its records come from, and the steps that take them.
struct Stage<T: ?Sized, F, K> {
    feed: F,
    sink: Rc<RefCell<K>>,
    net: Network,
    /// `None` if the input only ever waits for other tasks.
    idle_after: Option<Duration>,
    input: Input,
    records: PhantomData<fn(&T)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Input {
    Flowing,
    DrySince(Duration),
    Idle,
    Ended,
}

impl<T: Form + ?Sized, F, K: Downstream<T>> Stage<T, F, K> {
    fn note_dry(&mut self) -> Result<Step> {
        match (self.input, self.idle_after) {
            (Input::Flowing, Some(_)) => self.input = Input::DrySince(self.net.now()),
            (Input::DrySince(since), Some(limit)) if self.net.now() - since >= limit => {
                self.input = Input::Idle;
                return self.sink.borrow_mut().signal(Signal::Idle).map(|()| Step::Working);
            }
            _ => {}
        }
        Ok(Step::Waiting)
    }
}

impl<T: Form + ?Sized, F: Feed<K>, K: Downstream<T>> Chore for Stage<T, F, K> {
    fn step(&mut self) -> Result<Step> {
        let mut sink = self.sink.borrow_mut();
        // The turn that catches the steps up has emitted enough.
        let was_behind = sink.is_behind();
        sink.turn()?;
        if was_behind || sink.is_behind() {
            return Ok(Step::Working);
        }
        if self.input == Input::Ended {
            return sink.finish();
        }
        let poured = self.feed.pour(&mut sink)?;
        drop(sink);
        self.input = match poured {
            Step::Waiting => return self.note_dry(),
            Step::Working => Input::Flowing,
            Step::Done => Input::Ended,
        };
        if self.input == Input::Ended && !self.net.has_overdrawn() {
            return self.step().map(|step| if step == Step::Done { step } else { Step::Working });
        }
        Ok(Step::Working)
    }

    fn may_wait_outside(&self) -> bool {
        matches!(self.input, Input::DrySince(_)) || F::MAY_WAIT_OUTSIDE || self.sink.borrow().has_timer()
    }
}
