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

/// One task's stage: where its records come from, and the steps that take them.
pub(super) trait Stage {
    /// Gives the steps a turn, and says whether they can take records. They can not in the call
    /// that catches them up, since that has emitted enough.
    fn turn(&mut self) -> Result<bool>;
    /// Moves some records from the input to the steps.
    fn pour(&mut self) -> Result<Step>;
    fn signal(&mut self, signal: Signal) -> Result<()>;
    /// Whether something other than a message can give it work.
    fn may_wait_outside(&self) -> bool;
    fn finish(&mut self) -> Result<Step>;
}

/// The input of a stage whose steps are `K`.
pub(super) trait Feed<K> {
    const MAY_WAIT_OUTSIDE: bool = true;

    fn pour(&mut self, sink: &mut K) -> Result<Step>;
}

/// The stage of steps that take `T`.
pub(super) struct Fed<T: ?Sized, F, K> {
    feed: F,
    sink: Rc<RefCell<K>>,
    records: PhantomData<fn(&T)>,
}

impl<T: Form + ?Sized, F: Feed<K>, K: Downstream<T>> Fed<T, F, K> {
    pub(super) fn boxed<'r>(feed: F, sink: Rc<RefCell<K>>) -> Box<dyn Stage + 'r>
    where
        Self: 'r,
    {
        Box::new(Self { feed, sink, records: PhantomData })
    }
}

impl<T: Form + ?Sized, F: Feed<K>, K: Downstream<T>> Stage for Fed<T, F, K> {
    fn turn(&mut self) -> Result<bool> {
        let sink = &mut *self.sink.borrow_mut();
        let was_behind = sink.is_behind();
        sink.turn().map(|()| !was_behind && !sink.is_behind())
    }

    fn pour(&mut self) -> Result<Step> {
        self.feed.pour(&mut self.sink.borrow_mut())
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        self.sink.borrow_mut().signal(signal)
    }

    fn may_wait_outside(&self) -> bool {
        F::MAY_WAIT_OUTSIDE || self.sink.borrow().has_timer()
    }

    fn finish(&mut self) -> Result<Step> {
        self.sink.borrow_mut().finish()
    }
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
    pub(super) fn start(&mut self, about: &About, stages: Vec<Box<dyn Stage + 'r>>) -> Result<()> {
        self.check_tasks(&about.pipeline)?;
        let idle_after = about.is_live.then_some(about.pipeline.idle_after);
        let net: &Network = &self.scope;
        let driver = |stage| Driver { stage, net: net.clone(), idle_after, input: Input::Flowing };
        let label = ("stage", about.node.label(), about.node.location);
        self.stages.push(self.scope.spawn_named(label, stages.into_iter().map(driver))?);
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
            (Fed::boxed(input.clone(), sink.clone()), Inlet { sink, input, records: PhantomData })
        };
        let (stages, inlets) = sinks.into_iter().map(both).unzip();
        self.start(about, stages).map(|()| inlets)
    }
}

/// Hands out what has been made for each local task, as an operation asks for its receivers.
pub(super) fn in_turn<R>(made: impl IntoIterator<Item = R>) -> impl FnMut(TaskId) -> Result<R> {
    let mut made = made.into_iter();
    move |_| Ok(made.next().expect("one was made for each local task"))
}

struct Driver<'r> {
    stage: Box<dyn Stage + 'r>,
    net: Network,
    /// `None` if the input only ever waits for other tasks.
    idle_after: Option<Duration>,
    input: Input,
}

#[derive(Clone, Copy, PartialEq)]
enum Input {
    Flowing,
    DrySince(Duration),
    Idle,
    Ended,
}

impl Driver<'_> {
    fn note_dry(&mut self) -> Result<Step> {
        match (self.input, self.idle_after) {
            (Input::Flowing, Some(_)) => self.input = Input::DrySince(self.net.now()),
            (Input::DrySince(since), Some(limit)) if self.net.now() - since >= limit => {
                self.input = Input::Idle;
                return self.stage.signal(Signal::Idle).map(|()| Step::Working);
            }
            _ => {}
        }
        Ok(Step::Waiting)
    }
}

impl Chore for Driver<'_> {
    fn step(&mut self) -> Result<Step> {
        if !self.stage.turn()? {
            return Ok(Step::Working);
        }
        if self.input == Input::Ended {
            return self.stage.finish();
        }
        self.input = match self.stage.pour()? {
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
        matches!(self.input, Input::DrySince(_)) || self.stage.may_wait_outside()
    }
}
