//! Work that the pump does although nothing has arrived for it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::Engine;
use crate::Result;
use crate::flow::{Debts, Dispatcher, Label, Step};

/// Code that every pump calls until it is done. It runs as a receiver does: it must not wait, and
/// it is not called while it has overdrawn an edge.
pub trait Chore {
    /// Does a little. It returns [`Step::Working`] from a call that sent anything.
    ///
    /// # Errors
    /// An error fails the job.
    fn step(&mut self) -> Result<Step>;

    /// Whether, when it is [`Step::Waiting`], that may be for something outside the job, such as a
    /// timer or another thread. If so, it is never called a deadlock.
    fn may_wait_outside(&self) -> bool {
        false
    }
}

impl<F: FnMut() -> Result<Step>> Chore for F {
    fn step(&mut self) -> Result<Step> {
        self()
    }
}

pub(crate) struct OpenChore {
    pub(crate) label: Rc<Label>,
    /// `None` once it is done.
    pub(crate) work: RefCell<Option<(Box<dyn Chore>, Debts)>>,
}

impl OpenChore {
    pub(crate) fn is_done(&self) -> bool {
        self.work.try_borrow().is_ok_and(|work| work.is_none())
    }
}

#[derive(Default)]
pub(super) struct Chores {
    open: VecDeque<Rc<OpenChore>>,
    /// Whether any may have work even if nothing arrives.
    pub(super) are_busy: bool,
}

impl Engine {
    /// A chore that `is_busy` may have work before anything has arrived.
    pub(crate) fn add_chore(&self, label: Rc<Label>, chore: Box<dyn Chore>, is_busy: bool) -> Rc<OpenChore> {
        let open = Rc::new(OpenChore { label, work: RefCell::new(Some((chore, Debts::default()))) });
        // After the job has stopped nothing would drop it, and it may hold the engine.
        if self.check_running().is_ok() {
            let chores = &mut *self.chores.borrow_mut();
            chores.open.push_back(open.clone());
            chores.are_busy |= is_busy;
        }
        open
    }

    pub(super) fn advance_chores(&self) -> Result<()> {
        let listed = {
            let chores = &mut *self.chores.borrow_mut();
            chores.are_busy = false;
            // So that none hogs an edge downstream.
            if chores.open.len() > 1 {
                chores.open.rotate_left(1);
            }
            chores.open.len()
        };
        for _ in 0..listed {
            let Some(open) = self.chores.borrow_mut().open.pop_front() else { break };
            let step = self.step_chore(&open)?;
            if step != Step::Waiting {
                self.note_work();
                self.chores.borrow_mut().are_busy = true;
            }
            if step == Step::Done {
                open.label.counters.edit().ended_at = self.age();
                open.work.take();
            } else {
                self.chores.borrow_mut().open.push_back(open);
            }
        }
        Ok(())
    }

    fn step_chore(&self, open: &OpenChore) -> Result<Step> {
        let Some((chore, debts)) = &mut *open.work.borrow_mut() else { return Ok(Step::Done) };
        if debts.are_open() {
            return Ok(Step::Waiting);
        }
        let step = self.call(&open.label, debts, || chore.step())?;
        if step == Step::Waiting && chore.may_wait_outside() {
            self.note_outside_wait();
        }
        Ok(step)
    }

    pub(super) fn close_chores(&self) {
        self.chores.take().open.into_iter().for_each(|open| drop(open.work.take()));
    }
}
