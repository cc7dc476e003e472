//! The second half of a sort: one target sorts the records between two splitters.

use std::rc::Rc;

use super::progress::Progress;
use crate::codec::{Encoded, Raw};
use crate::keyed::local::{Compare, Share, Sorter, Tagged};
use crate::keyed::stage::{Outlet, Stage, tag_of};
use crate::snapshot::{Persist, Snapshot};
use crate::{Budget, Network, Record, Result, Step, TaskId, Tasks};

/// How many records leave between two reports of progress.
const STRIDE: u64 = 1024;

/// Add, then take all out. After that it can be used again.
pub(crate) struct SortedRange<'r> {
    sources: Tasks,
    sorter: Sorter<'r>,
    /// How many records it has, and how many have left since the last report.
    held: u64,
    unreported: u64,
    progress: Progress,
}

impl<'r> SortedRange<'r> {
    pub(crate) fn new(net: &Network, budget: &Budget, sources: &Tasks, order: &Rc<dyn Compare + 'r>) -> Self {
        let (sorter, progress) =
            (Sorter::new(&Share::new(budget), order.clone()), Progress::new(net, "sorting"));
        Self { sources: sources.clone(), sorter, held: 0, unreported: 0, progress }
    }

    pub(crate) fn add<T: Record>(&mut self, source: TaskId, records: Encoded<'_, T>) -> Result<()> {
        let tag = tag_of(&self.sources, source);
        self.held += records.len() as u64;
        records.iter().try_for_each(|record| self.sorter.push(Tagged { tag, record }))
    }

    /// Gives `each` the least record. False if there is none.
    #[inline(always)]
    pub(crate) fn next(&mut self, each: impl FnOnce(&[u8]) -> Result<()>) -> Result<bool> {
        let Some(entry) = self.sorter.peek()? else {
            self.progress.end(std::mem::take(&mut self.unreported));
            return Ok(false);
        };
        each(entry.record)?;
        self.sorter.advance();
        (self.held, self.unreported) = (self.held - 1, self.unreported + 1);
        if self.unreported == STRIDE {
            self.progress.advance(std::mem::take(&mut self.unreported), self.held + STRIDE);
        }
        Ok(true)
    }
}

impl Persist for SortedRange<'_> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.held).and_then(|()| self.sorter.persist(state))
    }
}

impl<T: Record> Stage<T, T> for SortedRange<'_> {
    fn take(&mut self, source: TaskId, records: Encoded<'_, T>, _: &mut Outlet<T>) -> Result<usize> {
        self.add(source, records).map(|()| records.len())
    }

    fn give(&mut self, out: &mut Outlet<T>) -> Result<Step> {
        while out.has_room() {
            if !self.next(|record| out.send(Raw(record)))? {
                return Ok(Step::Done);
            }
        }
        Ok(Step::Working)
    }
}
