//! MPI itself, and its communicators, behind safe calls that are all checked.
#![allow(unsafe_code, reason = "this is the MPI binding")]

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;
use std::ptr;

use mpi::ffi;

use crate::Result;
use crate::error::error;

/// Calls an MPI function, counts the call, and turns its code into a result that names it.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::transport::mpi::ffi::check(stringify!($function), $crate::statistics::calls::timed(stringify!($function), || mpi::ffi::$function($($argument),*)))
    };
}
pub(super) use call;

#[inline]
pub(super) fn check(function: &str, code: c_int) -> Result<()> {
    if code == ffi::MPI_SUCCESS as c_int { Ok(()) } else { Err(explain(function, code)) }
}

#[cold]
fn explain(function: &str, code: c_int) -> crate::Error {
    let mut text = [0_u8; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    // SAFETY: `text` is as long as MPI requires.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut 0) };
    error!(
        Transport,
        "{function} failed: {}",
        CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy()
    )
}

/// Runs a call that fills in one value.
///
/// # Safety
/// `fill` must write the value if it succeeds.
#[inline]
pub(super) unsafe fn output<T>(fill: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = MaybeUninit::zeroed();
    // SAFETY: the caller's promise.
    fill(value.as_mut_ptr()).map(|()| unsafe { value.assume_init() })
}

/// A communicator of our own, on which errors are returned. [`free`](Self::free) is collective, so
/// it is not left to `Drop`.
///
/// Every call below is sound because the handle is live and each pointer is to a local or a slice
/// of the length that is passed with it.
pub(super) struct Comm(ffi::MPI_Comm);

impl Comm {
    pub(super) fn duplicate(original: ffi::MPI_Comm) -> Result<Self> {
        // SAFETY: see the type.
        if unsafe { output(|flag| call!(MPI_Comm_test_inter(original, flag)))? } != 0 {
            return Err(error!(
                Usage,
                "a job cannot run on an intercommunicator; merge its two groups first"
            ));
        }
        // SAFETY: see the type.
        unsafe { Self::adopt(output(|new| call!(MPI_Comm_dup(original, new)))?) }
    }

    /// The ranks that share this one's host, in the same order.
    pub(super) fn on_this_host(&self) -> Result<Self> {
        // SAFETY: see the type.
        unsafe {
            Self::adopt(output(|new| {
                call!(MPI_Comm_split_type(self.0, ffi::RSMPI_COMM_TYPE_SHARED, 0, ffi::RSMPI_INFO_NULL, new))
            })?)
        }
    }

    fn adopt(raw: ffi::MPI_Comm) -> Result<Self> {
        // SAFETY: see the type.
        unsafe { call!(MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN)) }.map(|()| Self(raw))
    }

    pub(super) fn raw(&self) -> ffi::MPI_Comm {
        self.0
    }

    pub(super) fn rank(&self) -> Result<usize> {
        // SAFETY: see the type.
        unsafe { output(|rank| call!(MPI_Comm_rank(self.0, rank))) }.map(|rank| rank as usize)
    }

    pub(super) fn size(&self) -> Result<usize> {
        // SAFETY: see the type.
        unsafe { output(|size| call!(MPI_Comm_size(self.0, size))) }.map(|size| size as usize)
    }

    /// Every rank's value.
    pub(super) fn all_gather(&self, value: u64) -> Result<Vec<u64>> {
        let mut all = vec![0_u64; self.size()?];
        // SAFETY: see the type.
        unsafe {
            let word = ffi::RSMPI_UINT64_T;
            call!(MPI_Allgather(
                ptr::from_ref(&value).cast(),
                1,
                word,
                all.as_mut_ptr().cast(),
                1,
                word,
                self.0
            ))?;
        }
        Ok(all)
    }

    /// Whether `holds` on every rank.
    pub(super) fn all(&self, holds: bool) -> Result<bool> {
        Ok(!self.all_gather(holds.into())?.contains(&0))
    }

    /// The sum over all ranks of their count for this one. `counts` has one for each rank.
    pub(super) fn sum_for_each(&self, counts: &[u64]) -> Result<u64> {
        assert_eq!(counts.len(), self.size()?);
        // SAFETY: see the type.
        unsafe {
            output(|sum: *mut u64| {
                call!(MPI_Reduce_scatter_block(
                    counts.as_ptr().cast(),
                    sum.cast(),
                    1,
                    ffi::RSMPI_UINT64_T,
                    ffi::RSMPI_SUM,
                    self.0
                ))
            })
        }
    }

    pub(super) fn free(mut self) -> Result<()> {
        // SAFETY: see the type.
        unsafe { call!(MPI_Comm_free(&mut self.0)) }
    }
}

pub(super) fn abort() -> ! {
    // SAFETY: a transport exists only while MPI is initialized.
    unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
    std::process::exit(1)
}
