//! What an edge can send as one record.

use xxhash_rust::xxh3::xxh3_64;

use super::{Codec, Item, Record, field};
use crate::Result;

/// Something that encodes as a `T`: a `&Item<T>`, a [`Keyed`] pair, or [`Raw`] bytes.
pub trait Message<T> {
    /// The size of its encoding.
    ///
    /// # Errors
    /// If the codec fails.
    fn size(&self) -> Result<usize>;

    /// Fills `out`, which is as long as [`size`](Self::size) said.
    ///
    /// # Errors
    /// If the codec fails.
    fn encode(&self, out: &mut [u8]) -> Result<()>;

    /// Its encoding, if that already lies in memory.
    fn bytes(&self) -> Option<&[u8]> {
        None
    }
}

impl<T: Record> Message<T> for &Item<T> {
    #[inline(always)]
    fn size(&self) -> Result<usize> {
        T::Codec::size(self)
    }

    #[inline(always)]
    fn encode(&self, out: &mut [u8]) -> Result<()> {
        T::Codec::encode(self, out)
    }

    #[inline]
    fn bytes(&self) -> Option<&[u8]> {
        T::Codec::bytes(self)
    }
}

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

/// A record that is already encoded.
#[derive(Clone, Copy)]
pub struct Raw<'a>(pub &'a [u8]);

impl<T: Record> Message<T> for Raw<'_> {
    #[inline(always)]
    fn size(&self) -> Result<usize> {
        match T::Codec::SIZE {
            Some(size) if size != self.0.len() => Err(field::cut_off()),
            _ => Ok(self.0.len()),
        }
    }

    #[inline(always)]
    fn encode(&self, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(self.0);
        Ok(())
    }

    #[inline]
    fn bytes(&self) -> Option<&[u8]> {
        Some(self.0)
    }
}

/// The encoding of a message.
///
/// # Errors
/// If the codec fails.
pub fn to_vec<T>(message: &impl Message<T>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; message.size()?];
    message.encode(&mut bytes).map(|()| bytes)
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
