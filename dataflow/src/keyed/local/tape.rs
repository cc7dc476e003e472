//! A queue of tagged records: in memory while its share allows, then on disk.

use std::borrow::Cow;
use std::ops::Range;

use super::tagged::{MOST_FRAMING, take_entry};
use super::{Share, Tagged, append_entry};
use crate::snapshot::{Persist, Snapshot};
use crate::{Bookmark, Result, SpillQueue};

pub(crate) struct Tape {
    queue: SpillQueue,
    /// The record that was pulled last. It stays at the queue's front until the next is.
    tag: u32,
    record: Range<usize>,
    /// How many have been pushed, and their bytes.
    pushed: (usize, usize),
}

impl Tape {
    pub(crate) fn new(share: &Share) -> Self {
        Self::over(share.queue())
    }

    /// One of `count` that are written to at once.
    pub(crate) fn one_of(count: usize, share: &Share) -> Self {
        Self::over(share.queue_among(count))
    }

    /// One of [`Share::fan_out`] that are written to at once, or of twice as many.
    pub(crate) fn among_many(share: &Share) -> Self {
        Self::over(share.queue_among_many())
    }

    fn over(queue: SpillQueue) -> Self {
        Self { queue, tag: 0, record: 0..0, pushed: (0, 0) }
    }

    /// How many records have been pushed.
    pub(crate) fn len(&self) -> usize {
        self.pushed.0
    }

    /// Their bytes, with their framing.
    pub(crate) fn bytes(&self) -> usize {
        self.pushed.1
    }

    /// Both.
    pub(crate) fn contents(&self) -> [usize; 2] {
        self.pushed.into()
    }

    #[inline]
    pub(crate) fn push(&mut self, entry: Tagged<'_>) -> Result<()> {
        self.queue.push(MOST_FRAMING + entry.record.len(), |block| {
            let before = block.len();
            append_entry(entry, block);
            self.pushed = (self.pushed.0 + 1, self.pushed.1 + block.len() - before);
            Ok(())
        })
    }

    /// Takes out the oldest record.
    #[inline]
    pub(crate) fn pull(&mut self) -> Result<Option<Tagged<'_>>> {
        self.queue.consume(std::mem::take(&mut self.record).end)?;
        let mut rest = self.queue.front()?;
        let size = rest.len();
        Ok(take_entry(&mut rest).inspect(|entry| {
            let end = size - rest.len();
            (self.tag, self.record) = (entry.tag, end - entry.record.len()..end);
        }))
    }

    /// What the last [`pull`](Self::pull) gave.
    #[inline]
    pub(crate) fn pulled(&self) -> Tagged<'_> {
        Tagged { tag: self.tag, record: &self.queue.loaded()[self.record.clone()] }
    }

    /// Moves the oldest entries to `out`, until that has `enough` bytes. False if there are none.
    pub(crate) fn pull_blocks(&mut self, enough: usize, out: &mut Vec<u8>) -> Result<bool> {
        while out.len() < enough.max(1)
            && let block @ [_, ..] = self.queue.front()?
        {
            let size = block.len();
            out.extend_from_slice(block);
            self.queue.consume(size)?;
        }
        Ok(!out.is_empty())
    }

    /// All entries of a tape from which none has been pulled.
    pub(super) fn blocks(&self) -> impl Iterator<Item = Result<Cow<'_, [u8]>>> {
        self.queue.blocks()
    }

    /// One of those [`blocks`](Self::blocks), and moves `next` past it.
    pub(crate) fn block(&self, next: &mut Bookmark) -> Result<Option<Cow<'_, [u8]>>> {
        self.queue.block(next)
    }

    /// Lets go of the block being written, when no more records will follow.
    pub(crate) fn close(&mut self) -> Result<()> {
        self.queue.close()
    }
}

impl Persist for Tape {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        (self.tag, self.record.start, self.record.end, self.pushed) =
            state.echo((self.tag, self.record.start, self.record.end, self.pushed))?;
        state.queue(&mut self.queue)
    }
}
