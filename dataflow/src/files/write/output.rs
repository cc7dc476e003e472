//! Committing: the tasks' drafts become one file or a folder, which then gets its name.

use std::fs::File;
use std::path::PathBuf;
use std::rc::Rc;

use super::destination::{Arrangement, Destination, part_name};
use super::draft::Draft;
use super::part::{Finished, HEAD, TaskOutput};
use super::stage::Stage;
use super::{disk, splice};
use crate::files::agree::share;
use crate::{Error, ErrorKind, Network, Result, TaskId, Tasks};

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
        let draft = destination.explain(Draft::in_folder(destination.folder()))?;
        let starts_file = destination.shape != Arrangement::File || self.position(task) == 0;
        self.parts.push((task, finished.clone()));
        Ok(TaskOutput {
            task,
            destination,
            draft,
            starts_file,
            header: None,
            size: 0,
            head: Vec::new(),
            damage: None,
            finished,
        })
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
        self.settle_header(&mut parts)?;
        self.check_start(&parts)?;
        let mut sizes = share(net, parts.iter().map(|part| (self.position(part.task) as u64, part.size)))?;
        sizes.sort_unstable();
        let sizes: Vec<_> = sizes.into_iter().map(|(_, size)| size).collect();
        let stage = destination.stage(net)?;

        let (starts, rest): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| part.starts_file);
        for part in starts {
            let path = self.path_in(&stage, self.position(part.task));
            let sealed = part.draft.name(&path).and_then(disk::seal);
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
            destination.explain(self.check_whole(&stage, &sizes))?;
        }
        // No output of the job may be published before all have passed.
        net.barrier()?;
        Ok(Staged { net: self.net, destination: self.destination, stage })
    }

    fn position(&self, task: TaskId) -> usize {
        self.tasks.position(task).expect("a part is made for one of the tasks")
    }

    /// The file that a task's bytes go to.
    fn path_in(&self, stage: &Stage, position: usize) -> PathBuf {
        match self.destination.shape {
            Arrangement::File => stage.output(),
            Arrangement::Parts(extension) => {
                stage.output().join(part_name(position, self.tasks.len(), extension))
            }
        }
    }

    /// A task with no record may not know the header, so it gets that of the first task that does.
    #[track_caller]
    fn settle_header(&self, parts: &mut [TaskOutput]) -> Result<()> {
        let known = parts.iter().find_map(|part| part.header.clone());
        let Some(first) = share(&self.net, known)?.into_iter().next() else { return Ok(()) };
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
        Ok(())
    }

    /// If the first task has few bytes or none, one file starts with those of others.
    #[track_caller]
    fn check_start(&self, parts: &[TaskOutput]) -> Result<()> {
        if self.destination.shape != Arrangement::File {
            return Ok(());
        }
        let mut heads =
            share(&self.net, parts.iter().map(|part| (self.position(part.task) as u64, part.head.clone())))?;
        heads.sort_unstable();
        let start: Vec<u8> = heads.into_iter().flat_map(|(_, head)| head).take(HEAD).collect();
        self.destination.explain((self.destination.check_start)(&start))
    }

    /// Whether this host sees all that the tasks wrote, which have these `sizes`.
    fn check_whole(&self, stage: &Stage, sizes: &[u64]) -> std::io::Result<()> {
        if self.destination.shape == Arrangement::File {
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
    destination: Rc<Destination>,
    stage: Stage,
}

impl Staged {
    /// Gives the output its final name. Every rank calls it, and sees the output afterwards.
    ///
    /// # Errors
    /// If the name has been taken meanwhile, or the job fails.
    #[track_caller]
    pub fn publish(mut self) -> Result<()> {
        // From here on rank 0 may be moving it, and no other may take from it.
        self.stage.is_owned = self.net.is_root();
        self.net.barrier()?;
        if self.net.is_root() {
            self.destination.explain(self.destination.publish(self.stage))?;
        }
        self.net.barrier()?;
        // Until the folder is opened again, NFS remembers that it had no such name.
        drop(File::open(self.destination.folder()));
        Ok(())
    }
}
