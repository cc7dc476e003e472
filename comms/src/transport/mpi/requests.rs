//! Sends and receives in flight. Each owns its bytes, and leaks them if it is dropped unfinished,
//! since MPI may still use them.
#![allow(unsafe_code, reason = "this is the MPI binding")]

use std::collections::VecDeque;
use std::ffi::c_int;
use std::mem::ManuallyDrop;

use super::abi::{Api, Handle, Status, call, output};
use super::comm::Comm;
use crate::error::error;
use crate::{MpiBuffer, Rank, Result};

/// Each lane has a communicator of its own, so one tag serves.
const TAG: c_int = 0;

fn count_of(bytes: usize) -> Result<c_int> {
    bytes.try_into().map_err(|_| error!(Transport, "{bytes} bytes are too many for one MPI message"))
}

/// The sender and the size of a message.
fn envelope<H: Handle>(api: &Api<H>, status: &Status) -> Result<(c_int, usize)> {
    // SAFETY: MPI filled in the status.
    let size = unsafe { output(|count| call!(api, MPI_Get_count(status, api.constants.uint8, count)))? };
    Ok((status.0[api.constants.source_in_status], size as usize))
}

/// Sends that MPI has not finished with, oldest first, each with a number of the caller's.
pub(super) struct Sends<H> {
    requests: Vec<H>,
    buffers: Vec<(u64, ManuallyDrop<MpiBuffer>)>,
    finished: Vec<c_int>,
}

impl<H: Handle> Sends<H> {
    pub(super) fn new() -> Self {
        Self { requests: Vec::new(), buffers: Vec::new(), finished: Vec::new() }
    }

    /// The number of the oldest.
    pub(super) fn oldest(&self) -> Option<u64> {
        self.buffers.first().map(|&(number, _)| number)
    }

    pub(super) fn has_any_for(&self, peer: Rank) -> bool {
        self.buffers.iter().any(|(_, buffer)| buffer.peer() == peer)
    }

    pub(super) fn start(
        &mut self,
        &Comm { api, raw }: &Comm<H>,
        peer: Rank,
        number: u64,
        buffer: MpiBuffer,
    ) -> Result<()> {
        let buffer = ManuallyDrop::new(buffer);
        let (start, count, byte) = (buffer.start(), count_of(buffer.size())?, api.constants.uint8);
        // SAFETY: the bytes do not move, and are kept until the request has finished.
        let request = unsafe {
            output(|new| call!(api, MPI_Isend(start, count, byte, peer.0 as c_int, TAG, raw, new)))?
        };
        self.requests.push(request);
        self.buffers.push((number, buffer));
        Ok(())
    }

    /// Hands back the buffers of those that have finished.
    #[inline]
    pub(super) fn reap(&mut self, api: &Api<H>, mut reuse: impl FnMut(MpiBuffer)) -> Result<()> {
        if self.requests.is_empty() {
            return Ok(());
        }
        self.finished.resize(self.requests.len(), 0);
        let (total, requests, finished) =
            (self.requests.len() as c_int, self.requests.as_mut_ptr(), self.finished.as_mut_ptr());
        // SAFETY: both arrays have `total` elements, and all the requests are live.
        let count = unsafe {
            output(|count| call!(api, MPI_Testsome(total, requests, count, finished, api.no_status())))?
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
pub(super) struct Receives<H>(VecDeque<(H, ManuallyDrop<MpiBuffer>)>);

impl<H: Handle> Receives<H> {
    pub(super) fn new() -> Self {
        Self(VecDeque::new())
    }

    /// Receives the next message from any rank into `buffer`.
    pub(super) fn post(&mut self, comm: &Comm<H>, buffer: MpiBuffer) -> Result<()> {
        self.post_from(comm, comm.api.constants.any_source, buffer)
    }

    fn post_from(&mut self, &Comm { api, raw }: &Comm<H>, source: c_int, buffer: MpiBuffer) -> Result<()> {
        let buffer = ManuallyDrop::new(buffer);
        let (start, count, byte) = (buffer.start(), count_of(buffer.capacity())?, api.constants.uint8);
        // SAFETY: the bytes do not move, and are kept untouched until the request has finished.
        let request =
            unsafe { output(|new| call!(api, MPI_Irecv(start, count, byte, source, TAG, raw, new)))? };
        self.0.push_back((request, buffer));
        Ok(())
    }

    /// If a message of any size is waiting, starts to receive it. This must be the only way in
    /// which `comm` is received from, so that the message found is the one that matches.
    #[inline]
    pub(super) fn post_if_waiting(&mut self, comm: &Comm<H>) -> Result<()> {
        let (&Comm { api, raw }, mut found) = (comm, 0);
        // SAFETY: the handle is live, and a status of zeros is a valid one.
        let status = unsafe {
            output(|status| call!(api, MPI_Iprobe(api.constants.any_source, TAG, raw, &mut found, status)))?
        };
        if found == 0 {
            return Ok(());
        }
        let (source, size) = envelope(api, &status)?;
        self.post_from(comm, source, MpiBuffer::with_capacity(size))
    }

    /// The oldest one's sender and buffer, if it has finished.
    #[inline]
    pub(super) fn take(&mut self, api: &Api<H>) -> Result<Option<(Rank, MpiBuffer)>> {
        let Some((request, _)) = self.0.front_mut() else { return Ok(None) };
        let mut finished = 0;
        // SAFETY: the request is live, and a status of zeros is a valid one.
        let status = unsafe { output(|status| call!(api, MPI_Test(request, &mut finished, status)))? };
        let Some((_, buffer)) = self.0.pop_front_if(|_| finished != 0) else { return Ok(None) };
        let (mut buffer, (source, size)) = (ManuallyDrop::into_inner(buffer), envelope(api, &status)?);
        buffer.set_size(size);
        Ok(Some((Rank(source as u32), buffer)))
    }

    pub(super) fn cancel(&mut self, api: &Api<H>) -> Result<()> {
        while let Some((mut request, buffer)) = self.0.pop_front() {
            // SAFETY: the request is live.
            unsafe {
                call!(api, MPI_Cancel(&mut request))?;
                call!(api, MPI_Wait(&mut request, api.no_status()))?;
            }
            drop(ManuallyDrop::into_inner(buffer));
        }
        Ok(())
    }
}
