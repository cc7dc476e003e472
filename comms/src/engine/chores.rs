//! Work that the pump does for an operation although nothing has arrived for it.

use std::rc::Rc;

use super::Engine;
use crate::Result;
use crate::edge::{Outbox, Step};
use crate::statistics::Activity;

pub(super) struct Chore {
    work: Box<dyn FnMut() -> Result<Step>>,
    debts: Vec<Rc<Outbox>>,
}

impl Engine {
    pub(crate) fn add_chore(&self, work: Box<dyn FnMut() -> Result<Step>>) {
        // After the job has stopped nothing would drop it, and it may hold the engine.
        if self.check_running().is_ok() {
            self.chores.borrow_mut().push_back(Chore { work, debts: Vec::new() });
        }
    }

    pub(super) fn advance_chores(&self) -> Result<()> {
        let listed = self.chores.borrow().len();
        for _ in 0..listed {
            let Some(mut chore) = self.chores.borrow_mut().pop_front() else { break };
            chore.debts.retain(|outbox| outbox.is_overdrawn());
            let _timing = self.timing(Activity::Receiver, None);
            let step = if chore.debts.is_empty() { (chore.work)()? } else { Step::Waiting };
            chore.debts.append(&mut self.overdrawn.borrow_mut());
            if step != Step::Waiting {
                self.note_work();
            }
            if step != Step::Done {
                self.chores.borrow_mut().push_back(chore);
            }
        }
        Ok(())
    }
}
