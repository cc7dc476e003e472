//! Records that wait for the watermark: a priority queue that goes on past the budget, on disk.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::codec::{Encoded, field};
use crate::{Budget, RecordQueue, Reservation, Result};

/// A time, and an encoded record. Equal times are ordered by their bytes, so on every run alike.
type Entry = (u64, Vec<u8>);

/// What an entry costs beside its bytes: its place in a heap that doubles, and the allocator's header.
const ENTRY_OVERHEAD: usize = 2 * size_of::<Entry>() + 16;
/// A run keeps one block in memory while it is read.
const BLOCK: usize = 2048;
/// With this many runs, the shorter half are merged.
const MOST_RUNS: usize = 32;

pub(super) struct TimeQueue {
    heap: BinaryHeap<Reverse<Entry>>,
    runs: Vec<SortedRun>,
    memory: Reservation,
    budget: Budget,
}

struct SortedRun {
    head: Entry,
    rest: RecordQueue<Entry>,
}

impl TimeQueue {
    pub(super) fn new(budget: &Budget) -> Self {
        Self { heap: BinaryHeap::new(), runs: Vec::new(), memory: budget.reserve(), budget: budget.clone() }
    }

    pub(super) fn push(&mut self, time: u64, record: Vec<u8>) -> Result<()> {
        let cost = record.len() + ENTRY_OVERHEAD;
        if self.memory.available() < cost && self.memory.bytes() >= 4 * BLOCK {
            self.spill()?;
        }
        self.memory.grow(cost);
        self.heap.push(Reverse((time, record)));
        Ok(())
    }

    pub(super) fn first_time(&self) -> Option<u64> {
        self.runs.iter().map(|run| run.head.0).chain(self.heap.peek().map(|entry| entry.0.0)).min()
    }

    /// Takes out the first entry, if `is_due` says so of its time.
    pub(super) fn pop_if(&mut self, is_due: impl FnOnce(u64) -> bool) -> Result<Option<Entry>> {
        if !self.first_time().is_some_and(is_due) {
            return Ok(None);
        }
        if self.heap.peek().is_none_or(|first| self.runs.iter().any(|run| run.head < first.0)) {
            return pop_least(&mut self.runs);
        }
        let entry = self.heap.pop().map(|entry| entry.0);
        if self.heap.capacity() > 64 + 4 * self.heap.len() {
            self.heap.shrink_to(2 * self.heap.len());
        }
        Ok(entry.inspect(|entry| self.memory.shrink(entry.1.len() + ENTRY_OVERHEAD)))
    }

    fn spill(&mut self) -> Result<()> {
        let mut sorted = std::mem::take(&mut self.heap).into_vec();
        sorted.sort_unstable();
        self.add_run(|| Ok(sorted.pop().map(|entry| entry.0)))?;
        self.memory.shrink(usize::MAX);
        if self.runs.len() >= MOST_RUNS {
            self.runs.sort_by_key(|run| Reverse(run.rest.len()));
            let mut shorter = self.runs.split_off(MOST_RUNS / 2);
            self.add_run(|| pop_least(&mut shorter))?;
        }
        Ok(())
    }

    fn add_run(&mut self, mut next: impl FnMut() -> Result<Option<Entry>>) -> Result<()> {
        let Some(head) = next()? else { return Ok(()) };
        // In memory, the runs would take the room of the windows that they wait for.
        let (mut rest, mut block) = (RecordQueue::on_disk(&self.budget), Vec::new());
        while let Some(entry) = next()? {
            field::append::<Entry>(&entry, &mut block)?;
            if block.len() >= BLOCK {
                rest.push_encoded(Encoded::new(&block)?)?;
                block.clear();
            }
        }
        rest.push_encoded(Encoded::new(&block)?)?;
        self.runs.push(SortedRun { head, rest });
        Ok(())
    }
}

fn pop_least(runs: &mut Vec<SortedRun>) -> Result<Option<Entry>> {
    let Some(least) = (0..runs.len()).min_by_key(|&run| &runs[run].head) else { return Ok(None) };
    Ok(Some(match runs[least].rest.pop()? {
        Some(next) => std::mem::replace(&mut runs[least].head, next),
        None => runs.swap_remove(least).head,
    }))
}
