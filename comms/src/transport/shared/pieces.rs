//! Memory that the ranks of one host share: a piece for each, of atomic words and then buffers.
#![allow(unsafe_code, reason = "the memory is shared with other ranks")]

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use memmap2::{MmapMut, MmapRaw};

use super::Ring;
use crate::MpiBuffer;
use crate::machine::cores;
use crate::memory::{RESTING_BYTES, huge_pages};

const FEWEST_BUFFERS: usize = 8;
const LINE: usize = 64;

/// The layout of a piece. Its words are a ring from each rank, then a flag for each buffer.
#[derive(Clone, Copy)]
pub(crate) struct Dimensions {
    ranks: usize,
    pub(crate) buffers: usize,
    buffer_size: usize,
}

impl Dimensions {
    /// For a host of `ranks` ranks. It has more than `allowance` bytes only if no piece fits those.
    pub(crate) fn nearest(ranks: usize, buffer_size: usize, allowance: usize) -> Self {
        let most = allowance.saturating_sub(8 * ranks * Ring::WORDS + LINE) / (stride(buffer_size) + 8);
        let buffers = (RESTING_BYTES / buffer_size).clamp(16, 512).max(4 * ranks).min(most);
        Self { ranks, buffers: buffers.max(FEWEST_BUFFERS), buffer_size }
    }

    fn words(self) -> usize {
        self.ranks * Ring::WORDS + self.buffers
    }

    fn first_buffer(self) -> usize {
        (8 * self.words()).next_multiple_of(LINE)
    }

    fn stride(self) -> usize {
        stride(self.buffer_size)
    }

    pub(crate) fn bytes(self) -> usize {
        self.first_buffer() + self.buffers * self.stride()
    }
}

/// It is no power of two, or the starts of all buffers would compete for the same part of the cache.
#[inline]
fn stride(buffer_size: usize) -> usize {
    (buffer_size + buffer_size / 32).next_multiple_of(LINE)
}

/// One rank's handle to all the pieces.
pub(crate) struct Pieces {
    starts: Vec<NonNull<u8>>,
    pub(super) shape: Dimensions,
    /// The piece of the rank that has this handle.
    pub(super) own: usize,
    _mappings: Arc<[MmapRaw]>,
}

// SAFETY: the memory is there to be used from other threads and processes.
unsafe impl Send for Pieces {}

impl Pieces {
    /// The pieces of a new file that the host's ranks have mapped, at every `stride` bytes.
    pub(crate) fn in_file(mapping: MmapRaw, stride: usize, shape: Dimensions, own: usize) -> Self {
        assert!(
            stride >= shape.bytes() && stride.is_multiple_of(LINE) && mapping.len() == stride * shape.ranks
        );
        let starts = (0..shape.ranks)
            .filter_map(|piece| NonNull::new(mapping.as_mut_ptr().wrapping_add(piece * stride)));
        Self { starts: starts.collect(), shape, own, _mappings: Arc::new([mapping]) }
    }

    /// New pieces for threads, and a handle for each.
    pub(crate) fn in_process(shape: Dimensions) -> impl Iterator<Item = Self> {
        // Ranks that share cores are often many and idle, and should take only the pages that they use.
        let map = if (2..=cores()).contains(&shape.ranks) { huge_pages } else { MmapMut::map_anon };
        let piece = |_| MmapRaw::from(map(shape.bytes()).expect("memory for buffers"));
        let mappings = Arc::from_iter((0..shape.ranks).map(piece));
        let starts = Vec::from_iter(mappings.iter().filter_map(|mapping| NonNull::new(mapping.as_mut_ptr())));
        (0..shape.ranks).map(move |own| Self {
            starts: starts.clone(),
            shape,
            own,
            _mappings: mappings.clone(),
        })
    }

    #[inline]
    fn words(&self, piece: usize) -> &[AtomicU64] {
        // SAFETY: they are mapped, aligned and initialized, and every rank uses them atomically.
        unsafe { std::slice::from_raw_parts(self.starts[piece].as_ptr().cast(), self.shape.words()) }
    }

    /// The ring from one rank to another, which lies in the reader's piece.
    ///
    /// # Safety
    /// It must not outlive this.
    pub(super) unsafe fn ring(&self, from: usize, to: usize) -> Ring<'static> {
        // SAFETY: the words stay where they are while this lives.
        Ring::over(unsafe { &*std::ptr::from_ref(&self.words(to)[from * Ring::WORDS..]) })
    }

    #[inline]
    pub(super) fn flag(&self, piece: usize, buffer: usize) -> &AtomicU64 {
        &self.words(piece)[self.shape.ranks * Ring::WORDS + buffer]
    }

    /// A buffer of `piece`. It takes over `spent`, so as not to allocate.
    ///
    /// # Safety
    /// The caller must have been handed this buffer, and must not use it after handing it on. `spent`
    /// must be one that this has made.
    #[inline]
    pub(super) unsafe fn buffer(&self, piece: usize, index: usize, spent: Option<MpiBuffer>) -> MpiBuffer {
        assert!(index < self.shape.buffers);
        // SAFETY: it lies in the piece and is aligned; the rest is the caller's promise.
        unsafe {
            let start = self.starts[piece].add(self.shape.first_buffer() + index * self.shape.stride());
            let mut buffer = spent.unwrap_or_else(|| MpiBuffer::over(start, self.shape.buffer_size));
            buffer.move_over(start);
            buffer
        }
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
        for (ranks, allowance) in [(2, 48 << 20), (128, 48 << 20), (128, 4 << 20), (1000, 48 << 20)] {
            for buffer_size in [256, 1001, 256 << 10] {
                assert!(Dimensions::nearest(ranks, buffer_size, allowance).bytes() <= allowance);
            }
        }
        assert_eq!(Dimensions::nearest(128, 256, 96 << 10).buffers, FEWEST_BUFFERS);
    }
}
