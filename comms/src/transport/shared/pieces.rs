//! Memory that the ranks of one host share: a piece for each, of atomic words and then buffers.
#![allow(unsafe_code, reason = "the memory is shared with other ranks")]

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use memmap2::MmapRaw;

use super::Ring;
use crate::MpiBuffer;
use crate::memory::{RESTING_BYTES, map_huge};

const FEWEST_BUFFERS: usize = 8;
const LINE: usize = 64;

/// The layout of a piece. Its words are a ring from each rank, then a flag for each buffer.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    ranks: usize,
    pub(crate) buffers: usize,
    buffer_size: usize,
}

impl Shape {
    /// For a host of `ranks` ranks, unless `allowance` bytes are too few for a piece.
    pub(crate) fn new(ranks: usize, buffer_size: usize, allowance: usize) -> Option<Self> {
        let most = allowance.saturating_sub(8 * ranks * Ring::WORDS) / (buffer_size + LINE + 8);
        let buffers = (RESTING_BYTES / buffer_size).clamp(16, 512).max(4 * ranks).min(most);
        (buffers >= FEWEST_BUFFERS).then_some(Self { ranks, buffers, buffer_size })
    }

    fn words(self) -> usize {
        self.ranks * Ring::WORDS + self.buffers
    }

    pub(crate) fn first_buffer(self) -> usize {
        (8 * self.words()).next_multiple_of(LINE)
    }

    fn stride(self) -> usize {
        self.buffer_size.next_multiple_of(LINE)
    }

    pub(crate) fn bytes(self) -> usize {
        self.first_buffer() + self.buffers * self.stride()
    }
}

/// One rank's handle to all the pieces.
pub(crate) struct Pieces {
    starts: Vec<NonNull<u8>>,
    pub(super) shape: Shape,
    /// The piece of the rank that has this handle.
    pub(super) own: usize,
    _mapping: Option<Arc<MmapRaw>>,
}

// SAFETY: the memory is there to be used from other threads and processes.
unsafe impl Send for Pieces {}

impl Pieces {
    /// # Safety
    /// Each start must be of a piece of `shape`, aligned to 64, whose words are zero at first and
    /// which stays mapped while this or any of its buffers is used. Each piece has one owner.
    #[cfg(feature = "mpi")]
    pub(crate) unsafe fn at(starts: Vec<NonNull<u8>>, shape: Shape, own: usize) -> Self {
        Self { starts, shape, own, _mapping: None }
    }

    /// New pieces for threads, and a handle for each.
    pub(crate) fn in_process(shape: Shape) -> impl Iterator<Item = Self> {
        let (mapping, starts) = map_huge(shape.ranks, shape.bytes());
        (0..shape.ranks).map(move |own| Self {
            starts: starts.clone(),
            shape,
            own,
            _mapping: Some(mapping.clone()),
        })
    }

    #[inline]
    fn words(&self, piece: usize) -> &[AtomicU64] {
        // SAFETY: they are mapped, aligned and initialized, and every rank uses them atomically.
        unsafe { std::slice::from_raw_parts(self.starts[piece].as_ptr().cast(), self.shape.words()) }
    }

    /// The ring from one rank to another, which lies in the reader's piece.
    #[inline]
    pub(super) fn ring(&self, from: usize, to: usize) -> Ring<'_> {
        Ring::over(&self.words(to)[from * Ring::WORDS..])
    }

    #[inline]
    pub(super) fn flag(&self, piece: usize, buffer: usize) -> &AtomicU64 {
        &self.words(piece)[self.shape.ranks * Ring::WORDS + buffer]
    }

    /// # Safety
    /// The caller must have been handed this buffer, and must not use it after handing it on.
    #[inline]
    pub(super) unsafe fn buffer(&self, piece: usize, index: usize) -> MpiBuffer {
        assert!(index < self.shape.buffers);
        let offset = self.shape.first_buffer() + index * self.shape.stride();
        // SAFETY: it lies in the piece and is aligned; the rest is the caller's promise.
        unsafe { MpiBuffer::over(self.starts[piece].add(offset), self.shape.buffer_size) }
    }

    /// The index of a buffer of `piece`.
    #[inline]
    pub(super) fn index_of(&self, piece: usize, buffer: &MpiBuffer) -> usize {
        (buffer.start().addr() - self.starts[piece].addr().get() - self.shape.first_buffer())
            / self.shape.stride()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_keeps_to_its_allowance_on_any_host() {
        for (ranks, allowance) in [(2, 48 << 20), (128, 48 << 20), (128, 3 << 20), (1000, 48 << 20)] {
            for buffer_size in [256, 1001, 256 << 10] {
                assert!(Shape::new(ranks, buffer_size, allowance).unwrap().bytes() <= allowance);
            }
        }
        assert!(Shape::new(128, 256, 96 << 10).is_none());
    }
}
