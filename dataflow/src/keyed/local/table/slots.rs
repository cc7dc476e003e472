//! The memory of a table.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;
use rankflow_comms::huge_pages;

/// From this many bytes on, look-ups would wait more for the page tables than for the slots.
const LARGE: usize = 2 << 20;

/// Words that start as zeros.
pub(super) enum Slots {
    Small(Vec<u64>),
    /// In huge pages, where the system has them.
    Large(MmapMut),
}

impl Slots {
    pub(super) fn zeroed(words: usize) -> Self {
        let bytes = words * size_of::<u64>();
        (bytes >= LARGE)
            .then(|| huge_pages(bytes).ok())
            .flatten()
            .map_or_else(|| Self::Small(touched(words)), Self::Large)
    }
}

/// Pages that come as zeros fault twice, when they are read and when they are written.
fn touched(words: usize) -> Vec<u64> {
    std::iter::repeat_n(std::hint::black_box(0), words).collect()
}

impl Deref for Slots {
    type Target = [u64];

    #[inline(always)]
    fn deref(&self) -> &[u64] {
        match self {
            Self::Small(words) => words,
            Self::Large(map) => bytemuck::cast_slice(map),
        }
    }
}

impl DerefMut for Slots {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u64] {
        match self {
            Self::Small(words) => words,
            Self::Large(map) => bytemuck::cast_slice_mut(map),
        }
    }
}
