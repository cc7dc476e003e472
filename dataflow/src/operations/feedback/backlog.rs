//! What a task has fed back and not yet sent.
//!
//! A receiver that sent on its own edge would be paused until that edge had room, which it alone
//! can make. So it only writes here, and a chore sends.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::codec::{Raw, field};
use crate::edge::EdgeSender;
use crate::{Budget, Network, Record, Result, SpillQueue, Step, TaskId};

pub(super) struct Backlog<T> {
    net: Network,
    task: TaskId,
    edge: EdgeSender<T>,
    /// Blocks of fields: a lane, a record, a lane, a record.
    blocks: RefCell<SpillQueue>,
    has_chore: Cell<bool>,
}

impl<T: Record> Backlog<T> {
    pub(super) fn new(net: &Network, budget: &Budget, task: TaskId, edge: &EdgeSender<T>) -> Rc<Self> {
        let blocks = RefCell::new(SpillQueue::new(budget));
        Rc::new(Self { net: net.clone(), task, edge: edge.clone(), blocks, has_chore: Cell::new(false) })
    }

    pub(super) fn push(self: &Rc<Self>, block: &[u8]) -> Result<()> {
        self.blocks.borrow_mut().push(&[block])?;
        if !self.has_chore.replace(true) {
            let backlog = self.clone();
            self.net.spawn(move || backlog.send_block());
        }
        Ok(())
    }

    fn send_block(&self) -> Result<Step> {
        let Some(block) = self.blocks.borrow_mut().pop()? else {
            self.has_chore.set(false);
            return Ok(Step::Done);
        };
        let mut rest = &block[..];
        while !rest.is_empty() {
            let lane = field::read::<usize>(&mut rest)?;
            self.edge.send(self.task, lane, Raw(field::take::<T>(&mut rest)?))?;
        }
        Ok(Step::Working)
    }
}
