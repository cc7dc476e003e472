//! Batches of jobs and reports on them: entries end to end, each an index, a state and some bytes.

use crate::codec::field;
use crate::{Bytes, Error, ErrorKind, Result};

/// A batch or a report is sent once it has this many bytes.
pub(super) const FULL: usize = 128 << 10;

/// What has become of a job, and so what the bytes of its entry are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum JobState {
    /// Its input.
    Unstarted,
    /// Its result.
    Done,
    /// The text of its error as a field, and then its input.
    Failed,
}

#[derive(Clone, Copy)]
pub(super) struct JobEntry<'a> {
    pub(super) index: usize,
    pub(super) state: JobState,
    pub(super) bytes: &'a [u8],
}

impl<'a> JobEntry<'a> {
    /// Starts an entry, which [`field::append_as_bytes`] completes.
    #[inline]
    pub(super) fn start(index: usize, state: JobState, out: &mut Vec<u8>) {
        out.extend_from_slice(&((index as u64) << 2 | state as u64).to_ne_bytes());
    }

    pub(super) fn append(self, out: &mut Vec<u8>) -> Result<()> {
        Self::start(self.index, self.state, out);
        field::append::<Bytes>(self.bytes, out)
    }

    /// Takes the first entry from `rest`, unless that is empty.
    #[inline(always)]
    pub(super) fn take(rest: &mut &'a [u8]) -> Result<Option<Self>> {
        if rest.is_empty() {
            return Ok(None);
        }
        let head = field::read::<u64>(rest)?;
        let state = [JobState::Unstarted, JobState::Done, JobState::Failed].get(head as usize & 3).copied();
        let state = state.ok_or_else(|| Error::new(ErrorKind::Codec, "a job's entry is damaged"))?;
        Ok(Some(Self { index: (head >> 2) as usize, state, bytes: field::take::<Bytes>(rest)? }))
    }
}
