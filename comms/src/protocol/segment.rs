//! Segments: how they are written into a buffer, and read from one that cannot be trusted.

use crate::codec::copy;
use crate::error::error;
use crate::{MpiBuffer, Rank, Result, TaskId};

/// The bytes of a header.
pub(crate) const HEADER: usize = 32;
/// Segments start at multiples of this, so plain records can be read in place.
const ALIGNMENT: usize = 16;
/// The last word of a header has the payload's length in these bits and the kind above them.
const LENGTH_BITS: u32 = 28;

/// What a segment's payload is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Whole records, end to end.
    Records = 1,
    /// A piece of a large record, with more to come.
    Part,
    /// The last piece of a large record, which may be its only one.
    LastPart,
    /// How many rounds the sending rank has ended.
    Mark,
    /// Segments that go through a relay. Its id is its number among those between its two ranks.
    Envelope,
    /// A [piece](super::piece) of a message.
    Piece,
    /// The same, of a message whose sender waits to hear that it has been received.
    PieceWithReceipt,
    /// Credit that goes through a relay, of as many bytes as its round says.
    Credit,
    /// A relay has passed on as many more envelopes as its id says.
    Passed,
}

impl Kind {
    /// Of the first of `segments`.
    pub(crate) fn of_first(segments: &[u8]) -> Option<Self> {
        Some(Header::parse(segments.first_chunk()?).ok()?.0.kind)
    }

    #[inline]
    pub(crate) fn is_piece(self) -> bool {
        matches!(self, Self::Piece | Self::PieceWithReceipt)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    /// The edge or the message queue. It is a hash of all that ranks must agree on, so that no bytes are
    /// read as another type.
    pub(crate) id: u64,
    pub(crate) from: Rank,
    pub(crate) to: Rank,
    pub(crate) source: TaskId,
    pub(crate) target: TaskId,
    /// The round, modulo 2^32.
    pub(crate) round: u32,
    pub(crate) kind: Kind,
}

impl Header {
    /// For a segment that concerns no task.
    pub(crate) fn between(from: Rank, to: Rank, kind: Kind, id: u64) -> Self {
        Self { id, from, to, source: TaskId(0), target: TaskId(0), round: 0, kind }
    }

    #[inline(always)]
    pub(crate) fn to_words(self, length: usize) -> [u64; 4] {
        let Self { id, from, to, source, target, round, kind } = self;
        let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        [
            id,
            pair(from.0, to.0),
            pair(source.0, target.0),
            pair(round, (kind as u32) << LENGTH_BITS | length as u32),
        ]
    }

    #[inline]
    pub(crate) fn to_bytes(self, length: usize) -> [u8; HEADER] {
        bytemuck::cast(self.to_words(length).map(u64::to_le))
    }

    #[inline(always)]
    fn parse(bytes: &[u8; HEADER]) -> Result<(Self, usize)> {
        let [low, high, from, to, source, target, round, last] =
            bytemuck::cast::<_, [u32; 8]>(*bytes).map(u32::from_le);
        let kind = match last >> LENGTH_BITS {
            1 => Kind::Records,
            2 => Kind::Part,
            3 => Kind::LastPart,
            4 => Kind::Mark,
            5 => Kind::Envelope,
            6 => Kind::Piece,
            7 => Kind::PieceWithReceipt,
            8 => Kind::Credit,
            9 => Kind::Passed,
            other => return Err(error!(Codec, "a segment has the unknown kind {other}")),
        };
        let (from, to, source, target) = (Rank(from), Rank(to), TaskId(source), TaskId(target));
        let header =
            Self { id: u64::from(high) << 32 | u64::from(low), from, to, source, target, round, kind };
        Ok((header, (last & ((1 << LENGTH_BITS) - 1)) as usize))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Segment<'a> {
    pub(crate) header: Header,
    pub(crate) payload: &'a [u8],
}

impl<'a> Segment<'a> {
    /// Takes the first segment from `bytes`, with the padding after it.
    #[inline(always)]
    pub(crate) fn read(bytes: &mut &'a [u8]) -> Result<Self> {
        let cut_off = || error!(Codec, "a segment is cut off");
        let (header, rest) = bytes.split_first_chunk().ok_or_else(cut_off)?;
        let (header, length) = Header::parse(header)?;
        let payload = rest.get(..length).ok_or_else(cut_off)?;
        *bytes = rest.get(aligned(length)..).unwrap_or_default();
        Ok(Self { header, payload })
    }

    /// The credit that it takes.
    #[inline]
    pub(crate) fn cost(&self) -> usize {
        HEADER + self.payload.len()
    }

    #[inline]
    pub(crate) fn header_bytes(&self) -> [u8; HEADER] {
        self.header.to_bytes(self.payload.len())
    }

    /// Adds it to a buffer that has [`room`] for its cost.
    #[inline]
    pub(crate) fn append_to(&self, buffer: &mut MpiBuffer) {
        let (header, payload) = extend(buffer, self.cost()).split_at_mut(HEADER);
        header.copy_from_slice(&self.header_bytes());
        copy(payload, self.payload);
    }
}

#[inline]
pub(crate) fn aligned(offset: usize) -> usize {
    offset.next_multiple_of(ALIGNMENT)
}

/// The bytes left for more segments.
#[inline]
pub(crate) fn room(buffer: &MpiBuffer) -> usize {
    buffer.capacity().saturating_sub(aligned(buffer.size()))
}

/// Takes `size` bytes of the buffer's [`room`] into use, and returns them.
#[inline]
pub(crate) fn extend(buffer: &mut MpiBuffer, size: usize) -> &mut [u8] {
    let start = aligned(buffer.size());
    buffer.set_size(start + size);
    &mut buffer.space()[start..start + size]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segment(payload: &[u8]) -> Segment<'_> {
        let (from, to, source, target) = (Rank(3), Rank(4), TaskId(5), TaskId(6));
        let header = Header { id: 2 << 32 | 1, from, to, source, target, round: 7, kind: Kind::Part };
        Segment { header, payload }
    }

    #[test]
    fn the_header_is_eight_little_endian_words() {
        let mut expected = [0; HEADER];
        (0..7).for_each(|word| expected[4 * word] = word as u8 + 1);
        expected[28..].copy_from_slice(&[9, 0, 0, 0x20]);
        assert_eq!(segment(&[0; 9]).header_bytes(), expected);
    }

    #[test]
    fn packed_segments_come_back_aligned() {
        let payloads: [&[u8]; 3] = [b"odd", b"", b"seventeen bytes.."];
        let mut buffer = MpiBuffer::with_capacity(256);
        payloads.iter().for_each(|payload| segment(payload).append_to(&mut buffer));
        let mut bytes = buffer.bytes();
        for payload in payloads {
            let read = Segment::read(&mut bytes).unwrap();
            assert_eq!(read, segment(payload));
            assert_eq!(read.payload.as_ptr().addr() % ALIGNMENT, 0);
        }
        assert!(bytes.is_empty());
    }

    #[test]
    fn every_cut_is_an_error() {
        let mut buffer = MpiBuffer::with_capacity(256);
        segment(b"payload").append_to(&mut buffer);
        for end in 0..buffer.size() {
            assert!(Segment::read(&mut &buffer.bytes()[..end]).is_err());
        }
    }
}
