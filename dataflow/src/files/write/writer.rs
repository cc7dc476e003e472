//! One task's records, on their way to its draft.

use super::part::TaskOutput;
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
        }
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
        if held > 0 && self.block + held > self.memory.bytes() {
            self.make_room()?;
        }
        if self.buffer.len() >= self.block { self.flush() } else { Ok(()) }
    }

    /// Says that the task has no more records. The output can be committed only after that.
    ///
    /// # Errors
    /// If the disk is full.
    pub fn finish(mut self) -> Result<()> {
        self.buffer.truncate(self.whole);
        self.part.summary = self.part.destination.explain(self.format.finish(&mut self.buffer))?;
        if !self.buffer.is_empty() || !self.format.file_header().is_empty() {
            self.flush()?;
        }
        std::mem::take(&mut self.part.finished).set(Some(self.part));
        Ok(())
    }

    #[cold]
    fn make_room(&mut self) -> Result<()> {
        let held = self.format.held();
        if held <= self.most_held {
            self.memory.grow(self.block + (2 * held).min(self.most_held) - self.memory.bytes());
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
