//! The external sorter: sorted runs the size of its share, and then a merge.

use std::rc::Rc;

use super::merge::Merge;
use super::prefetch::prefetch;
use super::tagged::framed_at;
use super::{Compare, Share, Tagged, Tape, Tie};
use crate::Result;
use crate::codec::field;

/// Records that agree in this many digits are compared, which bounds the recursion.
const DEEPEST: usize = 32;
/// How many records are brought into the cache together.
const FETCHED: usize = 64;
/// So few records are quicker to compare whole than digit by digit.
const FEW: usize = 4;

/// Sorts entries by their records, then by their tags, then by when they were pushed.
///
/// Push, then read to the end. After that it is empty, and can be used again.
pub(crate) struct Sorter<'r> {
    order: Rc<dyn Compare + 'r>,
    share: Share,
    records: Vec<u8>,
    places: Vec<Place>,
    runs: Vec<Tape>,
    longest: usize,
    reading: Reading<'r>,
}

/// Where a record is, and the digit that it is being sorted by.
#[derive(Clone, Copy)]
struct Place {
    digit: u64,
    tag: u32,
    start: u32,
}

enum Reading<'r> {
    NotYet,
    InMemory { next: usize },
    Merging(Merge<'r>),
}

impl<'r> Sorter<'r> {
    pub(crate) fn new(share: &Share, order: Rc<dyn Compare + 'r>) -> Self {
        Self {
            order,
            share: share.part(),
            records: Vec::new(),
            places: Vec::new(),
            runs: Vec::new(),
            longest: 0,
            reading: Reading::NotYet,
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, Tagged { tag, record }: Tagged<'_>) -> Result<()> {
        let size = self.size() + record.len() + size_of::<Place>();
        if size > u32::MAX as usize || !self.share.cover(size) {
            self.spill()?;
        }
        self.longest = self.longest.max(record.len());
        self.places.push(Place { digit: self.order.digit(record, 0), tag, start: self.records.len() as u32 });
        field::append_bytes(record, &mut self.records);
        Ok(())
    }

    /// Writes a run now if one is due soon. A target that sorts a run holds up all senders, and so
    /// all other targets. If those use the lull, they sort at the same time and not in turn.
    pub(crate) fn spill_early(&mut self) -> Result<()> {
        // Records that have fitted so far may never need the disk.
        let enough = self.share.limit() / 4 * if self.runs.is_empty() { 3 } else { 2 };
        if matches!(self.reading, Reading::NotYet) && self.size() >= enough { self.spill() } else { Ok(()) }
    }

    #[inline]
    fn size(&self) -> usize {
        self.records.len() + size_of_val(&self.places[..])
    }

    /// Pushes all that is on `tape`.
    pub(crate) fn push_all(&mut self, tape: &mut Tape) -> Result<()> {
        while let Some(entry) = tape.pull()? {
            self.push(entry)?;
        }
        Ok(())
    }

    /// The least entry, which stays until [`advance`](Self::advance).
    #[inline]
    pub(crate) fn peek(&mut self) -> Result<Option<Tagged<'_>>> {
        let has_more = loop {
            match &mut self.reading {
                Reading::NotYet => self.start_reading()?,
                Reading::InMemory { next } => break *next < self.places.len(),
                Reading::Merging(merge) => break merge.settle()?,
            }
        };
        if !has_more {
            *self = Self::new(&self.share, self.order.clone());
        }
        Ok(match &self.reading {
            Reading::NotYet => None,
            Reading::InMemory { next } => Some(self.places[*next].entry(&self.records)),
            Reading::Merging(merge) => Some(merge.least()),
        })
    }

    /// Drops the entry that [`peek`](Self::peek) gave.
    #[inline]
    pub(crate) fn advance(&mut self) {
        match &mut self.reading {
            Reading::NotYet => {}
            Reading::InMemory { next } => {
                if next.is_multiple_of(FETCHED) {
                    fetch(&self.places[*next..], &self.records);
                }
                *next += 1;
            }
            Reading::Merging(merge) => merge.advance(),
        }
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        if self.places.is_empty() {
            return Ok(());
        }
        sort(&mut self.places, &self.records, &*self.order, 0);
        let mut run = Tape::on_disk(&self.share);
        for places in self.places.chunks(FETCHED) {
            fetch(places, &self.records);
            places.iter().try_for_each(|place| run.push(place.entry(&self.records)))?;
        }
        run.close()?;
        self.runs.push(run);
        // The next run may divide the share between the two in another way.
        self.records.shrink_to_fit();
        self.places.shrink_to_fit();
        self.records.clear();
        self.places.clear();
        Ok(())
    }

    #[cold]
    fn start_reading(&mut self) -> Result<()> {
        if self.runs.is_empty() {
            sort(&mut self.places, &self.records, &*self.order, 0);
            self.reading = Reading::InMemory { next: 0 };
            return Ok(());
        }
        self.spill()?;
        (self.records, self.places) = (Vec::new(), Vec::new());
        let block = self.share.block_size().max(self.longest);
        let at_once = (self.share.limit() / block).max(2);
        self.share.hold(self.share.limit().min(self.runs.len() * block));
        while self.runs.len() > at_once {
            self.merge_neighbours(at_once)?;
        }
        self.reading = Reading::Merging(Merge::new(std::mem::take(&mut self.runs), self.order.clone())?);
        Ok(())
    }

    /// One pass, which stops once few enough runs are left. Neighbours keep equal entries in order.
    fn merge_neighbours(&mut self, at_once: usize) -> Result<()> {
        let mut rest = std::mem::take(&mut self.runs).into_iter();
        while rest.len() > 1 && self.runs.len() + rest.len() > at_once {
            let too_many = self.runs.len() + rest.len() - at_once;
            let mut merge =
                Merge::new(rest.by_ref().take(at_once.min(too_many + 1)).collect(), self.order.clone())?;
            let mut run = Tape::on_disk(&self.share);
            while merge.settle()? {
                run.push(merge.least())?;
                merge.advance();
            }
            run.close()?;
            self.runs.push(run);
        }
        self.runs.extend(rest);
        Ok(())
    }
}

impl Place {
    #[inline]
    fn entry(self, records: &[u8]) -> Tagged<'_> {
        Tagged { tag: self.tag, record: framed_at(records, self.start as usize) }
    }

    #[inline]
    fn arrival(&self) -> u64 {
        u64::from(self.tag) << 32 | u64::from(self.start)
    }
}

/// Starts to bring the first few records into the cache, so that they wait for memory together.
#[inline]
fn fetch(places: &[Place], records: &[u8]) {
    for place in places.iter().take(FETCHED) {
        prefetch(records, place.start as usize);
        prefetch(records, place.start as usize + 48);
    }
}

/// Sorts places that hold their digits of `depth`, and agree in all before.
fn sort(places: &mut [Place], records: &[u8], order: &dyn Compare, depth: usize) {
    places.sort_unstable_by_key(|place| place.digit);
    // The digits of a few have just been read from their records.
    let mut fetched = if places.len() <= FETCHED { places.len() } else { 0 };
    let mut end = 0;
    while let Some(&Place { digit, .. }) = places.get(end) {
        let start = end;
        end += places[start..].iter().take_while(|place| place.digit == digit).count();
        let tie = if end - start == 1 { Tie::Identical } else { order.tie(digit, depth) };
        if matches!(tie, Tie::Deeper | Tie::Open) && end > fetched {
            fetch(&places[start..], records);
            fetched = start + FETCHED;
        }
        let tied = &mut places[start..end];
        match tie {
            Tie::Identical => {}
            Tie::Equal => tied.sort_unstable_by_key(Place::arrival),
            Tie::Deeper if depth < DEEPEST && tied.len() > FEW => {
                for places in tied.chunks_mut(FETCHED) {
                    fetch(places, records);
                    for place in places {
                        place.digit = order.digit(place.entry(records).record, depth + 1);
                    }
                }
                sort(tied, records, order, depth + 1);
            }
            Tie::Deeper | Tie::Open => {
                // If all turn out equal, this leaves the comparisons one pass to make.
                tied.sort_unstable_by_key(Place::arrival);
                tied.sort_unstable_by(|left, right| {
                    let ordering = order.compare(left.entry(records).record, right.entry(records).record);
                    ordering.then(left.arrival().cmp(&right.arrival()))
                });
            }
        }
    }
}
