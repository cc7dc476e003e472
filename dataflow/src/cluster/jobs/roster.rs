//! Who holds how many jobs, and who should get more. It does no I/O.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::entry::FULL;
use crate::Rank;

/// A worker holds about this much work, in two batches: enough to hide the way to the root and
/// back, and little enough that long jobs go out one at a time.
const HELD_TIME: Duration = Duration::from_millis(4);
const MOST_HELD: usize = 8192;
/// What the reports so far still weigh after one more.
const MEMORY: f64 = 15.0 / 16.0;

#[derive(Clone, Default)]
struct Load {
    held: usize,
    finished: usize,
    is_recalled: bool,
}

pub(super) struct Roster {
    loads: Vec<Load>,
    workers: usize,
    root_works: bool,
    /// The workers that want jobs, the least loaded first, and the root last among equals.
    hungry: BTreeSet<(usize, Reverse<Rank>)>,
    /// The workers that hold several jobs and have not been asked for them.
    recallable: BTreeSet<Rank>,
    held: usize,
    /// Fading sums over the reports.
    jobs: f64,
    seconds: f64,
    bytes: f64,
}

impl Roster {
    pub(super) fn new(ranks: usize, root_works: bool) -> Self {
        let root_works = root_works || ranks == 1;
        let workers = usize::from(!root_works)..ranks;
        Self {
            loads: vec![Load::default(); ranks],
            workers: workers.len(),
            root_works,
            hungry: workers.map(|rank| (0, Reverse(Rank::new(rank)))).collect(),
            recallable: BTreeSet::new(),
            held: 0,
            jobs: 0.0,
            seconds: 0.0,
            bytes: 0.0,
        }
    }

    pub(super) fn workers(&self) -> usize {
        self.workers
    }

    /// How many jobs are out.
    pub(super) fn held(&self) -> usize {
        self.held
    }

    pub(super) fn busy(&self) -> impl Iterator<Item = Rank> {
        (0..self.loads.len()).filter(|&rank| self.loads[rank].held > 0).map(Rank::new)
    }

    pub(super) fn hungry(&self) -> impl Iterator<Item = Rank> {
        self.hungry.iter().map(|&(_, Reverse(rank))| rank)
    }

    /// The size of a worker's next batch, if `available` jobs are left for all.
    pub(super) fn batch_size(&self, rank: Rank, available: usize) -> usize {
        self.quota(rank).div_ceil(2).min(available.div_ceil(self.workers)).max(1)
    }

    pub(super) fn give(&mut self, rank: Rank, jobs: usize) {
        self.loads[rank.index()].is_recalled = false;
        self.set_held(rank, self.loads[rank.index()].held + jobs);
    }

    /// A worker ran `ran` jobs in `took`, and gave `unstarted` back, in a report of `bytes`.
    pub(super) fn report(&mut self, rank: Rank, ran: usize, unstarted: usize, took: Duration, bytes: usize) {
        if ran > 0 {
            self.jobs = self.jobs * MEMORY + ran as f64;
            self.seconds = self.seconds * MEMORY + took.as_secs_f64();
            self.bytes = self.bytes * MEMORY + bytes as f64;
        }
        let load = &mut self.loads[rank.index()];
        load.finished += ran;
        let held = load.held - ran - unstarted;
        self.set_held(rank, held);
    }

    /// A worker to ask for its unstarted jobs, if another has none.
    pub(super) fn recall(&mut self) -> Option<Rank> {
        self.hungry.first().filter(|(held, _)| *held == 0)?;
        self.recallable.pop_first().inspect(|rank| self.loads[rank.index()].is_recalled = true)
    }

    /// How many jobs a worker should hold. It starts low, as the first jobs to end are the short ones.
    fn quota(&self, rank: Rank) -> usize {
        let fitting =
            (HELD_TIME.as_secs_f64() / self.seconds).min(2.0 * FULL as f64 / self.bytes) * self.jobs;
        // A root that runs a job cannot answer, so the others keep one in hand.
        let least = if self.root_works && rank != Rank::ROOT { 2 } else { 1 };
        (fitting as usize).min(4 * self.loads[rank.index()].finished).clamp(least, MOST_HELD)
    }

    fn set_held(&mut self, rank: Rank, held: usize) {
        let before = std::mem::replace(&mut self.loads[rank.index()].held, held);
        self.held = self.held + held - before;
        self.hungry.remove(&(before, Reverse(rank)));
        if held <= self.quota(rank) / 2 {
            self.hungry.insert((held, Reverse(rank)));
        }
        if held > 1 && !self.loads[rank.index()].is_recalled {
            self.recallable.insert(rank);
        } else {
            self.recallable.remove(&rank);
        }
    }
}
