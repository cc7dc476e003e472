//! What a task has fed back and not yet sent.
//!
//! A receiver that sent on its own edge would be paused until that edge had room, which it alone
//! can make. So it only writes here, and a chore sends.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::entrance::InFlight;
use crate::codec::{Item, Raw, field};
use crate::edge::EdgeSender;
use crate::{Budget, Network, Record, Result, SpillQueue, Step, TaskId};

pub(super) struct Backlog<T> {
    net: Network,
    task: TaskId,
    edge: EdgeSender<T>,
    /// Each entry is two fields: a record and its lane.
    pub(super) queue: RefCell<SpillQueue>,
    tally: Rc<InFlight>,
    has_chore: Cell<bool>,
}

/// Returns the bytes of the entry. A lane that does not exist stays one that does not.
#[inline(always)]
pub(super) fn push<T: Record>(queue: &mut SpillQueue, lane: usize, record: &Item<T>) -> Result<usize> {
    let (size, lane) =
        (field::size::<T>(record)? + size_of::<u32>(), u32::try_from(lane).unwrap_or(u32::MAX));
    queue.push(size, |block| {
        field::append::<T>(record, block).and_then(|()| field::append::<u32>(&lane, block))
    })?;
    Ok(size)
}

impl<T: Record> Backlog<T> {
    pub(super) fn new(
        net: &Network,
        budget: &Budget,
        (task, edge): (TaskId, &EdgeSender<T>),
        tally: &Rc<InFlight>,
    ) -> Rc<Self> {
        let queue = RefCell::new(SpillQueue::new(budget));
        Rc::new(Self {
            net: net.clone(),
            task,
            edge: edge.clone(),
            queue,
            tally: tally.clone(),
            has_chore: Cell::new(false),
        })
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
            self.edge.send(self.task, field::read::<u32>(&mut rest)? as usize, Raw(record))?;
        }
        self.tally.backlog.update(|bytes| bytes - size);
        self.has_chore.set(size > 0);
        queue.consume(size).map(|()| if size > 0 { Step::Working } else { Step::Done })
    }
}
