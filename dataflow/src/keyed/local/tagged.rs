//! Encoded records as the local structures hold them.

use crate::codec::{field, split_key};
use crate::{Bytes, Record, Result};

/// A record, and a number that orders it among equal ones.
#[derive(Clone, Copy)]
pub(crate) struct Tagged<'a> {
    pub(crate) tag: u32,
    pub(crate) record: &'a [u8],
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
