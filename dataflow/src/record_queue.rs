//! A queue of records that goes on past the budget, on disk.

use std::marker::PhantomData;

use crate::codec::{self, Encoded, Item, field};
use crate::{Budget, Record, Result, SpillQueue};

/// A [`SpillQueue`] whose entries are records.
pub struct RecordQueue<T> {
    queue: SpillQueue,
    len: usize,
    record: PhantomData<fn(T) -> T>,
}

impl<T: Record> RecordQueue<T> {
    /// An empty queue.
    pub fn new(budget: &Budget) -> Self {
        Self { queue: SpillQueue::new(budget), len: 0, record: PhantomData }
    }

    /// How many records it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds one record.
    ///
    /// # Errors
    /// If it cannot be encoded, or has to spill and cannot.
    #[inline]
    pub fn push(&mut self, record: &Item<T>) -> Result<()> {
        self.queue
            .push(field::size::<T>(record)?, |block| field::append::<T>(record, block))
            .map(|()| self.len += 1)
    }

    /// Adds records without decoding them.
    ///
    /// # Errors
    /// If it has to spill and cannot.
    #[inline]
    pub fn push_encoded(&mut self, records: Encoded<'_, T>) -> Result<()> {
        self.len += records.len();
        self.queue.push_encoded(records)
    }

    /// Gives `take` some of the oldest records, and drops them. False if there are none.
    ///
    /// # Errors
    /// If they have spilled and cannot be read, or `take` fails.
    pub fn pop_encoded(&mut self, take: impl FnOnce(Encoded<'_, T>) -> Result<()>) -> Result<bool> {
        let records = Encoded::<T>::new(self.queue.front()?)?;
        let (count, size) = (records.len(), records.size());
        if count > 0 {
            take(records)?;
        }
        self.len -= count;
        self.queue.consume(size).map(|()| count > 0)
    }

    /// Takes out the oldest record.
    ///
    /// # Errors
    /// If it has spilled and cannot be read.
    #[inline]
    pub fn pop(&mut self) -> Result<Option<T>> {
        if self.is_empty() {
            return Ok(None);
        }
        let mut rest = self.queue.front()?;
        let (before, record) = (rest.len(), codec::decode(field::take::<T>(&mut rest)?)?);
        let size = before - rest.len();
        self.len -= 1;
        self.queue.consume(size).map(|()| Some(record))
    }
}
