//! What the steps of one job have that checkpoints need. They enter it as they are opened, so in the
//! same order on every run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use super::journal::Entries;
use super::{Checkpoints, OutputId};
use crate::codec::{decode, encode, item};
use crate::files::{HIDDEN, Keeping, Progress, has_files_in};
use crate::pipeline::plan::Node;
use crate::pipeline::usage;
use crate::snapshot::{Persist, Snapshot};
use crate::{Error, Record, Result, TaskId};

/// How a checkpoint holds up the job on one rank.
#[derive(Default)]
pub(in crate::pipeline) struct Pause {
    /// While it is set, stages give up what they cannot save and do no more, and what arrives for them is set aside.
    pub(in crate::pipeline) is_on: Rc<Cell<bool>>,
    /// How many there have been.
    pub(in crate::pipeline) count: Cell<u64>,
    /// While it is set, stages take no new input from their sources.
    pub(in crate::pipeline) holds_sources: Cell<bool>,
}

/// How much of what has been set aside is left.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Record)]
pub(in crate::pipeline) enum Load {
    #[default]
    None,
    /// Only what the last pause has set aside.
    Fresh,
    Stale,
}

/// Output that waits for checkpoints.
pub(in crate::pipeline) trait Commit {
    fn is_waiting(&self) -> bool;

    /// Another checkpoint is whole.
    fn commit_ripe(&mut self) -> Result<()>;
}

pub(in crate::pipeline) struct Registry<'r> {
    pub(in crate::pipeline) checkpoints: Rc<Checkpoints>,
    pub(super) plan: String,
    pub(super) job: u64,
    pub(in crate::pipeline) progress: Progress,
    /// The results of its outputs: those that an earlier run has had, or those so far.
    pub(super) results: Rc<RefCell<Entries>>,
    outputs: u32,
    pub(in crate::pipeline) pause: Rc<Pause>,
    pub(in crate::pipeline) parts: BTreeMap<TaskId, Vec<Weak<RefCell<dyn Persist + 'r>>>>,
    pub(in crate::pipeline) lasting: Vec<Rc<RefCell<dyn Persist + 'r>>>,
    /// Whether each stage has given up all that it cannot save.
    pub(in crate::pipeline) stages: Vec<(Weak<Cell<bool>>, Rc<Node>)>,
    /// The load of each inlet, and its bytes.
    pub(in crate::pipeline) backlogs: Vec<Weak<Cell<(Load, usize)>>>,
    pub(in crate::pipeline) commits: Vec<Rc<RefCell<dyn Commit + 'r>>>,
    /// The paths of its outputs, and the folders of their drafts while no checkpoint needs those.
    pub(super) written: Vec<PathBuf>,
    pub(in crate::pipeline) unsaved: RefCell<Vec<PathBuf>>,
}

impl<'r> Registry<'r> {
    pub(super) fn new(
        checkpoints: Rc<Checkpoints>,
        plan: String,
        job: u64,
        progress: Progress,
        results: Entries,
    ) -> Self {
        let (parts, lasting, stages, backlogs, commits, written, unsaved) = Default::default();
        let results = Rc::new(RefCell::new(results));
        Self {
            checkpoints,
            plan,
            job,
            progress,
            results,
            outputs: 0,
            pause: Rc::new(Pause { is_on: Rc::new(Cell::new(true)), ..Pause::default() }),
            parts,
            lasting,
            stages,
            backlogs,
            commits,
            written,
            unsaved,
        }
    }

    pub(in crate::pipeline) fn next_output(&mut self) -> OutputId {
        self.outputs += 1;
        (self.job, self.outputs - 1)
    }

    /// Where the next output has its drafts.
    pub(in crate::pipeline) fn keeping(&mut self) -> Keeping {
        let ((job, output), Checkpoints { id, folder, .. }) = (self.next_output(), &*self.checkpoints);
        Keeping {
            name: format!("{HIDDEN}kept-{id:016x}-{job}-{output}"),
            folder: folder.path.clone(),
            progress: self.progress,
            is_past: self.progress == Progress::Staged && self.checkpoints.is_replaying(),
        }
    }

    /// Where the next output has its result on each task.
    pub(in crate::pipeline) fn result(&mut self) -> SavedResult {
        SavedResult { name: self.next_output().1.to_string(), results: self.results.clone() }
    }

    /// Checks that a source will not read the checkpoints.
    pub(in crate::pipeline) fn check_input(&self, paths: &[PathBuf]) -> Result<()> {
        let Checkpoints { net, folder, .. } = &*self.checkpoints;
        if net.is_root() && has_files_in(paths, &folder.path) { Err(self.misplaced("input")) } else { Ok(()) }
    }

    /// Notes the absolute path of an output.
    pub(in crate::pipeline) fn note_output(&mut self, path: PathBuf) -> Result<()> {
        if self.checkpoints.folder.path.starts_with(&path) {
            return Err(self.misplaced("output"));
        }
        self.written.push(path);
        Ok(())
    }

    fn misplaced(&self, among: &str) -> Error {
        usage(format!(
            "the checkpoints in {} lie among the job's {among}; give them a folder elsewhere",
            self.checkpoints.folder
        ))
    }

    /// Notes the files of a source.
    pub(in crate::pipeline) fn note_input(&self, paths: &[PathBuf]) -> Result<()> {
        let is_new =
            self.checkpoints.net.is_root() && self.progress == Progress::Nowhere && !paths.is_empty();
        if is_new { self.checkpoints.inputs.borrow_mut().add(paths) } else { Ok(()) }
    }

    pub(super) fn persist(&self, task: TaskId, state: &mut Snapshot) -> Result<()> {
        self.parts.get(&task).into_iter().flatten().try_for_each(|part| state.shared(part.upgrade()))
    }

    pub(super) fn note_saved(&self) {
        self.unsaved.take();
    }

    pub(super) fn load(&self) -> Load {
        self.backlogs.iter().filter_map(Weak::upgrade).map(|own| own.get().0).max().unwrap_or_default()
    }

    pub(super) fn has_waiting_output(&self) -> bool {
        self.commits.iter().any(|output| output.borrow().is_waiting())
    }

    pub(super) fn commit_ripe(&self) -> Result<()> {
        self.commits.iter().try_for_each(|output| output.borrow_mut().commit_ripe())
    }
}

/// A job that fails before its first checkpoint leaves nothing.
impl Drop for Registry<'_> {
    fn drop(&mut self) {
        self.unsaved.take().into_iter().for_each(|stage| drop(fs::remove_dir_all(stage)));
    }
}

/// The place of one output in the journal.
pub(in crate::pipeline) struct SavedResult {
    name: String,
    results: Rc<RefCell<Entries>>,
}

impl SavedResult {
    pub(in crate::pipeline) fn put<A: Record>(&self, task: TaskId, result: &A) -> Result<()> {
        let bytes = encode::<A>(item(result))?;
        self.results.borrow_mut().entry(task).or_default().1.insert(self.name.clone(), bytes);
        Ok(())
    }

    pub(in crate::pipeline) fn take<A: Record>(&self, task: TaskId) -> Result<A> {
        decode(&self.results.borrow_mut().entry(task).or_default().1.remove(&self.name).unwrap_or_default())
    }
}
