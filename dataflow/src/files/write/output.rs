//! Committing: the tasks' drafts become one file or a folder, which then gets its name.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::rc::Rc;

use super::destination::{Destination, Shape, Stage, part_name};
use super::draft::Draft;
use super::writer::{Finished, Part};
use crate::files::agree::{meet, share};
use crate::{Error, ErrorKind, Network, Result, TaskId, Tasks};

/// How much is copied between two pumps.
const COPY_STEP: u64 = 16 << 20;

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

    pub(super) fn add_part(&mut self, task: TaskId) -> Result<Part> {
        let (destination, finished) = (self.destination.clone(), Finished::default());
        let draft = destination.explain(Draft::in_folder(destination.folder()))?;
        let starts_file = destination.shape != Shape::File || self.position(task) == 0;
        self.parts.push((task, finished.clone()));
        Ok(Part { task, destination, draft, starts_file, header: None, size: 0, finished })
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
        let mut parts: Vec<Part> = destination.explain(parts.collect())?;
        self.settle_header(&mut parts)?;
        let sizes = share(net, parts.iter().map(|part| (self.position(part.task) as u64, part.size)))?;
        let stage = destination.stage(net)?;

        let (starts, rest): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| part.starts_file);
        for part in starts {
            let path = match destination.shape {
                Shape::File => stage.output(),
                Shape::Parts(extension) => {
                    stage.output().join(part_name(self.position(part.task), self.tasks.len(), extension))
                }
            };
            destination.explain(part.draft.name(&path).and_then(|file| self.settle(&file)))?;
        }
        meet(net)?;
        for part in rest.into_iter().filter(|part| part.size > 0) {
            let position = self.position(part.task) as u64;
            let offset = sizes.iter().filter(|other| other.0 < position).map(|other| other.1).sum();
            destination.explain(self.copy(part, &stage.output(), offset))?;
        }
        meet(net)?;
        Ok(Staged { net: self.net, destination: self.destination, stage })
    }

    fn position(&self, task: TaskId) -> usize {
        self.tasks.position(task).expect("a part is made for one of the tasks")
    }

    /// A task with no record may not know the header, so it gets that of the first task that does.
    #[track_caller]
    fn settle_header(&self, parts: &mut [Part]) -> Result<()> {
        let known = parts.iter().find_map(|part| part.header.clone());
        let Some(header) = share(&self.net, known)?.into_iter().next() else { return Ok(()) };
        for part in parts {
            match &part.header {
                None if part.starts_file => part.append(&header)?,
                Some(own) if *own != header => {
                    let [own, other] = [own, &header].map(|header| String::from_utf8_lossy(header));
                    let message =
                        format!("task {} has the header {own:?}, and another has {other:?}", part.task);
                    return self.destination.explain(Err(Error::new(ErrorKind::Mismatch, message)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The kernel does the copying, and some file systems only share the blocks.
    fn copy(&self, mut part: Part, file: &Path, offset: u64) -> Result<()> {
        let mut file = File::options().write(true).open(file)?;
        file.seek(SeekFrom::Start(offset))?;
        part.draft.file.rewind()?;
        while io::copy(&mut (&part.draft.file).take(COPY_STEP), &mut file)? > 0 {
            self.net.progress()?;
        }
        Ok(self.settle(&file)?)
    }

    /// Between hosts, bytes are seen, and a full disk is reported, only once they reach the server.
    fn settle(&self, file: &File) -> io::Result<()> {
        if self.net.hosts().len() > 1 { file.sync_data() } else { Ok(()) }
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
        meet(&self.net)?;
        if self.net.is_root() {
            self.destination.explain(self.destination.publish(self.stage))?;
        }
        meet(&self.net)
    }
}
