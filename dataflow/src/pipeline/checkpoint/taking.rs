//! Taking one checkpoint. The job waits only while the parts are written. They are synced, and then
//! named by a manifest, while it goes on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::Checkpoints;
use super::manifest::Manifest;
use super::registry::{Load, Registry};
use crate::profile::CHECKPOINTS;
use crate::snapshot::{Saving, Snapshot, Written};
use crate::{Context, Rank, Record, Result, TaskId};

/// How often ranks ask each other whether a checkpoint is due, and whether one is on the disk.
const TICK: Duration = Duration::from_millis(50);
const QUICK_TICK: Duration = Duration::from_millis(8);

pub(super) struct Taker {
    /// That of the last whole one, and on the first rank the names that it needs.
    pub(super) number: u64,
    needs: Vec<String>,
    has_taken_one: bool,
    due: Duration,
    phase: Phase,
    sparse: BTreeMap<TaskId, BTreeSet<PathBuf>>,
}

enum Phase {
    Idle,
    /// With the manifest, on the first rank.
    Syncing(Option<Manifest>),
    Naming,
}

impl Taker {
    pub(super) fn after(number: u64, needs: Vec<String>, due: Duration) -> Self {
        Self { number, needs, has_taken_one: false, due, phase: Phase::Idle, sparse: BTreeMap::new() }
    }
}

/// What ranks tell each other at each tick. Together they have the greatest of each.
#[derive(Clone, Copy, Default, Record)]
pub(super) struct Vote {
    pub(super) is_due: bool,
    pub(super) is_round_slow: bool,
    pub(super) is_told_by_signal: bool,
    pub(super) is_told_by_program: bool,
    pub(super) is_working: bool,
    pub(super) has_waiting_output: bool,
    pub(super) load: Load,
    is_writing: bool,
}

impl Vote {
    pub(super) fn of_round(is_round_slow: bool) -> Self {
        Self { is_round_slow, ..Self::default() }
    }

    pub(super) fn of_job(is_working: bool, is_told_by_program: bool) -> Self {
        Self { is_working, is_told_by_program, ..Self::default() }
    }

    fn and(self, other: Self) -> Self {
        Self {
            is_due: self.is_due | other.is_due,
            is_told_by_signal: self.is_told_by_signal | other.is_told_by_signal,
            is_told_by_program: self.is_told_by_program | other.is_told_by_program,
            is_working: self.is_working | other.is_working,
            has_waiting_output: self.has_waiting_output | other.has_waiting_output,
            is_round_slow: self.is_round_slow | other.is_round_slow,
            load: self.load.max(other.load),
            is_writing: self.is_writing | other.is_writing,
        }
    }
}

impl Checkpoints {
    /// When the ranks should next confer.
    pub(super) fn next_tick(&self) -> Duration {
        let (Taker { due, phase, .. }, now) = (&*self.taker.borrow(), self.net.now());
        let tick = TICK.min(self.every / 4);
        if matches!(phase, Phase::Idle) && *due > now {
            (now + tick).min(*due)
        } else {
            now + tick.min(QUICK_TICK)
        }
    }

    /// Takes the checkpoint that is under way a step further, and says what the ranks have found.
    pub(super) fn confer(&self, own: Vote, job: Option<&Registry<'_>>) -> Result<Vote> {
        let is_writing = self.folder.is_busy();
        if !is_writing {
            self.explain(self.folder.join())?;
        }
        let own = Vote {
            is_due: self.net.now() >= self.taker.borrow().due,
            is_told_by_signal: self.signals.as_ref().is_some_and(|signals| signals.caught().is_some()),
            has_waiting_output: job.is_some_and(Registry::has_waiting_output),
            load: job.map(Registry::load).unwrap_or_default(),
            is_writing,
            ..own
        };
        let all = self.net.allreduce(own, Vote::and)?;
        if !all.is_writing {
            self.go_on(job)?;
        }
        Ok(Vote { is_due: all.is_due && self.is_idle(), ..all })
    }

    fn go_on(&self, job: Option<&Registry<'_>>) -> Result<()> {
        let phase = std::mem::replace(&mut self.taker.borrow_mut().phase, Phase::Idle);
        match phase {
            Phase::Idle => Ok(()),
            Phase::Syncing(manifest) => {
                self.taker.borrow_mut().phase = Phase::Naming;
                let Some(manifest) = manifest else { return Ok(()) };
                let before = std::mem::replace(&mut self.taker.borrow_mut().needs, manifest.needs.clone());
                let (number, bytes) = (self.taker.borrow().number + 1, manifest.to_bytes()?);
                let need = before.into_iter().chain(manifest.needs).collect();
                self.explain(self.folder.start_naming(&self.net, number, bytes, need))
            }
            Phase::Naming => {
                self.taker.borrow_mut().number += 1;
                job.map_or(Ok(()), Registry::commit_ripe)
            }
        }
    }

    fn is_idle(&self) -> bool {
        matches!(self.taker.borrow().phase, Phase::Idle)
    }

    /// Waits until no checkpoint is under way. It says whether any rank has output that waits for another.
    pub(super) fn complete(&self, job: Option<&Registry<'_>>) -> Result<bool> {
        loop {
            let was_idle = self.is_idle();
            self.net.wait_until(|| !self.folder.is_busy())?;
            let all = self.confer(Vote::default(), job)?;
            if was_idle {
                return Ok(all.has_waiting_output);
            }
        }
    }

    /// Takes one, and waits until it is whole.
    pub(super) fn take_now(&self, job: Option<&Registry<'_>>) -> Result<bool> {
        self.complete(job)?;
        self.take(job, self.net.now()).and_then(|()| self.complete(job))
    }

    /// Writes the parts. No other may be under way, and the job must have stood still, as it has `since`.
    pub(super) fn take(&self, job: Option<&Registry<'_>>, since: Duration) -> Result<()> {
        let (net, number) = (&self.net, self.taker.borrow().number + 1);
        if !std::mem::replace(&mut self.taker.borrow_mut().has_taken_one, true) {
            self.explain(net.is_root().then(|| self.folder.remove_after(number - 1)).transpose())?;
            net.barrier()?;
        }
        job.iter().for_each(|job| job.note_saved());
        let (mut parts, mut unsynced) = (Vec::new(), Vec::new());
        let bytes = net.profiled(CHECKPOINTS, || {
            let mut bytes = 0;
            for (position, task) in
                self.tasks.iter().enumerate().filter(|&(_, task)| self.tasks.is_local(task))
            {
                let written = self.explain(self.write_part(number, position, task, job))?;
                self.taker.borrow_mut().sparse.insert(task, written.sparse);
                parts.push((position, (written.part, written.needs)));
                unsynced.extend(written.unsynced);
                bytes += written.bytes;
            }
            Ok(bytes)
        })?;
        self.explain(self.folder.start_syncing(net, unsynced))?;
        let parts = net.gather(Rank::ROOT, parts)?.map(|all| BTreeMap::from_iter(all.into_iter().flatten()));
        // No rank may go on before all have saved.
        let time = self.time_before.saturating_add(net.allreduce(net.now(), Duration::max)?);
        let manifest = parts.map(|parts| {
            let (parts, needs): (_, Vec<_>) = parts.into_values().unzip();
            let (id, parameters, plan) = (self.id, self.parameters.clone(), job.map(|job| job.plan.clone()));
            let (chapters, inputs) = (self.journal.borrow().chapters(), self.inputs.borrow().clone());
            Manifest { id, parameters, time, chapters, plan, inputs, parts, needs: needs.concat() }
        });
        let (taker, now) = (&mut *self.taker.borrow_mut(), net.now());
        log::info!(
            "rank {} wrote {bytes} bytes for checkpoint {number}, and paused for {:?}",
            net.rank(),
            now - since
        );
        // However short the interval, the job has half of the time.
        (taker.phase, taker.due) =
            (Phase::Syncing(manifest), now.saturating_add(self.every.max(now - since)));
        Ok(())
    }

    fn write_part(
        &self,
        number: u64,
        position: usize,
        task: TaskId,
        job: Option<&Registry<'_>>,
    ) -> Result<Written> {
        let sparse = self.taker.borrow_mut().sparse.remove(&task).unwrap_or_default();
        let mut state = Snapshot::Saving(Saving::new(self.folder.part(number, position), sparse));
        let save = || {
            self.journal.borrow_mut().persist(task, &mut state)?;
            let alive = self
                .caches
                .borrow()
                .clone()
                .into_iter()
                .filter_map(|(id, cache)| Some((id, cache.upgrade()?)));
            let (ids, caches): (Vec<_>, Vec<_>) = alive.filter(|(_, cache)| cache.has(task)).unzip();
            state.echo(ids)?;
            caches.iter().try_for_each(|cache| cache.persist(task, &mut state))?;
            job.map_or(Ok(()), |job| job.persist(task, &mut state)).and_then(|()| state.finish())
        };
        // On a full disk, the rest of the job's files may need the room.
        save().inspect_err(|_| {
            let part = self.folder.part(number, position);
            [part.state, part.blocks].iter().for_each(|name| drop(fs::remove_file(part.folder.join(name))));
        })
    }

    fn explain<T>(&self, result: Result<T, impl Into<crate::Error>>) -> Result<T> {
        result.with_context(|| {
            format!("cannot add a checkpoint to {}, which keeps those that it has", self.folder)
        })
    }
}
