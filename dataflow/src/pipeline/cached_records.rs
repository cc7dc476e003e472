//! The records of a cached stream on one rank.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::codec::{Encoded, field};
use crate::snapshot::{Persist, Snapshot};
use crate::{Budget, Record, Reservation, Result, SpillQueue, TaskId};

pub(super) struct CachedRecords {
    pub(super) by_task: RefCell<BTreeMap<TaskId, Records>>,
    pub(super) budget: Budget,
    /// `None` if all stay on disk.
    memory: Option<Rc<RefCell<Reservation>>>,
    block: usize,
}

pub(super) struct Records {
    pub(super) queue: SpillQueue,
    /// How many there are, and their bytes.
    pub(super) size: [usize; 2],
}

impl Records {
    #[inline]
    pub(super) fn push_encoded<T: Record>(&mut self, record: &[u8]) -> Result<()> {
        self.size = [self.size[0] + 1, self.size[1] + field::framed_size::<T>(record.len())];
        self.queue.push_encoded(Encoded::<T>::one(record))
    }
}

impl Persist for Records {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.size).and_then(|()| state.queue(&mut self.queue))
    }
}

impl CachedRecords {
    /// For so many tasks, which have none yet.
    pub(super) fn new(budget: &Budget, tasks: usize) -> Rc<Self> {
        let memory = Rc::new(RefCell::new(budget.reserve_to_keep()));
        let block = (memory.borrow().available() / 16 / tasks.max(1)).clamp(1 << 10, 64 << 10);
        memory.borrow_mut().grow(tasks * 2 * block);
        Rc::new(Self { by_task: RefCell::default(), budget: budget.clone(), memory: Some(memory), block })
    }

    /// The same for records that are only read once more, if at all.
    pub(super) fn on_disk(budget: &Budget, tasks: usize) -> Rc<Self> {
        let block = (budget.total() / 256 / tasks.max(1)).clamp(1 << 10, 64 << 10);
        Rc::new(Self { by_task: RefCell::default(), budget: budget.clone(), memory: None, block })
    }

    /// An empty part for one task.
    pub(super) fn part(&self) -> Records {
        Records { queue: SpillQueue::within(&self.budget, self.memory.clone(), self.block), size: [0; 2] }
    }

    pub(super) fn has(&self, task: TaskId) -> bool {
        self.by_task.borrow().contains_key(&task)
    }

    pub(super) fn persist(&self, task: TaskId, state: &mut Snapshot) -> Result<()> {
        self.by_task.borrow_mut().entry(task).or_insert_with(|| self.part()).persist(state)
    }

    /// Reads what has been restored into memory, as far as the budget allows.
    pub(super) fn fetch(&self) -> Result<()> {
        self.by_task.borrow_mut().values_mut().try_for_each(|own| own.queue.fetch())
    }
}
