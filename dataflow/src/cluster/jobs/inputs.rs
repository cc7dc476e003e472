//! The jobs of a sweep in input order, some of which a journal may have done.

use std::collections::VecDeque;
use std::ops::Range;

use super::entry::{FULL, JobEntry, JobState};
use super::journal::{Journal, Stored};
use crate::codec::{field, item};
use crate::{Budget, Bytes, Record, RecordQueue, Result};

/// The user's iterator, whatever its type.
pub(super) trait Source {
    /// Adds the next input to `out` as a field of bytes. False if there is none.
    fn append_next(&mut self, out: &mut Vec<u8>) -> Result<bool>;
    fn most_left(&self) -> usize;

    /// Adds entries for the jobs `indexes` until `batch` is full, with no indirect call for each.
    /// It gives how many, and whether the inputs have ended.
    fn append_entries(&mut self, indexes: Range<usize>, batch: &mut Vec<u8>) -> Result<(usize, bool)> {
        let mut jobs = 0;
        while jobs < indexes.len() && batch.len() < FULL {
            let start = batch.len();
            JobEntry::start(indexes.start + jobs, JobState::Unstarted, batch);
            if !self.append_next(batch)? {
                batch.truncate(start);
                return Ok((jobs, true));
            }
            jobs += 1;
        }
        Ok((jobs, false))
    }
}

impl<I: Iterator<Item: Record>> Source for I {
    #[inline]
    fn append_next(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        self.next()
            .map_or(Ok(false), |input| field::append_as_bytes::<I::Item>(item(&input), out).map(|()| true))
    }

    fn most_left(&self) -> usize {
        self.size_hint().1.unwrap_or(usize::MAX)
    }
}

/// What [`Inputs::take`] found.
pub(super) enum Taken {
    /// So many jobs, which it added to the batch.
    Jobs(usize),
    /// The index and the result of a job that an earlier run did.
    Done(usize, Vec<u8>),
    Nothing,
}

/// An input that was read ahead, to compare it with the journal.
enum Checked {
    Done(Stored),
    /// It waits in `to_do`.
    ToDo,
}

pub(super) struct Inputs<'s> {
    /// `None` once it has ended.
    source: Option<Box<dyn Source + 's>>,
    checked: VecDeque<Checked>,
    to_do: RecordQueue<Bytes>,
    taken: usize,
    pub(super) journal: Option<Journal>,
}

impl<'s> Inputs<'s> {
    pub(super) fn new(source: Box<dyn Source + 's>, budget: &Budget) -> Self {
        Self {
            source: Some(source),
            checked: VecDeque::new(),
            to_do: RecordQueue::new(budget),
            taken: 0,
            journal: None,
        }
    }

    /// Compares every stored job with its input before any runs, so that a journal from other
    /// inputs gains nothing from these.
    pub(super) fn resuming(
        mut source: Box<dyn Source + 's>,
        mut journal: Journal,
        budget: &Budget,
    ) -> Result<Self> {
        let (mut checked, mut to_do, mut framed) = (VecDeque::new(), RecordQueue::new(budget), Vec::new());
        for mut stored in journal.recover()? {
            while checked.len() <= stored.index {
                framed.clear();
                if !source.append_next(&mut framed)? {
                    let (index, count) = (stored.index, checked.len());
                    return Err(
                        journal.foreign(&format!("it holds job {index}, and these are only {count} jobs"))
                    );
                }
                checked.push_back(if checked.len() < stored.index {
                    to_do.push(&framed[..])?;
                    Checked::ToDo
                } else {
                    journal.compare(&mut stored, field::take::<Bytes>(&mut &framed[..])?)?;
                    Checked::Done(stored)
                });
            }
        }
        journal.upgrade(checked.iter_mut().filter_map(|checked| match checked {
            Checked::Done(stored) => Some(stored),
            Checked::ToDo => None,
        }))?;
        Ok(Self { checked, to_do, journal: Some(journal), ..Self::new(source, budget) })
    }

    /// How many have been taken.
    pub(super) fn taken(&self) -> usize {
        self.taken
    }

    pub(super) fn most_left(&self) -> usize {
        self.source.as_ref().map_or(0, |source| source.most_left()).saturating_add(self.checked.len())
    }

    pub(super) fn has_ended(&self) -> bool {
        self.source.is_none()
    }

    /// Takes up to `most`, or one at a time if a journal must see each.
    pub(super) fn take(&mut self, most: usize, batch: &mut Vec<u8>) -> Result<Taken> {
        let Some(source) = &mut self.source else { return Ok(Taken::Nothing) };
        let Some(journal) = &mut self.journal else {
            let (jobs, has_ended) = source.append_entries(self.taken..self.taken + most, batch)?;
            self.source.take_if(|_| has_ended);
            self.taken += jobs;
            return Ok(if jobs > 0 { Taken::Jobs(jobs) } else { Taken::Nothing });
        };
        let (index, start) = (self.taken, batch.len());
        JobEntry::start(index, JobState::Unstarted, batch);
        let input_start = batch.len();
        match self.checked.pop_front() {
            Some(Checked::Done(stored)) => {
                batch.truncate(start);
                self.taken += 1;
                return Ok(Taken::Done(index, journal.read(&stored)?));
            }
            Some(Checked::ToDo) => batch.extend(self.to_do.pop()?.unwrap_or_default()),
            None if source.append_next(batch)? => {}
            None => {
                batch.truncate(start);
                self.source = None;
                return Ok(Taken::Nothing);
            }
        }
        journal.expect(index, field::take::<Bytes>(&mut &batch[input_start..])?)?;
        self.taken += 1;
        Ok(Taken::Jobs(1))
    }
}
