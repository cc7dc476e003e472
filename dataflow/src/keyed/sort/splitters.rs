//! The stages that divide a sort's records between its targets.
//!
//! Each rank's [`Intake`] holds its records and counts them, the [`Tally`] adds the counts up, each
//! [`Sampler`] sends a sample at the rate that the total calls for, the [`Chooser`] picks splitters
//! from the samples, and each [`Dealer`] sends the records on.
//!
//! A record's [`Origin`] and size alone decide whether it is sampled, and its origin breaks ties
//! between equal ones.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::progress::Progress;
use crate::codec::{Encoded, Keyed, decode, encode, split_key, to_vec};
use crate::keyed::local::{Compare, OfKeys, Share, Sorter, Tagged, Tape, append_entry, entries_of};
use crate::keyed::stage::{BYTES_PER_CALL, Outlet, Stage, tag_of};
use crate::{Budget, Bytes, Network, Record, Result, Step, TaskId, Tasks};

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

/// What a rank's intake has left for its later stages, for each round that is not through yet.
#[derive(Default)]
pub(super) struct Waiting {
    candidates: RefCell<VecDeque<Tape>>,
    records: RefCell<VecDeque<Tape>>,
    /// How many records each of those has.
    totals: RefCell<VecDeque<u64>>,
}

pub(super) struct Intake {
    sources: Tasks,
    targets: usize,
    budget: Budget,
    waiting: Rc<Waiting>,
    /// The round's records, and those that are in the sample if no more follow them. They have a
    /// share of the budget only until they are dealt, which leaves more for the merge.
    tapes: Option<(Tape, Tape)>,
    /// By the position of the source.
    counts: Vec<u64>,
    total: u64,
}

impl Intake {
    pub(super) fn new(budget: &Budget, sources: &Tasks, waiting: &Rc<Waiting>, targets: usize) -> Self {
        let (budget, waiting, counts) = (budget.clone(), waiting.clone(), vec![0; sources.len()]);
        let tapes = Some(new_tapes(&budget));
        Self { sources: sources.clone(), targets, budget, waiting, tapes, counts, total: 0 }
    }
}

fn new_tapes(budget: &Budget) -> (Tape, Tape) {
    let share = Share::new(budget);
    (Tape::new(&share), Tape::new(&share))
}

impl<T: Record> Stage<T, u64> for Intake {
    fn take(&mut self, source: TaskId, records: Encoded<'_, T>, _: &mut Outlet<u64>) -> Result<usize> {
        let tag = tag_of(&self.sources, source);
        let (all, candidates) = self.tapes.get_or_insert_with(|| new_tapes(&self.budget));
        let count = &mut self.counts[tag as usize];
        for record in records.iter() {
            all.push(Tagged { tag, record })?;
            self.total += 1;
            if is_sampled((tag, *count), record.len(), self.total, self.targets) {
                candidates.push(Tagged { tag, record: &write_sample(record, (tag, *count), 0)? })?;
            }
            *count += 1;
        }
        Ok(records.len())
    }

    fn give(&mut self, out: &mut Outlet<u64>) -> Result<Step> {
        let (all, candidates) = self.tapes.take().unwrap_or_else(|| new_tapes(&self.budget));
        self.waiting.records.borrow_mut().push_back(all);
        self.waiting.candidates.borrow_mut().push_back(candidates);
        self.waiting.totals.borrow_mut().push_back(self.total);
        self.counts.fill(0);
        out.send(&std::mem::take(&mut self.total)).map(|()| Step::Done)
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
}

impl Sampler {
    pub(super) fn new(waiting: &Rc<Waiting>, targets: usize) -> Self {
        Self { waiting: waiting.clone(), targets, total: 0 }
    }
}

impl Stage<u64, Sample> for Sampler {
    fn take(&mut self, _: TaskId, totals: Encoded<'_, u64>, _: &mut Outlet<Sample>) -> Result<usize> {
        self.total = totals.decode()?.iter().sum();
        Ok(totals.len())
    }

    fn give(&mut self, out: &mut Outlet<Sample>) -> Result<Step> {
        let mut block = Vec::new();
        let step = pull_oldest(&self.waiting.candidates, &mut block)?;
        for candidate in entries_of(&block) {
            let (record, origin, _) = read_sample(candidate.record)?;
            if is_sampled(origin, record.len(), self.total, self.targets) {
                out.send(Keyed::<Bytes, _>(
                    record,
                    &(origin, weight(record.len(), self.total, self.targets)),
                ))?;
            }
        }
        Ok(step)
    }
}

/// Reads on in the oldest round. There is none if this rank's sources ended in an earlier one.
fn pull_oldest(rounds: &RefCell<VecDeque<Tape>>, block: &mut Vec<u8>) -> Result<Step> {
    let rounds = &mut *rounds.borrow_mut();
    block.clear();
    if rounds.front_mut().map_or(Ok(false), |tape| tape.pull_blocks(BYTES_PER_CALL, block))? {
        return Ok(Step::Working);
    }
    rounds.pop_front();
    Ok(Step::Done)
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
    counts: Vec<u64>,
    progress: Progress,
}

impl<'r> Dealer<'r> {
    pub(super) fn new(
        net: &Network,
        sources: &Tasks,
        order: &Rc<dyn Compare + 'r>,
        waiting: &Rc<Waiting>,
    ) -> Self {
        let (order, waiting, counts) = (order.clone(), waiting.clone(), vec![0; sources.len()]);
        let progress = Progress::new(net, "dividing the records to sort");
        let (splitters, origins, block) = Default::default();
        Self { sources: sources.clone(), order, waiting, splitters, origins, block, counts, progress }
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
        let step = pull_oldest(&self.waiting.records, &mut self.block)?;
        let [splitters, entries] =
            [&self.splitters, &self.block].map(|bytes| Vec::from_iter(entries_of(bytes)));
        // Equal records are divided among the targets by their origins.
        let (ties, dealt) = (self.order.classify(&splitters, &splitters)?, entries.len() as u64);
        for (&Tagged { tag, record }, class) in entries.iter().zip(self.order.classify(&splitters, &entries)?)
        {
            let (mut lane, count) = (class as usize / 2, &mut self.counts[tag as usize]);
            if class % 2 == 1 {
                let tied = ties[lane..].partition_point(|&own| own == class);
                lane += self.origins[lane..lane + tied].partition_point(|&origin| origin <= (tag, *count));
            }
            *count += 1;
            out.send_as(self.sources.as_slice()[tag as usize], lane, record)?;
        }
        let totals = &mut *self.waiting.totals.borrow_mut();
        if step == Step::Done {
            self.splitters.clear();
            self.origins.clear();
            self.counts.fill(0);
            totals.pop_front();
            self.progress.end(dealt);
        } else {
            self.progress.advance(dealt, totals[0]);
        }
        Ok(step)
    }
}
