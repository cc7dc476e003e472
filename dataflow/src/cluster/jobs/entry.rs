//! Batches of jobs and reports on them: entries end to end, each an index, a fate and some bytes.

use crate::codec::{Codec, Item, field};
use crate::{Bytes, Error, ErrorKind, Record, Result};

/// A batch or a report is sent once it has this many bytes.
pub(super) const FULL: usize = 128 << 10;

/// What has become of a job, and so what the bytes of its entry are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// Its input.
    Unstarted,
    /// Its result.
    Done,
    /// The text of its error as a field, and then its input.
    Failed,
}

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) index: usize,
    pub(super) fate: Fate,
    pub(super) bytes: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Starts an entry, which [`append_framed`] completes.
    #[inline]
    pub(super) fn start(index: usize, fate: Fate, out: &mut Vec<u8>) {
        out.extend_from_slice(&((index as u64) << 2 | fate as u64).to_ne_bytes());
    }

    pub(super) fn append(self, out: &mut Vec<u8>) -> Result<()> {
        Self::start(self.index, self.fate, out);
        field::append::<Bytes>(self.bytes, out)
    }

    /// Takes the first entry from `rest`, unless that is empty.
    #[inline(always)]
    pub(super) fn take(rest: &mut &'a [u8]) -> Result<Option<Self>> {
        if rest.is_empty() {
            return Ok(None);
        }
        let head = field::read::<u64>(rest)?;
        let fate = [Fate::Unstarted, Fate::Done, Fate::Failed].get(head as usize & 3).copied();
        let fate = fate.ok_or_else(|| Error::new(ErrorKind::Codec, "a job's entry is damaged"))?;
        Ok(Some(Self { index: (head >> 2) as usize, fate, bytes: field::take::<Bytes>(rest)? }))
    }
}

/// Adds the encoding of a record as a field of bytes, which has a length even if the record has not.
#[inline(always)]
pub(in crate::cluster) fn append_framed<T: Record>(item: &Item<T>, out: &mut Vec<u8>) -> Result<()> {
    match T::Codec::SIZE {
        Some(short @ 1..0x80) => out.push(short as u8),
        Some(long @ 0x80..) => prost::encode_length_delimiter(long, out)?,
        Some(0) | None => {}
    }
    field::append::<T>(item, out)
}
