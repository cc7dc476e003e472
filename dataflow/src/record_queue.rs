//! A queue of records that goes on past the budget, on disk.

use std::marker::PhantomData;

use crate::codec::{self, Encoded, Item, field};
use crate::{Budget, Record, Result, SpillQueue};

/// The last byte of a block says how to read the rest.
const JOINED: u8 = 0;
const ONE: u8 = 1;
/// The most memory that an emptied front block keeps for the next.
const KEPT: usize = 4096;

/// A first-in, first-out queue of encoded records: in memory while the budget allows, then on disk.
pub struct RecordQueue<T> {
    /// The oldest block, without its last byte, and how much of it has been taken.
    front: Vec<u8>,
    taken: usize,
    in_front: usize,
    is_front_one: bool,
    behind: SpillQueue,
    len: usize,
    record: PhantomData<fn(T) -> T>,
}

impl<T: Record> RecordQueue<T> {
    /// An empty queue.
    pub fn new(budget: &Budget) -> Self {
        Self::over(SpillQueue::new(budget))
    }

    /// An empty queue that keeps only its oldest block in memory.
    pub(crate) fn on_disk(budget: &Budget) -> Self {
        Self::over(SpillQueue::on_disk(budget))
    }

    fn over(behind: SpillQueue) -> Self {
        Self {
            front: Vec::new(),
            taken: 0,
            in_front: 0,
            is_front_one: false,
            behind,
            len: 0,
            record: PhantomData,
        }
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

    /// Adds one record as a block of its own. Where there are many, add them together.
    ///
    /// # Errors
    /// If it cannot be encoded, or has to spill and cannot.
    pub fn push(&mut self, record: &Item<T>) -> Result<()> {
        self.push_encoded(Encoded::one(&codec::encode::<T>(record)?))
    }

    /// Adds records as one block.
    ///
    /// # Errors
    /// If it has to spill and cannot.
    #[inline]
    pub fn push_encoded(&mut self, records: Encoded<'_, T>) -> Result<()> {
        let (bytes, is_one) = block_of(records);
        if !self.is_empty() || bytes.len() > KEPT {
            return self.push_budgeted(records);
        }
        self.front.clear();
        self.front.extend_from_slice(bytes);
        (self.taken, self.in_front, self.len, self.is_front_one) = (0, records.len(), records.len(), is_one);
        Ok(())
    }

    /// Adds records as a block that counts against the budget even if it is the first. That is
    /// slower, and suits those who have a queue for each source.
    pub(crate) fn push_budgeted(&mut self, records: Encoded<'_, T>) -> Result<()> {
        if !records.is_empty() {
            let (bytes, is_one) = block_of(records);
            self.behind.push(&[bytes, &[if is_one { ONE } else { JOINED }]])?;
            self.len += records.len();
        }
        Ok(())
    }

    /// The oldest records, as many as were added together. They stay in the queue.
    ///
    /// # Errors
    /// If they have spilled and cannot be read.
    pub fn front(&mut self) -> Result<Option<Encoded<'_, T>>> {
        if self.load()? { self.rest_of_front().map(Some) } else { Ok(None) }
    }

    /// Drops the records that [`front`](Self::front) gave.
    pub fn discard_front(&mut self) {
        self.advance(self.in_front, 0);
    }

    /// Shows `take` the encoding of the oldest record, and drops it if `take` returns a value.
    ///
    /// # Errors
    /// If it has spilled and cannot be read, or `take` fails.
    #[inline]
    pub fn pop_with<R>(&mut self, take: impl FnOnce(&[u8]) -> Result<Option<R>>) -> Result<Option<R>> {
        if !self.load()? {
            return Ok(None);
        }
        let mut rest = &self.front[self.taken..];
        let record = if self.is_front_one { std::mem::take(&mut rest) } else { field::take::<T>(&mut rest)? };
        let (value, taken) = (take(record)?, self.front.len() - rest.len());
        if value.is_some() {
            self.advance(1, taken);
        }
        Ok(value)
    }

    /// Takes out the oldest record.
    ///
    /// # Errors
    /// If it has spilled and cannot be read.
    #[inline]
    pub fn pop(&mut self) -> Result<Option<T>> {
        self.pop_with(|bytes| codec::decode(bytes).map(Some))
    }

    fn rest_of_front(&self) -> Result<Encoded<'_, T>> {
        if self.is_front_one {
            Ok(Encoded::one(&self.front))
        } else {
            Encoded::new(&self.front[self.taken..])
        }
    }

    /// Makes the front block one with records, if there are any.
    #[inline]
    fn load(&mut self) -> Result<bool> {
        if self.in_front == 0
            && let Some(mut block) = self.behind.pop()?
        {
            (self.is_front_one, self.front, self.taken) = (block.pop() == Some(ONE), block, 0);
            self.in_front = self.rest_of_front()?.len();
        }
        Ok(self.in_front > 0)
    }

    #[inline]
    fn advance(&mut self, records: usize, taken: usize) {
        self.len -= records;
        self.in_front -= records;
        self.taken = taken;
        if self.in_front == 0 && self.front.capacity() > KEPT {
            self.front = Vec::new();
        }
    }
}

/// Their bytes, and whether those are one record with no length.
#[inline]
fn block_of<T: Record>(records: Encoded<'_, T>) -> (&[u8], bool) {
    match records.joined() {
        Some(bytes) => (bytes, false),
        None => (records.iter().next().unwrap_or_default(), true),
    }
}
