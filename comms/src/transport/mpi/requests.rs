//! Single sends and receives. Each owns its bytes, and leaks them if it is dropped unfinished,
//! since MPI may still use them.
#![allow(unsafe_code, reason = "this is the MPI binding")]

use std::ffi::c_int;
use std::mem::ManuallyDrop;

use super::abi::{Api, Handle, Status, call, output};
use super::comm::Comm;
use crate::error::error;
use crate::{MpiBuffer, Rank, Result};

/// Who sent a message, with what tag, and its size.
pub(super) type Envelope = (Rank, c_int, usize);

fn count_of(bytes: usize) -> Result<c_int> {
    bytes.try_into().map_err(|_| error!(Transport, "{bytes} bytes are too many for one MPI message"))
}

pub(super) struct Request<H> {
    /// It is live until the request has finished.
    handle: H,
    is_finished: bool,
    buffer: ManuallyDrop<MpiBuffer>,
}

impl<H: Handle> Request<H> {
    /// Sends a buffer to its peer.
    pub(super) fn send(&Comm { api, raw }: &Comm<H>, tag: c_int, buffer: MpiBuffer) -> Result<Self> {
        let (count, to) = (count_of(buffer.size())?, buffer.peer().0 as c_int);
        let buffer = ManuallyDrop::new(buffer);
        let (start, byte) = (buffer.start(), api.constants.uint8);
        // SAFETY: the bytes do not move, and are kept until the request has finished.
        let handle = unsafe { output(|new| call!(api, MPI_Isend(start, count, byte, to, tag, raw, new)))? };
        Ok(Self { handle, is_finished: false, buffer })
    }

    /// Receives up to the buffer's size from a rank with a tag, or else any message.
    pub(super) fn receive(
        &Comm { api, raw }: &Comm<H>,
        from: Option<(Rank, c_int)>,
        buffer: MpiBuffer,
    ) -> Result<Self> {
        let any = (api.constants.any_source, api.constants.any_tag);
        let (source, tag) = from.map_or(any, |(rank, tag)| (rank.0 as c_int, tag));
        let (count, buffer) = (count_of(buffer.size())?, ManuallyDrop::new(buffer));
        let (start, byte) = (buffer.start(), api.constants.uint8);
        // SAFETY: the bytes do not move, and are kept untouched until the request has finished.
        let handle =
            unsafe { output(|new| call!(api, MPI_Irecv(start, count, byte, source, tag, raw, new)))? };
        Ok(Self { handle, is_finished: false, buffer })
    }

    pub(super) fn peer(&self) -> Rank {
        self.buffer.peer()
    }

    /// As of the last test.
    pub(super) fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Its status, if it has finished just now.
    #[inline]
    pub(super) fn test(&mut self, api: &Api<H>) -> Result<Option<Status>> {
        assert!(!self.is_finished);
        let mut flag = 0;
        // SAFETY: the request is live, and a status of zeros is a valid one.
        let status = unsafe { output(|status| call!(api, MPI_Test(&mut self.handle, &mut flag, status)))? };
        self.is_finished = flag != 0;
        Ok(self.is_finished.then_some(status))
    }

    /// The same, for a receive.
    #[inline]
    pub(super) fn test_receive(&mut self, api: &Api<H>) -> Result<Option<Envelope>> {
        let Some(status) = self.test(api)? else { return Ok(None) };
        // SAFETY: MPI filled in the status.
        let size = unsafe { output(|count| call!(api, MPI_Get_count(&status, api.constants.uint8, count)))? };
        let [source, tag] = [0, 1].map(|field| status.0[api.constants.source_in_status + field]);
        Ok(Some((Rank(source as u32), tag, size as usize)))
    }

    pub(super) fn cancel(mut self, api: &Api<H>) -> Result<()> {
        assert!(!self.is_finished);
        // SAFETY: the request is live.
        unsafe {
            call!(api, MPI_Cancel(&mut self.handle))?;
            call!(api, MPI_Wait(&mut self.handle, api.no_status()))?;
        }
        drop(ManuallyDrop::into_inner(self.buffer));
        Ok(())
    }

    pub(super) fn into_buffer(self) -> MpiBuffer {
        assert!(self.is_finished);
        ManuallyDrop::into_inner(self.buffer)
    }
}

/// Tests many requests in one call, since each call may be a system call.
pub(super) fn test_all<'a, H: Handle>(
    api: &Api<H>,
    requests: impl Iterator<Item = &'a mut Request<H>>,
) -> Result<()> {
    let mut live = Vec::from_iter(requests.filter(|request| !request.is_finished));
    if live.is_empty() {
        return Ok(());
    }
    let mut handles = Vec::from_iter(live.iter().map(|request| request.handle));
    let (mut finished, total) = (vec![0; live.len()], live.len() as c_int);
    // SAFETY: both arrays have `total` elements, and all the requests are live.
    let count = unsafe {
        output(|count| {
            call!(
                api,
                MPI_Testsome(total, handles.as_mut_ptr(), count, finished.as_mut_ptr(), api.no_status())
            )
        })?
    };
    finished[..count as usize].iter().for_each(|&index| live[index as usize].is_finished = true);
    Ok(())
}
