//! The course of a job with checkpoints: restoring it, pausing it now and then, and committing its output.
//!
//! Nothing of the ends of streams, or of the watermarks in flight, is saved. After a restart each source
//! says those again, and a step that has finished finishes once more, with nothing to give.

use std::rc::{Rc, Weak};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::registry::{Load, Registry};
use super::taking::Vote;
use super::{Checkpoints, Interrupted};
use crate::files::{Progress, Staged};
use crate::pipeline::plan::{self, Node};
use crate::pipeline::usage;
use crate::{Error, ErrorKind, Network, Record, Result};

/// A pause is broken off once it has set aside this part of the budget, and a stage still makes more.
const MOST_SET_ASIDE: usize = 16;
/// How long a checkpoint may be held up before the user is told.
const LONG_DELAY: Duration = Duration::from_secs(30);

impl Checkpoints {
    /// Finds out what earlier runs have done of the job with these `outputs`.
    pub(in crate::pipeline) fn begin_job<'r>(self: &Rc<Self>, outputs: &[Rc<Node>]) -> Result<Registry<'r>> {
        let plan = plan::in_full(outputs).map_err(usage)?;
        let (hash, journal) = (xxh3_64(plan.as_bytes()), &mut *self.journal.borrow_mut());
        let (job, other) =
            (journal.next_job(), |how: &str| self.refusal(format_args!("it is of another job{how}")));
        let mut results = self.tasks.local().map(|task| (task, (hash, Default::default()))).collect();
        self.is_unfinished.set(true);
        let progress = if journal.has_next_job() {
            results = journal.replay_job().map_err(|error| self.refusal(error))?;
            if results.values().any(|entry| entry.0 != hash) {
                return Err(other(&format!(
                    ": the one with the {} had other steps, types or settings",
                    outputs[0].label()
                )));
            }
            Progress::Staged
        } else if journal.is_replaying() {
            return Err(other(&format!(": a loop began where the {} is", outputs[0].label())));
        } else if let Some(Interrupted { plan: saved, .. }) = &*self.interrupted.borrow() {
            let steps = |plan| str::lines(plan).chain(["nothing"]);
            if let Some((saved, own)) = steps(saved).zip(steps(&plan)).find(|(saved, own)| saved != own) {
                return Err(other(&format!(
                    ", which had `{saved}` where this one has `{own}`, on the way to the {}",
                    outputs[0].label()
                )));
            }
            Progress::Writing
        } else {
            Progress::Nowhere
        };
        Ok(Registry::new(self.clone(), plan, job, progress, results))
    }

    /// It ends the program, which could not go on beside a job that has not ended.
    pub(super) fn suspension(&self, vote: Vote) -> Error {
        let cause = if vote.is_told_by_signal { "a signal" } else { "the program" };
        let (number, folder) = (self.taker.borrow().number, &self.folder);
        let message = format!(
            "the job was stopped by {cause}; run it again to go on from checkpoint {number} in {folder}"
        );
        self.net.fail(Error::new(ErrorKind::Suspended, message))
    }
}

/// What the ranks have in a pause, added up.
#[derive(Clone, Copy, PartialEq, Record)]
struct Census {
    sent: u64,
    taken: u64,
    unsettled: u64,
    overfull: u64,
}

/// A job's stages and exchanges on one rank.
pub(in crate::pipeline) trait Work {
    fn is_done(&mut self) -> bool;

    /// How many records it has sent, and how many it has taken.
    fn records(&self) -> [u64; 2];

    fn is_told_to_stop(&mut self) -> bool;
}

impl Registry<'_> {
    /// Gives the steps, which have been opened in a pause, the state that they had.
    fn restore(&self, net: &Network, work: &impl Work) -> Result<()> {
        let checkpoints = &self.checkpoints;
        for (task, mut state) in checkpoints.interrupted.take().into_iter().flat_map(|job| job.states) {
            self.persist(task, &mut state)
                .and_then(|()| state.check_end())
                .map_err(|error| checkpoints.refusal(error))?;
        }
        if self.progress == Progress::Writing {
            net.barrier()?;
            // Some steps have records to send, which must arrive before any new ones.
            while !self.come_to_rest(net, work, net.now(), &mut { LONG_DELAY })? {}
        }
        self.pause.is_on.set(false);
        Ok(())
    }

    /// Pumps until the job has ended on all ranks and its sinks have committed, or it is told to stop.
    pub(in crate::pipeline) fn pump(&self, net: &Network, work: &mut impl Work) -> Result<()> {
        if self.progress == Progress::Staged {
            return Ok(());
        }
        self.restore(net, work)?;
        let checkpoints = &self.checkpoints;
        // Since when a checkpoint has been held up, and until when that is not worth a warning.
        let (mut owed_since, mut warns_after) = (None, LONG_DELAY);
        let mut is_told = false;
        loop {
            let next = checkpoints.next_tick();
            net.progress().and_then(|_| net.wait_until(|| work.is_done() || net.now() >= next))?;
            is_told |= work.is_told_to_stop();
            let own = Vote::of_job(!work.is_done(), is_told);
            let vote = checkpoints.confer(own, Some(self))?;
            let must_stop = vote.is_told_by_signal || vote.is_told_by_program && vote.is_working;
            if (vote.is_due || must_stop) && (owed_since.is_none() || vote.load == Load::None) {
                checkpoints.complete(Some(self))?;
                let since = net.now();
                if self.come_to_rest(net, work, *owed_since.get_or_insert(since), &mut warns_after)? {
                    checkpoints.take(Some(self), since)?;
                    if must_stop {
                        return self.flush_commits().and_then(|()| Err(checkpoints.suspension(vote)));
                    }
                    (owed_since, warns_after) = (None, LONG_DELAY);
                }
                let load = net.allreduce(self.load(), Load::max)?;
                self.pause.holds_sources.set(load == Load::Stale || owed_since.is_some());
                self.pause.is_on.set(false);
            } else {
                self.pause.holds_sources.set(vote.load == Load::Stale || owed_since.is_some());
            }
            if !vote.is_working {
                return if vote.has_waiting_output { self.flush_commits() } else { Ok(()) };
            }
        }
    }

    /// Takes checkpoints of a job that stands still, until no output waits for one.
    fn flush_commits(&self) -> Result<()> {
        let (job, checkpoints) = (Some(self), &self.checkpoints);
        let mut is_waiting = checkpoints.complete(job)?;
        while is_waiting {
            is_waiting = checkpoints.take_now(job)?;
        }
        Ok(())
    }

    /// Pauses the job until no record is in flight, or in a step that cannot save it. False if one
    /// record makes so many others that they would only pile up.
    fn come_to_rest(
        &self,
        net: &Network,
        work: &impl Work,
        owed_since: Duration,
        warns_after: &mut Duration,
    ) -> Result<bool> {
        let mut last = None;
        self.stages.iter().filter_map(|stage| stage.0.upgrade()).for_each(|is_settled| is_settled.set(false));
        self.pause.count.update(|count| count + 1);
        self.pause.is_on.set(true);
        loop {
            net.progress().and_then(|_| net.flush())?;
            let unsettled = self
                .stages
                .iter()
                .find(|stage| stage.0.upgrade().is_some_and(|is_settled| !is_settled.get()));
            if let Some((_, stage)) = unsettled.filter(|_| net.now() - owed_since > *warns_after) {
                *warns_after *= 2;
                log::warn!(
                    "a checkpoint waits for the steps after the {} to get to the end of one record",
                    stage.label()
                );
            }
            let [sent, taken] = work.records();
            let set_aside: usize =
                self.backlogs.iter().filter_map(Weak::upgrade).map(|own| own.get().1).sum();
            let overfull = (set_aside > net.budget().total() / MOST_SET_ASIDE).into();
            let own = Census { sent, taken, unsettled: unsettled.is_some().into(), overfull };
            let all = net.allreduce(own, |one, other| Census {
                sent: one.sent + other.sent,
                taken: one.taken + other.taken,
                unsettled: one.unsettled + other.unsettled,
                overfull: one.overfull + other.overfull,
            })?;
            // Ranks count at different moments, so one census alone may miss a record that is passed on.
            let is_same = last.replace(all) == Some(all);
            match all {
                Census { unsettled: 0, sent, taken, .. } if sent == taken && is_same => return Ok(true),
                Census { unsettled: 1.., overfull: 1.., .. } => return Ok(false),
                _ => {}
            }
        }
    }

    /// Notes that the job has ended, and publishes its files once no later run would make them again.
    pub(in crate::pipeline) fn end(mut self, staged: Vec<Staged>) -> Result<()> {
        let checkpoints = self.checkpoints.clone();
        if self.progress != Progress::Staged {
            checkpoints.journal.borrow_mut().add_job(&self.results.take())?;
            checkpoints.inputs.borrow_mut().end_job(std::mem::take(&mut self.written));
        }
        // If a later job had begun, they have been published.
        if !staged.is_empty() && !checkpoints.is_replaying() {
            self.note_saved();
            checkpoints.take_now(None).and_then(|_| checkpoints.take_now(None))?;
        }
        staged.into_iter().try_for_each(Staged::publish).map(|()| checkpoints.is_unfinished.set(false))
    }
}
