//! A key as the store looks it up: its canonical encoding, and a hash of that.

use std::marker::PhantomData;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::codec::{Codec, field, item, size_of_record, split_key};
use crate::{Record, Result};

#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    pub(crate) bytes: &'a [u8],
    pub(super) hash: u64,
}

/// Makes the keys of one store.
pub(crate) struct Keys<K> {
    /// A table that is filled from another in its order needs another hash, or keys come in clumps.
    seed: u64,
    scratch: Vec<u8>,
    keys: PhantomData<fn(K)>,
}

impl<K> Clone for Keys<K> {
    fn clone(&self) -> Self {
        Self { seed: self.seed, scratch: Vec::new(), keys: PhantomData }
    }
}

impl<K: Record> Keys<K> {
    pub(crate) fn new(seed: u64) -> Self {
        Self { seed: stir(seed), scratch: Vec::new(), keys: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn of<'a>(&'a mut self, key: &'a K) -> Result<Key<'a>> {
        let seed = self.seed;
        canonical(key, &mut self.scratch).map(|bytes| Self::hashed(bytes, seed))
    }

    #[inline(always)]
    pub(crate) fn of_encoding<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Key<'a>> {
        if K::is_canonical() {
            return Ok(Self::hashed(bytes, self.seed));
        }
        bytes.clone_into(&mut self.scratch);
        K::canonicalize(&mut self.scratch).map(|()| Self::hashed(&self.scratch, self.seed))
    }

    /// The key of an encoded pair, and the encoding of its value.
    #[inline(always)]
    pub(crate) fn of_pair<'a>(&'a mut self, pair: &'a [u8]) -> Result<(Key<'a>, &'a [u8])> {
        let (key, value) = split_key::<K>(pair)?;
        Ok((self.of_encoding(key)?, value))
    }

    /// One that was decoded from its encoding can be encoded again.
    #[inline(always)]
    pub(super) fn hash_of_stored(&self, key: &K) -> u64 {
        with_canonical(key, |bytes| Self::hashed(bytes, self.seed).hash).unwrap_or_default()
    }

    #[inline(always)]
    fn hashed(bytes: &[u8], seed: u64) -> Key<'_> {
        let Some(size @ ..=8) = size_of_record::<K>().filter(|&size| size == bytes.len()) else {
            return Key { bytes, hash: xxh3_64_with_seed(bytes, seed) };
        };
        let mut word = [0; 8];
        word[..size].copy_from_slice(&bytes[..size]);
        Key { bytes, hash: stir(u64::from_le_bytes(word) ^ seed) }
    }
}

#[inline(always)]
pub(super) fn stir(word: u64) -> u64 {
    let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// What `read` makes of [that](canonical), with no allocation for a short key.
#[inline(always)]
pub(crate) fn with_canonical<K: Record, R>(key: &K, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
    const SHORT: usize = 64;
    let (mut short, mut long) = ([0; SHORT], Vec::new());
    if K::is_canonical()
        && K::Codec::bytes(item(key)).is_none()
        && let Some(short) = short.get_mut(..K::Codec::size(item(key))?)
    {
        return K::Codec::encode(item(key), short).map(|()| read(short));
    }
    canonical(key, &mut long).map(read)
}

/// The encoding that stands for `key` and all that equal it.
#[inline(always)]
pub(super) fn canonical<'a, K: Record>(key: &'a K, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    if let Some(bytes) = K::Codec::bytes(item(key)).filter(|_| K::is_canonical()) {
        return Ok(bytes);
    }
    scratch.clear();
    field::append_bare::<K>(&item(key), scratch)?;
    if !K::is_canonical() {
        K::canonicalize(scratch)?;
    }
    Ok(scratch)
}
