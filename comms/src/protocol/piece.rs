//! The pieces that a message travels in. Each is a segment, whose header has other things to say.

use super::segment::{HEADER, Header, Kind, Segment};
use super::sites::Site;
use crate::{Rank, TaskId};

/// The sender waits in its `send` until the last piece has left, and does not compute in between.
pub(crate) const STREAMED: u32 = 1;

/// What all pieces of one message say.
#[derive(Clone, Copy)]
pub(crate) struct Postmark {
    /// Where the sender opened the channel, or made the collective call.
    pub(crate) site: Site,
    /// A hash of all that the ranks of a collective call must agree on. On a channel it is
    /// [`STREAMED`] or 0.
    pub(crate) signature: u32,
    /// Whether the sender wants its credit back as soon as the message has been received.
    pub(crate) wants_receipt: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    pub(crate) from: Rank,
    pub(crate) postmark: Postmark,
    pub(crate) bytes: &'a [u8],
    /// How many bytes of the message follow, up to `u32::MAX`.
    pub(crate) more: usize,
}

/// The credit that a message takes, however it is cut.
#[inline]
pub(crate) fn cost_of_message(size: usize) -> usize {
    HEADER + size
}

impl<'a> Piece<'a> {
    #[inline]
    pub(crate) fn of(Segment { header, payload }: Segment<'a>) -> Self {
        let wants_receipt = header.kind == Kind::PieceWithReceipt;
        let postmark = Postmark { site: Site(header.source.0), signature: header.target.0, wants_receipt };
        Self { from: header.from, postmark, bytes: payload, more: header.round as usize }
    }

    #[inline]
    pub(crate) fn to_segment(self, queue: u64, to: Rank) -> Segment<'a> {
        let Postmark { site, signature, wants_receipt } = self.postmark;
        let header = Header {
            id: queue,
            from: self.from,
            to,
            source: TaskId(site.0),
            target: TaskId(signature),
            round: self.more.try_into().unwrap_or(u32::MAX),
            kind: if wants_receipt { Kind::PieceWithReceipt } else { Kind::Piece },
        };
        Segment { header, payload: self.bytes }
    }

    #[inline]
    pub(crate) fn is_last(&self) -> bool {
        self.more == 0
    }

    /// On a channel, whether the rest of its message comes whatever its sender's program does next.
    #[inline]
    pub(crate) fn is_prompt(&self) -> bool {
        self.is_last() || self.postmark.signature == STREAMED
    }

    #[inline]
    pub(crate) fn cost(&self) -> usize {
        if self.is_last() { cost_of_message(self.bytes.len()) } else { self.bytes.len() }
    }
}
