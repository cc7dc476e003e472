//! Sends and receives in flight. Each owns its bytes, and leaks them if it is dropped unfinished,
//! since MPI may still use them.
#![allow(unsafe_code, reason = "this is the MPI binding")]

use std::collections::VecDeque;
use std::ffi::c_int;
use std::mem::ManuallyDrop;

use mpi::ffi::{self, MPI_Request, MPI_Status};

use super::ffi::{Comm, call, output};
use crate::error::error;
use crate::{MpiBuffer, Rank, Result};

/// Each lane has a communicator of its own, so one tag serves.
const TAG: c_int = 0;

fn count_of(bytes: usize) -> Result<c_int> {
    bytes.try_into().map_err(|_| error!(Transport, "{bytes} bytes are too many for one MPI message"))
}

fn size_of_message(status: &MPI_Status) -> Result<usize> {
    // SAFETY: MPI filled in the status.
    unsafe { output(|count| call!(MPI_Get_count(status, ffi::RSMPI_UINT8_T, count))) }
        .map(|count| count as usize)
}

/// Sends that MPI has not finished with, oldest first, each with a number of the caller's.
#[derive(Default)]
pub(super) struct Sends {
    requests: Vec<MPI_Request>,
    buffers: Vec<(u64, ManuallyDrop<MpiBuffer>)>,
    finished: Vec<c_int>,
}

impl Sends {
    /// The number of the oldest.
    pub(super) fn oldest(&self) -> Option<u64> {
        self.buffers.first().map(|&(number, _)| number)
    }

    pub(super) fn start(&mut self, comm: &Comm, peer: Rank, number: u64, buffer: MpiBuffer) -> Result<()> {
        let buffer = ManuallyDrop::new(buffer);
        let (start, count) = (buffer.start().cast(), count_of(buffer.size())?);
        // SAFETY: the bytes do not move, and are kept until the request has finished.
        let request = unsafe {
            output(|request| {
                call!(MPI_Isend(start, count, ffi::RSMPI_UINT8_T, peer.0 as c_int, TAG, comm.raw(), request))
            })?
        };
        self.requests.push(request);
        self.buffers.push((number, buffer));
        Ok(())
    }

    /// Hands back the buffers of those that have finished.
    #[inline]
    pub(super) fn reap(&mut self, mut reuse: impl FnMut(MpiBuffer)) -> Result<()> {
        if self.requests.is_empty() {
            return Ok(());
        }
        self.finished.resize(self.requests.len(), 0);
        let (total, requests, finished) =
            (self.requests.len() as c_int, self.requests.as_mut_ptr(), self.finished.as_mut_ptr());
        // SAFETY: both arrays have `total` elements, and all the requests are live.
        let count = unsafe {
            output(|count| call!(MPI_Testsome(total, requests, count, finished, ffi::RSMPI_STATUSES_IGNORE)))?
        };
        self.finished.truncate(count as usize);
        self.finished.sort_unstable();
        for &index in self.finished.iter().rev() {
            self.requests.remove(index as usize);
            reuse(ManuallyDrop::into_inner(self.buffers.remove(index as usize).1));
        }
        Ok(())
    }
}

/// Receives in the order that they match, which need not be the order that they finish in.
#[derive(Default)]
pub(super) struct Receives(VecDeque<(MPI_Request, ManuallyDrop<MpiBuffer>)>);

impl Receives {
    /// Receives the next message from any rank into `buffer`.
    pub(super) fn post(&mut self, comm: &Comm, buffer: MpiBuffer) -> Result<()> {
        // SAFETY: it is a constant.
        self.post_from(comm, unsafe { ffi::RSMPI_ANY_SOURCE }, buffer)
    }

    fn post_from(&mut self, comm: &Comm, source: c_int, buffer: MpiBuffer) -> Result<()> {
        let buffer = ManuallyDrop::new(buffer);
        let (start, count) = (buffer.start().cast(), count_of(buffer.capacity())?);
        // SAFETY: the bytes do not move, and are kept untouched until the request has finished.
        let request = unsafe {
            output(|request| {
                call!(MPI_Irecv(start, count, ffi::RSMPI_UINT8_T, source, TAG, comm.raw(), request))
            })?
        };
        self.0.push_back((request, buffer));
        Ok(())
    }

    /// If a message of any size is waiting, starts to receive it. This must be the only way in
    /// which `comm` is received from, so that the message found is the one that matches.
    #[inline]
    pub(super) fn post_if_waiting(&mut self, comm: &Comm) -> Result<()> {
        let mut found = 0;
        // SAFETY: the handle is live, and a status of zeros is a valid one.
        let status = unsafe {
            output(|status| call!(MPI_Iprobe(ffi::RSMPI_ANY_SOURCE, TAG, comm.raw(), &mut found, status)))?
        };
        if found == 0 {
            return Ok(());
        }
        self.post_from(comm, status.MPI_SOURCE, MpiBuffer::with_capacity(size_of_message(&status)?))
    }

    /// The oldest one's sender and buffer, if it has finished.
    #[inline]
    pub(super) fn take(&mut self) -> Result<Option<(Rank, MpiBuffer)>> {
        let Some((request, _)) = self.0.front_mut() else { return Ok(None) };
        let mut finished = 0;
        // SAFETY: the request is live, and a status of zeros is a valid one.
        let status = unsafe { output(|status| call!(MPI_Test(request, &mut finished, status)))? };
        let Some((_, buffer)) = self.0.pop_front_if(|_| finished != 0) else { return Ok(None) };
        let mut buffer = ManuallyDrop::into_inner(buffer);
        buffer.set_size(size_of_message(&status)?);
        Ok(Some((Rank(status.MPI_SOURCE as u32), buffer)))
    }

    pub(super) fn cancel(&mut self) -> Result<()> {
        while let Some((mut request, buffer)) = self.0.pop_front() {
            // SAFETY: the request is live.
            unsafe {
                call!(MPI_Cancel(&mut request))?;
                call!(MPI_Wait(&mut request, ffi::RSMPI_STATUS_IGNORE))?;
            }
            drop(ManuallyDrop::into_inner(buffer));
        }
        Ok(())
    }
}
