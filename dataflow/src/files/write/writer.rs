//! One task's records, on their way to its draft.

use std::cell::Cell;
use std::io::Write;
use std::rc::Rc;

use super::destination::Destination;
use super::draft::Draft;
use crate::files::{OutputFormat, block_size};
use crate::{Network, Reservation, Result, TaskId};

/// What one task writes.
pub(super) struct Part {
    pub(super) task: TaskId,
    pub(super) destination: Rc<Destination>,
    pub(super) draft: Draft,
    /// Whether the draft is the start of a file, and so holds the header.
    pub(super) starts_file: bool,
    /// The format's header, from the first record on.
    pub(super) header: Option<Vec<u8>>,
    /// The bytes in the draft.
    pub(super) size: u64,
    /// Where the output finds it once the writer has finished.
    pub(super) finished: Finished,
}

pub(super) type Finished = Rc<Cell<Option<Box<Part>>>>;

impl Part {
    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        self.destination.explain(self.draft.file.write_all(bytes))
    }
}

/// Takes one task's records. It never pumps or waits for other ranks, so a receiver can own it.
#[must_use = "a writer must be finished"]
pub struct Writer<F> {
    format: F,
    buffer: Vec<u8>,
    block: usize,
    part: Box<Part>,
    _memory: Reservation,
}

impl<F: OutputFormat> Writer<F> {
    pub(super) fn new(net: &Network, format: F, part: Part) -> Self {
        let block = block_size(net);
        Self { format, buffer: Vec::new(), block, part: Box::new(part), _memory: net.budget().charge(block) }
    }

    /// The task that it writes for.
    pub fn task(&self) -> TaskId {
        self.part.task
    }

    /// Writes a record.
    ///
    /// # Errors
    /// If the format cannot hold it, or the disk is full.
    #[inline]
    pub fn write(&mut self, record: &F::Item) -> Result<()> {
        let size = self.buffer.len();
        if let Err(error) = self.format.write(record, &mut self.buffer) {
            self.buffer.truncate(size);
            return self.part.destination.explain(Err(error));
        }
        if self.buffer.len() >= self.block { self.flush() } else { Ok(()) }
    }

    /// Says that the task has no more records. The output can be committed only after that.
    ///
    /// # Errors
    /// If the disk is full.
    pub fn finish(mut self) -> Result<()> {
        if !self.buffer.is_empty() || !self.format.file_header().is_empty() {
            self.flush()?;
        }
        std::mem::take(&mut self.part.finished).set(Some(self.part));
        Ok(())
    }

    #[cold]
    fn flush(&mut self) -> Result<()> {
        if self.part.header.is_none() {
            let header = self.format.file_header();
            if self.part.starts_file {
                self.part.append(&header)?;
            }
            self.part.header = Some(header);
        }
        self.part.append(&self.buffer)?;
        self.buffer.clear();
        self.buffer.shrink_to(2 * self.block);
        Ok(())
    }
}
