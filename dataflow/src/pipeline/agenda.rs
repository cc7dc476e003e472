//! Entries that wait for their time. They lie unsorted in buckets, which are the wider the later they
//! are. Only the bucket that the watermark falls into is split, and only what is due is sorted.

use std::marker::PhantomData;

use crate::codec::{Encoded, field};
use crate::keyed::local::{Place, Share, sort_places};
use crate::pipeline::signal::Time;
use crate::snapshot::{Persist, Snapshot};
use crate::{Record, Result, SpillQueue};

/// A bucket is split by this many bits of its times.
const BITS: u32 = 4;
const BUCKETS: usize = (u64::BITS as usize / BITS as usize) << BITS;
/// The most bytes that are sorted at once. They are nearly in order, so they need not fit the fastest cache.
const MOST_SORTED: usize = 1 << 20;
const MOST_SPARES: usize = 16;
/// The most bytes that a time and a length take.
const FRAMING: usize = 18;

/// A time as a number whose order is that of its bits.
fn tick(time: Time) -> u64 {
    (time ^ Time::MIN) as u64
}

struct Bucket {
    entries: SpillQueue,
    earliest: u64,
    latest: u64,
    bytes: usize,
}

/// Its entries are encodings of `R`.
pub(super) struct Agenda<R> {
    /// By the highest digit in which their times differ from the floor, and then by that digit.
    buckets: Vec<Option<Box<Bucket>>>,
    in_use: [u64; BUCKETS / 64],
    #[allow(clippy::vec_box, reason = "they move to and from `buckets`")]
    spares: Vec<Box<Bucket>>,
    /// A time that has been due. An earlier entry is filed as if it had this one.
    floor: u64,
    /// Entries that are due, each with its time and its start, and how many have been taken.
    due: Vec<u8>,
    places: Vec<Place>,
    taken: usize,
    is_sorted: bool,
    bytes: usize,
    block: usize,
    share: Share,
    entries: PhantomData<fn(R)>,
}

impl<R: Record> Agenda<R> {
    /// It gives entries by their times, and those of one time as they came.
    pub(super) fn sorted(share: &Share) -> Self {
        Self { is_sorted: true, ..Self::unsorted(share) }
    }

    /// It gives the entries that are due in any order.
    pub(super) fn unsorted(share: &Share) -> Self {
        Self {
            buckets: Vec::new(),
            in_use: [0; BUCKETS / 64],
            spares: Vec::new(),
            floor: 0,
            due: Vec::new(),
            places: Vec::new(),
            taken: 0,
            is_sorted: false,
            bytes: 0,
            block: 0,
            share: share.part(),
            entries: PhantomData,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.bytes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes == 0 && self.taken == self.places.len()
    }

    /// Whether an entry has a time of at most `last`.
    pub(super) fn has_due(&self, last: Time) -> bool {
        self.taken < self.places.len() || self.first_due(tick(last)).is_some()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, time: Time, entry: &[u8]) -> Result<()> {
        self.file(tick(time), entry)
    }

    #[inline(always)]
    fn file(&mut self, tick: u64, entry: &[u8]) -> Result<()> {
        let filed = tick.max(self.floor);
        let level = ((filed ^ self.floor) | 1).ilog2() / BITS;
        let at = (level << BITS) as usize + (filed >> (level * BITS)) as usize % (1 << BITS);
        let bucket = match self.buckets.get_mut(at) {
            Some(Some(bucket)) => bucket,
            _ => self.open(at),
        };
        (bucket.earliest, bucket.latest) = (bucket.earliest.min(tick), bucket.latest.max(tick));
        let mut size = 0;
        bucket.entries.push(
            FRAMING + entry.len(),
            #[inline(always)]
            |block| {
                let before = block.len();
                block.extend_from_slice(&tick.to_ne_bytes());
                Encoded::<R>::one(entry).append_to(block);
                size = block.len() - before;
                Ok(())
            },
        )?;
        bucket.bytes += size;
        self.bytes += size;
        Ok(())
    }

    #[cold]
    fn open(&mut self, at: usize) -> &mut Bucket {
        if self.buckets.is_empty() {
            self.buckets.resize_with(BUCKETS, || None);
            self.block = (self.share.limit() / 512).clamp(256, 16 << 10);
        }
        self.in_use[at / 64] |= 1 << (at % 64);
        let mut bucket = self.spares.pop().unwrap_or_else(|| {
            self.share.hold(self.share.held() + self.block);
            Box::new(Bucket { entries: self.share.queue_of(self.block), earliest: 0, latest: 0, bytes: 0 })
        });
        (bucket.earliest, bucket.latest) = (u64::MAX, 0);
        self.buckets[at].insert(bucket)
    }

    /// The time of the entry that [`pop`](Self::pop) would give.
    #[inline(always)]
    pub(super) fn peek(&mut self, last: Time) -> Result<Option<Time>> {
        if self.taken == self.places.len() {
            self.refill(tick(last))?;
        }
        Ok(self.places.get(self.taken).map(|place| place.digit as Time ^ Time::MIN))
    }

    /// Takes out an entry whose time is at most `last`, which must never go back.
    #[inline(always)]
    pub(super) fn pop(&mut self, last: Time) -> Result<Option<(Time, &[u8])>> {
        let Some(time) = self.peek(last)? else { return Ok(None) };
        self.taken += 1;
        Ok(Some((time, field::take::<R>(&mut &self.due[self.places[self.taken - 1].index as usize..])?)))
    }

    /// An entry that will be taken out soon: about as soon as the memory answers.
    #[inline(always)]
    pub(super) fn coming(&self) -> Option<&[u8]> {
        const AHEAD: usize = 8;
        field::take::<R>(&mut self.due.get(self.places.get(self.taken + AHEAD)?.index as usize..)?).ok()
    }

    #[inline]
    fn first_due(&self, last: u64) -> Option<usize> {
        let word = self.in_use.iter().position(|&word| word != 0)?;
        let at = 64 * word + self.in_use[word].trailing_zeros() as usize;
        self.buckets[at].as_ref().is_some_and(|bucket| bucket.earliest <= last).then_some(at)
    }

    #[inline(never)]
    fn refill(&mut self, last: u64) -> Result<()> {
        let most_sorted = (64 * self.block).min(MOST_SORTED);
        self.due.clear();
        self.due.shrink_to(2 * most_sorted);
        self.places.clear();
        self.taken = 0;
        while let Some(at) = self.first_due(last).filter(|_| self.places.is_empty()) {
            let mut bucket = self.buckets[at].take().expect("it is in use");
            let is_large = bucket.bytes > most_sorted;
            let is_in_order = !self.is_sorted || bucket.latest <= bucket.earliest.max(self.floor);
            if bucket.latest <= last && (is_in_order || !is_large) {
                while bucket.bytes > 0 && self.due.len() <= most_sorted {
                    self.take_block(&mut bucket, Some(last))?;
                }
                if bucket.bytes > 0 {
                    self.buckets[at] = Some(bucket);
                    break;
                }
                self.in_use[at / 64] &= !(1 << (at % 64));
                self.floor = self.floor.max(bucket.latest);
            } else {
                self.in_use[at / 64] &= !(1 << (at % 64));
                self.floor = self.floor.max(if is_large { bucket.earliest } else { last });
                while bucket.bytes > 0 {
                    self.take_block(&mut bucket, (!is_large).then_some(last))?;
                }
            }
            if self.spares.len() < MOST_SPARES {
                self.spares.push(bucket);
            } else {
                self.share.hold(self.share.held() - self.block);
            }
        }
        if self.is_sorted {
            sort_places(&mut self.places);
        }
        Ok(())
    }

    /// Makes the entries of a bucket's first block due, as far as `last`, and files the others anew.
    fn take_block(&mut self, bucket: &mut Bucket, last: Option<u64>) -> Result<()> {
        let block = bucket.entries.front()?;
        let (size, base, mut rest) = (block.len(), self.due.len(), block);
        if last.is_some() {
            self.due.extend_from_slice(block);
        }
        while !rest.is_empty() {
            let tick = field::read::<u64>(&mut rest)?;
            let (index, entry) = ((base + size - rest.len()) as u32, field::take::<R>(&mut rest)?);
            if Some(tick) <= last {
                self.places.push(Place { digit: tick, index })
            } else {
                self.file(tick, entry)?
            }
        }
        (bucket.bytes, self.bytes) = (bucket.bytes - size, self.bytes - size);
        bucket.entries.consume(size)
    }
}

impl<R: Record> Persist for Agenda<R> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let in_use = Vec::from_iter((0..self.buckets.len()).filter(|&at| self.buckets[at].is_some()));
        let left = self.places[self.taken..].iter().map(|place| (place.digit, place.index));
        let (in_use, left, floor, bytes) =
            state.echo((in_use, Vec::from_iter(left), self.floor, self.bytes))?;
        self.places = left.into_iter().map(|(digit, index)| Place { digit, index }).collect();
        (self.taken, self.floor, self.bytes) = (0, floor, bytes);
        if self.places.is_empty() {
            self.due.clear();
        }
        state.bytes(&mut self.due)?;
        for at in in_use {
            let bucket = match self.buckets.get_mut(at) {
                Some(Some(bucket)) => bucket,
                _ => self.open(at),
            };
            (bucket.earliest, bucket.latest, bucket.bytes) =
                state.echo((bucket.earliest, bucket.latest, bucket.bytes))?;
            state.queue(&mut bucket.entries)?;
        }
        Ok(())
    }
}
