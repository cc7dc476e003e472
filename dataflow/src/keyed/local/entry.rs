//! Encoded records as the local structures hold them.

use crate::codec::{field, split_key};
use crate::{Bytes, Record, Result};

/// A record, and a number that orders it among equal ones.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(crate) tag: u32,
    pub(crate) record: &'a [u8],
}

/// Adds `bytes` after their length.
#[inline(always)]
pub(crate) fn append_framed(bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if bytes.len() >= 0x80 {
        return field::append::<Bytes>(bytes, out);
    }
    out.push(bytes.len() as u8);
    out.extend_from_slice(bytes);
    Ok(())
}

/// The bytes that [`append_framed`] put at `start`.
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
