//! In a plan with one task on each rank, a task has its rank's number.

use crate::{Rank, TaskId};

#[inline]
pub(crate) fn task_of(rank: Rank) -> TaskId {
    TaskId::new(rank.index())
}

#[inline]
pub(crate) fn rank_of(task: TaskId) -> Rank {
    Rank::new(task.index())
}
