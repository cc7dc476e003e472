//! What a cached stream holds: its records, and what it keeps for its joins.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::codec::Encoded;
use crate::keyed::join::{Index, IndexBuilder};
use crate::keyed::local::Share;
use crate::pipeline::Pipeline;
use crate::{Budget, Record, Reservation, Result, SpillQueue, TaskId};

pub(super) struct Contents {
    pub(super) pipeline: Pipeline,
    pub(super) budget: Budget,
    pub(super) is_by_key: bool,
    pub(super) by_task: BTreeMap<TaskId, Records>,
    pub(super) kept: Kept,
    pub(super) _memory: Rc<RefCell<Reservation>>,
}

pub(super) struct Records {
    pub(super) queue: SpillQueue,
    /// How many there are, and their bytes.
    pub(super) size: [usize; 2],
}

/// All ranks run the same jobs, so they agree on all but the indexes.
#[derive(Default)]
pub(super) struct Kept {
    /// Whether a job that has run has joined it, and found it too large to broadcast or not asked.
    pub(super) is_worth_an_index: Cell<bool>,
    /// The same pairs on the tasks of their keys, if they are not there.
    pub(super) by_key: OnceCell<Rc<Contents>>,
    indexes: RefCell<BTreeMap<TaskId, Rc<Index>>>,
}

impl Contents {
    /// The index of each local task, if all fit in memory.
    pub(super) fn indexes<K: Record, V: Record>(&self) -> Result<Option<Vec<Rc<Index>>>> {
        let indexes = &mut *self.kept.indexes.borrow_mut();
        if indexes.is_empty() {
            let share = Share::new(&self.budget);
            let total = [0, 1].map(|which| self.by_task.values().map(|own| own.size[which]).sum());
            if !IndexBuilder::fits(&share, total) {
                return Ok(None);
            }
            for (&task, own) in &self.by_task {
                let mut index = IndexBuilder::new(&share, own.size);
                for block in own.queue.blocks() {
                    Encoded::<(K, V)>::new(&block?)?.iter().try_for_each(|pair| index.push::<K>(pair))?;
                }
                indexes.insert(task, index.finish::<K>());
            }
        }
        Ok(Some(self.pipeline.tasks().local().map(|task| indexes[&task].clone()).collect()))
    }
}
