//! Combining by key beyond the cache, and beyond memory. What a table cannot hold, or would not shrink,
//! is partitioned by its hash, and each partition is combined on its own at the end.

use std::rc::Rc;

use super::distinct::Distinct;
use super::{Share, Table};
use crate::codec::Encoded;
use crate::snapshot::{Persist, Snapshot};
use crate::{Record, Result, SpillQueue};

/// The fraction of the square root of two, which spreads runs of numbers evenly.
const MULTIPLIER: u64 = 0x6a09_e667_f3bc_c909;
/// After a table that did not halve its records, so many times as many go past it.
const REST: usize = 16;
/// A table with more keys outgrows the cache. It goes on only if it has saved this part of its records.
const CACHED: usize = 1 << 16;
const WORTHWHILE: usize = 5;
/// With so many records for each key, partitions take more memory than a table would.
const REPEATS: usize = 8;

/// The hash whose order results come in, for the key that `pair` starts with.
#[inline(always)]
pub(crate) fn hash_of_key<K: Record>(pair: &[u8]) -> Result<u64> {
    Table::<K, ()>::first_hash(MULTIPLIER, pair)
}

/// Add, then read to the end. After that it is empty, and can be used again.
///
/// Results come by the hash of their keys, so in an order that depends only on the keys.
pub(crate) struct Reducer<K, V, F> {
    combine: Rc<F>,
    share: Share,
    table: Table<K, V>,
    /// The records that the table has had since it was empty, and how many more should go past it.
    added: usize,
    resting: usize,
    /// Whether the keys are known to repeat, so that the table is worth its misses.
    is_worthwhile: bool,
    partitions: Partitions,
    /// Those that have yet to be combined, the next on top, each with the bits that its keys share and about
    /// how many those are.
    stack: Vec<(SpillQueue, u32, usize)>,
    is_reading: bool,
    record: Vec<u8>,
}

#[derive(Default)]
struct Partitions {
    /// By the next bits of the hash. There are none until the table has been emptied.
    queues: Vec<SpillQueue>,
    records: usize,
    bytes: usize,
    keys: Distinct,
}

impl Partitions {
    #[inline(always)]
    fn add<T: Record>(&mut self, hash: u64, pair: &[u8]) -> Result<()> {
        let position = hash >> (u64::BITS - self.queues.len().trailing_zeros());
        (self.records, self.bytes) = (self.records + 1, self.bytes + pair.len());
        self.keys.add(hash);
        self.queues[position as usize].push_encoded(Encoded::<T>::one(pair))
    }
}

impl<K: Record, V: Record, F: Fn(V, V) -> V> Reducer<K, V, F> {
    pub(crate) fn new(share: Share, combine: Rc<F>) -> Self {
        let (table, (partitions, stack, record)) = (Table::new(&share, MULTIPLIER), Default::default());
        let (added, resting, is_worthwhile, is_reading) = Default::default();
        Self { combine, share, table, added, resting, is_worthwhile, partitions, stack, is_reading, record }
    }

    pub(crate) fn add(&mut self, mut pairs: Encoded<'_, (K, V)>) -> Result<()> {
        while self.resting == 0 {
            let taken = self.table.add(pairs, &*self.combine)?;
            self.added += taken;
            let (keys, saved) = (self.table.len(), self.added - self.table.len());
            if taken == pairs.len()
                && (self.is_worthwhile || keys < CACHED || saved >= self.added / WORTHWHILE)
            {
                return Ok(());
            }
            self.resting = if saved < keys { REST * self.added } else { 0 };
            self.evict()?;
            pairs = pairs.skip(taken);
        }
        self.resting = self.resting.saturating_sub(pairs.len());
        let onwards = pairs.joined().unwrap_or_default();
        pairs
            .iter()
            .try_for_each(|pair| self.partitions.add::<(K, V)>(self.table.hash_of(pair, onwards)?, pair))?;

        let Partitions { records, bytes, keys, .. } = &self.partitions;
        let is_wasteful =
            records / REPEATS > keys.estimate() && self.table.could_hold(keys.estimate(), bytes / records);
        if is_wasteful && !self.is_worthwhile {
            (self.is_worthwhile, self.resting) = (true, 0);
            std::mem::take(&mut self.partitions)
                .queues
                .into_iter()
                .try_for_each(|queue| self.add_all(queue))?;
        }
        Ok(())
    }

    fn add_all(&mut self, mut queue: SpillQueue) -> Result<()> {
        while let block @ [_, ..] = queue.front()? {
            let size = block.len();
            self.add(Encoded::new(block)?)?;
            queue.consume(size)?;
        }
        Ok(())
    }

    fn keep_room_for_partitions(&mut self) {
        self.share.hold(self.share.for_many());
        self.table.keep_room();
    }

    #[cold]
    fn evict(&mut self) -> Result<()> {
        if self.partitions.queues.is_empty() {
            self.partitions.queues =
                (0..self.share.fan_out()).map(|_| self.share.queue_among_many()).collect();
            self.keep_room_for_partitions();
        }
        while self.table.drain_into(&mut self.record)? {
            self.partitions.add::<(K, V)>(self.table.hash_of(&self.record, &self.record)?, &self.record)?;
        }
        self.added = 0;
        Ok(())
    }

    /// Takes out the next result, as an encoded `(K, V)`.
    #[inline]
    pub(crate) fn pull(&mut self) -> Result<Option<&[u8]>> {
        while !(self.is_reading && self.table.drain_into(&mut self.record)?) {
            if !self.fill()? {
                return Ok(None);
            }
        }
        Ok(Some(&self.record))
    }

    /// Has the table hold the next results. False if there are no more.
    #[cold]
    fn fill(&mut self) -> Result<bool> {
        let mut is_drained = std::mem::replace(&mut self.is_reading, true);
        loop {
            if !self.partitions.queues.is_empty() {
                self.evict()?;
                let Partitions { queues, keys, records, .. } = std::mem::take(&mut self.partitions);
                let bits = self.table.shared_bits() + queues.len().ilog2();
                let keys = keys.estimate().min(records) / queues.len();
                for mut partition in queues.into_iter().rev().filter(|partition| !partition.is_empty()) {
                    partition.close()?;
                    self.stack.push((partition, bits, keys));
                }
            } else if !is_drained {
                self.table.sort();
                return Ok(true);
            }
            let Some((partition, bits, keys)) = self.stack.pop() else {
                *self = Self::new(self.share.part(), self.combine.clone());
                return Ok(false);
            };
            self.table.start_partition(bits, keys);
            // A partition is near enough to the cache, so only a full table is emptied.
            (self.added, self.resting, self.is_worthwhile, is_drained) = (0, 0, true, false);
            self.add_all(partition)?;
        }
    }
}

impl<K: Record, V: Record, F: Fn(V, V) -> V> Persist for Reducer<K, V, F> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let (Partitions { queues, records, bytes, keys }, share) = (&mut self.partitions, &self.share);
        let (bits, count);
        (*records, *bytes, self.is_reading, self.is_worthwhile, bits, count) = state.echo((
            *records,
            *bytes,
            self.is_reading,
            self.is_worthwhile,
            self.table.shared_bits(),
            self.table.len(),
        ))?;
        state.value(keys)?;
        state.list(queues, || share.queue_among_many(), |queue, state| state.queue(queue))?;
        state.list(
            &mut self.stack,
            || (share.queue_among_many(), 0, 0),
            |(queue, bits, keys), state| {
                (*bits, *keys) = state.echo((*bits, *keys))?;
                state.queue(queue).and_then(|()| queue.close())
            },
        )?;
        if !state.is_loading() {
            return self.table.save(state);
        }
        if !self.partitions.queues.is_empty() || self.is_reading {
            self.keep_room_for_partitions();
        }
        if !self.is_reading {
            // They come in the order of their hashes, so they would crowd one end of a smaller table.
            self.table.start_partition(0, count);
            let was_worthwhile = std::mem::replace(&mut self.is_worthwhile, true);
            state.take_chunks(|chunk| self.add(Encoded::new(chunk)?))?;
            (self.is_worthwhile, self.added) = (was_worthwhile, 2 * self.added);
            return Ok(());
        }
        // The results that had yet to leave are the next partition.
        let mut rest = self.share.queue_among_many();
        state.take_chunks(|chunk| rest.push_encoded(Encoded::<(K, V)>::new(chunk)?))?;
        self.stack.push((rest, bits, count));
        Ok(())
    }
}
