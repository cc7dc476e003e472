//! What an edge can send as one record.

use super::{Codec, Item, Record};
use crate::Result;

/// Something that encodes as a `T`: a `&Item<T>`, a [`Keyed`](super::Keyed) pair, or [`Raw`](super::Raw) bytes.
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

/// The encoding of a message.
///
/// # Errors
/// If the codec fails.
pub fn to_vec<T>(message: &impl Message<T>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; message.size()?];
    message.encode(&mut bytes).map(|()| bytes)
}
