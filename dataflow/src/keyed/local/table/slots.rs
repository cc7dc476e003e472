//! The memory of a table.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;
use rankflow_comms::huge_pages;

/// From this many bytes on, look-ups would wait more for the page tables than for the slots.
const LARGE: usize = 4 << 20;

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
            .map_or_else(|| Self::Small(vec![0; words]), Self::Large)
    }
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
