//! The external sorter. It deals records into buckets as they come, and at the end sorts one bucket
//! at a time, in the cache. A bucket that is too large for that is dealt again.
//!
//! So no sender waits while a run is sorted, and a record is decoded once for each pass.

use std::rc::Rc;

use super::buckets::{BY_TAG, Bucket, Buckets, Sample};
use super::{Compare, Share, Tagged, Tape, append_entry, entries_of};
use crate::Result;
use crate::snapshot::{Persist, Snapshot};

/// The most [`memory`] that is sorted at once, and that is dealt at once.
const SORTED: usize = 8 << 20;
const DEALT: usize = 512 << 10;
/// Large records are sorted so many at once if they fit, since only their keys need the cache.
const FEWEST_SORTED: usize = 2048;

/// What it takes to sort so many entries of so many bytes: those, their keys and their places.
#[inline(always)]
fn memory([count, bytes]: [usize; 2]) -> usize {
    2 * bytes + 96 * count
}

/// The bytes of a tape's entries that take so much memory.
fn bytes_within(room: usize, tape: &Tape) -> usize {
    (room as u128 * tape.bytes() as u128 / memory(tape.contents()) as u128) as usize
}

/// Sorts entries by their records, then by their tags, then by when they were pushed.
///
/// Push, then read to the end. After that it is empty, and can be used again.
pub(crate) struct Sorter<'r> {
    order: Rc<dyn Compare + 'r>,
    share: Share,
    /// The entries that have yet to be dealt, or else those being read.
    batch: Vec<u8>,
    count: usize,
    /// The memory of the batch at which it next looks at its share.
    full: usize,
    /// The most memory to sort at once, once it has had more.
    most_sorted: usize,
    filling: Option<Buckets>,
    is_reading: bool,
    /// The buckets that have yet to be read, the next on top.
    stack: Vec<Bucket>,
    /// The entries of the batch that have yet to be read, the next last: a tag, a start and an end.
    unread: Vec<(u32, usize, usize)>,
}

impl<'r> Sorter<'r> {
    pub(crate) fn new(share: &Share, order: Rc<dyn Compare + 'r>) -> Self {
        let (batch, stack, unread) = Default::default();
        let share = share.part();
        Self {
            order,
            share,
            batch,
            count: 0,
            full: 0,
            most_sorted: 0,
            filling: None,
            is_reading: false,
            stack,
            unread,
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, entry: Tagged<'_>) -> Result<()> {
        append_entry(entry, &mut self.batch);
        self.count += 1;
        if memory([self.count, self.batch.len()]) < self.full { Ok(()) } else { self.deal() }
    }

    #[cold]
    fn deal(&mut self) -> Result<()> {
        let (size, room) = (memory([self.count, self.batch.len()]), self.share.limit() / 4 * 3);
        let buckets = match &mut self.filling {
            Some(buckets) => buckets,
            None if size < room && (size < SORTED || self.count < FEWEST_SORTED) => {
                self.full = (2 * size).min(if size < SORTED { SORTED } else { room }).min(room);
                self.share.hold(self.full);
                return Ok(());
            }
            None => {
                self.most_sorted = size.min(room / 2);
                self.share.hold(self.most_sorted + self.share.for_many());
                let mut sample = Sample::new(self.share.fan_out() - 1, self.count, &self.share);
                sample.offer(&self.batch);
                self.filling.insert(sample.into_buckets(&*self.order, false, &self.share)?)
            }
        };
        (self.full, self.count) = (DEALT.min(self.most_sorted).max(memory(buckets.overhead())), 0);
        buckets.add(&self.batch, &*self.order)?;
        self.batch.clear();
        self.batch.shrink_to(self.full);
        Ok(())
    }

    /// The least entry, which stays until [`advance`](Self::advance).
    #[inline]
    pub(crate) fn peek(&mut self) -> Result<Option<Tagged<'_>>> {
        if self.unread.is_empty() {
            self.load()?;
        }
        Ok(self.unread.last().map(|&(tag, start, end)| Tagged { tag, record: &self.batch[start..end] }))
    }

    /// Drops the entry that [`peek`](Self::peek) gave.
    #[inline]
    pub(crate) fn advance(&mut self) {
        self.unread.pop();
    }

    #[cold]
    fn load(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_reading, true) {
            match self.filling.take() {
                Some(mut buckets) => {
                    buckets
                        .add(&self.batch, &*self.order)
                        .and_then(|()| buckets.stack_on(&mut self.stack))?;
                }
                None if self.batch.is_empty() => {}
                None => return self.arrange(false),
            }
        }
        while let Some(mut bucket) = self.stack.pop() {
            self.batch.clear();
            let is_sorted = bucket.tape.len() == 1 || bucket.is_tied && bucket.has_rising_tags;
            let piece = if is_sorted { bytes_within(self.most_sorted, &bucket.tape) } else { usize::MAX };
            if !is_sorted && memory(bucket.tape.contents()) > self.most_sorted {
                self.split(bucket)?;
            } else if bucket.tape.pull_blocks(piece, &mut self.batch)? {
                let is_tied = is_sorted || bucket.is_tied;
                self.stack.extend(is_sorted.then_some(bucket));
                return self.arrange(is_tied);
            }
        }
        *self = Self::new(&self.share, self.order.clone());
        Ok(())
    }

    /// Puts the batch in order.
    fn arrange(&mut self, is_tied: bool) -> Result<()> {
        let mut entries = Vec::from_iter(entries_of(&self.batch));
        if !entries.is_sorted_by_key(|entry| entry.tag) {
            entries = BY_TAG.sort(&entries)?.into_iter().map(|index| entries[index as usize]).collect();
        }
        let place = |Tagged { tag, record }: Tagged<'_>| {
            let start = record.as_ptr().addr() - self.batch.as_ptr().addr();
            (tag, start, start + record.len())
        };
        if is_tied {
            self.unread.extend(entries.into_iter().rev().map(place));
        } else {
            self.unread
                .extend(self.order.sort(&entries)?.iter().rev().map(|&index| place(entries[index as usize])));
        }
        Ok(())
    }

    fn split(&mut self, Bucket { mut tape, is_tied, .. }: Bucket) -> Result<()> {
        let (order, count) = (if is_tied { &BY_TAG } else { &*self.order }, tape.len());
        let splitters = (4 * memory(tape.contents()) / self.most_sorted).min(self.share.fan_out() - 1);
        let mut sample = Sample::new(splitters, count, &self.share);
        tape.blocks().try_for_each(|block| block.map(|block| sample.offer(&block)))?;
        let mut buckets = sample.into_buckets(order, is_tied, &self.share)?;
        let piece = bytes_within(self.full, &tape);
        while tape.pull_blocks(piece, &mut self.batch)? {
            buckets.add(&self.batch, order)?;
            self.batch.clear();
        }
        buckets.stack_on(&mut self.stack)?;
        // A comparison that calls a record less than itself splits nothing off.
        self.stack
            .last_mut()
            .filter(|only| only.tape.len() == count)
            .into_iter()
            .for_each(|only| only.is_tied = true);
        Ok(())
    }
}

impl Persist for Sorter<'_> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        (self.count, self.full, self.most_sorted, self.is_reading) =
            state.echo((self.count, self.full, self.most_sorted, self.is_reading))?;
        if state.is_loading() && self.most_sorted > 0 {
            // The budget may be another.
            self.most_sorted = self.most_sorted.min(self.share.limit() / 8 * 3);
            self.full = self.full.min(self.most_sorted);
            self.share.hold(self.most_sorted + self.share.for_many());
        } else if state.is_loading() {
            self.full = 0;
            self.share.hold(memory([self.count, 0]));
        }
        state.bytes(&mut self.batch)?;
        state.value(&mut self.unread)?;
        let share = &self.share;
        state.option(&mut self.filling, Buckets::default, |buckets, state| buckets.persist(state, share))?;
        state.list(
            &mut self.stack,
            || Bucket::new(false, share),
            |bucket, state| bucket.persist(state).and_then(|()| bucket.tape.close()),
        )
    }
}
