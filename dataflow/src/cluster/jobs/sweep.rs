//! The root's side of a sweep: it hands jobs out and takes reports in.

use std::collections::{BTreeMap, VecDeque};

use super::entry::{FULL, JobEntry, JobState};
use super::inputs::{Inputs, Taken};
use super::roster::Roster;
use super::{FailedJob, Worker};
use crate::cluster::handlers::{Handlers, Key};
use crate::cluster::letters::{Letter, Letters, Note};
use crate::codec::field;
use crate::statistics::{Meter, Unit};
use crate::{Rank, Result};

/// Where the outcomes of jobs go.
pub(super) trait Outcomes {
    fn accept(&mut self, index: usize, outcome: Result<&[u8], FailedJob>) -> Result<()>;

    /// Accepts the results at the start of `report`, with no indirect call for each, and counts them.
    fn accept_results(&mut self, report: &mut &[u8]) -> Result<usize> {
        let (mut rest, mut count) = (*report, 0);
        while let Some(JobEntry { index, state: JobState::Done, bytes }) = JobEntry::take(&mut rest)? {
            self.accept(index, Ok(bytes))?;
            (*report, count) = (rest, count + 1);
        }
        Ok(count)
    }

    /// How many inputs may have been taken by now.
    fn limit(&self) -> usize {
        usize::MAX
    }
}

/// The parts of the root that a sweep borrows.
pub(super) struct RootParts<'r> {
    pub(super) letters: &'r mut Letters,
    pub(super) handlers: &'r mut dyn Handlers,
    pub(super) jobs_per_rank: &'r mut [u64],
}

pub(super) struct Sweep<'r, 's> {
    pub(super) root: RootParts<'r>,
    pub(super) roster: Roster,
    key: Key,
    inputs: Inputs<'s>,
    /// The root's own jobs.
    worker: Worker,
    /// Jobs to hand out again, by index.
    returned: BTreeMap<usize, Vec<u8>>,
    /// Jobs to try again, by the rank that they failed on.
    failed: VecDeque<(Rank, usize, Vec<u8>)>,
    retries: u32,
    /// How often each of those has failed, and where last.
    failures: BTreeMap<usize, (u32, Rank)>,
    /// Whether jobs stay where they were first sent.
    is_static: bool,
    outcomes: usize,
    meter: Meter,
}

impl<'r, 's> Sweep<'r, 's> {
    pub(super) fn new(
        root: RootParts<'r>,
        key: Key,
        inputs: Inputs<'s>,
        roster: Roster,
        retries: u32,
    ) -> Self {
        root.letters.sweeps += 1;
        let meter = root.letters.net.meter("jobs", Unit::Items);
        if inputs.most_left() < usize::MAX {
            meter.expect(inputs.most_left() as u64);
        }
        Self {
            root,
            roster,
            key,
            inputs,
            worker: Worker::default(),
            returned: BTreeMap::new(),
            failed: VecDeque::new(),
            retries,
            failures: BTreeMap::new(),
            is_static: false,
            outcomes: 0,
            meter,
        }
    }

    /// Gives each rank its share of the inputs for good.
    #[track_caller]
    pub(super) fn deal(&mut self, shares: &[usize], sink: &mut dyn Outcomes) -> Result<()> {
        self.is_static = true;
        for (rank, mut share) in (0..).map(Rank::new).zip(shares.iter().copied()) {
            while share > 0 {
                let (batch, jobs) = self.fill(rank, share, sink)?;
                share -= jobs;
                self.roster.give(rank, jobs);
                // Once the root is at work on its own share, it would not pass these on.
                self.root.letters.send(rank, self.jobs_note(share > 0), batch)?;
            }
        }
        Ok(())
    }

    /// Goes on until `sink` has got an outcome. False if none is left.
    #[track_caller]
    pub(super) fn advance(&mut self, sink: &mut dyn Outcomes) -> Result<bool> {
        let before = self.outcomes;
        loop {
            self.poll(sink)?;
            if self.outcomes > before {
                return Ok(true);
            }
            if self.inputs.has_ended() && self.roster.held() == 0 {
                return self.inputs.journal.take().map_or(Ok(()), |journal| journal.sync()).map(|()| false);
            }
            if !self.worker.step(self.root.letters, self.root.handlers)? {
                let report = self.root.letters.wait("the result of a job", is_report)?;
                self.read(&report, sink)?;
            }
        }
    }

    /// Takes in the reports that have come, and hands jobs out. It never waits.
    pub(super) fn poll(&mut self, sink: &mut dyn Outcomes) -> Result<()> {
        self.root.letters.net.progress()?;
        while let Some(report) = self.root.letters.take(is_report)? {
            self.read(&report, sink)?;
        }
        while let Some(rank) = self.next_worker(sink) {
            let available = self.room(sink).min(self.inputs.most_left()).saturating_add(self.returned.len());
            let (batch, jobs) = self.fill(rank, self.roster.batch_size(rank, available), sink)?;
            if jobs > 0 {
                self.root.letters.post(rank, self.jobs_note(false), batch)?;
                self.roster.give(rank, jobs);
            }
        }
        while !self.is_static
            && let Some(rank) = self.roster.recall()
        {
            self.root.letters.post(rank, Note::Recall, Vec::new())?;
        }
        Ok(())
    }

    fn count_outcomes(&mut self, count: usize) {
        self.outcomes += count;
        self.meter.advance(count as u64);
    }

    fn jobs_note(&self, more_follow: bool) -> Note {
        Note::Jobs { key: self.key, sweep: self.root.letters.sweeps, more_follow }
    }

    /// How many more inputs may be taken.
    fn room(&self, sink: &dyn Outcomes) -> usize {
        if self.inputs.has_ended() { 0 } else { sink.limit().saturating_sub(self.inputs.taken()) }
    }

    /// A worker that wants a job, and for which there may be one.
    fn next_worker(&self, sink: &dyn Outcomes) -> Option<Rank> {
        if self.room(sink) > 0 || !self.returned.is_empty() {
            return self.roster.hungry().next();
        }
        self.failed.front()?;
        self.roster.hungry().find(|&rank| self.retry_for(rank).is_some())
    }

    /// A job is tried again on another worker if there is one, since the fault may be the host's.
    fn retry_for(&self, rank: Rank) -> Option<usize> {
        self.failed.iter().position(|(last, ..)| *last != rank || self.roster.workers() == 1)
    }

    /// A batch of up to `most` jobs, the oldest first, and how many it has.
    fn fill(&mut self, rank: Rank, most: usize, sink: &mut dyn Outcomes) -> Result<(Vec<u8>, usize)> {
        let (mut batch, mut jobs) = (Vec::new(), 0);
        while jobs < most && batch.len() < FULL {
            let retry = self.retry_for(rank).and_then(|place| self.failed.remove(place));
            let again = retry.map(|(_, index, input)| (index, input)).or_else(|| self.returned.pop_first());
            let Some((index, input)) = again else { break };
            JobEntry { index, state: JobState::Unstarted, bytes: &input }.append(&mut batch)?;
            jobs += 1;
        }
        let mut limit = sink.limit();
        while jobs < most && batch.len() < FULL && self.inputs.taken() < limit {
            match self.inputs.take((most - jobs).min(limit - self.inputs.taken()), &mut batch)? {
                Taken::Jobs(taken) => jobs += taken,
                Taken::Done(index, result) => {
                    self.count_outcomes(1);
                    sink.accept(index, Ok(&result))?;
                    limit = sink.limit();
                }
                Taken::Nothing => break,
            }
        }
        Ok((batch, jobs))
    }

    fn read(&mut self, report: &Letter, sink: &mut dyn Outcomes) -> Result<()> {
        let took = match report.note {
            Note::Report { sweep, took } if sweep == self.root.letters.sweeps => took,
            _ => return Ok(()),
        };
        if let Some(journal) = &mut self.inputs.journal {
            journal.record(&report.body, self.root.letters.net.now())?;
        }
        let (rank, mut rest, mut unstarted) = (report.from, &report.body[..], 0);
        let mut ran = if self.failures.is_empty() { sink.accept_results(&mut rest)? } else { 0 };
        self.count_outcomes(ran);
        self.root.jobs_per_rank[rank.index()] += ran as u64;
        while let Some(entry) = JobEntry::take(&mut rest)? {
            if entry.state == JobState::Unstarted {
                match self.failures.get(&entry.index) {
                    Some(&(_, last)) => self.failed.push_back((last, entry.index, entry.bytes.to_vec())),
                    None => drop(self.returned.insert(entry.index, entry.bytes.to_vec())),
                }
                unstarted += 1;
                continue;
            }
            ran += 1;
            self.root.jobs_per_rank[rank.index()] += 1;
            if let Some(outcome) = self.judge(rank, entry)? {
                self.count_outcomes(1);
                sink.accept(entry.index, outcome)?;
            }
        }
        self.roster.report(rank, ran, unstarted, took, report.body.len());
        Ok(())
    }

    /// The outcome of a job that has run, unless it is to be tried again.
    fn judge<'e>(&mut self, rank: Rank, entry: JobEntry<'e>) -> Result<Option<Result<&'e [u8], FailedJob>>> {
        let JobEntry { index, state, mut bytes } = entry;
        let failures = self.failures.remove(&index).map_or(0, |(count, _)| count);
        if state == JobState::Done {
            return Ok(Some(Ok(bytes)));
        }
        let failure = FailedJob { index, rank, message: field::read::<String>(&mut bytes)?.to_owned() };
        if failures < self.retries {
            log::warn!("{failure}; trying it again");
            self.failures.insert(index, (failures + 1, rank));
            self.failed.push_back((rank, index, bytes.to_vec()));
            return Ok(None);
        }
        if let Some(journal) = &mut self.inputs.journal {
            journal.forget(index);
        }
        Ok(Some(Err(failure)))
    }
}

fn is_report(letter: &Letter) -> bool {
    matches!(letter.note, Note::Report { .. })
}

impl Drop for Sweep<'_, '_> {
    fn drop(&mut self) {
        for rank in self.roster.busy() {
            // It fails only if the program has.
            let _ = self.root.letters.post(rank, Note::Cancel, Vec::new());
        }
    }
}
