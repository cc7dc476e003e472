//! The fixed-size buffer that transports move.
#![allow(unsafe_code, reason = "a buffer may be a piece of an MPI shared window")]

use std::fmt;
use std::ptr::{self, NonNull};

use crate::Rank;

/// The unit of allocation: a whole cache line, so that no two buffers share one.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// A block of bytes of a fixed capacity, of which the first [`size`](Self::size) are in use.
///
/// Its bytes are aligned to 64 and stay at one address while it lives.
pub struct MpiBuffer {
    start: NonNull<u8>,
    capacity: usize,
    size: usize,
    on_heap: bool,
    /// The rank whose pool it came from, if it came from one.
    pub(crate) owner: Option<Rank>,
    /// The rank that the pool lent it for.
    pub(crate) peer: Rank,
}

// SAFETY: a buffer has its bytes to itself, as a `Box<[u8]>` does.
unsafe impl Send for MpiBuffer {}

impl MpiBuffer {
    /// An empty buffer on the heap.
    pub fn with_capacity(capacity: usize) -> Self {
        let lines = vec![Line([0; 64]); capacity.div_ceil(size_of::<Line>())];
        let start = NonNull::from(Box::leak(lines.into_boxed_slice())).cast();
        Self { start, capacity, size: 0, on_heap: true, owner: None, peer: Rank::ROOT }
    }

    /// An empty buffer over memory that it does not free.
    ///
    /// # Safety
    /// `start` must be aligned to 64 and point to `capacity` initialized bytes. While a slice of
    /// the buffer lives they must stay mapped, and nothing else may write to them.
    #[cfg(feature = "mpi")]
    pub(crate) unsafe fn over(start: NonNull<u8>, capacity: usize) -> Self {
        Self { start, capacity, size: 0, on_heap: false, owner: None, peer: Rank::ROOT }
    }

    /// How many bytes it can hold.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many bytes are in use.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Says how many bytes are in use.
    ///
    /// # Panics
    /// If that is more than the capacity.
    #[inline]
    pub fn set_size(&mut self, size: usize) {
        assert!(size <= self.capacity, "a buffer's size cannot pass its capacity");
        self.size = size;
    }

    /// The bytes in use.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: all `capacity` bytes are initialized and ours, and `size` is no larger.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.size) }
    }

    /// All of its bytes, in use or not.
    #[inline]
    pub fn space(&mut self) -> &mut [u8] {
        // SAFETY: all `capacity` bytes are initialized and ours.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.capacity) }
    }

    /// The address of its first byte, which stays valid when the buffer is moved.
    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn is_on_heap(&self) -> bool {
        self.on_heap
    }
}

impl Drop for MpiBuffer {
    fn drop(&mut self) {
        if self.on_heap {
            let count = self.capacity.div_ceil(size_of::<Line>());
            let lines = ptr::slice_from_raw_parts_mut(self.start.as_ptr().cast::<Line>(), count);
            // SAFETY: this is the box that `with_capacity` leaked.
            drop(unsafe { Box::from_raw(lines) });
        }
    }
}

impl fmt::Debug for MpiBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MpiBuffer({} of {} bytes)", self.size, self.capacity)
    }
}
