//! What keeps a stage going. Each task of it is a chore, so the pump calls it again and again, and
//! holds it back while it has overdrawn an edge.

use std::cell::{Cell, RefCell, RefMut};
use std::marker::PhantomData;
use std::rc::Rc;

use super::Form;
use super::checkpoint::Pause;
use super::downstream::Downstream;
use super::job::Run;
use super::looks::Looks;
use super::signal::{Pace, Signal, SplitId};
use super::stop::Stop;
use super::stream::About;
use crate::snapshot::{Persist, Snapshot};
use crate::{Chore, Network, Result, Step, TaskId};

/// The input of a stage whose steps are `K`.
pub(super) trait Feed<K> {
    const KIND: FeedKind;

    fn pour(&mut self, sink: &mut K) -> Result<Step>;

    /// Saves or restores how far a source has read.
    fn persist(&mut self, _state: &mut Snapshot) -> Result<()> {
        Ok(())
    }

    /// How far a source has read, for people.
    fn places(&self) -> Vec<String> {
        Vec::new()
    }
}

#[derive(PartialEq)]
pub(super) enum FeedKind {
    /// A source that is one split.
    Source,
    /// A source that minds the pace and the idleness of its splits itself.
    Splits,
    /// An earlier stage, which waits only for other tasks.
    Stage,
}

/// The input of a stage that a receiver feeds: what that has done since the last pump.
#[derive(Clone)]
pub(super) struct Pushed(Rc<Cell<Step>>);

impl<K> Feed<K> for Pushed {
    const KIND: FeedKind = FeedKind::Stage;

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
    #[inline(always)]
    pub(super) fn feed<I: Iterator>(
        &mut self,
        inputs: I,
        mut push: impl FnMut(&mut K, I::Item) -> Result<()>,
    ) -> Result<usize> {
        let (Some(mut sink), mut fed) = (self.steps()?, 0) else { return Ok(0) };
        let sink = &mut *sink;
        for input in inputs {
            push(sink, input)?;
            fed += 1;
            if sink.has_fallen_behind() {
                break;
            }
        }
        Ok(fed)
    }

    /// The steps, if they can take a batch.
    #[inline(always)]
    pub(super) fn steps(&mut self) -> Result<Option<RefMut<'_, K>>> {
        let mut sink = self.sink.borrow_mut();
        self.input.0.set(Step::Working);
        if !sink.is_behind() {
            sink.turn()?;
        }
        Ok((!sink.is_behind()).then_some(sink))
    }
}

/// Its stage has the state.
impl<T: ?Sized, K> Persist for Inlet<T, K> {
    fn persist(&mut self, _: &mut Snapshot) -> Result<()> {
        Ok(())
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
        let may_idle = about.is_live && F::KIND != FeedKind::Splits;
        let net = &*self.scope;
        let stage = |(feed, sink)| Stage {
            feed,
            sink,
            net: net.clone(),
            looks: may_idle.then(Looks::default),
            may_become_idle: false,
            has_input_ended: false,
            is_finishing: false,
            stop: self.stop.clone(),
            pause: self.pause.clone(),
            is_settled: Rc::default(),
            records: PhantomData,
        };
        let stages = Vec::from_iter(parts.into_iter().map(stage).map(|stage| Rc::new(RefCell::new(stage))));
        for (task, stage) in self.tasks.clone().local().zip(&stages) {
            self.keep(task, stage);
            let entry = || (Rc::downgrade(&stage.borrow().is_settled), about.node.clone());
            self.saved.iter_mut().for_each(|saved| saved.stages.push(entry()));
        }
        self.spawn(about, stages.into_iter().map(SharedStage))
    }

    /// Has the job wait for `chores`, which the profile counts for the stage of `about`.
    pub(super) fn spawn(
        &mut self,
        about: &About,
        chores: impl IntoIterator<Item = impl Chore + 'r>,
    ) -> Result<()> {
        let label = ("stage", about.node.label(), about.node.location());
        self.scope.spawn_named(label, chores).map(|running| self.stages.push(running))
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
    /// Only if the input is live, and a step gives its records their event times.
    looks: Option<Looks>,
    may_become_idle: bool,
    has_input_ended: bool,
    is_finishing: bool,
    stop: Rc<Stop>,
    pause: Rc<Pause>,
    /// Whether it can be saved, in a pause.
    is_settled: Rc<Cell<bool>>,
    records: PhantomData<fn(&T)>,
}

impl<T: Form + ?Sized, F: Feed<K>, K: Downstream<T>> Persist for Stage<T, F, K> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        if F::KIND != FeedKind::Stage {
            self.has_input_ended = state.echo(self.has_input_ended)?;
        }
        if !self.has_input_ended {
            self.feed.persist(state)?;
        }
        self.sink.borrow_mut().persist(state)
    }

    fn note_gone(&mut self) {
        self.has_input_ended = F::KIND != FeedKind::Stage;
    }
}

/// A stage, as the pump has it. Checkpoints have it too.
struct SharedStage<S>(Rc<RefCell<S>>);

impl<S: Chore> Chore for SharedStage<S> {
    fn step(&mut self) -> Result<Step> {
        self.0.borrow_mut().step()
    }

    fn may_wait_outside(&self) -> bool {
        self.0.borrow().may_wait_outside()
    }
}

impl<T: Form + ?Sized, F, K: Downstream<T>> Stage<T, F, K> {
    /// Says whether the input has now become idle.
    fn watch_silence(&mut self, is_dry: bool) -> Result<bool> {
        let sink = &mut *self.sink.borrow_mut();
        let Some(looks) = self.looks.as_mut().filter(|_| !sink.is_behind()) else { return Ok(false) };
        sink.signal(Signal::Split(SplitId::WHOLE, looks.news(self.net.now(), is_dry)))?;
        let reading = sink.advise(SplitId::WHOLE).reading;
        self.looks.take_if(|_| reading.is_none());
        let may_become_idle = reading.is_some_and(|reading| !reading.is_idle);
        Ok(std::mem::replace(&mut self.may_become_idle, may_become_idle) && !may_become_idle)
    }
}

impl<T: Form + ?Sized, F: Feed<K>, K: Downstream<T>> Chore for Stage<T, F, K> {
    fn step(&mut self) -> Result<Step> {
        let mut sink = self.sink.borrow_mut();
        if self.pause.is_on.get() {
            // The first pause is the one in which the job is opened.
            if self.is_settled.get() || self.pause.count.get() == 0 {
                return Ok(Step::Waiting);
            }
            return sink.settle().map(|is_settled| self.is_settled.set(is_settled)).map(|()| Step::Working);
        }
        // The turn that catches the steps up has emitted enough.
        let was_behind = sink.is_behind();
        sink.turn()?;
        if was_behind || sink.is_behind() {
            return Ok(if sink.is_behind() && sink.awaits_answers() { Step::Waiting } else { Step::Working });
        }
        if self.has_input_ended {
            if !std::mem::replace(&mut self.is_finishing, true) && self.stop.is_under_way() {
                return sink.signal(Signal::Stopped).map(|()| Step::Working);
            }
            return sink.finish();
        }
        let poured = if F::KIND != FeedKind::Stage && self.stop.are_sources_cut() {
            self.stop.note_places(self.feed.places());
            Step::Done
        } else if self.pause.holds_sources.get()
            || F::KIND == FeedKind::Source
                && sink.advise(SplitId::WHOLE).pace == Pace::Wait
                && !sink.has_enough()
        {
            return Ok(Step::Waiting);
        } else {
            self.feed.pour(&mut sink)?
        };
        drop(sink);
        if poured != Step::Done {
            return Ok(if self.watch_silence(poured == Step::Waiting)? { Step::Working } else { poured });
        }
        self.has_input_ended = true;
        if self.net.has_overdrawn() {
            return Ok(Step::Working);
        }
        self.step().map(|step| if step == Step::Done { step } else { Step::Working })
    }

    fn may_wait_outside(&self) -> bool {
        self.may_become_idle
            || self.pause.holds_sources.get()
            || F::KIND != FeedKind::Stage
            || self.sink.borrow().has_timer()
    }
}
