//! Marks end rounds and streams. They travel behind the data.

use super::frontier::Progress;
use crate::Result;
use crate::error::error;

const ENDED: u32 = 1;
const PACED: u32 = 2;

/// Each mark replaces the last, so those that wait for a buffer take no memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) progress: Progress,
    /// Whether the program looks at the targets' states between rounds.
    pub(crate) paced: bool,
}

impl Mark {
    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let flags = if self.progress.ended { ENDED } else { 0 } | if self.paced { PACED } else { 0 };
        [&self.progress.rounds.to_le_bytes()[..], &flags.to_le_bytes()].concat()
    }

    pub(crate) fn parse(payload: &[u8]) -> Result<Self> {
        let cut_off = || error!(Codec, "a mark is cut off");
        let (rounds, rest) = payload.split_first_chunk().ok_or_else(cut_off)?;
        let flags = u32::from_le_bytes(*rest.first_chunk().ok_or_else(cut_off)?);
        let progress = Progress { rounds: u64::from_le_bytes(*rounds), ended: flags & ENDED != 0 };
        Ok(Self { progress, paced: flags & PACED != 0 })
    }
}
