//! Running batches of jobs, and reporting on them.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Buf;

use super::deadline::Deadline;
use super::entry::{FULL, JobEntry, JobState};
use crate::cluster::handlers::{Handlers, Key, RunJob};
use crate::cluster::letters::{Letter, Letters, Note};
use crate::codec::field;
use crate::{Bytes, Network, Rank, Result};

/// A worker reports and reads its letters after the first job that ends this long after it last did.
pub(super) const SLICE: Duration = Duration::from_millis(1);

/// The jobs that a rank holds and has not started.
#[derive(Default)]
pub(in crate::cluster) struct Worker {
    batches: VecDeque<Bytes>,
    /// Their function and their sweep, once they may start.
    task: Option<(Key, u64)>,
    is_recalled: bool,
    /// How many jobs the last slice ran, and how long it took.
    pace: (usize, Duration),
}

impl Worker {
    /// Acts on `letter`, and works until there are no jobs left.
    #[track_caller]
    pub(in crate::cluster) fn serve(
        &mut self,
        letter: Letter,
        letters: &Letters,
        handlers: &mut dyn Handlers,
    ) -> Result<()> {
        self.read(letter);
        while self.step(letters, handlers)? {
            letters.net.progress()?;
        }
        Ok(())
    }

    /// Reads the root's letters, and runs jobs for one slice. False if there are none.
    #[track_caller]
    pub(super) fn step(&mut self, letters: &Letters, handlers: &mut dyn Handlers) -> Result<bool> {
        let is_ours =
            |letter: &Letter| matches!(letter.note, Note::Jobs { .. } | Note::Recall | Note::Cancel);
        while let Some(letter) = letters.take(is_ours)? {
            self.read(letter);
        }
        let Some((key, sweep)) = self.task.filter(|_| !self.batches.is_empty()) else { return Ok(false) };
        if let Some(unstarted) = self.give_back()? {
            letters.send(Rank::ROOT, Note::Report { sweep, took: Duration::ZERO }, unstarted)?;
        }
        let mut report = Vec::new();
        handlers.with_job(key, &mut |run| self.run_slice(&letters.net, run, &mut report))?;
        letters.send(Rank::ROOT, Note::Report { sweep, took: self.pace.1 }, report)?;
        Ok(true)
    }

    fn read(&mut self, letter: Letter) {
        self.is_recalled = letter.note == Note::Recall;
        match letter.note {
            Note::Jobs { key, sweep, more_follow } => {
                self.task = (!more_follow).then_some((key, sweep));
                self.batches.push_back(letter.body);
            }
            Note::Cancel => self.batches.clear(),
            _ => {}
        }
    }

    /// All jobs but the next, if others are idle and these would last longer than a slice.
    fn give_back(&mut self) -> Result<Option<Vec<u8>>> {
        if !self.is_recalled {
            return Ok(None);
        }
        let all = self.batches.make_contiguous().concat();
        let mut unstarted = &all[..];
        JobEntry::take(&mut unstarted)?;
        let (mut rest, mut count) = (unstarted, 0);
        while JobEntry::take(&mut rest)?.is_some() {
            count += 1;
        }
        let (ran, took) = self.pace;
        if took.as_nanos() * count <= SLICE.as_nanos() * ran as u128 {
            return Ok(None);
        }
        self.batches = [all[..all.len() - unstarted.len()].to_vec().into()].into();
        self.is_recalled = false;
        Ok(Some(unstarted.to_vec()))
    }

    fn run_slice(&mut self, net: &Network, run: &mut RunJob<'_>, report: &mut Vec<u8>) -> Result<()> {
        let Some(mut batch) = self.batches.pop_front() else { return Ok(()) };
        let (start, mut rest, mut ran) = (net.now(), &batch[..], 0);
        let mut end = Deadline::at(net, start + SLICE);
        report.reserve(batch.len());
        while let Some(job) = JobEntry::take(&mut rest)? {
            let before = report.len();
            JobEntry::start(job.index, JobState::Done, report);
            ran += 1;
            if let Err(error) = run(job.index, job.bytes, report)? {
                let mut failure = Vec::new();
                field::append::<String>(&error.to_string(), &mut failure)?;
                failure.extend_from_slice(job.bytes);
                report.truncate(before);
                JobEntry { state: JobState::Failed, bytes: &failure, ..job }.append(report)?;
                break;
            }
            if report.len() >= FULL || end.has_passed() {
                break;
            }
        }
        self.pace = (ran, net.now() - start);
        batch.advance(batch.len() - rest.len());
        if !batch.is_empty() {
            self.batches.push_front(batch);
        }
        Ok(())
    }
}
