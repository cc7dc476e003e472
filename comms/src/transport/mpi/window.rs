//! Memory that the ranks of one host share: a piece of an MPI window for each.
#![allow(unsafe_code, reason = "this is the MPI binding")]

use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;

use mpi::ffi;

use super::ffi::{Comm, call, output};
use crate::settings::show_size;
use crate::{MpiBuffer, Result};

/// Pieces start on a page, which is then the same place in every process.
const PAGE: usize = 4096;
/// Where MPI libraries keep their windows on Linux.
const SHARED_FOLDER: &str = "/dev/shm";

/// Each piece is atomic words, then buffers.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) words: usize,
    pub(super) buffers: usize,
    pub(super) buffer_size: usize,
}

impl Shape {
    fn first_buffer(self) -> usize {
        (8 * self.words).next_multiple_of(128)
    }

    fn stride(self) -> usize {
        self.buffer_size.next_multiple_of(64)
    }

    pub(super) fn bytes(self) -> usize {
        self.first_buffer() + self.buffers * self.stride()
    }
}

/// [`free`](Self::free) is collective, so it is not left to `Drop`.
pub(super) struct Window {
    raw: ffi::MPI_Win,
    pieces: Vec<NonNull<u8>>,
    shape: Shape,
}

impl Window {
    /// Collective over `host`, whose ranks all get a window or all get a reason why not.
    pub(super) fn allocate(host: &Comm, shape: Shape) -> Result<Result<Self, String>> {
        let (size, ranks) = (shape.bytes().next_multiple_of(PAGE) + PAGE, host.size()?);
        // Touching a page that the folder has no room for is a SIGBUS. MPI needs some room too.
        let free = rustix::fs::statvfs(SHARED_FOLDER).map_or(u64::MAX, |disk| disk.f_bavail * disk.f_frsize);
        if !host.all((size * ranks) as u64 <= free / 2)? {
            let (need, free) = (show_size(size * ranks), show_size(free as usize));
            return Ok(Err(format!(
                "it takes {need}, which is over half of the {free} free in {SHARED_FOLDER}"
            )));
        }
        let mut own = ptr::null_mut::<u8>();
        let own_out = ptr::from_mut(&mut own).cast();
        // SAFETY: the handle is live, and the outputs are locals.
        let raw = unsafe {
            output(|raw| {
                call!(MPI_Win_allocate_shared(
                    size as ffi::MPI_Aint,
                    1,
                    ffi::RSMPI_INFO_NULL,
                    host.raw(),
                    own_out,
                    raw
                ))
            })
        };
        if !host.all(raw.is_ok())? {
            return Ok(Err(raw
                .err()
                .map_or("another rank got no window".to_owned(), |error| error.to_string())));
        }
        let raw = raw?;
        // SAFETY: the handle is live.
        unsafe { call!(MPI_Win_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN))? };
        let pieces = (0..ranks).map(|rank| piece_of(raw, rank)).collect::<Result<_>>()?;
        let window = Self { raw, pieces, shape };
        // No rank uses the words before this collective, by which all are zero.
        if host.all(window.claim(host.rank()?))? {
            return Ok(Ok(window));
        }
        window.free().map(|()| Err(format!("{SHARED_FOLDER} ran out of room")))
    }

    /// Takes the pages of this rank's piece now, while a shortage is still an error code.
    fn claim(&self, own: usize) -> bool {
        let start = self.pieces[own].as_ptr();
        #[cfg(target_os = "linux")]
        {
            use rustix::io::Errno;
            use rustix::mm::{Advice, madvise};
            // SAFETY: the range is mapped, and this advice changes no byte.
            let claimed = unsafe { madvise(start.cast(), self.shape.bytes(), Advice::LinuxPopulateWrite) };
            if matches!(claimed, Err(Errno::FAULT | Errno::NOMEM)) {
                return false;
            }
        }
        // SAFETY: the piece is this rank's, and no other looks at it yet.
        unsafe { start.write_bytes(0, self.shape.first_buffer()) };
        true
    }

    #[inline]
    pub(super) fn words(&self, piece: usize) -> &[AtomicU64] {
        // SAFETY: they are mapped, aligned and initialized, and every process uses them atomically.
        unsafe { std::slice::from_raw_parts(self.pieces[piece].as_ptr().cast(), self.shape.words) }
    }

    /// # Safety
    /// The caller must have been handed this buffer, and must not use it after handing it on or
    /// after [`free`](Self::free).
    #[inline]
    pub(super) unsafe fn buffer(&self, piece: usize, index: usize) -> MpiBuffer {
        assert!(index < self.shape.buffers);
        let offset = self.shape.first_buffer() + index * self.shape.stride();
        // SAFETY: it lies in the piece and is aligned; the rest is the caller's promise.
        unsafe { MpiBuffer::over(self.pieces[piece].add(offset), self.shape.buffer_size) }
    }

    /// The index of a buffer of `piece`.
    #[inline]
    pub(super) fn index_of(&self, piece: usize, buffer: &MpiBuffer) -> usize {
        (buffer.start().addr() - self.pieces[piece].addr().get() - self.shape.first_buffer())
            / self.shape.stride()
    }

    pub(super) fn free(mut self) -> Result<()> {
        // SAFETY: the handle is live, and `self` is used up.
        unsafe { call!(MPI_Win_free(&mut self.raw)) }
    }
}

fn piece_of(window: ffi::MPI_Win, rank: usize) -> Result<NonNull<u8>> {
    // SAFETY: the handle is live and the outputs are locals. A piece has a page to spare.
    unsafe {
        let start = output(|start: *mut *mut u8| {
            call!(MPI_Win_shared_query(window, rank as i32, &mut 0, &mut 0, start.cast()))
        })?;
        Ok(NonNull::new(start.add(start.align_offset(PAGE))).expect("a window has an address"))
    }
}
