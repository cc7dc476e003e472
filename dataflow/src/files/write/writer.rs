//! One task's records, on their way to its draft.

use std::time::Duration;

use super::part::TaskOutput;
use super::rolling::Limits;
use crate::files::{OutputFormat, block_size};
use crate::{Network, Reservation, Result, TaskId};

/// How many bytes are packed at a time, if the budget allows. Each such run starts afresh.
const PACKED_BLOCK: usize = 1 << 20;
/// The most that a format may hold back, if the budget allows.
const MOST_HELD: usize = 64 << 20;

/// Takes one task's records. It never pumps or waits for other ranks, so a receiver can own it.
#[must_use = "a writer must be finished"]
pub struct Writer<F> {
    format: F,
    buffer: Vec<u8>,
    /// How much of the buffer is whole records. An error or a panic leaves half a record after it.
    whole: usize,
    block: usize,
    most_held: usize,
    part: Box<TaskOutput>,
    memory: Reservation,
    roll: Option<Box<Roll<F>>>,
}

/// What the writer of a rolling sink knows beside.
struct Roll<F> {
    /// The format as it was before its first record.
    fresh: F,
    limits: Limits,
    /// The size of a block, of which the last in a file is less.
    block: usize,
    position: usize,
    number: u64,
    /// When the file in hand was first seen to have records.
    begun: Option<Duration>,
    net: Network,
}

impl<F: OutputFormat> Writer<F> {
    /// One of `count` on this rank.
    pub(super) fn new(net: &Network, format: F, part: TaskOutput, count: usize) -> Self {
        let share = (net.budget().total() / 16 / count).max(block_size(net));
        let block = if part.compression.is_some() { share.min(PACKED_BLOCK) } else { block_size(net) };
        let memory = net.budget().charge(block);
        Self {
            format,
            buffer: Vec::new(),
            whole: 0,
            block,
            most_held: share.min(MOST_HELD),
            part: Box::new(part),
            memory,
            roll: None,
        }
    }

    pub(super) fn rolling(self, net: &Network, limits: Limits, position: usize) -> Self {
        let (fresh, number) = (self.format.clone(), self.part.destination.first_number);
        let most = usize::try_from(limits.bytes).unwrap_or(usize::MAX).max(1);
        let block = self.block.min(most);
        let roll = Roll { fresh, limits, block, position, number, begun: None, net: net.clone() };
        Self { block, most_held: self.most_held.min(most), roll: Some(Box::new(roll)), ..self }
    }

    /// The task that it writes for.
    pub fn task(&self) -> TaskId {
        self.part.task
    }

    /// Writes a record.
    ///
    /// # Errors
    /// If the format cannot hold it: then nothing of it is written, and the writer can go on. Or
    /// if the disk is full: then the output cannot be committed.
    #[inline]
    pub fn write(&mut self, record: &F::Item) -> Result<()> {
        self.buffer.truncate(self.whole);
        if let Err(error) = self.format.write(record, &mut self.buffer) {
            return self.part.destination.explain(Err(error));
        }
        self.whole = self.buffer.len();
        let held = self.format.held();
        if held > 0 && (self.block + held > self.memory.bytes() || held > self.most_held) {
            self.make_room()?;
        }
        if self.buffer.len() >= self.block { self.flush().and_then(|()| self.roll_if_due()) } else { Ok(()) }
    }

    /// Publishes the file of a [rolling](super::Sink::rolling) sink if it is old or large enough. A
    /// pipeline calls it by itself. With a writer of your own, call it often, also while no records come.
    ///
    /// # Errors
    /// If the disk is full.
    pub fn roll_if_due(&mut self) -> Result<()> {
        let has_records = self.has_unpublished_records();
        let Some(roll) = self.roll.as_mut().filter(|_| has_records) else { return Ok(()) };
        let (now, room) = (roll.net.now(), roll.limits.bytes.saturating_sub(self.part.size));
        if room == 0 || now - *roll.begun.get_or_insert(now) >= roll.limits.age {
            return self.publish();
        }
        if self.part.compression.is_none() {
            self.block = self.block.min(usize::try_from(room).unwrap_or(usize::MAX));
        }
        Ok(())
    }

    /// Whether it is of a rolling sink, and has a file to publish.
    pub(crate) fn has_unpublished_records(&self) -> bool {
        self.roll.is_some() && (self.part.has_records || self.whole > 0 || self.format.held() > 0)
    }

    fn publish(&mut self) -> Result<()> {
        self.end_records()?;
        let Some(roll) = &mut self.roll else { return Ok(()) };
        self.part.publish_as(&self.part.destination.naming.rolled(roll.number, roll.position))?;
        (self.format, self.block, roll.number, roll.begun) =
            (roll.fresh.clone(), roll.block, roll.number + 1, None);
        Ok(())
    }

    /// Says that the task has no more records. The output can be committed only after that.
    ///
    /// # Errors
    /// If the disk is full.
    pub fn finish(mut self) -> Result<()> {
        if self.has_unpublished_records() {
            self.publish()?;
        } else if self.roll.is_none() {
            self.end_records()?;
        }
        std::mem::take(&mut self.part.finished).set(Some(self.part));
        Ok(())
    }

    fn end_records(&mut self) -> Result<()> {
        self.buffer.truncate(self.whole);
        self.part.summary = self.part.destination.explain(self.format.finish(&mut self.buffer))?;
        if !self.buffer.is_empty() || !self.format.file_header().is_empty() {
            self.flush()?;
        }
        Ok(())
    }

    #[cold]
    fn make_room(&mut self) -> Result<()> {
        let held = self.format.held();
        if held <= self.most_held {
            self.memory
                .grow((self.block + (2 * held).min(self.most_held)).saturating_sub(self.memory.bytes()));
            return Ok(());
        }
        let released = self.format.release(&mut self.buffer);
        self.whole = self.buffer.len();
        self.part.unless_failed(released)
    }

    #[cold]
    fn flush(&mut self) -> Result<()> {
        if self.part.header.is_none() {
            let header = self.format.file_header();
            if self.part.starts_file {
                self.part.append(&header)?;
            }
            self.part.header = Some((header, self.format.layout()));
        }
        self.part.has_records |= !self.buffer.is_empty();
        self.part.append(&self.buffer)?;
        self.buffer.clear();
        self.whole = 0;
        self.buffer.shrink_to(2 * self.block);
        Ok(())
    }
}
