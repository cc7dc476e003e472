//! One task's records, on their way to its draft.

use std::time::Duration;

use super::part::TaskOutput;
use super::rolling::Limits;
use crate::files::{OutputFormat, Section, block_size};
use crate::snapshot::{Persist, Snapshot};
use crate::{Error, ErrorKind, Network, Reservation, Result, TaskId};

/// How many bytes are packed at a time, if the budget allows. Each such run starts afresh.
const PACKED_BLOCK: usize = 1 << 20;
/// The most that a format may hold back, if the budget allows.
const MOST_HELD: usize = 64 << 20;

/// Takes one task's records. It never pumps or waits for other ranks, so a receiver can own it.
#[must_use = "a writer must be finished"]
pub struct Writer<F> {
    format: F,
    /// The format as it was before its first record.
    fresh: F,
    /// Whether the format has had a record, and where its bytes start in the draft once it has any there.
    is_used: bool,
    start: Option<u64>,
    buffer: Vec<u8>,
    /// How much of the buffer is whole records. An error or a panic leaves half a record after it.
    whole: usize,
    block: usize,
    most_held: usize,
    part: Box<TaskOutput>,
    memory: Reservation,
    roll: Option<Box<Roll>>,
}

/// What the writer of a rolling sink knows beside.
struct Roll {
    limits: Limits,
    /// The size of a block, of which the last in a file is less.
    block: usize,
    /// When the file in hand was first seen to have records.
    begun: Option<Duration>,
    /// Its age when an earlier run last saved it.
    older_by: Duration,
    net: Network,
}

impl<F: OutputFormat> Writer<F> {
    /// One of `count` on this rank.
    pub(super) fn new(
        net: &Network,
        format: F,
        part: TaskOutput,
        count: usize,
        limits: Option<Limits>,
    ) -> Self {
        let share = (net.budget().total() / 16 / count).max(block_size(net));
        let block = if part.compression.is_some() { share.min(PACKED_BLOCK) } else { block_size(net) };
        let memory = net.budget().charge(block);
        let most =
            limits.map_or(usize::MAX, |limits| usize::try_from(limits.bytes).unwrap_or(usize::MAX).max(1));
        let (block, most_held) = (block.min(most), share.min(MOST_HELD).min(most));
        Self {
            fresh: format.clone(),
            format,
            is_used: false,
            start: None,
            buffer: Vec::new(),
            whole: 0,
            block,
            most_held,
            part: Box::new(part),
            memory,
            roll: limits.map(|limits| {
                Box::new(Roll { limits, block, begun: None, older_by: Duration::ZERO, net: net.clone() })
            }),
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
        (self.whole, self.is_used) = (self.buffer.len(), true);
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
        if room == 0 || now - *roll.begun.get_or_insert(now) + roll.older_by >= roll.limits.age {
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
        self.end_section()?;
        self.format = self.fresh.clone();
        let Some(roll) = &mut self.roll else { return Ok(()) };
        (self.block, roll.begun, roll.older_by) = (roll.block, None, Duration::ZERO);
        self.part.roll()
    }

    /// Whether whole files of a rolling sink wait for checkpoints.
    pub(crate) fn has_waiting_files(&self) -> bool {
        !self.part.rolled.is_empty()
    }

    /// Another checkpoint is whole.
    pub(crate) fn publish_ripe(&mut self) -> Result<()> {
        self.part.publish_ripe()
    }

    /// Says that the task has no more records. The output can be committed only after that.
    ///
    /// # Errors
    /// If the disk is full.
    pub fn finish(mut self) -> Result<()> {
        self.end_file()?;
        if self.roll.is_none() && self.part.sections.is_empty() {
            self.is_used = true;
            self.end_section()?;
        }
        std::mem::take(&mut self.part.finished).set(Some(self.part));
        Ok(())
    }

    /// Writes all that it holds. A rolling sink ends its file.
    pub(crate) fn end_file(&mut self) -> Result<()> {
        if self.has_unpublished_records() { self.publish() } else { self.end_section() }
    }

    /// Finishes the format if it has been used. A new one takes the next record.
    fn end_section(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_used) {
            return Ok(());
        }
        self.buffer.truncate(self.whole);
        let summary = self.part.destination.explain(self.format.finish(&mut self.buffer))?;
        if !self.buffer.is_empty() || !self.format.file_header().is_empty() {
            self.flush()?;
        }
        let (start, sections) = (self.start.take().unwrap_or(self.part.size), &mut self.part.sections);
        // Those with nothing for the footer would only pile up.
        if sections.is_empty() || !summary.is_empty() {
            sections.push(Section { start: if sections.is_empty() { 0 } else { start }, summary });
        }
        self.format = self.fresh.clone();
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

    fn begin_section(&mut self) -> Result<()> {
        let own = (self.format.file_header(), self.format.layout());
        match &self.part.header {
            None if self.part.starts_file => self.part.append(&own.0)?,
            Some(first) if *first != own => {
                let message =
                    format!("task {} has {}, and before a checkpoint it had {}", self.task(), own.1, first.1);
                return self.part.destination.explain(Err(Error::new(ErrorKind::Mismatch, message)));
            }
            Some(_) if self.part.has_records && !self.buffer.is_empty() && !self.part.is_log() => {
                self.part.append(F::JOINT)?
            }
            _ => {}
        }
        (self.part.header, self.start) = (Some(own), Some(self.part.size));
        Ok(())
    }

    #[cold]
    fn flush(&mut self) -> Result<()> {
        if self.start.is_none() {
            self.begin_section()?;
        }
        self.part.has_records |= !self.buffer.is_empty();
        self.part.append(&self.buffer)?;
        self.buffer.clear();
        self.whole = 0;
        self.buffer.shrink_to(2 * self.block);
        Ok(())
    }
}

impl<F: OutputFormat> Persist for Writer<F> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let decisions = state.echo(self.format.decisions()?)?;
        self.end_section().and_then(|()| self.part.persist(state))?;
        self.format.go_on_from(&decisions)?;
        // So that a job which is often restarted still rolls.
        let Some(roll) = &mut self.roll else { return Ok(()) };
        let age =
            state.echo(roll.begun.map_or(roll.older_by, |begun| roll.older_by + (roll.net.now() - begun)))?;
        if state.is_loading() {
            roll.older_by = age;
        }
        Ok(())
    }
}
