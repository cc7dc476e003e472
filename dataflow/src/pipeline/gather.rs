//! Bringing all records to the first task, in the order of their tasks.

use std::collections::BTreeMap;

use super::downstream::{Downstream, push_encoded};
use super::held::{HoldRecords, Holding};
use super::job::Run;
use super::{Flow, Sendable, Stream};
use crate::codec::{Encoded, field};
use crate::keyed::tag_of;
use crate::snapshot::{Persist, Snapshot};
use crate::{Budget, Gather, Record, Result, SpillQueue, TaskId, Tasks};

impl<'r, T: Sendable + ?Sized, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Brings all records to the first task once the stream has ended: the first task's, then the
    /// second's, and so on. So a sorted stream stays sorted.
    #[track_caller]
    pub fn gather(self) -> Stream<'r, T, impl Flow<'r, T>> {
        self.held_exchange("gather", |run: &mut Run<'r>, about| {
            let (budget, tasks) = (about.spec("gather").budget(&run.scope), run.tasks.clone());
            let gather = Gather::between(&run.scope, &run.tasks, run.tasks.as_slice()[0])?.streaming();
            Ok((gather, move || BySource {
                budget: budget.clone(),
                tasks: tasks.clone(),
                queues: BTreeMap::new(),
            }))
        })
    }
}

struct BySource {
    budget: Budget,
    tasks: Tasks,
    /// By the positions of the tasks.
    queues: BTreeMap<u32, SpillQueue>,
}

impl BySource {
    fn queue(&mut self, position: u32) -> &mut SpillQueue {
        self.queues.entry(position).or_insert_with(|| SpillQueue::new(&self.budget))
    }
}

impl<T: Record> HoldRecords<T> for BySource {
    fn hold(&mut self, source: TaskId, records: Encoded<'_, T>) -> Result<()> {
        self.queue(tag_of(&self.tasks, source)).push_encoded(records)
    }
}

impl<T: Sendable + ?Sized> Holding<T> for BySource {
    fn give(&mut self, sink: &mut impl Downstream<T>) -> Result<bool> {
        let Some(mut first) = self.queues.first_entry() else { return Ok(false) };
        let block = first.get_mut().front()?;
        let mut rest = block;
        while !rest.is_empty() && !sink.is_behind() {
            push_encoded::<T>(sink, field::take::<T::Owned>(&mut rest)?)?;
        }
        let size = block.len() - rest.len();
        first.get_mut().consume(size)?;
        if first.get().is_empty() {
            first.remove();
        }
        Ok(true)
    }

    const PER_TURN: usize = 1;
}

impl Persist for BySource {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let positions = state.echo(Vec::from_iter(self.queues.keys().copied()))?;
        positions.into_iter().try_for_each(|position| state.queue(self.queue(position)))
    }
}
