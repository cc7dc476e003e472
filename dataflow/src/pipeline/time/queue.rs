//! Records that wait for the watermark: a priority queue that goes on past the budget, on disk.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use xxhash_rust::xxh3::xxh3_64;

use crate::{Budget, Bytes, RecordQueue, Reservation, Result, SpillQueue};

/// A time, and the start of an encoded record. Equal times are ordered by those bytes, so on every
/// run alike. A long record's start ends with a hash of its tail, which stays on disk in a run.
type Head = (u64, Vec<u8>);
/// A head, and the tail if the record is long.
type Waiting = (Head, Option<Box<[u8]>>);

/// A record with more bytes than this is long.
const SHORT: usize = 1024;

/// What an entry costs beside its bytes: its place in a heap that doubles, and the allocator's header.
const ENTRY_OVERHEAD: usize = 2 * size_of::<Waiting>() + 16;
/// A run keeps one block in memory while it is read.
const BLOCK: usize = 2048;
/// With this many runs, the shorter half are merged.
const MOST_RUNS: usize = 32;

pub(super) struct TimeQueue {
    heap: BinaryHeap<Reverse<Waiting>>,
    runs: Vec<SortedRun>,
    memory: Reservation,
    budget: Budget,
}

struct SortedRun {
    head: Head,
    rest: RecordQueue<Head>,
    tails: RecordQueue<Bytes>,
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
        self.heap.push(Reverse(split(time, record)));
        Ok(())
    }

    pub(super) fn first_time(&self) -> Option<u64> {
        self.runs.iter().map(|run| run.head.0).chain(self.heap.peek().map(|entry| entry.0.0.0)).min()
    }

    /// Takes out the first entry, if `is_due` says so of its time.
    pub(super) fn pop_if(&mut self, is_due: impl FnOnce(u64) -> bool) -> Result<Option<(u64, Vec<u8>)>> {
        if !self.first_time().is_some_and(is_due) {
            return Ok(None);
        }
        if self.heap.peek().is_none_or(|first| self.runs.iter().any(|run| run.head < first.0.0)) {
            return Ok(pop_least(&mut self.runs)?.map(join));
        }
        let entry = self.heap.pop().map(|entry| join(entry.0));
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

    fn add_run(&mut self, mut next: impl FnMut() -> Result<Option<Waiting>>) -> Result<()> {
        // In memory, the runs would take the room of the windows that they wait for.
        let on_disk = || SpillQueue::within(&self.budget, None, BLOCK);
        let (mut rest, mut tails) = (RecordQueue::over(on_disk()), RecordQueue::<Bytes>::over(on_disk()));
        let mut next = || -> Result<Option<Head>> {
            let Some((head, tail)) = next()? else { return Ok(None) };
            tail.map_or(Ok(()), |tail| tails.push(&tail)).map(|()| Some(head))
        };
        let Some(head) = next()? else { return Ok(()) };
        while let Some(head) = next()? {
            rest.push(&head)?;
        }
        rest.close().and_then(|()| tails.close())?;
        self.runs.push(SortedRun { head, rest, tails });
        Ok(())
    }
}

fn pop_least(runs: &mut Vec<SortedRun>) -> Result<Option<Waiting>> {
    let Some(least) = (0..runs.len()).min_by_key(|&run| &runs[run].head) else { return Ok(None) };
    let run = &mut runs[least];
    let tail =
        if run.head.1.len() > SHORT { run.tails.pop()?.map(|tail| Vec::from(tail).into()) } else { None };
    let head = match run.rest.pop()? {
        Some(next) => std::mem::replace(&mut run.head, next),
        None => runs.swap_remove(least).head,
    };
    Ok(Some((head, tail)))
}

fn split(time: u64, record: Vec<u8>) -> Waiting {
    match record.split_at_checked(SHORT) {
        Some((start, tail @ [_, ..])) => {
            ((time, [start, &xxh3_64(tail).to_le_bytes()].concat()), Some(tail.into()))
        }
        _ => ((time, record), None),
    }
}

fn join(((time, start), tail): Waiting) -> (u64, Vec<u8>) {
    (time, tail.map(|tail| [&start[..SHORT], &tail].concat()).unwrap_or(start))
}
