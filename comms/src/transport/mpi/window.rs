//! Memory that the ranks of one host share: a piece of an MPI window for each.
#![allow(unsafe_code, reason = "this is the MPI binding")]

use std::ptr::{self, NonNull};

use mpi::ffi;

use super::ffi::{Comm, call, output};
use crate::settings::show_size;
use crate::transport::shared::{Dimensions, Pieces};
use crate::{Result, Settings};

/// Pieces start on a page, which is then the same place in every process.
const PAGE: usize = 4096;
/// Where MPI libraries keep their windows on Linux.
const SHARED_FOLDER: &str = "/dev/shm";

/// [`free`](Self::free) is collective, so it is not left to `Drop`.
pub(super) struct Window(ffi::MPI_Win);

/// A window and its pieces, or why there is none.
type Offer = Result<(Window, Pieces), String>;

impl Window {
    /// Collective over `host`, whose ranks all get a piece of at most `allowance` bytes, or none.
    pub(super) fn open(host: &Comm, settings: &Settings, allowance: usize) -> Result<Offer> {
        let size = settings.buffer_bytes();
        let shape = Some(Dimensions::nearest(host.size()?, size, allowance))
            .filter(|shape| shape.bytes() <= allowance);
        let buffers = shape.map_or(0, |shape| shape.buffers);
        let wish = if settings.shared_memory { (size as u64) << 32 | buffers as u64 } else { 0 };
        let refusal = match (host.all_gather(wish)?, shape) {
            (wishes, _) if wishes.contains(&0) => "RANKFLOW_SHARED_MEMORY is off",
            (wishes, _) if wishes.iter().any(|&other| other != wish) => "the ranks' settings differ",
            (_, None) => "RANKFLOW_MEMORY is too small for it",
            (_, Some(shape)) => return Self::allocate(host, shape),
        };
        Ok(Err(refusal.to_owned()))
    }

    fn allocate(host: &Comm, shape: Dimensions) -> Result<Offer> {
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
        let starts: Vec<_> = (0..ranks).map(|rank| piece_of(raw, rank)).collect::<Result<_>>()?;
        let own = host.rank()?;
        // SAFETY: the piece is this rank's, and no other uses it before this collective.
        if host.all(unsafe { claim(starts[own].as_ptr(), shape) })? {
            // SAFETY: every rank has zeroed its words, and the transport frees the window last.
            return Ok(Ok((Self(raw), unsafe { Pieces::at(starts, shape, own) })));
        }
        Self(raw).free().map(|()| Err(format!("{SHARED_FOLDER} ran out of room")))
    }

    pub(super) fn free(mut self) -> Result<()> {
        // SAFETY: the handle is live, and `self` is used up.
        unsafe { call!(MPI_Win_free(&mut self.0)) }
    }
}

/// Takes the pages of a piece now, while a shortage is still an error code, and zeroes its words.
///
/// # Safety
/// The piece must be mapped, and not in use.
unsafe fn claim(start: *mut u8, shape: Dimensions) -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::io::Errno;
        use rustix::mm::{Advice, madvise};
        // SAFETY: the range is mapped, and this advice changes no byte.
        let claimed = unsafe { madvise(start.cast(), shape.bytes(), Advice::LinuxPopulateWrite) };
        if matches!(claimed, Err(Errno::FAULT | Errno::NOMEM)) {
            return false;
        }
    }
    // SAFETY: that is the caller's promise.
    unsafe { start.write_bytes(0, shape.first_buffer()) };
    true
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
