//! A queue of entries: in memory while its share allows, then on disk.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Entry, Share, append_framed};
use crate::codec::field;
use crate::{Bytes, Result, SpillQueue};

/// A tag is one byte, or this byte and four more.
const LONG_TAG: u8 = u8::MAX;
/// The most bytes that a tag and a length take.
const HEADER: usize = 16;

/// Unlike a `RecordQueue`, it packs single records into blocks, and keeps to an operation's share.
pub(crate) struct Tape {
    /// The block being read, and the entry that was pulled last.
    front: Vec<u8>,
    tag: u32,
    record: Range<usize>,
    in_memory: VecDeque<Vec<u8>>,
    on_disk: SpillQueue,
    /// The block being written.
    back: Vec<u8>,
    block_size: usize,
    /// `None` if every block goes to disk.
    share: Option<Share>,
}

impl Tape {
    pub(crate) fn new(share: &Share) -> Self {
        Self { share: Some(share.part()), ..Self::on_disk(share) }
    }

    pub(super) fn on_disk(share: &Share) -> Self {
        Self {
            front: Vec::new(),
            tag: 0,
            record: 0..0,
            in_memory: VecDeque::new(),
            on_disk: SpillQueue::on_disk(&share.budget),
            back: Vec::new(),
            block_size: share.block_size(),
            share: None,
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, entry: Entry<'_>) -> Result<()> {
        self.make_room(entry.record.len())?;
        append(entry, &mut self.back)
    }

    /// Takes out the oldest entry.
    #[inline]
    pub(crate) fn pull(&mut self) -> Result<Option<Entry<'_>>> {
        if self.record.end == self.front.len() && !self.load()? {
            return Ok(None);
        }
        let mut rest = &self.front[self.record.end..];
        self.tag = match field::read::<u8>(&mut rest)? {
            LONG_TAG => field::read::<u32>(&mut rest)?,
            short => short.into(),
        };
        let record = field::take::<Bytes>(&mut rest)?;
        let end = self.front.len() - rest.len();
        self.record = end - record.len()..end;
        Ok(Some(Entry { tag: self.tag, record }))
    }

    /// The entry that the last [`pull`](Self::pull) gave.
    #[inline]
    pub(crate) fn pulled(&self) -> Entry<'_> {
        Entry { tag: self.tag, record: &self.front[self.record.clone()] }
    }

    /// Pushes the entry that was pulled last, so that it comes round again.
    #[inline]
    pub(crate) fn push_pulled(&mut self) -> Result<()> {
        self.make_room(self.record.len())?;
        append(Entry { tag: self.tag, record: &self.front[self.record.clone()] }, &mut self.back)
    }

    /// Lets go of the block being written, when no more entries will follow.
    pub(super) fn close(&mut self) -> Result<()> {
        self.seal()?;
        self.back = Vec::new();
        Ok(())
    }

    #[inline]
    fn make_room(&mut self, size: usize) -> Result<()> {
        if self.back.len() + HEADER + size > self.block_size { self.seal() } else { Ok(()) }
    }

    #[cold]
    fn seal(&mut self) -> Result<()> {
        if self.back.is_empty() {
            return Ok(());
        }
        let cost = self.back.len();
        match &mut self.share {
            Some(share) if self.on_disk.is_empty() && share.held() + cost <= share.limit() => {
                share.hold(share.held() + cost);
                self.in_memory.push_back(self.back.clone());
            }
            _ => self.on_disk.push(&[&self.back])?,
        }
        self.back.clear();
        self.back.shrink_to(2 * self.block_size);
        Ok(())
    }

    fn load(&mut self) -> Result<bool> {
        self.record = 0..0;
        if let (Some(block), Some(share)) = (self.in_memory.pop_front(), &mut self.share) {
            share.hold(share.held() - block.len());
            self.front = block;
        } else if let Some(block) = self.on_disk.pop()? {
            self.front = block;
        } else {
            self.front.clear();
            std::mem::swap(&mut self.front, &mut self.back);
        }
        Ok(!self.front.is_empty())
    }
}

#[inline]
fn append(Entry { tag, record }: Entry<'_>, block: &mut Vec<u8>) -> Result<()> {
    block.push(tag.min(LONG_TAG.into()) as u8);
    if tag >= LONG_TAG.into() {
        field::append::<u32>(&tag, block)?;
    }
    append_framed(record, block)
}
