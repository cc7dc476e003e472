//! Checkpoints: a program that is run again goes on from where the last whole one was taken.
//!
//! One holds the journal of the jobs that have ended, the cached sets that are alive, and the state of
//! the job that was running. All of that is by task, so the ranks may be others.

mod course;
mod folder;
mod inputs;
mod journal;
mod manifest;
mod registry;
mod resume;
mod rounds;
mod taking;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::time::Duration;

pub(super) use self::course::Work;
use self::folder::Folder;
use self::inputs::Inputs;
use self::journal::Journal;
pub(super) use self::registry::{Commit, Load, Pause, Registry};
pub use self::rounds::{RoundState, Rounds};
use self::taking::Taker;
use super::Pipeline;
use super::cached_records::CachedRecords;
use super::usage;
use crate::snapshot::Snapshot;
use crate::{Error, ErrorKind, Network, Result, Signals, TaskId, Tasks};

/// The number of a job in its program, and that of one of its outputs.
pub(super) type OutputId = (u64, u32);

impl Pipeline {
    /// Writes a checkpoint of its jobs to `folder` so often, and goes on from the last one that is there.
    /// Every rank calls it, and all must see the folder. It is emptied when the program has succeeded.
    ///
    /// The tasks of a pipeline from [`new`](Self::new) become those of the checkpoint.
    ///
    /// # Errors
    /// If another run uses the folder, or its checkpoint is of another command line, other tasks or
    /// changed input, or none is whole. The folder is then left as it was.
    #[track_caller]
    pub fn checkpoint(self, folder: impl AsRef<Path>, every: Duration) -> Result<Self> {
        self.checkpoint_as(format_args!("{:?}", Vec::from_iter(std::env::args_os().skip(1))), folder, every)
    }

    /// Like [`checkpoint`](Self::checkpoint), with `parameters` in place of the command line. They must say
    /// all that the results depend on, beside the steps and the input.
    ///
    /// # Errors
    /// As [`checkpoint`](Self::checkpoint).
    #[track_caller]
    pub fn checkpoint_as(
        self,
        parameters: impl Display,
        folder: impl AsRef<Path>,
        every: Duration,
    ) -> Result<Self> {
        if self.checkpoints.is_some() {
            return Err(usage("this pipeline has checkpoints already"));
        }
        let checkpoints = Checkpoints::open(&self, parameters.to_string(), folder.as_ref(), every)?;
        Ok(Self { tasks: checkpoints.tasks.clone(), checkpoints: Some(Rc::new(checkpoints)), ..self })
    }
}

pub(super) struct Checkpoints {
    net: Network,
    tasks: Tasks,
    folder: Rc<Folder>,
    parameters: String,
    /// Tells its drafts from those of other programs.
    id: u64,
    every: Duration,
    /// How long earlier runs have had.
    pub(super) time_before: Duration,
    signals: Option<Signals>,
    journal: RefCell<Journal>,
    inputs: RefCell<Inputs>,
    caches: RefCell<BTreeMap<OutputId, Weak<CachedRecords>>>,
    /// What the checkpoint holds, and the program has yet to come to.
    restored_caches: RefCell<BTreeMap<OutputId, Rc<CachedRecords>>>,
    /// The entries of containers that a restart needs, each with the chapter of the journal that does.
    held: RefCell<Vec<(usize, Rc<CachedRecords>)>>,
    interrupted: RefCell<Option<Interrupted>>,
    taker: RefCell<Taker>,
    /// Whether a job has begun and not ended. A program that succeeds all the same keeps its checkpoints.
    is_unfinished: Rc<Cell<bool>>,
}

/// The job that was running: its plan, and the rest of each local task's part.
struct Interrupted {
    plan: String,
    states: BTreeMap<TaskId, Snapshot>,
}

impl Checkpoints {
    fn is_replaying(&self) -> bool {
        self.journal.borrow().is_replaying() || self.interrupted.borrow().is_some()
    }

    /// Has checkpoints hold a cached set for as long as it lives.
    pub(super) fn keep_cache(&self, id: OutputId, records: &Rc<CachedRecords>) {
        let caches = &mut *self.caches.borrow_mut();
        caches.retain(|_, cache| cache.strong_count() > 0);
        caches.insert(id, Rc::downgrade(records));
    }

    /// It has no records if the program had dropped it. Then only jobs that have ended read it.
    pub(super) fn claim_cache(&self, id: OutputId, may_use_memory: bool) -> Result<Rc<CachedRecords>> {
        let restored = self.restored_caches.borrow_mut().remove(&id);
        restored.iter().filter(|_| may_use_memory).try_for_each(|records| records.fetch())?;
        let alive = || self.caches.borrow().get(&id).and_then(Weak::upgrade);
        Ok(restored.or_else(alive).unwrap_or_else(|| CachedRecords::new(self.net.budget(), 0)))
    }

    /// Keeps a set alive that a restart inserts into a container, until a round has been saved that makes it
    /// skip that.
    pub(super) fn hold_for_the_round(&self, records: Rc<CachedRecords>) {
        self.held.borrow_mut().push((self.journal.borrow().chapter, records));
    }

    fn refusal(&self, reason: impl Display) -> Error {
        refusal(&self.folder, reason)
    }

    /// For the user, who may have no logger.
    fn say(net: &Network, news: impl Display) {
        if net.is_root() && !net.is_simulated() {
            eprintln!("{news}");
        }
    }
}

fn refusal(folder: &Folder, reason: impl Display) -> Error {
    let advice =
        "name another folder, or remove these checkpoints to start again, and to write any output anew";
    Error::new(ErrorKind::Checkpoint, format!("cannot resume from {folder}: {reason}; {advice}"))
}
