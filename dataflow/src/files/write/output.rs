//! Committing: the tasks' drafts become one file or a folder, which then gets its name.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::rc::Rc;

use super::destination::Destination;
use super::draft::Draft;
use super::kept::{KeptDraft, Progress};
use super::naming::Arrangement;
use super::part::{Finished, HEAD, TaskOutput};
use super::stage::Stage;
use super::{partitioned, splice, stdout};
use crate::files::Section;
use crate::files::agree::share;
use crate::snapshot::Ripening;
use crate::{Error, ErrorKind, Network, Record, Result, TaskId, Tasks, disk};

/// An open [`Sink`](super::Sink). Unless it is committed, nothing appears and nothing is left.
#[must_use = "an output appears only when it is committed"]
pub struct Output {
    net: Network,
    tasks: Tasks,
    destination: Rc<Destination>,
    parts: Vec<(TaskId, Finished)>,
}

impl Output {
    pub(super) fn new(net: &Network, tasks: &Tasks, destination: Destination) -> Self {
        Self { net: net.clone(), tasks: tasks.clone(), destination: Rc::new(destination), parts: Vec::new() }
    }

    pub(super) fn add_part(&mut self, task: TaskId) -> Result<TaskOutput> {
        let (destination, finished) = (self.destination.clone(), Finished::default());
        let (position, number) = (self.position(task), destination.first_number);
        let kept = destination.kept_stage().map(|stage| match destination.shape {
            Arrangement::Rolling => {
                KeptDraft::at(stage.folder.join(destination.naming.rolled(number, position)))
            }
            _ => KeptDraft::at(destination.kept_draft(&stage, position, self.tasks.len())),
        });
        let draft = destination.explain(match kept.as_ref().zip(destination.keeping.as_ref()) {
            Some((kept, keeping)) if keeping.progress == Progress::Nowhere => kept.open(0),
            // A checkpoint is about to say which draft it has.
            _ => Draft::in_folder(destination.folder()),
        })?;
        let starts_file = destination.shape.is_folder() || position == 0;
        // The parts of each key are packed before they go into the draft.
        let compression =
            destination.naming.compression.filter(|_| destination.shape != Arrangement::Partitions);
        self.parts.push((task, finished.clone()));
        Ok(TaskOutput {
            task,
            destination,
            draft,
            kept,
            rolled: Ripening::default(),
            position,
            number,
            starts_file,
            header: None,
            compression,
            has_records: false,
            sections: Vec::new(),
            size: 0,
            head: Vec::new(),
            damage: None,
            finished,
        })
    }

    /// Where a job with checkpoints has its drafts.
    pub(crate) fn kept_stage(&self) -> Option<PathBuf> {
        self.destination.kept_stage().map(|stage| stage.folder.clone())
    }

    /// Gives the output its final name, once every rank has called this. Call it last: an error
    /// after it does not take the output back.
    ///
    /// # Errors
    /// If a writer was not finished, the output cannot be written, or the job fails.
    #[track_caller]
    pub fn commit(self) -> Result<()> {
        self.stage()?.publish()
    }

    /// The first half of [`commit`](Self::commit): it puts the output together under a hidden
    /// name. A job with several outputs stages them all before it publishes any.
    ///
    /// # Errors
    /// As [`commit`](Self::commit).
    #[track_caller]
    pub fn stage(self) -> Result<Staged> {
        let (net, destination) = (&self.net, &*self.destination);
        let unfinished =
            |task| Error::new(ErrorKind::Unfinished, format!("task {task} did not finish its writer"));
        let parts = self
            .parts
            .iter()
            .map(|(task, part)| part.take().map(|part| *part).ok_or_else(|| unfinished(task)));
        let mut parts: Vec<TaskOutput> = destination.explain(parts.collect())?;
        let mut sizes = Vec::new();
        if !matches!(destination.shape, Arrangement::Rolling | Arrangement::Partitions) {
            let header = self.settle_header(&mut parts)?;
            self.check_start(&parts)?;
            sizes = self.end_files(&mut parts, header)?;
        }
        let content = match destination.shape {
            Arrangement::Rolling => Whole::Published,
            Arrangement::Stdout if destination.keeping.is_none() => Whole::Drafts(parts),
            Arrangement::Partitions => Whole::Staged(self.deal(parts)?),
            _ => Whole::Staged(self.put_together(parts, &sizes)?),
        };
        // No output of the job may be published before all have passed.
        net.barrier()?;
        Ok(Staged { net: self.net, tasks: self.tasks, destination: self.destination, content })
    }

    #[track_caller]
    fn deal(&self, parts: Vec<TaskOutput>) -> Result<Stage> {
        let (destination, stage) = (&*self.destination, self.destination.stage(&self.net)?);
        for part in parts {
            let name = destination.naming.part(self.position(part.task), self.tasks.len());
            destination.explain(partitioned::deal(
                &self.net,
                &part.draft.file,
                &stage.output(),
                &name,
                destination,
            ))?;
            destination.explain(part.draft.discard().and(disk::sync_folder(&stage.output())))?;
        }
        Ok(stage)
    }

    /// Makes files of drafts, which have these `sizes`.
    #[track_caller]
    fn put_together(&self, parts: Vec<TaskOutput>, sizes: &[u64]) -> Result<Stage> {
        let (net, destination) = (&self.net, &*self.destination);
        let stage = destination.stage(net)?;
        let (starts, rest): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| part.starts_file);
        for part in starts {
            let path = self.path_in(&stage, self.position(part.task));
            let named = if part.kept.is_some() { Ok(part.draft.file) } else { part.draft.name(&path) };
            let sealed = named.and_then(disk::seal);
            // In one file, the next task's bytes would hide that these are short.
            destination.explain(sealed.and_then(|()| disk::check_size(&path, part.size)))?;
        }
        net.barrier()?;
        for part in rest.into_iter().filter(|part| part.size > 0) {
            let start = sizes[..self.position(part.task)].iter().sum();
            let copied = splice::copy(net, &part.draft.file, &stage.output(), start..start + part.size);
            destination.explain(copied.and_then(|file| Ok(part.draft.discard().and(disk::seal(file))?)))?;
        }
        net.barrier()?;
        if net.is_root() {
            destination.explain(self.check_whole(&stage, sizes))?;
        }
        Ok(stage)
    }

    /// Adds joints and footers to the drafts, and gives the sizes that those of all tasks then have.
    #[track_caller]
    fn end_files(&self, parts: &mut [TaskOutput], header: u64) -> Result<Vec<u64>> {
        let destination = &*self.destination;
        let footer = |sections: &[Section]| destination.explain((destination.footer)(sections));
        if destination.shape.is_folder() {
            for part in parts.iter_mut() {
                let footer = footer(&part.take_sections(0, header))?;
                part.end_file(&footer, part.size == 0)?;
            }
        } else {
            let has_records = self.in_order(parts.iter().map(|part| (part.task, part.has_records)))?;
            for part in parts.iter_mut().filter(|part| part.has_records) {
                if has_records[self.position(part.task) + 1..].contains(&true) {
                    part.append(destination.joint)?;
                }
            }
            let sizes = self.in_order(parts.iter().map(|part| (part.task, part.size)))?;
            let own = parts.iter_mut().map(|part| {
                let start = sizes[..part.position].iter().sum();
                (part.position, part.take_sections(start, if part.position == 0 { header } else { 0 }))
            });
            let last = self.tasks.as_slice()[self.tasks.len() - 1];
            let ender = self.tasks.rank_of(last);
            if let Some(sections) = self.net.gather(ender, Vec::from_iter(own))?
                && let Some(part) = parts.last_mut()
            {
                let sections = BTreeMap::from_iter(sections.into_iter().flatten());
                part.end_file(
                    &footer(&Vec::from_iter(sections.into_values().flatten()))?,
                    sizes.iter().all(|&size| size == 0),
                )?;
            }
        }
        self.in_order(parts.iter().map(|part| (part.task, part.size)))
    }

    /// The values of all tasks, on every rank.
    #[track_caller]
    fn in_order<T: Record>(&self, own: impl Iterator<Item = (TaskId, T)>) -> Result<Vec<T>> {
        let all = share(&self.net, own.map(|(task, value)| (self.position(task), value)))?;
        Ok(BTreeMap::from_iter(all).into_values().collect())
    }

    fn position(&self, task: TaskId) -> usize {
        self.tasks.position(task).expect("a part is made for one of the tasks")
    }

    /// The file that a task's bytes go to.
    fn path_in(&self, stage: &Stage, position: usize) -> PathBuf {
        let Destination { shape, naming, .. } = &*self.destination;
        if shape.is_folder() {
            stage.output().join(naming.part(position, self.tasks.len()))
        } else {
            stage.output()
        }
    }

    /// A task with no record may not know the header, so it gets that of the first task that does.
    /// Gives its size.
    #[track_caller]
    fn settle_header(&self, parts: &mut [TaskOutput]) -> Result<u64> {
        let known = parts.iter().find_map(|part| part.header.clone());
        let Some(first) = share(&self.net, known)?.into_iter().next() else { return Ok(0) };
        for part in parts {
            match &part.header {
                None if part.starts_file => part.append(&first.0)?,
                Some(own) if *own != first => {
                    let message = format!("task {} has {}, and another has {}", part.task, own.1, first.1);
                    return self.destination.explain(Err(Error::new(ErrorKind::Mismatch, message)));
                }
                _ => {}
            }
        }
        Ok(first.0.len() as u64)
    }

    /// If the first task has few bytes or none, one file starts with those of others.
    #[track_caller]
    fn check_start(&self, parts: &[TaskOutput]) -> Result<()> {
        if self.destination.shape.is_folder() {
            return Ok(());
        }
        let heads = self.in_order(parts.iter().map(|part| (part.task, part.head.clone())))?;
        let start: Vec<u8> = heads.into_iter().flatten().take(HEAD).collect();
        self.destination.explain((self.destination.check_start)(&start))
    }

    /// Whether this host sees all that the tasks wrote, which have these `sizes`.
    fn check_whole(&self, stage: &Stage, sizes: &[u64]) -> std::io::Result<()> {
        if !self.destination.shape.is_folder() {
            if self.destination.keeping.is_some() {
                disk::sync_folder(&stage.folder)?;
            }
            return disk::check_size(&stage.output(), sizes.iter().sum());
        }
        disk::sync_folder(&stage.output())?;
        sizes.iter().enumerate().try_for_each(|(at, &size)| disk::check_size(&self.path_in(stage, at), size))
    }
}

/// A whole output under a hidden name. Dropping it removes it.
#[must_use = "an output appears only when it is published"]
pub struct Staged {
    net: Network,
    tasks: Tasks,
    destination: Rc<Destination>,
    content: Whole,
}

enum Whole {
    Staged(Stage),
    /// For stdout.
    Drafts(Vec<TaskOutput>),
    /// The writers of a rolling sink have seen to it.
    Published,
}

impl Staged {
    /// What an earlier run has staged, and may have published.
    pub(super) fn before(net: &Network, tasks: &Tasks, destination: Destination) -> Self {
        let stage = destination.kept_stage().filter(|_| destination.shape != Arrangement::Rolling);
        let content = stage.map_or(Whole::Published, Whole::Staged);
        Self { net: net.clone(), tasks: tasks.clone(), destination: Rc::new(destination), content }
    }

    /// Gives the output its final name. Every rank calls it, and sees the output afterwards.
    ///
    /// # Errors
    /// If the name has been taken meanwhile, or the job fails.
    #[track_caller]
    pub fn publish(self) -> Result<()> {
        let mut stage = match self.content {
            Whole::Staged(stage) => stage,
            Whole::Published => {
                let stage = self.destination.kept_stage().filter(|_| self.net.is_root());
                stage.into_iter().for_each(|mut stage| stage.is_owned = true);
                return Ok(());
            }
            Whole::Drafts(parts) => {
                return self.destination.explain(stdout::print(&self.net, &self.tasks, parts));
            }
        };
        // From here on rank 0 may be moving it, and no other may take from it.
        stage.is_owned &= self.net.is_root();
        self.net.barrier()?;
        if self.net.is_root() && self.destination.shape == Arrangement::Stdout {
            // It stays, since a run that is killed later has to print it again.
            self.destination.explain(stdout::print_file(&self.net, &stage.output()))?;
        } else if self.net.is_root() {
            self.destination.explain(self.destination.publish(&mut stage))?;
            stage.is_owned = true;
        }
        drop(stage);
        self.net.barrier()?;
        // Until the folder is opened again, NFS remembers that it had no such name.
        drop(File::open(self.destination.folder()));
        Ok(())
    }
}
