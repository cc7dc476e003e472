//! The steps that hold all of their input, and give their results once it has ended.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::Form;
use super::downstream::{Downstream, RECORDS_PER_TURN};
use super::job::Run;
use super::stage::{Feed, FeedKind};
use super::stream::About;
use crate::codec::Encoded;
use crate::snapshot::{Persist, Snapshot};
use crate::{Receiver, Record, Result, Step, TaskId};

/// One task's part of such a step, which gives `U`.
pub(super) trait Holding<U: Form + ?Sized>: Persist {
    /// How often a turn may call [`give`](Self::give).
    const PER_TURN: usize = RECORDS_PER_TURN;

    /// Does a little, which may give `sink` a record. False at the end.
    fn give(&mut self, sink: &mut impl Downstream<U>) -> Result<bool>;
}

pub(super) struct Held<H> {
    pub(super) step: H,
    pub(super) has_input_ended: bool,
}

impl<H: Persist> Persist for Held<H> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.step.persist(state)
    }
}

/// The part of such a step that takes records as they arrive.
pub(super) trait HoldRecords<T> {
    fn hold(&mut self, source: TaskId, records: Encoded<'_, T>) -> Result<()>;
}

/// The receiver of such a step. Its input ends when this is dropped.
pub(super) struct Holds<H>(pub(super) Shared<H>);

impl<T: Record, H: HoldRecords<T>> Receiver<T> for Holds<H> {
    type Output = ();

    fn receive_encoded(&mut self, source: TaskId, records: Encoded<'_, T>) -> Result<usize> {
        self.0.borrow_mut().step.hold(source, records).map(|()| records.len())
    }

    fn into_output(self) {}

    fn may_wait_outside(&self) -> bool {
        false
    }
}

impl<H> Drop for Holds<H> {
    fn drop(&mut self) {
        self.0.borrow_mut().has_input_ended = true;
    }
}

pub(super) type Shared<H> = Rc<RefCell<Held<H>>>;

struct Release<H, U: ?Sized>(Shared<H>, PhantomData<fn(&U)>);

impl<U: Form + ?Sized, H: Holding<U>, K: Downstream<U>> Feed<K> for Release<H, U> {
    const KIND: FeedKind = FeedKind::Stage;

    fn pour(&mut self, sink: &mut K) -> Result<Step> {
        let Held { step, has_input_ended: true } = &mut *self.0.borrow_mut() else {
            return Ok(Step::Waiting);
        };
        for _ in 0..H::PER_TURN {
            if !step.give(sink)? {
                return Ok(Step::Done);
            }
            if sink.is_behind() {
                break;
            }
        }
        Ok(Step::Working)
    }
}

impl<'r> Run<'r> {
    /// Starts the stage that a holding step feeds, and gives that step on each local task.
    pub(super) fn hold<U: Form + ?Sized + 'r, H: Holding<U> + 'r, K: Downstream<U> + 'r>(
        &mut self,
        about: &About,
        sinks: Vec<K>,
        mut make: impl FnMut() -> H,
    ) -> Result<Vec<Shared<H>>> {
        let new = |_| Rc::new(RefCell::new(Held { step: make(), has_input_ended: false }));
        let steps = Vec::from_iter((0..sinks.len()).map(new));
        self.tasks.clone().local().zip(&steps).for_each(|(task, step)| self.keep(task, step));
        let feeds = steps.iter().map(|step| Release::<H, U>(step.clone(), PhantomData));
        let parts = feeds.zip(sinks.into_iter().map(|sink| Rc::new(RefCell::new(sink))));
        self.start::<U, _, _>(about, parts.collect()).map(|()| steps)
    }
}
