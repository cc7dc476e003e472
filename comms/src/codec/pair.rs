//! Keys, and pairs of a key and a value.

use xxhash_rust::xxh3::xxh3_64;

use super::{Codec, Item, Message, Record, field};
use crate::Result;

/// A borrowed key and value, which encode as the record `(K, V)`.
pub struct Keyed<'a, K: Record, V: Record>(pub &'a Item<K>, pub &'a Item<V>);

impl<K: Record, V: Record> Message<(K, V)> for Keyed<'_, K, V> {
    #[inline(always)]
    fn size(&self) -> Result<usize> {
        Ok(field::size::<K>(self.0)? + V::Codec::size(self.1)?)
    }

    #[inline(always)]
    fn encode(&self, mut out: &mut [u8]) -> Result<()> {
        field::write::<K>(self.0, &mut out)?;
        V::Codec::encode(self.1, out)
    }
}

/// The encodings of the key and the value in an encoded `(K, V)`. Neither is decoded.
///
/// # Errors
/// If the key is cut off.
#[inline]
pub fn split_key<K: Record>(mut record: &[u8]) -> Result<(&[u8], &[u8])> {
    Ok((field::take::<K>(&mut record)?, record))
}

/// The hash that routes a key: XXH3-64 of its canonical encoding, the same in every process and build.
///
/// # Errors
/// If the codec fails.
#[inline]
pub fn key_hash<K: Record>(key: &Item<K>) -> Result<u64> {
    if K::is_canonical()
        && let Some(bytes) = K::Codec::bytes(key)
    {
        return Ok(xxh3_64(bytes));
    }
    let hash = |bytes: &mut [u8]| {
        K::Codec::encode(key, bytes)?;
        if !K::is_canonical() {
            K::canonicalize(bytes)?;
        }
        Ok(xxh3_64(bytes))
    };
    let size = K::Codec::size(key)?;
    match [0; 64].get_mut(..size) {
        Some(short) => hash(short),
        None => hash(&mut vec![0; size]),
    }
}
