//! The state of a loop of the program's own.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use rankflow_comms::mail::StreamId;

use super::OutputId;
use super::journal::Entries;
use super::taking::Vote;
use crate::codec::{Shape, decode, encode, item};
use crate::pipeline::Pipeline;
use crate::pipeline::cached_records::CachedRecords;
use crate::pipeline::usage;
use crate::{Record, Result, TaskId};

/// A loop whose state is in the checkpoints, so that a restart goes on at its round.
/// [`Pipeline::rounds`] makes it.
pub struct Rounds {
    pub(in crate::pipeline) pipeline: Pipeline,
    chapter: usize,
    /// The checkpoint that there was, or was about to be, when it last saved.
    checkpoint: u64,
    last_end: Duration,
    /// What the last saved round had: for all ranks, and for each local task.
    saved: Option<(Values, Entries)>,
    /// The names of those that the program has yet to ask for.
    unread: RefCell<BTreeSet<String>>,
    /// How often each container had been changed when the loop began.
    containers: BTreeMap<StreamId, u64>,
}

/// By their names, each after its type.
type Values = BTreeMap<String, Vec<u8>>;
type Typed = (String, Vec<u8>);

/// If fewer rounds than this make an interval, a checkpoint is completed at once, and not as later ones end.
const SLOW_ROUNDS: u32 = 8;
/// Tell the values for all ranks from a task's own.
const SHARED: char = '*';
const OWN: char = '.';

impl Pipeline {
    /// Starts a loop. Every rank calls it. With no [checkpoints](Self::checkpoint) it saves and gives nothing.
    ///
    /// # Errors
    /// If the checkpoint is of a program that had a job here.
    #[track_caller]
    pub fn rounds(&self) -> Result<Rounds> {
        let mut rounds = Rounds {
            pipeline: self.clone(),
            chapter: 0,
            checkpoint: 0,
            last_end: self.net.now(),
            saved: None,
            unread: RefCell::default(),
            containers: BTreeMap::new(),
        };
        let Some(checkpoints) = &self.checkpoints else { return Ok(rounds) };
        let (has_job, is_last) =
            (checkpoints.journal.borrow().has_next_job(), !checkpoints.journal.borrow().is_replaying());
        if has_job || is_last && checkpoints.is_replaying() {
            return Err(checkpoints
                .refusal(format_args!("it is of a program that had a job at {}", Location::caller())));
        }
        rounds.containers.extend(self.net.containers()?.into_iter().map(|(id, changes, _)| (id, changes)));
        let entries;
        rounds.checkpoint = checkpoints.taker.borrow().number;
        (rounds.chapter, entries) =
            checkpoints.journal.borrow_mut().begin_loop().map_err(|error| checkpoints.refusal(error))?;
        if let Some(mut entries) = entries {
            let first = self.tasks.as_slice()[0];
            let shared = entries
                .get_mut(&first)
                .map(|entry| entry.1.extract_if(.., |name, _| name.starts_with(SHARED)).collect());
            let shared: Values = self.net.broadcast(self.tasks.rank_of(first), shared)?;
            let names = shared.keys().chain(entries.values().flat_map(|entry| entry.1.keys()));
            rounds.unread.replace(names.filter_map(|name| name.get(1..)).map(str::to_owned).collect());
            rounds.saved = Some((shared, entries));
        }
        Ok(rounds)
    }
}

#[allow(clippy::missing_errors_doc, reason = "`saved` lists them")]
impl Rounds {
    /// What the last saved round had under `name`, or `None` if the loop starts from its beginning.
    ///
    /// # Errors
    /// If that round had nothing of this name and type.
    pub fn saved<T: Record>(&self, name: &str) -> Result<Option<T>> {
        self.find(None, name, &Shape::of::<T>().to_string())
    }

    /// The same for the value of a local task, wherever that was then.
    pub fn saved_on<T: Record>(&self, task: TaskId, name: &str) -> Result<Option<T>> {
        self.find(Some(task), name, &Shape::of::<T>().to_string())
    }

    pub(in crate::pipeline) fn find<T: Record>(
        &self,
        task: Option<TaskId>,
        name: &str,
        wanted: &str,
    ) -> Result<Option<T>> {
        let (Some((shared, own)), Some(checkpoints)) = (&self.saved, &self.pipeline.checkpoints) else {
            return Ok(None);
        };
        let found = match task {
            None => shared.get(&format!("{SHARED}{name}")),
            Some(task) => own.get(&task).ok_or_else(|| not_local(task))?.1.get(&format!("{OWN}{name}")),
        };
        self.unread.borrow_mut().remove(name);
        match found.map(|bytes| decode::<Typed>(bytes)).transpose()? {
            Some((saved, bytes)) if saved == wanted => decode(&bytes).map(Some),
            Some((saved, _)) => {
                Err(checkpoints.refusal(format_args!("its {name:?} is a {saved}, not a {wanted}")))
            }
            None => Err(usage(format!(
                "the checkpoint's round has saved no {name:?}; these are unread: {:?}",
                self.unread.borrow()
            ))),
        }
    }

    /// Ends a round. If a checkpoint is due, `save` names all that the next round needs. Every rank calls it,
    /// while no operation has records in flight.
    ///
    /// # Errors
    /// If the program has not asked for all that was saved, leaves out a container that it has made or
    /// changed, or the checkpoint cannot be written. Or of the kind
    /// [`Suspended`](crate::ErrorKind::Suspended), once it has been, if a signal has told the program to
    /// stop.
    pub fn end(&mut self, save: impl FnOnce(&mut RoundState) -> Result<()>) -> Result<()> {
        if let Some(name) = self.unread.get_mut().first() {
            return Err(usage(format!(
                "this loop has saved {name:?}, and goes on without it; ask for it before the first round"
            )));
        }
        let Some(checkpoints) = self.pipeline.checkpoints.as_ref().filter(|it| !it.is_replaying()) else {
            return Ok(());
        };
        let now = self.pipeline.net.now();
        let is_slow = now - std::mem::replace(&mut self.last_end, now) > checkpoints.every / SLOW_ROUNDS;
        let vote = checkpoints.confer(Vote::of_round(is_slow), None)?;
        // A job inside the round may have used the turn, and the journal must not grow for ever.
        let number = checkpoints.taker.borrow().number;
        if !vote.is_due && !vote.is_told_by_signal && number <= self.checkpoint {
            return Ok(());
        }
        let entries = self.pipeline.tasks.local().map(|task| (task, Default::default())).collect();
        let mut state = RoundState {
            pipeline: self.pipeline.clone(),
            entries,
            chapter: self.chapter,
            held: Vec::new(),
            containers: Vec::new(),
        };
        let mut changed = self.pipeline.net.containers()?;
        changed.retain(|(id, changes, _)| self.containers.get(id) != Some(changes));
        save(&mut state)?;
        if let Some((.., label)) = changed.iter().find(|(id, ..)| !state.containers.contains(id)) {
            return Err(usage(format!(
                "this loop has made or changed {label}, and a restart would lose that; open it on the pipeline's group and call `save_container` for it, drop it before `end`, or finish it before `rounds`"
            )));
        }
        if !checkpoints.journal.borrow_mut().save_round(self.chapter, &state.entries)? {
            return Err(usage("this loop has ended with a round of the loop around it"));
        }
        checkpoints.held.borrow_mut().retain(|&(chapter, _)| chapter < self.chapter);
        for (id, records) in state.held {
            checkpoints.keep_cache(id, &records);
            checkpoints.hold_for_the_round(records);
        }
        (self.saved, self.checkpoint) = (None, number + u64::from(vote.is_due));
        if vote.is_told_by_signal {
            return checkpoints.take_now(None).and_then(|_| Err(checkpoints.suspension(vote)));
        }
        match (vote.is_due, vote.is_round_slow) {
            (true, true) => checkpoints.take_now(None).map(drop),
            (true, false) => checkpoints.take(None, now),
            (false, _) => Ok(()),
        }
    }
}

/// What a round saves, by name.
pub struct RoundState {
    pub(in crate::pipeline) pipeline: Pipeline,
    entries: Entries,
    chapter: usize,
    held: Vec<(OutputId, Rc<CachedRecords>)>,
    pub(in crate::pipeline) containers: Vec<StreamId>,
}

#[allow(clippy::missing_errors_doc, reason = "each fails if its value cannot be encoded")]
impl RoundState {
    /// A value that is the same on all ranks.
    pub fn save<T: Record>(&mut self, name: &str, value: &T) -> Result<()> {
        self.put(None, name, Shape::of::<T>().to_string(), value)
    }

    /// The value of one of this rank's tasks.
    pub fn save_on<T: Record>(&mut self, task: TaskId, name: &str, value: &T) -> Result<()> {
        self.put(Some(task), name, Shape::of::<T>().to_string(), value)
    }

    /// Has checkpoints hold a set for as long as they have this round. Its id is that of no job's output.
    pub(in crate::pipeline) fn hold(&mut self, records: Rc<CachedRecords>) -> OutputId {
        let id = (u64::MAX - self.chapter as u64, self.held.len() as u32);
        self.held.push((id, records));
        id
    }

    pub(in crate::pipeline) fn put<T: Record>(
        &mut self,
        task: Option<TaskId>,
        name: &str,
        shape: String,
        value: &T,
    ) -> Result<()> {
        let (owner, mark) = task.map_or((self.pipeline.tasks.as_slice()[0], SHARED), |task| (task, OWN));
        let Some(entry) = self.entries.get_mut(&owner) else {
            return task.map_or(Ok(()), |task| Err(not_local(task)));
        };
        entry.1.insert(format!("{mark}{name}"), encode::<Typed>(&(shape, encode::<T>(item(value))?))?);
        Ok(())
    }
}

fn not_local(task: TaskId) -> crate::Error {
    usage(format!("task {task} is not one of this pipeline's on this rank"))
}
