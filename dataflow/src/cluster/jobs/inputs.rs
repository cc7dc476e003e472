//! The jobs of a sweep in input order, some of which a journal may have done.

use std::collections::VecDeque;

use super::entry::{Entry, Fate, append_framed};
use super::journal::{Journal, Stored};
use crate::codec::{field, item};
use crate::{Bytes, Record, Result};

/// The user's iterator, whatever its type.
pub(super) trait Source {
    /// Adds the next input to `out` as a field of bytes. False if there is none.
    fn append_next(&mut self, out: &mut Vec<u8>) -> Result<bool>;
    fn most_left(&self) -> usize;
}

impl<I: Iterator<Item: Record>> Source for I {
    fn append_next(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        self.next().map_or(Ok(false), |input| append_framed::<I::Item>(item(&input), out).map(|()| true))
    }

    fn most_left(&self) -> usize {
        self.size_hint().1.unwrap_or(usize::MAX)
    }
}

/// What [`Inputs::take`] found.
pub(super) enum Taken {
    /// A job, which it added to the batch.
    Job,
    /// The index and the result of a job that an earlier run did.
    Done(usize, Vec<u8>),
    Nothing,
}

/// An input that was read ahead, to compare it with the journal.
enum Checked {
    Done(Stored),
    ToDo(Vec<u8>),
}

pub(super) struct Inputs<'s> {
    /// `None` once it has ended.
    source: Option<Box<dyn Source + 's>>,
    checked: VecDeque<Checked>,
    taken: usize,
    pub(super) journal: Option<Journal>,
}

impl<'s> Inputs<'s> {
    pub(super) fn new(source: Box<dyn Source + 's>) -> Self {
        Self { source: Some(source), checked: VecDeque::new(), taken: 0, journal: None }
    }

    /// Compares every stored job with its input before any runs, so that a journal from other
    /// inputs gains nothing from these.
    pub(super) fn resuming(mut source: Box<dyn Source + 's>, mut journal: Journal) -> Result<Self> {
        let (mut checked, mut framed) = (VecDeque::new(), Vec::new());
        for stored in journal.recover()? {
            while checked.len() <= stored.index {
                framed.clear();
                if !source.append_next(&mut framed)? {
                    let (index, count) = (stored.index, checked.len());
                    return Err(
                        journal.foreign(&format!("it holds job {index}, and these are only {count} jobs"))
                    );
                }
                checked.push_back(if checked.len() < stored.index {
                    Checked::ToDo(framed.clone())
                } else {
                    journal.compare(&stored, field::take::<Bytes>(&mut &framed[..])?)?;
                    Checked::Done(stored)
                });
            }
        }
        Ok(Self { checked, journal: Some(journal), ..Self::new(source) })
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

    #[inline]
    pub(super) fn take(&mut self, batch: &mut Vec<u8>) -> Result<Taken> {
        let (index, start) = (self.taken, batch.len());
        Entry::start(index, Fate::Unstarted, batch);
        let input_start = batch.len();
        match (self.checked.pop_front(), &mut self.journal) {
            (Some(Checked::Done(stored)), Some(journal)) => {
                batch.truncate(start);
                self.taken += 1;
                return Ok(Taken::Done(index, journal.read(&stored)?));
            }
            (Some(Checked::ToDo(framed)), _) => batch.extend(framed),
            _ if self.source.as_mut().map_or(Ok(false), |source| source.append_next(batch))? => {}
            _ => {
                batch.truncate(start);
                self.source = None;
                return Ok(Taken::Nothing);
            }
        }
        if let Some(journal) = &mut self.journal {
            journal.expect(index, field::take::<Bytes>(&mut &batch[input_start..])?);
        }
        self.taken += 1;
        Ok(Taken::Job)
    }
}
