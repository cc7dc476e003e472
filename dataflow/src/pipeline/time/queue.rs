//! Records that wait for the watermark. They lie unsorted in buckets of time, which are the wider
//! the later they are. The first is split until all of it is due, and only then sorted.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::keyed::local::{Bytewise, Share, Sorter, Tagged, Tape};
use crate::{Budget, Result};

/// A bucket is split by this many bits of its times.
const BITS: u32 = 2;

/// An entry is a time and an encoded record. Equal times are ordered by those bytes, so on every run alike.
pub(super) struct TimeQueue {
    /// By the time that they start at.
    buckets: BTreeMap<u64, Bucket>,
    /// A time that has been due. No entry in a bucket is earlier.
    floor: u64,
    due: Sorter<'static>,
    share: Share,
}

struct Bucket {
    entries: Tape,
    earliest: u64,
    latest: u64,
}

impl TimeQueue {
    pub(super) fn new(budget: &Budget) -> Self {
        let share = Share::new(budget);
        Self { buckets: BTreeMap::new(), floor: 0, due: Sorter::new(&share, Rc::new(Bytewise)), share }
    }

    /// `time` must be later than all that have been due.
    pub(super) fn push(&mut self, time: u64, record: &[u8]) -> Result<()> {
        self.file(&[&time.to_be_bytes(), record].concat())
    }

    fn file(&mut self, entry: &[u8]) -> Result<()> {
        let time = split(entry).0;
        let width = ((time ^ self.floor) | 1).ilog2() / BITS * BITS;
        let new = || Bucket { entries: Tape::new(&self.share), earliest: time, latest: time };
        let bucket = self.buckets.entry(time >> width << width).or_insert_with(new);
        (bucket.earliest, bucket.latest) = (bucket.earliest.min(time), bucket.latest.max(time));
        bucket.entries.push(Tagged { tag: 0, record: entry })
    }

    /// Takes out the first entry, if `is_due` says so of its time, and gives what `read` makes of it.
    pub(super) fn pop_if<R>(
        &mut self,
        is_due: impl Fn(u64) -> bool,
        read: impl FnOnce(u64, &[u8]) -> Result<R>,
    ) -> Result<Option<R>> {
        loop {
            if let Some((time, record)) = self.due.peek()?.map(|entry| split(entry.record)) {
                let value = is_due(time).then(|| read(time, record)).transpose()?;
                return Ok(value.inspect(|_| self.due.advance()));
            }
            let Some(first) = self.buckets.first_entry().filter(|first| is_due(first.get().earliest)) else {
                return Ok(None);
            };
            let Bucket { mut entries, earliest, latest } = first.remove();
            self.floor = earliest;
            if is_due(latest) {
                self.due.push_all(&mut entries)?;
            }
            while let Some(entry) = entries.pull()? {
                self.file(entry.record)?;
            }
        }
    }
}

fn split(entry: &[u8]) -> (u64, &[u8]) {
    let (time, record) = entry.split_first_chunk().expect("an entry starts with its time");
    (u64::from_be_bytes(*time), record)
}
