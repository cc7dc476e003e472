//! Mail on the wire. A block is the number of its sender's epoch, and then runs of records for one handler each.

use crate::Result;
use crate::codec::field;

pub(super) const BLOCK_HEADER: usize = size_of::<u32>();
pub(super) const RUN_HEADER: usize = size_of::<Heading>() + size_of::<u32>();
/// In the place of a handler's number, it says that the records answer the questions with the run's ticket.
pub(super) const ANSWERS: u32 = 0;

/// What a run is.
#[derive(Clone, Copy, Default)]
pub(super) struct Heading {
    pub(super) handler: u32,
    /// Not zero if the records are questions, or answers.
    pub(super) ticket: u32,
    pub(super) count: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub(super) heading: Heading,
    pub(super) records: &'a [u8],
}

impl<'a> Run<'a> {
    /// Makes a run of `bytes`, which are room for its header and then its records.
    pub(super) fn seal(bytes: &mut [u8], Heading { handler, ticket, count }: Heading) {
        // A record of more than 4 GiB is alone in its block.
        let length = u32::try_from(bytes.len() - RUN_HEADER).unwrap_or(u32::MAX);
        bytes[..RUN_HEADER].copy_from_slice(bytemuck::bytes_of(&[handler, ticket, count, length]));
    }

    pub(super) fn take(bytes: &mut &'a [u8]) -> Result<Self> {
        let [handler, ticket, count, length] = field::read::<[u32; 4]>(bytes)?;
        let length = if length == u32::MAX { bytes.len() } else { length as usize };
        let records = bytes.split_off(..length).ok_or_else(field::cut_off)?;
        Ok(Self { heading: Heading { handler, ticket, count }, records })
    }

    pub(super) fn is_of_questions(&self) -> bool {
        self.heading.ticket != 0
    }
}
