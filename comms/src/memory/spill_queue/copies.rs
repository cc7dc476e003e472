//! The blocks of a queue that lie in an [`Archive`] too, so that a checkpoint writes each only once.
//! A restored queue has its first blocks only there.

use std::collections::VecDeque;

use super::{Bookmark, SpillQueue};
use crate::Result;
use crate::error::error;
use crate::memory::{Archive, Extent};

/// A block lies after its length.
const LENGTH: u64 = size_of::<u64>() as u64;
/// An extent is checked whole, even if most of it has been consumed.
const LARGEST_EXTENT: u64 = 4 << 20;

#[derive(Default)]
pub(super) struct Copies {
    /// The first blocks after the front one, oldest first.
    extents: VecDeque<Extent>,
    /// How many bytes of the first extent have left the queue.
    skipped: u64,
    /// How many of the first extents have blocks that are nowhere else.
    pub(super) only_there: usize,
    /// How far the other extents reach into the queue's own blocks.
    reach: Bookmark,
}

/// All that a [`SpillQueue`] holds.
pub struct QueueImage<'a> {
    /// What is left of the block being read.
    pub front: &'a [u8],
    /// The blocks between, but for the first `skipped` bytes.
    pub extents: &'a mut [Extent],
    /// How many bytes of the first extent have been read.
    pub skipped: u64,
    /// The block being written.
    pub back: &'a [u8],
}

impl Copies {
    /// The block at `offset` in an extent, and moves both past it.
    pub(super) fn read(&self, (extent, offset): &mut (usize, u64)) -> Result<Vec<u8>> {
        let (own, mut length) = (&self.extents[*extent], [0; LENGTH as usize]);
        let start = *offset + if *extent == 0 { self.skipped } else { 0 };
        own.read(start, &mut length)?;
        let length = u64::from_le_bytes(length);
        if length > own.length.saturating_sub(start + LENGTH) {
            return Err(error!(Codec, "{} is damaged", own.file.path().display()));
        }
        let mut block = vec![0; length as usize];
        own.read(start + LENGTH, &mut block)?;
        let is_last = start + LENGTH + length == own.length;
        (*extent, *offset) = if is_last { (*extent + 1, 0) } else { (*extent, *offset + LENGTH + length) };
        Ok(block)
    }

    /// Notes that the first block has left the queue, which has so many others `in_memory`.
    pub(super) fn drop_first(&mut self, size: usize, in_memory: usize) {
        if self.only_there == 0 {
            let Some(blocks) = self.reach.blocks.checked_sub(1) else { return };
            self.reach.blocks = blocks;
            self.reach.last_on_disk.take_if(|_| blocks <= in_memory);
        }
        self.skipped += LENGTH + size as u64;
        if self.extents.pop_front_if(|first| first.length == self.skipped).is_some() {
            (self.skipped, self.only_there) = (0, self.only_there.saturating_sub(1));
        }
    }
}

impl SpillQueue {
    /// Writes the blocks that no archive has yet.
    ///
    /// # Errors
    /// If they cannot be read or written.
    pub fn image(&mut self, archive: &mut Archive) -> Result<QueueImage<'_>> {
        if self.taken > 0 {
            self.front()?;
        }
        if std::mem::take(&mut self.is_front_on_disk) {
            self.free_first()?;
            self.count_ends();
        }
        let blocks = self.in_memory.len() + self.on_disk.map_or(0, |chain| chain.blocks);
        let mut copies = self.copies.take().unwrap_or_default();
        while copies.reach.blocks < blocks {
            let block = self.own_block(&mut copies.reach)?.unwrap_or_default();
            archive.write(&(block.len() as u64).to_le_bytes()).and_then(|()| archive.write(&block))?;
            if archive.in_hand() >= LARGEST_EXTENT || copies.reach.blocks == blocks {
                copies.extents.push_back(archive.end_extent());
            }
        }
        let Copies { extents, skipped, .. } = &mut **self.copies.insert(copies);
        let (front, extents) = (&self.front[self.taken..], extents.make_contiguous());
        Ok(QueueImage { front, extents, skipped: *skipped, back: &self.back })
    }

    /// Gives an empty queue what another held. The extents are read when their turn comes.
    ///
    /// # Errors
    /// If it has to spill and cannot.
    pub fn restore(&mut self, QueueImage { front, extents, skipped, back }: QueueImage<'_>) -> Result<()> {
        let (only_there, extents) = (extents.len(), extents.iter().cloned().collect());
        self.copies = Some(Box::new(Copies { extents, skipped, only_there, reach: Bookmark::default() }));
        self.front = front.to_vec();
        self.count_ends();
        if back.is_empty() { Ok(()) } else { self.push_bytes(back) }
    }

    /// Reads the extents of a queue that has just been restored into memory, if they all fit.
    ///
    /// # Errors
    /// If they cannot be read.
    pub fn fetch(&mut self) -> Result<()> {
        let (Some(copies), Some(allowance)) = (&mut self.copies, &self.allowance) else { return Ok(()) };
        let size: u64 = copies.extents.iter().map(|extent| extent.length).sum();
        if size > allowance.borrow().available() as u64 || copies.only_there < copies.extents.len() {
            return Ok(());
        }
        let (mut next, mut blocks) = ((0, 0), VecDeque::new());
        while next.0 < copies.only_there {
            blocks.push_back(copies.read(&mut next)?);
        }
        allowance.borrow_mut().grow(blocks.iter().map(Vec::len).sum());
        (copies.only_there, copies.reach.blocks) = (0, blocks.len());
        blocks.append(&mut self.in_memory);
        self.in_memory = blocks;
        Ok(())
    }
}
