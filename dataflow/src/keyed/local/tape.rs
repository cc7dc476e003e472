//! A queue of tagged records: in memory while its share allows, then on disk.

use std::ops::Range;

use super::{Share, Tagged};
use crate::codec::field;
use crate::{Bytes, Result, SpillQueue};

/// A tag is one byte, or this byte and four more.
const LONG_TAG: u8 = u8::MAX;
/// The most bytes that a tag and a length take.
const HEADER: usize = 16;

pub(crate) struct Tape {
    queue: SpillQueue,
    /// The record that was pulled last. It stays at the queue's front until the next is.
    tag: u32,
    record: Range<usize>,
    /// For a record on its way from the front to the back.
    copy: Vec<u8>,
}

impl Tape {
    pub(crate) fn new(share: &Share) -> Self {
        Self::over(SpillQueue::within(&share.budget, Some(share.whole.clone()), share.block_size()))
    }

    pub(super) fn on_disk(share: &Share) -> Self {
        Self::over(SpillQueue::within(&share.budget, None, share.block_size()))
    }

    fn over(queue: SpillQueue) -> Self {
        Self { queue, tag: 0, record: 0..0, copy: Vec::new() }
    }

    #[inline]
    pub(crate) fn push(&mut self, Tagged { tag, record }: Tagged<'_>) -> Result<()> {
        self.queue.push(HEADER + record.len(), |block| {
            block.push(tag.min(LONG_TAG.into()) as u8);
            if tag >= LONG_TAG.into() {
                block.extend_from_slice(&tag.to_ne_bytes());
            }
            field::append_bytes(record, block);
            Ok(())
        })
    }

    /// Takes out the oldest record.
    #[inline]
    pub(crate) fn pull(&mut self) -> Result<Option<Tagged<'_>>> {
        self.queue.consume(std::mem::take(&mut self.record).end)?;
        let front = self.queue.front()?;
        let Some((&tag, mut rest)) = front.split_first() else { return Ok(None) };
        self.tag = if tag == LONG_TAG { field::read::<u32>(&mut rest)? } else { tag.into() };
        let record = field::take::<Bytes>(&mut rest)?;
        let end = front.len() - rest.len();
        self.record = end - record.len()..end;
        Ok(Some(Tagged { tag: self.tag, record }))
    }

    /// What the last [`pull`](Self::pull) gave.
    #[inline]
    pub(crate) fn pulled(&self) -> Tagged<'_> {
        Tagged { tag: self.tag, record: &self.queue.loaded()[self.record.clone()] }
    }

    /// Pushes the record that was pulled last, so that it comes round again.
    #[inline]
    pub(crate) fn push_pulled(&mut self) -> Result<()> {
        let mut copy = std::mem::take(&mut self.copy);
        self.pulled().record.clone_into(&mut copy);
        self.push(Tagged { tag: self.tag, record: &copy }).map(|()| self.copy = copy)
    }

    /// Lets go of the block being written, when no more records will follow.
    pub(super) fn close(&mut self) -> Result<()> {
        self.queue.close()
    }
}
