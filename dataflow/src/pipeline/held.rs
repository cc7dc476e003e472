//! The steps that hold all of their input, and give their results once it has ended.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::Form;
use super::downstream::{Downstream, RECORDS_PER_TURN};
use super::job::Run;
use super::stage::{Feed, FeedKind};
use super::stream::About;
use crate::{Result, Step};

/// One task's part of such a step, which gives `U`.
pub(super) trait Holding<U: Form + ?Sized> {
    /// Does a little, which may give `sink` a record. False at the end.
    fn give(&mut self, sink: &mut impl Downstream<U>) -> Result<bool>;
}

pub(super) struct Held<H> {
    pub(super) step: H,
    pub(super) has_input_ended: bool,
}

pub(super) type Shared<H> = Rc<RefCell<Held<H>>>;

struct Release<H, U: ?Sized>(Shared<H>, PhantomData<fn(&U)>);

impl<U: Form + ?Sized, H: Holding<U>, K: Downstream<U>> Feed<K> for Release<H, U> {
    const KIND: FeedKind = FeedKind::Stage;

    fn pour(&mut self, sink: &mut K) -> Result<Step> {
        let Held { step, has_input_ended: true } = &mut *self.0.borrow_mut() else {
            return Ok(Step::Waiting);
        };
        for _ in 0..RECORDS_PER_TURN {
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
        let feeds = steps.iter().map(|step| Release::<H, U>(step.clone(), PhantomData));
        let parts = feeds.zip(sinks.into_iter().map(|sink| Rc::new(RefCell::new(sink))));
        self.start::<U, _, _>(about, parts.collect()).map(|()| steps)
    }
}
