//! What the jobs of a program have given, so that a later run has their results without running them.
//!
//! Each loop starts a chapter. Saving a round replaces that chapter, and all later ones, with the round's state.

use std::collections::{BTreeMap, VecDeque};

use crate::codec::{Encoded, decode, field, item};
use crate::snapshot::{Snapshot, damaged};
use crate::{Bookmark, Budget, Record, Result, SpillQueue, TaskId, Tasks};

const BLOCK: usize = 16 << 10;

/// What all ranks know of a chapter.
#[derive(Clone, Copy, Default, Record)]
pub(super) struct Chapter {
    /// Whether its first entry is the state of a round.
    has_round: bool,
    /// The number of its first job in the program, and how many have ended.
    first_job: u64,
    jobs: u64,
}

/// What one task has of a job or a round: the hash of the job's plan, and values by their names.
pub(super) type Entry = (u64, BTreeMap<String, Vec<u8>>);
pub(super) type Entries = BTreeMap<TaskId, Entry>;

pub(super) struct Journal {
    budget: Budget,
    tasks: Tasks,
    chapters: Vec<(Chapter, BTreeMap<TaskId, SpillQueue>)>,
    /// The chapter that the program is in, and how many of its jobs it has come past.
    pub(super) chapter: usize,
    passed: u64,
    /// How far each task's entries of that chapter have been replayed.
    readers: BTreeMap<TaskId, (Bookmark, VecDeque<Entry>)>,
}

impl Journal {
    /// With these chapters, whose entries have yet to be [restored](Self::persist).
    pub(super) fn new(budget: &Budget, tasks: &Tasks, chapters: &[Chapter]) -> Self {
        let (budget, tasks) = (budget.clone(), tasks.clone());
        let mut journal =
            Self { budget, tasks, chapters: Vec::new(), chapter: 0, passed: 0, readers: BTreeMap::new() };
        journal.add_chapter(chapters.first().copied().unwrap_or_default());
        chapters.iter().skip(1).for_each(|&chapter| journal.add_chapter(chapter));
        journal
    }

    fn add_chapter(&mut self, chapter: Chapter) {
        let queues = self.tasks.local().map(|task| (task, SpillQueue::within(&self.budget, None, BLOCK)));
        self.chapters.push((chapter, queues.collect()));
    }

    pub(super) fn chapters(&self) -> Vec<Chapter> {
        self.chapters.iter().map(|chapter| chapter.0).collect()
    }

    pub(super) fn persist(&mut self, task: TaskId, state: &mut Snapshot) -> Result<()> {
        self.chapters
            .iter_mut()
            .filter_map(|chapter| chapter.1.get_mut(&task))
            .try_for_each(|queue| state.queue(queue))
    }

    pub(super) fn next_job(&self) -> u64 {
        self.chapters[self.chapter].0.first_job.wrapping_add(self.passed)
    }

    /// Whether the next job has ended in an earlier run.
    pub(super) fn has_next_job(&self) -> bool {
        self.passed < self.chapters[self.chapter].0.jobs
    }

    pub(super) fn is_replaying(&self) -> bool {
        self.has_next_job() || self.chapter + 1 < self.chapters.len()
    }

    pub(super) fn replay_job(&mut self) -> Result<Entries> {
        self.passed += 1;
        self.read()
    }

    pub(super) fn add_job(&mut self, entries: &Entries) -> Result<()> {
        self.passed += 1;
        self.chapters[self.chapter].0.jobs += 1;
        self.write(entries)
    }

    /// The number of its chapter, and the state of its last round that was saved.
    pub(super) fn begin_loop(&mut self) -> Result<(usize, Option<Entries>)> {
        if !self.is_replaying() {
            self.add_chapter(Chapter { first_job: self.next_job(), ..Chapter::default() });
        }
        (self.chapter, self.passed, self.readers) = (self.chapter + 1, 0, BTreeMap::new());
        Ok((self.chapter, self.chapters[self.chapter].0.has_round.then(|| self.read()).transpose()?))
    }

    /// False if the round of an outer loop has taken the place of that chapter.
    pub(super) fn save_round(&mut self, chapter: usize, entries: &Entries) -> Result<bool> {
        if chapter > self.chapter {
            return Ok(false);
        }
        let first_job = self.next_job();
        self.chapters.truncate(chapter);
        self.add_chapter(Chapter { has_round: true, first_job, jobs: 0 });
        (self.chapter, self.passed) = (chapter, 0);
        self.write(entries).map(|()| true)
    }

    fn write(&mut self, entries: &Entries) -> Result<()> {
        self.chapters[self.chapter].1.iter_mut().try_for_each(|(task, queue)| {
            let entry = item(&entries[task]);
            queue.push(field::size::<Entry>(entry)?, |block| field::append::<Entry>(entry, block))
        })
    }

    fn read(&mut self) -> Result<Entries> {
        let next = |(&task, queue): (&TaskId, &SpillQueue)| {
            let (bookmark, unread) = self.readers.entry(task).or_default();
            if unread.is_empty() {
                let block = queue.block(bookmark)?.unwrap_or_default();
                *unread = Encoded::<Entry>::new(&block)?.iter().map(decode).collect::<Result<_>>()?;
            }
            Ok((task, unread.pop_front().ok_or_else(|| damaged("the checkpoint's journal ends too soon"))?))
        };
        self.chapters[self.chapter].1.iter().map(next).collect()
    }
}
