//! The stages that divide a sort's records between its targets.
//!
//! Each rank's [`Intake`] holds its records and counts them, the [`Tally`] adds the counts up, each
//! [`Sampler`] sends a sample at the rate that the total calls for, the [`Chooser`] picks splitters
//! from the samples, and each [`Dealer`] sends the records on.
//!
//! A record's [`Origin`] and size alone decide whether it is sampled, and its origin breaks ties
//! between equal ones.

use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::held::{Round, Waiting, new_round, total_of};
use super::progress::Progress;
use crate::codec::{Encoded, Keyed, decode, encode, split_key, to_vec};
use crate::keyed::local::{Compare, OfKeys, Share, Sorter, Tagged, append_entry, entries_of};
use crate::keyed::stage::{BYTES_PER_CALL, Outlet, Stage, tag_of};
use crate::{Bookmark, Budget, Bytes, Network, Record, Result, Step, TaskId, Tasks};

/// With this many, a target's part has a standard deviation of 3% of an even one.
const SAMPLES_PER_TARGET: u64 = 1024;
/// A sample is a copy, so of records with `n` times these bytes at most one in `n` is sampled, down
/// to one in [`THINNEST`]. Otherwise a sort of a few large records would hold them all twice more.
const SMALL_RECORD: usize = 2048;
const THINNEST: usize = 16;
/// The weight of a sample that stands for one record.
const ONE_RECORD: u64 = 256;

/// The position of a record's source, and its number among that source's records of the round.
type Origin = (u32, u64);
/// An encoded record, its origin, and the [`weight`] that it has as a sample.
type Sample = (Bytes, (Origin, u64));

/// How many records a sample of `size` bytes stands for, in a sort of `total` records.
#[inline]
fn weight(size: usize, total: u64, targets: usize) -> u64 {
    let by_size = (size / SMALL_RECORD).clamp(1, THINNEST) as u64 * ONE_RECORD;
    by_size.max(total / (SAMPLES_PER_TARGET / ONE_RECORD * targets as u64))
}

/// Whether a record is in the sample of a sort of `total` records. If so, it is for fewer too.
#[inline]
fn is_sampled((source, number): Origin, size: usize, total: u64, targets: usize) -> bool {
    let lot = xxh3_64_with_seed(&number.to_le_bytes(), source.into());
    let draw = |among: u64| ((u128::from(lot) * u128::from(among)) >> 64) as u64;
    draw(total) < SAMPLES_PER_TARGET * targets as u64 && draw(weight(size, 0, targets)) < ONE_RECORD
}

fn write_sample(record: &[u8], origin: Origin, weight: u64) -> Result<Vec<u8>> {
    to_vec(&Keyed::<Bytes, (Origin, u64)>(record, &(origin, weight)))
}

fn read_sample(sample: &[u8]) -> Result<(&[u8], Origin, u64)> {
    let (record, rest) = split_key::<Bytes>(sample)?;
    decode(rest).map(|(origin, weight)| (record, origin, weight))
}

pub(super) struct Intake {
    pub(super) sources: Tasks,
    pub(super) targets: usize,
    pub(super) budget: Budget,
    pub(super) waiting: Rc<Waiting>,
    pub(super) round: Option<Round>,
    /// How many records of the round this run has had.
    pub(super) total: u64,
}

impl<T: Record> Stage<T, u64> for Intake {
    fn take(&mut self, source: TaskId, records: Encoded<'_, T>, _: &mut Outlet<u64>) -> Result<usize> {
        let tag = tag_of(&self.sources, source);
        let round = self.round.get_or_insert_with(|| new_round(&self.budget, &self.sources));
        let held = &mut *round[&tag].borrow_mut();
        let all = held.records.as_mut().expect("none is dealt before the round ends");
        self.total = self.total.max(held.count);
        for record in records.iter() {
            all.push(Tagged { tag, record })?;
            self.total += 1;
            if is_sampled((tag, held.count), record.len(), self.total, self.targets) {
                held.candidates.push(Tagged { tag, record: &write_sample(record, (tag, held.count), 0)? })?;
            }
            held.count += 1;
        }
        Ok(records.len())
    }

    fn give(&mut self, out: &mut Outlet<u64>) -> Result<Step> {
        let round = self.round.take().unwrap_or_default();
        self.total = 0;
        out.send(&total_of(&round))?;
        self.waiting.unsampled.borrow_mut().push_back(round.clone());
        self.waiting.undealt.borrow_mut().push_back(round);
        Ok(Step::Done)
    }
}

#[derive(Default)]
pub(super) struct Tally(u64);

impl Stage<u64, u64> for Tally {
    fn take(&mut self, _: TaskId, counts: Encoded<'_, u64>, _: &mut Outlet<u64>) -> Result<usize> {
        self.0 += counts.decode()?.iter().sum::<u64>();
        Ok(counts.len())
    }

    fn give(&mut self, out: &mut Outlet<u64>) -> Result<Step> {
        out.send_to_all(&encode::<u64>(&std::mem::take(&mut self.0))?).map(|()| Step::Done)
    }
}

pub(super) struct Sampler {
    waiting: Rc<Waiting>,
    targets: usize,
    total: u64,
    next: Bookmark,
}

impl Sampler {
    pub(super) fn new(waiting: &Rc<Waiting>, targets: usize) -> Self {
        Self { waiting: waiting.clone(), targets, total: 0, next: Bookmark::default() }
    }
}

impl Stage<u64, Sample> for Sampler {
    fn take(&mut self, _: TaskId, totals: Encoded<'_, u64>, _: &mut Outlet<Sample>) -> Result<usize> {
        self.total = totals.decode()?.iter().sum();
        Ok(totals.len())
    }

    fn give(&mut self, out: &mut Outlet<Sample>) -> Result<Step> {
        let rounds = &mut *self.waiting.unsampled.borrow_mut();
        // There is no round if this rank's sources ended in an earlier one.
        let Some(first) = rounds.front_mut().and_then(Round::first_entry) else {
            rounds.pop_front();
            return Ok(Step::Done);
        };
        let held = first.get().clone();
        let held = held.borrow();
        let Some(block) = held.candidates.block(&mut self.next)? else {
            first.remove();
            self.next = Bookmark::default();
            return Ok(Step::Working);
        };
        for candidate in entries_of(&block) {
            let (record, origin, _) = read_sample(candidate.record)?;
            if is_sampled(origin, record.len(), self.total, self.targets) {
                out.send(Keyed::<Bytes, _>(
                    record,
                    &(origin, weight(record.len(), self.total, self.targets)),
                ))?;
            }
        }
        Ok(Step::Working)
    }
}

pub(super) struct Chooser<'r> {
    budget: Budget,
    order: Rc<dyn Compare + 'r>,
    targets: usize,
    /// It has a share of the budget only while there are samples.
    sorter: Option<Sorter<'r>>,
    /// The weight of all samples, and of those before the least that is left.
    total: u64,
    passed: u64,
    chosen: usize,
}

impl<'r> Chooser<'r> {
    pub(super) fn new(budget: &Budget, order: &Rc<dyn Compare + 'r>, targets: usize) -> Self {
        let order = OfKeys::<Bytes>::order(order.clone());
        Self { budget: budget.clone(), order, targets, sorter: None, total: 0, passed: 0, chosen: 0 }
    }
}

impl Stage<Sample, Sample> for Chooser<'_> {
    fn take(&mut self, _: TaskId, samples: Encoded<'_, Sample>, _: &mut Outlet<Sample>) -> Result<usize> {
        let sorter =
            self.sorter.get_or_insert_with(|| Sorter::new(&Share::new(&self.budget), self.order.clone()));
        for record in samples.iter() {
            let (_, (tag, _), weight) = read_sample(record)?;
            sorter.push(Tagged { tag, record })?;
            self.total += weight;
        }
        Ok(samples.len())
    }

    fn give(&mut self, out: &mut Outlet<Sample>) -> Result<Step> {
        while let Some(sorter) = &mut self.sorter
            && self.chosen + 1 < self.targets
            && let Some(sample) = sorter.peek()?
        {
            if !out.has_room() {
                return Ok(Step::Working);
            }
            if u128::from(self.passed) * (self.targets as u128)
                < (self.chosen as u128 + 1) * u128::from(self.total)
            {
                self.passed += read_sample(sample.record)?.2;
                sorter.advance();
            } else {
                out.send_to_all(sample.record)?;
                self.chosen += 1;
            }
        }
        (self.sorter, self.total, self.passed, self.chosen) = (None, 0, 0, 0);
        Ok(Step::Done)
    }
}

pub(super) struct Dealer<'r> {
    sources: Tasks,
    order: Rc<dyn Compare + 'r>,
    waiting: Rc<Waiting>,
    /// The least record of each target but the first, as entries, and their origins.
    splitters: Vec<u8>,
    origins: Vec<Origin>,
    block: Vec<u8>,
    /// How many records the round had left when this run began to deal it.
    total: Option<u64>,
    progress: Progress,
}

impl<'r> Dealer<'r> {
    pub(super) fn new(
        net: &Network,
        sources: &Tasks,
        order: &Rc<dyn Compare + 'r>,
        waiting: &Rc<Waiting>,
    ) -> Self {
        let (order, waiting) = (order.clone(), waiting.clone());
        let progress = Progress::new(net, "dividing the records to sort");
        let (splitters, origins, block) = Default::default();
        Self { sources: sources.clone(), order, waiting, splitters, origins, block, total: None, progress }
    }
}

impl<T: Record> Stage<Sample, T> for Dealer<'_> {
    fn take(&mut self, _: TaskId, splitters: Encoded<'_, Sample>, _: &mut Outlet<T>) -> Result<usize> {
        for splitter in splitters.iter() {
            let (record, origin, _) = read_sample(splitter)?;
            append_entry(Tagged { tag: 0, record }, &mut self.splitters);
            self.origins.push(origin);
        }
        Ok(splitters.len())
    }

    fn give(&mut self, out: &mut Outlet<T>) -> Result<Step> {
        if self.waiting.is_paused.get() {
            return Ok(Step::Waiting);
        }
        let rounds = &mut *self.waiting.undealt.borrow_mut();
        let left = |round: &Round| round.values().map(|held| held.borrow().count - held.borrow().dealt).sum();
        let total = *self.total.get_or_insert_with(|| rounds.front().map_or(0, left));
        let Some(first) = rounds.front_mut().and_then(Round::first_entry) else {
            rounds.pop_front();
            (self.splitters, self.origins, self.total) = Default::default();
            self.progress.end(0);
            return Ok(Step::Done);
        };
        let held = first.get().clone();
        let held = &mut *held.borrow_mut();
        self.block.clear();
        if !held
            .records
            .as_mut()
            .map_or(Ok(false), |tape| tape.pull_blocks(BYTES_PER_CALL, &mut self.block))?
        {
            first.remove();
            held.records = None;
            return Ok(Step::Working);
        }
        let [splitters, entries] =
            [&self.splitters, &self.block].map(|bytes| Vec::from_iter(entries_of(bytes)));
        // Equal records are divided among the targets by their origins.
        let (ties, dealt) = (self.order.classify(&splitters, &splitters)?, entries.len() as u64);
        for (&Tagged { tag, record }, class) in entries.iter().zip(self.order.classify(&splitters, &entries)?)
        {
            let (mut lane, count) = (class as usize / 2, &mut held.dealt);
            if class % 2 == 1 {
                let tied = ties[lane..].partition_point(|&own| own == class);
                lane += self.origins[lane..lane + tied].partition_point(|&origin| origin <= (tag, *count));
            }
            *count += 1;
            out.send_as(self.sources.as_slice()[tag as usize], lane, record)?;
        }
        self.progress.advance(dealt, total);
        Ok(Step::Working)
    }
}
