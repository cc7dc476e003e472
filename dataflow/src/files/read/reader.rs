//! One task's records, a block at a time.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::rc::Rc;

use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::splits::{Block, Extent, RecordOf, Splits};
use crate::files::block_size;
use crate::snapshot::{Persist, Snapshot, damaged};
use crate::statistics::{Meter, Unit};
use crate::{Network, Record, Reservation, Result, Step, TaskId};

/// The size of a block that another task parses. It must not depend on the budget, since it decides
/// which task gets a record.
const DEALT_BLOCK: usize = 32 << 10;

type AllSplits<F> = Rc<[(<F as Splits>::Split, Extent)]>;

/// The records of one task, in the order of the input.
///
/// Pipes come after files, and are read by turns, since any of them may never end.
#[must_use]
pub struct Reader<F: Splits> {
    pub(super) net: Network,
    task: TaskId,
    format: F,
    splits: AllSplits<F>,
    /// Those of this task that are not open yet, so that it has few files open.
    pub(super) closed: VecDeque<usize>,
    /// One split, or all the live ones.
    open: VecDeque<OpenSplit<F>>,
    /// `None` if someone types the input, which a progress bar would draw over.
    pub(super) meter: Option<Meter>,
    joins_lines: bool,
    /// The bytes of the blocks so far.
    dealt: usize,
    pub(super) memory: Reservation,
}

pub(super) struct OpenSplit<F: Splits> {
    split: usize,
    size: Option<u64>,
    pub(super) reader: F::Reader,
    /// The progress that has been counted.
    pub(super) counted: u64,
    /// How many records it has given.
    pub(super) records: u64,
}

/// How far a split has been read.
#[derive(Clone, Copy, Default, Record)]
pub(super) struct Position {
    pub(super) own: Option<u64>,
    pub(super) records: u64,
}

impl<F: Splits> OpenSplit<F> {
    pub(super) fn position(&self) -> Position {
        Position { own: F::position(&self.reader), records: self.records }
    }

    /// Whether it has more after that.
    fn go_to(&mut self, Position { own, records }: Position) -> Result<bool> {
        if let Some(own) = own {
            self.records = records;
            return F::seek(&mut self.reader, own).map(|()| true);
        }
        while self.records < records {
            let mut count = |_: RecordOf<'_, F>| {
                self.records += 1;
                Ok(self.records < records)
            };
            if F::read(&mut self.reader, &mut count)? == Step::Done {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// As [`Splits::read`].
    #[inline(always)]
    pub(super) fn read(&mut self, each: &mut impl FnMut(RecordOf<'_, F>) -> Result<bool>) -> Result<Step> {
        let mut records = self.records;
        let step = F::read(&mut self.reader, &mut counting::<F>(&mut records, each));
        self.records = records;
        step
    }

    /// Shows the progress of a read that has ended in `step`.
    pub(super) fn count(&mut self, step: Step, meter: Option<&Meter>) {
        let progress = self.size.filter(|_| step == Step::Done).unwrap_or_else(|| F::progress(&self.reader));
        let progress = progress.min(self.size.unwrap_or(u64::MAX)).max(self.counted);
        let gain = progress - std::mem::replace(&mut self.counted, progress);
        meter.iter().for_each(|meter| meter.advance(gain));
    }
}

impl<F: Splits> Reader<F> {
    pub(super) fn new(
        net: &Network,
        task: TaskId,
        format: F,
        splits: AllSplits<F>,
        mut own: Vec<usize>,
    ) -> Self {
        own.sort_by_key(|&split| splits[split].1.size().is_none());
        let memory = net.budget().charge(if own.is_empty() { 0 } else { block_size(net) });
        let is_typed_in =
            own.iter().any(|&split| splits[split].1 == Extent::LiveOnRoot) && io::stdin().is_terminal();
        let meter = (!is_typed_in).then(|| net.meter("reading", Unit::Bytes));
        meter
            .iter()
            .for_each(|meter| meter.expect(own.iter().filter_map(|&split| splits[split].1.size()).sum()));
        let (closed, open) = (own.into(), VecDeque::new());
        Self {
            net: net.clone(),
            task,
            format,
            splits,
            closed,
            open,
            meter,
            joins_lines: false,
            dealt: 0,
            memory,
        }
    }

    /// Whether it gives several lines [as one record](crate::files::Format::as_one_record).
    pub(crate) fn joining_lines(self, joins_lines: bool) -> Self {
        Self { joins_lines, ..self }
    }

    /// The task that it reads for.
    pub fn task(&self) -> TaskId {
        self.task
    }

    /// Calls `each` with the records of the next block, which has at most 128 KiB unless a record
    /// is longer. It never pumps, and never waits for a pipe.
    ///
    /// It returns [`Step::Working`] if there is more, [`Step::Done`] once it has handed over the
    /// last record, and [`Step::Waiting`] if a pipe has nothing yet. Then do other work, or
    /// [`wait_until`](Network::wait_until) it [is ready](Self::is_ready).
    ///
    /// # Errors
    /// If a file cannot be read, a record is bad, or `each` fails.
    #[inline]
    pub fn read(&mut self, mut each: impl FnMut(RecordOf<'_, F>) -> Result<()>) -> Result<Step> {
        self.read_while(|record| each(record).map(|()| true))
    }

    /// Like [`read`](Self::read), but it stops after a record for which `each` returns false. The
    /// rest of the block is kept for a later call.
    ///
    /// # Errors
    /// As [`read`](Self::read).
    #[inline]
    pub fn read_while(&mut self, mut each: impl FnMut(RecordOf<'_, F>) -> Result<bool>) -> Result<Step> {
        self.advance(|open| open.read(&mut each))
    }

    /// The next records as bytes, for one of `tasks` tasks to parse. The first blocks are small, so
    /// that a few costly records are spread too.
    pub(crate) fn next_block(&mut self, tasks: usize) -> Result<(Option<Block>, Step)> {
        let (size, mut block) = ((self.dealt / tasks / 8).min(DEALT_BLOCK), Block::default());
        let step = self.advance(|open| {
            block.split = open.split;
            F::cut_block(&mut open.reader, size, &mut block)
        })?;
        self.dealt += block.bytes.len();
        Ok(((!block.bytes.is_empty()).then_some(block), step))
    }

    /// What parses the blocks that this task gets, of any task's splits.
    pub(crate) fn block_parser(&self) -> BlockParser<F> {
        BlockParser {
            format: self.format.clone(),
            splits: self.splits.clone(),
            open: HashMap::new(),
            joins_lines: self.joins_lines,
        }
    }

    #[inline]
    fn advance(&mut self, mut read: impl FnMut(&mut OpenSplit<F>) -> Result<Step>) -> Result<Step> {
        self.open_next()?;
        for _ in 0..self.open.len() {
            let open = &mut self.open[0];
            let step = read(open)?;
            open.count(step, self.meter.as_ref());
            match step {
                Step::Done => drop(self.open.pop_front()),
                Step::Working | Step::Waiting => self.open.rotate_left(1),
            }
            if step != Step::Waiting {
                return Ok(if self.open.is_empty() && self.closed.is_empty() {
                    Step::Done
                } else {
                    Step::Working
                });
            }
        }
        Ok(if self.open.is_empty() { Step::Done } else { Step::Waiting })
    }

    /// False while [`read`](Self::read) would say [`Step::Waiting`].
    pub fn is_ready(&self) -> bool {
        self.open.is_empty() || self.open.iter().any(|open| F::is_ready(&open.reader))
    }

    /// Calls `each` with every record, and pumps meanwhile.
    ///
    /// # Errors
    /// As [`read`](Self::read), or if the job fails.
    pub fn for_each(self, mut each: impl FnMut(RecordOf<'_, F>) -> Result<()>) -> Result<()> {
        drain(vec![self], &mut |_, record| each(record))
    }

    /// How far it has come, for people.
    pub(crate) fn places(&self) -> Vec<String> {
        self.places_of(self.open.iter(), self.closed.len())
    }

    pub(super) fn places_of<'a>(
        &'a self,
        open: impl Iterator<Item = &'a OpenSplit<F>>,
        others: usize,
    ) -> Vec<String> {
        let place = |open: &OpenSplit<F>| {
            F::place(&open.reader).unwrap_or_else(|| format!("split {} at {}", open.split, open.counted))
        };
        let others =
            (others > 0).then(|| format!("task {} had {others} more files or splits to read", self.task));
        open.map(place).chain(others).collect()
    }

    pub(super) fn is_live(&self, split: usize) -> bool {
        self.splits[split].1.size().is_none()
    }

    /// `None` if nothing follows that position.
    pub(super) fn open_at(&self, split: usize, position: Position) -> Result<Option<OpenSplit<F>>> {
        let mut open = self.open_split(split)?;
        Ok(open.go_to(position)?.then_some(open))
    }

    /// Saves those of its splits that are `left`, or gives them back.
    pub(super) fn persist_splits(
        &self,
        state: &mut Snapshot,
        left: Vec<(usize, Position)>,
    ) -> Result<Vec<(usize, Position)>> {
        let sizes = self.splits.iter().map(|split| split.1.size().unwrap_or(u64::MAX));
        let digest = sizes.fold(0, |digest, size| xxh3_64_with_seed(&size.to_le_bytes(), digest));
        let (saved, left) = state.echo((digest, left))?;
        if saved != digest || left.iter().any(|own| own.0 >= self.splits.len()) {
            return Err(damaged("a source has other splits than it had then"));
        }
        if state.is_loading() {
            let size = |split: usize| self.splits[split].1.size().unwrap_or(0);
            let done = self
                .closed
                .iter()
                .map(|&split| size(split))
                .sum::<u64>()
                .saturating_sub(left.iter().map(|own| size(own.0)).sum());
            self.meter.iter().for_each(|meter| meter.advance(done));
        }
        Ok(left)
    }

    fn open_split(&self, split: usize) -> Result<OpenSplit<F>> {
        let reader = open(&self.format, &self.splits[split].0, self.joins_lines)?;
        Ok(OpenSplit { split, size: self.splits[split].1.size(), reader, counted: 0, records: 0 })
    }

    fn open_next(&mut self) -> Result<()> {
        if self.open.is_empty() {
            let is_live = self.closed.front().is_some_and(|&split| self.is_live(split));
            let count = if is_live { self.closed.len() } else { self.closed.len().min(1) };
            let splits = Vec::from_iter(self.closed.drain(..count));
            self.open = splits.into_iter().map(|split| self.open_split(split)).collect::<Result<_>>()?;
        }
        Ok(())
    }
}

impl<F: Splits> Persist for Reader<F> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let closed = self.closed.iter().map(|&split| (split, Position::default()));
        let left = self.open.iter().map(|open| (open.split, open.position())).chain(closed).collect();
        let (mut left, open) = (self.persist_splits(state, left)?.into_iter(), state.echo(self.open.len())?);
        if state.is_loading() {
            for (split, position) in left.by_ref().take(open) {
                self.open.extend(self.open_at(split, position)?);
            }
            self.closed = left.map(|own| own.0).collect();
        }
        state.value(&mut self.dealt)
    }
}

#[inline(always)]
fn counting<'a, F: Splits>(
    records: &'a mut u64,
    each: &'a mut impl FnMut(RecordOf<'_, F>) -> Result<bool>,
) -> impl FnMut(RecordOf<'_, F>) -> Result<bool> {
    #[inline(always)]
    move |record| {
        *records += 1;
        each(record)
    }
}

fn open<F: Splits>(format: &F, split: &F::Split, joins_lines: bool) -> Result<F::Reader> {
    let mut reader = format.open(split.clone())?;
    if joins_lines {
        F::join_lines(&mut reader);
    }
    Ok(reader)
}

pub(crate) struct BlockParser<F: Splits> {
    format: F,
    splits: AllSplits<F>,
    open: HashMap<usize, F::Reader>,
    joins_lines: bool,
}

impl<F: Splits> BlockParser<F> {
    /// How many splits it keeps open. Each has a file open, and a header to read again if it is dropped.
    const MOST_OPEN: usize = 64;

    #[inline]
    pub(crate) fn parse(
        &mut self,
        block: Block,
        mut each: impl FnMut(RecordOf<'_, F>) -> Result<bool>,
    ) -> Result<()> {
        let split = block.split;
        let mut reader = match self.open.remove(&split) {
            Some(reader) => reader,
            None => open(&self.format, &self.splits[split].0, self.joins_lines)?,
        };
        F::take_block(&mut reader, block)?;
        while F::read(&mut reader, &mut each)? != Step::Done {}
        if self.open.len() == Self::MOST_OPEN {
            self.open.clear();
        }
        self.open.insert(split, reader);
        Ok(())
    }
}

/// Reads them all to their ends, by turns.
pub(super) fn drain<F: Splits>(
    readers: Vec<Reader<F>>,
    each: &mut impl FnMut(TaskId, RecordOf<'_, F>) -> Result<()>,
) -> Result<()> {
    let mut readers = VecDeque::from(readers);
    while let Some(mut reader) = readers.pop_front() {
        let (net, task) = (reader.net.clone(), reader.task);
        if reader.read(|record| each(task, record))? != Step::Done {
            readers.push_back(reader);
        }
        net.progress()?;
        net.wait_until(|| readers.is_empty() || readers.iter().any(Reader::is_ready))?;
    }
    Ok(())
}
