//! Entries that are dealt into buckets by splitters, so that each bucket can be sorted alone.

use super::compare::ByNumber;
use super::{Compare, Share, Tagged, Tape, append_entry, entries_of};
use crate::Result;
use crate::snapshot::{Persist, Snapshot};

/// Each splitter is the best of so many entries.
const OVERSAMPLING: usize = 8;
const FEWEST: usize = 3;

/// The order of entries whose records are equal.
pub(super) const BY_TAG: ByNumber<fn(Tagged<'_>) -> Result<u64>> = ByNumber(|entry| Ok(entry.tag.into()));

pub(super) struct Bucket {
    pub(super) tape: Tape,
    /// Whether its records are all equal.
    pub(super) is_tied: bool,
    pub(super) has_rising_tags: bool,
    last_tag: u32,
}

impl Bucket {
    pub(super) fn new(is_tied: bool, share: &Share) -> Self {
        Self { tape: Tape::among_many(share), is_tied, has_rising_tags: true, last_tag: 0 }
    }
}

impl Persist for Bucket {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        (self.is_tied, self.has_rising_tags, self.last_tag) =
            state.echo((self.is_tied, self.has_rising_tags, self.last_tag))?;
        self.tape.persist(state)
    }
}

/// A bucket below each splitter, one for what is equal to it, and one above the last.
#[derive(Default)]
pub(super) struct Buckets {
    splitters: Vec<u8>,
    buckets: Vec<Bucket>,
}

/// Picks evenly among entries, however they are ordered, and keeps copies.
pub(super) struct Sample {
    entries: Vec<u8>,
    /// That of each. An entry is picked if its draw is below the rate, of 2^32.
    draws: Vec<u64>,
    rate: u64,
    seen: u64,
    splitters: usize,
    limit: usize,
}

impl Sample {
    /// For up to `splitters` among `count` entries.
    pub(super) fn new(splitters: usize, count: usize, share: &Share) -> Self {
        let rate = (((OVERSAMPLING * splitters) as u64) << 32).div_ceil(count as u64);
        Self { entries: Vec::new(), draws: Vec::new(), rate, seen: 0, splitters, limit: share.limit() }
    }

    pub(super) fn offer(&mut self, block: &[u8]) {
        for entry in entries_of(block) {
            self.seen += 1;
            // The fraction of the golden ratio leaves no long gap, so some draw is low enough.
            let draw = self.seen.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            if draw < self.rate {
                append_entry(entry, &mut self.entries);
                self.draws.push(draw);
                while self.is_too_large() {
                    self.thin();
                }
            }
        }
    }

    /// With one splitter, huge records would go to the disk twice as often as with a few.
    fn is_too_large(&self) -> bool {
        let room = if self.draws.len() > FEWEST { self.limit / 8 } else { self.limit };
        self.draws.len() > 1 && self.entries.len() > room
    }

    /// Drops the highest quarter of the draws, so that no part of the input is favoured.
    fn thin(&mut self) {
        let (entries, draws) = (std::mem::take(&mut self.entries), std::mem::take(&mut self.draws));
        let mut ranked = draws.clone();
        self.rate = *ranked.select_nth_unstable(3 * draws.len() / 4).1;
        for (entry, draw) in entries_of(&entries).zip(draws).filter(|(_, draw)| *draw < self.rate) {
            append_entry(entry, &mut self.entries);
            self.draws.push(draw);
        }
    }

    /// `is_tied` says that the records are equal, and that `order` is by tag.
    pub(super) fn into_buckets(self, order: &dyn Compare, is_tied: bool, share: &Share) -> Result<Buckets> {
        let (entries, mut splitters, mut count) = (Vec::from_iter(entries_of(&self.entries)), Vec::new(), 0);
        let step = entries.len().div_ceil(self.splitters);
        let picked = order.sort(&entries)?.into_iter().skip(step / 2).step_by(step);
        let picked = Vec::from_iter(picked.map(|index| entries[index as usize]));
        // A hot key is picked many times, and would be compared with each copy.
        for (at, class) in order.classify(&picked, &picked)?.into_iter().enumerate() {
            if at == 0 || class as usize / 2 == at {
                append_entry(picked[at], &mut splitters);
                count += 1;
            }
        }
        let bucket = |class| Bucket::new(is_tied || class % 2 == 1, share);
        Ok(Buckets { splitters, buckets: (0..=2 * count).map(bucket).collect() })
    }
}

impl Buckets {
    pub(super) fn persist(&mut self, state: &mut Snapshot, share: &Share) -> Result<()> {
        state.bytes(&mut self.splitters)?;
        state.list(&mut self.buckets, || Bucket::new(false, share), Bucket::persist)
    }

    /// The splitters and their bytes, which are decoded again for each batch.
    pub(super) fn overhead(&self) -> [usize; 2] {
        [self.buckets.len() / 2, self.splitters.len()]
    }

    pub(super) fn add(&mut self, batch: &[u8], order: &dyn Compare) -> Result<()> {
        let [splitters, entries] = [&self.splitters, batch].map(|bytes| Vec::from_iter(entries_of(bytes)));
        for (&entry, class) in entries.iter().zip(order.classify(&splitters, &entries)?) {
            let bucket = &mut self.buckets[class as usize];
            bucket.has_rising_tags &= std::mem::replace(&mut bucket.last_tag, entry.tag) <= entry.tag;
            bucket.tape.push(entry)?;
        }
        Ok(())
    }

    /// Adds those that hold anything to `stack`, the first on top.
    pub(super) fn stack_on(self, stack: &mut Vec<Bucket>) -> Result<()> {
        let mut filled = self.buckets.into_iter().rev().filter(|bucket| bucket.tape.len() > 0);
        filled.try_for_each(|mut bucket| bucket.tape.close().map(|()| stack.push(bucket)))
    }
}
