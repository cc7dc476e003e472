//! The receiver behind `fold`, `for_each` and `collect`.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use crate::{Batch, Receiver, Record, Result, TaskId};

type StepFn<'r, T, S> = dyn FnMut(&mut S, Batch<'_, T>) -> Result<()> + 'r;

/// A target's state `S`, which it dereferences to, and the function that the local targets share.
pub struct Fold<'r, T: Record, S> {
    state: S,
    step: Rc<RefCell<StepFn<'r, T, S>>>,
}

impl<'r, T: Record, S> Fold<'r, T, S> {
    pub(crate) fn maker(
        mut start: impl FnMut(TaskId) -> Result<S>,
        step: impl FnMut(&mut S, Batch<'_, T>) -> Result<()> + 'r,
    ) -> impl FnMut(TaskId) -> Result<Self> {
        let step: Rc<RefCell<StepFn<'r, T, S>>> = Rc::new(RefCell::new(step));
        move |task| Ok(Self { state: start(task)?, step: step.clone() })
    }
}

impl<T: Record, S> Receiver<T> for Fold<'_, T, S> {
    type Output = S;

    fn receive(&mut self, _source: TaskId, batch: Batch<'_, T>) -> Result<usize> {
        let count = batch.len();
        self.step.borrow_mut()(&mut self.state, batch).map(|()| count)
    }

    fn into_output(self) -> S {
        self.state
    }
}

impl<T: Record, S> Deref for Fold<'_, T, S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.state
    }
}

impl<T: Record, S> DerefMut for Fold<'_, T, S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.state
    }
}
