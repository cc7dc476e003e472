//! What a task has fed back and not yet sent.
//!
//! A receiver that sent on its own edge would be paused until that edge had room, which it alone
//! can make. So it only writes here, and a chore sends.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::codec::{Item, Raw, field};
use crate::edge::EdgeSender;
use crate::{Budget, Network, Record, Result, SpillQueue, Step, TaskId};

pub(super) struct Backlog<T> {
    net: Network,
    task: TaskId,
    edge: EdgeSender<T>,
    /// Each entry is two fields: a record and its lane.
    pub(super) queue: RefCell<SpillQueue>,
    has_chore: Cell<bool>,
}

#[inline]
pub(super) fn push<T: Record>(queue: &mut SpillQueue, lane: usize, record: &Item<T>) -> Result<()> {
    queue.push(field::size::<T>(record)? + size_of::<usize>(), |block| {
        field::append::<T>(record, block).and_then(|()| field::append::<usize>(&lane, block))
    })
}

impl<T: Record> Backlog<T> {
    pub(super) fn new(net: &Network, budget: &Budget, task: TaskId, edge: &EdgeSender<T>) -> Rc<Self> {
        let queue = RefCell::new(SpillQueue::new(budget));
        Rc::new(Self { net: net.clone(), task, edge: edge.clone(), queue, has_chore: Cell::new(false) })
    }

    /// Has the pump send what has been pushed.
    pub(super) fn send_soon(self: &Rc<Self>) {
        if !self.queue.borrow().is_empty() && !self.has_chore.replace(true) {
            let backlog = self.clone();
            self.net.spawn(move || backlog.send_block());
        }
    }

    fn send_block(&self) -> Result<Step> {
        let queue = &mut *self.queue.borrow_mut();
        let mut rest = queue.front()?;
        let size = rest.len();
        while !rest.is_empty() {
            let record = field::take::<T>(&mut rest)?;
            self.edge.send(self.task, field::read::<usize>(&mut rest)?, Raw(record))?;
        }
        self.has_chore.set(size > 0);
        queue.consume(size).map(|()| if size > 0 { Step::Working } else { Step::Done })
    }
}
