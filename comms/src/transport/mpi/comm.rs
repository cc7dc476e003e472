//! MPI's communicators, behind safe calls that are all checked.
#![allow(unsafe_code, reason = "this is the MPI binding")]

use std::time::Duration;

use super::abi::{Api, Handle, call, output};
use crate::Result;
use crate::error::error;

/// A communicator. On those that are made here errors are returned, and [`free`](Self::free) is
/// collective, so it is not left to `Drop`.
///
/// Every call below is sound because the handle is live and each pointer is to a local or a slice
/// of the length that is passed with it.
pub(super) struct Comm<H: 'static> {
    pub(super) api: &'static Api<H>,
    pub(super) raw: H,
}

impl<H: Handle> Comm<H> {
    /// MPI must be initialized.
    pub(super) fn world(api: &'static Api<H>) -> Self {
        Self { api, raw: api.constants.world }
    }

    /// # Safety
    /// `raw` must be a communicator that stays live while this is used.
    #[cfg(feature = "mpi")]
    pub(super) unsafe fn borrowed(api: &'static Api<H>, raw: H) -> Self {
        Self { api, raw }
    }

    pub(super) fn duplicate(&self) -> Result<Self> {
        // SAFETY: see the type.
        if unsafe { output(|flag| call!(self.api, MPI_Comm_test_inter(self.raw, flag)))? } != 0 {
            return Err(error!(
                Usage,
                "a job cannot run on an intercommunicator; merge its two groups first"
            ));
        }
        // SAFETY: see the type.
        self.adopt(unsafe { output(|new| call!(self.api, MPI_Comm_dup(self.raw, new)))? })
    }

    /// The ranks that are on the same `side`, in the same order.
    pub(super) fn split(&self, side: bool) -> Result<Self> {
        // SAFETY: see the type.
        self.adopt(unsafe { output(|new| call!(self.api, MPI_Comm_split(self.raw, side.into(), 0, new)))? })
    }

    /// The ranks that share this one's host, in the same order.
    pub(super) fn on_this_host(&self) -> Result<Self> {
        let (shared, info) = (self.api.constants.type_shared, self.api.constants.info_null);
        // SAFETY: see the type.
        self.adopt(unsafe {
            output(|new| call!(self.api, MPI_Comm_split_type(self.raw, shared, 0, info, new)))?
        })
    }

    fn adopt(&self, raw: H) -> Result<Self> {
        // SAFETY: see the type.
        unsafe { call!(self.api, MPI_Comm_set_errhandler(raw, self.api.constants.errors_return))? };
        Ok(Self { api: self.api, raw })
    }

    pub(super) fn rank(&self) -> Result<usize> {
        // SAFETY: see the type.
        unsafe { output(|rank| call!(self.api, MPI_Comm_rank(self.raw, rank))) }.map(|rank| rank as usize)
    }

    pub(super) fn size(&self) -> Result<usize> {
        // SAFETY: see the type.
        unsafe { output(|size| call!(self.api, MPI_Comm_size(self.raw, size))) }.map(|size| size as usize)
    }

    /// Every rank's value.
    pub(super) fn all_gather(&self, value: u64) -> Result<Vec<u64>> {
        let (mut all, word) = (vec![0; self.size()?], self.api.constants.uint64);
        // SAFETY: see the type.
        unsafe { call!(self.api, MPI_Allgather(&value, 1, word, all.as_mut_ptr(), 1, word, self.raw))? };
        Ok(all)
    }

    /// Whether `holds` on every rank.
    pub(super) fn all(&self, holds: bool) -> Result<bool> {
        Ok(!self.all_gather(holds.into())?.contains(&0))
    }

    /// The sum over all ranks of their count for this one. `counts` has one for each rank.
    pub(super) fn sum_for_each(&self, counts: &[u64]) -> Result<u64> {
        assert_eq!(counts.len(), self.size()?);
        let (word, add) = (self.api.constants.uint64, self.api.constants.sum);
        // SAFETY: see the type.
        unsafe {
            output(|sum| {
                call!(self.api, MPI_Reduce_scatter_block(counts.as_ptr(), sum, 1, word, add, self.raw))
            })
        }
    }

    /// A barrier that leaves the core to others.
    pub(super) fn sleep_until_all_have_come(&self, may_go_on: impl Fn() -> Result<()>) -> Result<()> {
        // SAFETY: see the type. The request is live until a test has found it done.
        unsafe {
            let mut request = output(|request| call!(self.api, MPI_Ibarrier(self.raw, request)))?;
            while output(|flag| call!(self.api, MPI_Test(&mut request, flag, self.api.no_status())))? == 0 {
                may_go_on()?;
                std::thread::sleep(Duration::from_micros(500));
            }
        }
        Ok(())
    }

    pub(super) fn free(mut self) -> Result<()> {
        // SAFETY: see the type.
        unsafe { call!(self.api, MPI_Comm_free(&mut self.raw)) }
    }
}

pub(super) fn abort<H: Handle>(api: &Api<H>) -> ! {
    // SAFETY: a transport exists only while MPI is initialized.
    unsafe { (api.MPI_Abort)(api.constants.world, 1) };
    std::process::exit(1)
}
