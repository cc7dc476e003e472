//! What a cached stream holds: its records, and what it keeps for its joins.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::codec::Encoded;
use crate::keyed::join::{Index, IndexBuilder};
use crate::keyed::local::Share;
use crate::pipeline::Pipeline;
use crate::pipeline::cached_records::CachedRecords;
use crate::pipeline::checkpoint::OutputId;
use crate::{Record, Result, TaskId};

pub(super) struct Contents {
    pub(super) pipeline: Pipeline,
    pub(super) is_by_key: bool,
    /// Its name in checkpoints, if there are any.
    pub(super) id: Option<OutputId>,
    pub(super) records: Rc<CachedRecords>,
    pub(super) kept: Kept,
}

/// All ranks run the same jobs, so they agree on all but the indexes.
#[derive(Default)]
pub(super) struct Kept {
    pub(super) plan: Cell<Plan>,
    /// The same pairs on the tasks of their keys, if they are not there.
    pub(super) by_key: OnceCell<Rc<Contents>>,
    indexes: RefCell<BTreeMap<TaskId, Rc<Index>>>,
}

/// What its next join does.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Plan {
    /// It reads the records, as of any stream.
    #[default]
    Read,
    Index,
    /// The same as `Read`, for good: it is small enough to broadcast, or too large to index.
    NeverIndex,
}

impl Contents {
    /// The memory for this rank's indexes, if there is enough.
    pub(super) fn room_for_indexes(&self) -> Option<Share> {
        let share = Share::of(&self.records.budget, self.records.budget.reserve_to_keep());
        let total =
            [0, 1].map(|which| self.records.by_task.borrow().values().map(|own| own.size[which]).sum());
        IndexBuilder::fits(&share, total).then_some(share)
    }

    /// The index of each local task, if all fit in memory.
    pub(super) fn indexes<K: Record, V: Record>(&self) -> Result<Option<Vec<Rc<Index>>>> {
        let indexes = &mut *self.kept.indexes.borrow_mut();
        if indexes.is_empty() {
            let Some(share) = self.room_for_indexes() else { return Ok(None) };
            for (&task, own) in &*self.records.by_task.borrow() {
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
