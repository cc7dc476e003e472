//! The fixed-size buffer that transports move.
#![allow(unsafe_code, reason = "a buffer may be a mapping, or a piece of one that ranks share")]

use std::fmt;
use std::ptr::NonNull;

use memmap2::{MmapMut, MmapRaw};

use crate::Rank;

/// Where a mapped buffer starts. The kernel copies it to the start of a socket's pages, and on Zen
/// that is up to six times slower from the start of a page.
const HALF_PAGE: usize = 2 << 10;

const LINE: usize = 64;

/// A block of bytes of a fixed capacity, of which the first [`size`](Self::size) are in use.
///
/// Its bytes are aligned to 64 and stay at one address while it lives.
pub struct MpiBuffer(Box<Block>);

/// It is boxed so that a buffer changes hands in one register.
struct Block {
    start: NonNull<u8>,
    capacity: usize,
    size: usize,
    home: Home,
    owner: Option<Rank>,
    peer: Rank,
}

/// Where a buffer's bytes lie.
enum Home {
    Heap { _kept: Vec<u8> },
    Mapping { _kept: MmapRaw },
    Shared,
}

// SAFETY: a buffer has its bytes to itself, as a `Box<[u8]>` does.
unsafe impl Send for MpiBuffer {}

impl MpiBuffer {
    /// An empty buffer on the heap.
    pub fn with_capacity(capacity: usize) -> Self {
        // It has whole cache lines, so that no two buffers share one.
        let mut bytes = vec![0_u8; capacity.next_multiple_of(LINE) + LINE];
        let start = NonNull::new(bytes.as_mut_ptr().map_addr(|start| start.next_multiple_of(LINE)));
        Self::at(start.expect("it is allocated"), capacity, Home::Heap { _kept: bytes })
    }

    /// A buffer on the heap with just these bytes, for or from `peer`.
    pub(crate) fn copy_of(bytes: &[u8], peer: Rank) -> Self {
        let mut buffer = Self::with_capacity(bytes.len());
        buffer.space().copy_from_slice(bytes);
        buffer.set_size(bytes.len());
        buffer.label(None, peer);
        buffer
    }

    /// An empty buffer for a pool. A large one takes its pages only as they are used.
    pub(crate) fn pooled(capacity: usize) -> Self {
        if capacity < 64 << 10 {
            return Self::with_capacity(capacity);
        }
        let mapping = huge_pages((HALF_PAGE + capacity).next_multiple_of(2 * HALF_PAGE));
        let mapping = MmapRaw::from(mapping.expect("memory for buffers"));
        let start = NonNull::new(mapping.as_mut_ptr().wrapping_add(HALF_PAGE)).expect("it is mapped");
        Self::at(start, capacity, Home::Mapping { _kept: mapping })
    }

    fn at(start: NonNull<u8>, capacity: usize, home: Home) -> Self {
        Self(Box::new(Block { start, capacity, size: 0, home, owner: None, peer: Rank::ROOT }))
    }

    /// An empty buffer over memory that it does not free.
    ///
    /// # Safety
    /// `start` must be aligned to 64 and point to `capacity` initialized bytes. While a slice of
    /// the buffer lives they must stay mapped, and nothing else may write to them.
    pub(crate) unsafe fn over(start: NonNull<u8>, capacity: usize) -> Self {
        Self::at(start, capacity, Home::Shared)
    }

    /// Becomes a buffer [`over`](Self::over) other memory of the same capacity.
    ///
    /// # Safety
    /// As `over`, by which it must have been made.
    #[inline]
    pub(crate) unsafe fn move_over(&mut self, start: NonNull<u8>) {
        self.0.start = start;
    }

    /// How many bytes it can hold.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.capacity
    }

    /// How many bytes are in use.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// Says how many bytes are in use.
    ///
    /// # Panics
    /// If that is more than the capacity.
    #[inline]
    pub fn set_size(&mut self, size: usize) {
        assert!(size <= self.0.capacity, "a buffer's size cannot pass its capacity");
        self.0.size = size;
    }

    /// The bytes in use.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: all `capacity` bytes are initialized and ours, and `size` is no larger.
        unsafe { std::slice::from_raw_parts(self.0.start.as_ptr(), self.0.size) }
    }

    /// All of its bytes, in use or not.
    #[inline]
    pub fn space(&mut self) -> &mut [u8] {
        // SAFETY: all `capacity` bytes are initialized and ours.
        unsafe { std::slice::from_raw_parts_mut(self.0.start.as_ptr(), self.0.capacity) }
    }

    /// The address of its first byte, which stays valid when the buffer is moved.
    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.0.start.as_ptr()
    }

    /// The rank whose pool it came from, if it came from one.
    #[inline]
    pub(crate) fn owner(&self) -> Option<Rank> {
        self.0.owner
    }

    /// The rank that it was lent for, or that it came from.
    #[inline]
    pub(crate) fn peer(&self) -> Rank {
        self.0.peer
    }

    #[inline]
    pub(crate) fn label(&mut self, owner: Option<Rank>, peer: Rank) {
        (self.0.owner, self.0.peer) = (owner, peer);
    }

    #[inline]
    pub(crate) fn is_on_heap(&self) -> bool {
        matches!(self.0.home, Home::Heap { .. })
    }
}

/// Maps zero bytes, in huge pages if the system has them. Those take far fewer page faults and
/// look-ups, and MPI pins them faster.
///
/// # Errors
/// If the system has no memory for them.
pub fn huge_pages(bytes: usize) -> std::io::Result<MmapMut> {
    let mapping = MmapMut::map_anon(bytes)?;
    #[cfg(target_os = "linux")]
    let _ = mapping.advise(memmap2::Advice::HugePage);
    Ok(mapping)
}

/// An empty vector with room for so many, which lies in huge pages as far as it can.
pub fn with_huge_pages<T>(capacity: usize) -> Vec<T> {
    const HUGE_PAGE: usize = 2 << 20;
    let mut vector = Vec::<T>::with_capacity(capacity);
    let (start, bytes) = (vector.as_mut_ptr().cast::<u8>(), capacity * size_of::<T>());
    let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
    #[cfg(target_os = "linux")]
    if let length @ 1.. = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE {
        // SAFETY: the range lies in the vector's allocation, and this advice changes no byte of it.
        let _ = unsafe {
            rustix::mm::madvise(start.add(skipped).cast(), length, rustix::mm::Advice::LinuxHugepage)
        };
    }
    vector
}

impl fmt::Debug for MpiBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MpiBuffer({} of {} bytes)", self.0.size, self.0.capacity)
    }
}
