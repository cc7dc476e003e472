//! Finding the last checkpoint that is whole. Nothing in the folder changes until the program has
//! come to where that was taken.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::panic::Location;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::folder::Folder;
use super::journal::Journal;
use super::manifest::{Manifest, Unusable};
use super::taking::Taker;
use super::{Checkpoints, Interrupted, OutputId, refusal};
use crate::pipeline::Pipeline;
use crate::pipeline::cached_records::CachedRecords;
use crate::snapshot::{Loading, Snapshot};
use crate::{Context, ErrorKind, Network, Rank, Result, Signals, TaskId, Tasks};

/// A checkpoint all of whose bytes have been checked.
struct Whole {
    number: u64,
    manifest: Manifest,
    tasks: Tasks,
    states: BTreeMap<TaskId, Snapshot>,
}

impl Checkpoints {
    #[track_caller]
    pub(super) fn open(
        pipeline: &Pipeline,
        parameters: String,
        folder: &Path,
        every: Duration,
    ) -> Result<Self> {
        let signals = pipeline.net.catch_signals()?.map(Signals::and_user_signal).transpose()?;
        let net = pipeline.net.called_at(Location::caller());
        let folder = Rc::new(Folder::lock(&net, folder)?);
        let found = Search { net: &net, pipeline, parameters: &parameters, folder: &folder }.last_whole()?;
        let tasks = found.as_ref().map_or(&pipeline.tasks, |found| &found.tasks).clone();
        let id =
            net.broadcast(Rank::ROOT, net.is_root().then(|| xxh3_64(folder.path.as_os_str().as_bytes())))?;
        let mut checkpoints = Self {
            journal: RefCell::new(Journal::new(net.budget(), &tasks, &[])),
            taker: RefCell::new(Taker::after(0, Vec::new(), net.now().saturating_add(every))),
            net,
            tasks,
            folder: folder.clone(),
            parameters,
            id,
            every,
            time_before: Duration::ZERO,
            signals,
            inputs: RefCell::default(),
            caches: RefCell::default(),
            restored_caches: RefCell::default(),
            held: RefCell::default(),
            interrupted: RefCell::default(),
            is_unfinished: Rc::new(Cell::new(false)),
        };
        found.map_or(Ok(()), |found| checkpoints.load(found))?;
        let is_unfinished = checkpoints.is_unfinished.clone();
        if checkpoints.net.is_root() {
            checkpoints.net.at_success(move || {
                if let Some(Err(error)) = (!is_unfinished.get()).then(|| folder.empty()) {
                    log::warn!("cannot remove the checkpoints in {folder}: {error}");
                }
            });
        }
        Ok(checkpoints)
    }

    fn load(&mut self, Whole { number, manifest, mut states, .. }: Whole) -> Result<()> {
        let Manifest { id, time, chapters, plan, inputs, needs, .. } = manifest;
        let (net, local) = (&self.net, states.len());
        let mut journal = Journal::new(net.budget(), &self.tasks, &chapters);
        let mut caches = BTreeMap::new();
        for (&task, state) in &mut states {
            let mut load = || {
                journal.persist(task, state)?;
                state.echo(Vec::<OutputId>::new())?.into_iter().try_for_each(|id| {
                    caches
                        .entry(id)
                        .or_insert_with(|| CachedRecords::new(net.budget(), local))
                        .persist(task, state)
                })
            };
            load().map_err(|error| self.refusal(error)).map(|()| state.rest())?;
        }
        self.caches.replace(caches.iter().map(|(&id, records)| (id, Rc::downgrade(records))).collect());
        self.restored_caches.replace(caches);
        self.journal.replace(journal);
        self.inputs.replace(inputs);
        self.interrupted.replace(plan.map(|plan| Interrupted { plan, states }));
        self.taker.replace(Taker::after(number, needs, net.now().saturating_add(self.every)));
        (self.id, self.time_before) = (id, time);
        let (tasks, ranks) = (self.tasks.len(), net.ranks());
        let idle = if ranks > tasks {
            format!("; its {tasks} tasks leave some of the {ranks} ranks idle")
        } else {
            String::new()
        };
        Self::say(net, format_args!("resuming from checkpoint {number} in {}{idle}", self.folder));
        Ok(())
    }
}

struct Search<'a> {
    net: &'a Network,
    pipeline: &'a Pipeline,
    parameters: &'a str,
    folder: &'a Folder,
}

impl Search<'_> {
    fn last_whole(&self) -> Result<Option<Whole>> {
        let (net, folder) = (self.net, self.folder);
        let numbers = net.broadcast(Rank::ROOT, net.is_root().then(|| folder.numbers()).transpose()?)?;
        for &number in numbers.iter().rev() {
            let damage = match self.check(number)? {
                Ok(whole) => return Ok(Some(whole)),
                Err(damage) => format!("checkpoint {number} is damaged: {damage}"),
            };
            // Output may have been published that an older one knows nothing of.
            if numbers.contains(&(number + 1)) || number > 1 && !numbers.contains(&(number - 1)) {
                return Err(refusal(folder, format_args!("{damage}, and it has no other to go back to")));
            }
            let instead = if number > 1 { "going back to the one before" } else { "starting again" };
            Checkpoints::say(net, format_args!("warning: in {folder}, {damage}; {instead}"));
            if number <= 1 {
                break;
            }
        }
        Ok(None)
    }

    /// The inner error says how it is damaged.
    fn check(&self, number: u64) -> Result<Result<Whole, String>> {
        let Self { net, pipeline, folder, .. } = *self;
        let manifest = match net
            .broadcast(Rank::ROOT, net.is_root().then(|| self.read(number)).transpose()?)?
        {
            Ok(manifest) => manifest,
            Err(Unusable::Damaged(damage)) => return Ok(Err(damage)),
            Err(Unusable::OtherVersion(version)) => {
                return Err(refusal(
                    folder,
                    format_args!("it has version {version} of the format, which this rankflow cannot read"),
                ));
            }
        };
        let tasks = match (manifest.parts.len(), pipeline.tasks.len()) {
            (saved, own) if saved == own => pipeline.tasks.clone(),
            (saved, _) if pipeline.has_a_task_per_rank => net.plan(saved)?.as_ref().clone(),
            (saved, own) => {
                return Err(refusal(
                    folder,
                    format_args!("it is of {saved} tasks, and this pipeline has {own}"),
                ));
            }
        };
        let (mut states, mut damage) = (BTreeMap::new(), None);
        for (position, task) in tasks.iter().enumerate().filter(|&(_, task)| tasks.is_local(task)) {
            match Loading::checked(&folder.part(number, position), manifest.parts[position], || {
                net.progress().map(drop)
            }) {
                Ok(state) => drop(states.insert(task, Snapshot::Loading(state))),
                Err(error) if error.kind() == ErrorKind::Checkpoint => {
                    damage = damage.or(Some(error.to_string()))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(net.allreduce(damage, Option::or)?.map_or(Ok(Whole { number, manifest, tasks, states }), Err))
    }

    fn read(&self, number: u64) -> Result<Result<Manifest, Unusable>> {
        let path = self.folder.manifest(number);
        let manifest =
            Manifest::parse(&fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?);
        let difference = manifest.as_ref().ok().and_then(|Manifest { parameters, inputs, .. }| {
            let other = || {
                format!(
                    "it is of a run with the parameters {parameters}, and this one has {}",
                    self.parameters
                )
            };
            (parameters != self.parameters).then(other).or_else(|| inputs.change())
        });
        difference.map_or(Ok(manifest), |difference| Err(refusal(self.folder, difference)))
    }
}
