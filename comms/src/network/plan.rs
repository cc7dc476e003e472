//! Which task runs on which rank.

use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use crate::engine::Group;
use crate::error::error;
use crate::ids::in_ranges;
use crate::{Rank, Result, TaskId};

/// The most tasks that a plan may have.
const MAX_TASKS: usize = 1 << 24;

/// Tasks `0..n`, each placed on a rank. It is also the [`Tasks`] of them all.
///
/// [`Network::plan`](crate::Network::plan) and its siblings build one.
#[derive(Clone, Debug)]
pub struct TaskPlan(Tasks);

impl TaskPlan {
    pub(crate) fn new(tasks: usize, group: &Group, mut place: impl FnMut(TaskId) -> Rank) -> Result<Self> {
        let ranks = group.len();
        if !(1..=MAX_TASKS).contains(&tasks) {
            return Err(error!(Usage, "a plan has 1 to {MAX_TASKS} tasks, not {tasks}"));
        }
        let checked = |task| match place(task) {
            rank if rank.index() < ranks => Ok(rank),
            rank => {
                Err(error!(Usage, "task {task} is placed on rank {rank}, but the last rank is {}", ranks - 1))
            }
        };
        let ids = (0..tasks).map(TaskId::new);
        let placement = ids.clone().map(checked).collect::<Result<_>>()?;
        Ok(Self(Tasks {
            placement,
            ids: ids.collect(),
            by_id: (0..tasks as u32).collect(),
            here: group.here,
            group: group.id,
        }))
    }

    /// Task 0.
    pub fn first(&self) -> TaskId {
        TaskId(0)
    }
}

impl Deref for TaskPlan {
    type Target = Tasks;

    fn deref(&self) -> &Tasks {
        &self.0
    }
}

impl AsRef<Tasks> for TaskPlan {
    fn as_ref(&self) -> &Tasks {
        self
    }
}

impl AsRef<Self> for Tasks {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// Some tasks of a plan, in an order. A task's place in that order is its *position*.
///
/// Cloning is cheap.
#[derive(Clone)]
pub struct Tasks {
    /// The rank of every task of the plan.
    placement: Rc<[Rank]>,
    ids: Rc<[TaskId]>,
    /// Positions, sorted by the task at them.
    by_id: Rc<[u32]>,
    here: Rank,
    /// The group that the ranks are numbered in.
    pub(super) group: u64,
}

impl Tasks {
    fn with_ids(&self, ids: Rc<[TaskId]>) -> Self {
        let mut by_id: Vec<u32> = (0..ids.len() as u32).collect();
        by_id.sort_by_key(|&position| ids[position as usize]);
        Self { placement: self.placement.clone(), ids, by_id: by_id.into(), ..*self }
    }

    /// How many tasks there are.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// The tasks, by position.
    pub fn as_slice(&self) -> &[TaskId] {
        &self.ids
    }

    /// The tasks, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = TaskId> + ExactSizeIterator + Clone {
        self.ids.iter().copied()
    }

    /// The tasks that run on this rank, in order.
    pub fn local(&self) -> impl Iterator<Item = TaskId> + Clone {
        self.iter().filter(|&task| self.is_local(task))
    }

    /// Whether `task` runs on this rank.
    pub fn is_local(&self, task: TaskId) -> bool {
        self.placement.get(task.index()) == Some(&self.here)
    }

    /// The rank of any task of the plan.
    ///
    /// # Panics
    /// If the plan has no such task.
    pub fn rank_of(&self, task: TaskId) -> Rank {
        self.placement[task.index()]
    }

    /// The position of `task`, if it is one of these.
    pub fn position(&self, task: TaskId) -> Option<usize> {
        let found = self.by_id.binary_search_by_key(&task, |&at| self.ids[at as usize]).ok()?;
        Some(self.by_id[found] as usize)
    }

    /// The first `count` tasks, and the rest.
    ///
    /// # Panics
    /// If there are fewer than `count`.
    #[track_caller]
    pub fn split_at(&self, count: usize) -> (Self, Self) {
        assert!(count <= self.len(), "cannot split {} tasks at {count}", self.len());
        let (first, rest) = self.ids.split_at(count);
        (self.with_ids(first.into()), self.with_ids(rest.into()))
    }

    /// The tasks for which `keep` is true.
    pub fn filter(&self, mut keep: impl FnMut(TaskId) -> bool) -> Self {
        self.with_ids(self.iter().filter(|&task| keep(task)).collect())
    }

    /// Any tasks of the same plan, in the order given.
    ///
    /// # Errors
    /// If a task is not in the plan, or is given twice.
    pub fn select(&self, tasks: impl IntoIterator<Item = TaskId>) -> Result<Self> {
        let chosen = self.with_ids(tasks.into_iter().collect());
        let mut previous = None;
        for task in chosen.by_id.iter().map(|&at| chosen.ids[at as usize]) {
            if task.index() >= self.placement.len() {
                let count = self.placement.len();
                return Err(error!(Usage, "task {task} is not in this plan of {count} tasks"));
            }
            if previous.replace(task) == Some(task) {
                return Err(error!(Usage, "task {task} is selected twice"));
            }
        }
        Ok(chosen)
    }

    /// The ranks that run at least one of these tasks, in rising order.
    pub fn ranks(&self) -> Vec<Rank> {
        let mut ranks: Vec<Rank> = self.iter().map(|task| self.rank_of(task)).collect();
        ranks.sort_unstable();
        ranks.dedup();
        ranks
    }
}

/// Equal tasks are on the same ranks of the same group.
impl PartialEq for Tasks {
    fn eq(&self, other: &Self) -> bool {
        let placed = |tasks: &Self, task| (task, tasks.rank_of(task));
        let is_clone = Rc::ptr_eq(&self.ids, &other.ids);
        is_clone
            || self.group == other.group
                && self.iter().map(|task| placed(self, task)).eq(other.iter().map(|task| placed(other, task)))
    }
}

impl fmt::Debug for Tasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl fmt::Display for Tasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tasks = in_ranges(self.iter().map(|task| task.0));
        let ranks = in_ranges(self.ranks().into_iter().map(|rank| rank.0));
        write!(f, "tasks {tasks} on ranks {ranks}")
    }
}
