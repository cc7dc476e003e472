//! Encoded records as the local structures hold them.

use crate::codec::{field, split_key};
use crate::{Bytes, Record, Result};

/// A record, and a number that orders it among equal ones.
#[derive(Clone, Copy)]
pub(crate) struct Tagged<'a> {
    pub(crate) tag: u32,
    pub(crate) record: &'a [u8],
}

/// A tag is one byte, or this byte and four more.
const LONG_TAG: u8 = u8::MAX;
/// The most bytes that a tag and a length take.
pub(super) const MOST_FRAMING: usize = 16;

#[inline(always)]
pub(crate) fn append_entry(Tagged { tag, record }: Tagged<'_>, out: &mut Vec<u8>) {
    out.push(tag.min(LONG_TAG.into()) as u8);
    if tag >= LONG_TAG.into() {
        out.extend_from_slice(&tag.to_ne_bytes());
    }
    field::append_bytes(record, out);
}

/// Takes the first of the entries that [`append_entry`] has written.
#[inline(always)]
pub(super) fn take_entry<'a>(entries: &mut &'a [u8]) -> Option<Tagged<'a>> {
    let tag = match *entries.split_off_first()? {
        LONG_TAG => field::read::<u32>(entries).expect("they were framed on this rank"),
        tag => tag.into(),
    };
    Some(Tagged { tag, record: field::take::<Bytes>(entries).expect("they were framed on this rank") })
}

#[inline]
pub(crate) fn entries_of(mut bytes: &[u8]) -> impl Iterator<Item = Tagged<'_>> {
    std::iter::from_fn(move || take_entry(&mut bytes))
}

/// The bytes that [`field::append_bytes`] put at `start`.
#[inline]
pub(super) fn framed_at(bytes: &[u8], start: usize) -> &[u8] {
    field::take::<Bytes>(&mut &bytes[start..]).expect("they were framed in this memory")
}

/// The key of a `(K, _)` with its length, and the value. Only records of that key start so.
#[inline]
pub(crate) fn split_framed_key<K: Record>(record: &[u8]) -> Result<(&[u8], &[u8])> {
    let (_, value) = split_key::<K>(record)?;
    Ok(record.split_at(record.len() - value.len()))
}
