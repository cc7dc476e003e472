//! How a value lies in a slot: as its encoding if that is small and of one size, else as an index.

use crate::codec::{Codec, decode, field, item, size_of_record};
use crate::{Record, Result};

/// What the allocator takes for a value beside its bytes.
const ALLOCATION: usize = 32;

/// The values that are not in their slots.
pub(super) struct Values<V> {
    /// `None` only while one is being combined, and once it is drained.
    outside: Vec<Option<V>>,
    /// Their memory when it was last measured, and the bytes combined into them since.
    measured: usize,
    combined: usize,
}

impl<V: Record> Values<V> {
    const INLINE_SIZE: Option<usize> = match size_of_record::<V>() {
        Some(size @ ..=32) => Some(size),
        _ => None,
    };
    pub(super) const IS_INLINE: bool = Self::INLINE_SIZE.is_some();
    pub(super) const WORDS: usize = match Self::INLINE_SIZE {
        Some(size) => size.div_ceil(8),
        None => 1,
    };

    pub(super) fn new() -> Self {
        Self { outside: Vec::new(), measured: 0, combined: 0 }
    }

    /// Their memory, with room to grow until they are measured again.
    pub(super) fn size(&self) -> usize {
        self.measured + self.measured / 2
    }

    /// Whether they may have outgrown [`size`](Self::size). A sum does not grow, but a list does.
    #[inline]
    pub(super) fn is_overdue(&self) -> bool {
        self.combined > self.measured / 4
    }

    pub(super) fn measure(&mut self) -> Result<()> {
        let sizes = self.outside.iter().flatten().map(|value| V::Codec::size(item(value)).map(Self::cost));
        (self.measured, self.combined) = (sizes.sum::<Result<_>>()?, 0);
        Ok(())
    }

    fn cost(encoded: usize) -> usize {
        size_of::<Option<V>>() + ALLOCATION + encoded
    }

    #[inline]
    pub(super) fn store(&mut self, slot: &mut [u64], value: &[u8]) -> Result<()> {
        if Self::INLINE_SIZE == Some(value.len()) {
            bytemuck::cast_slice_mut(slot)[..value.len()].copy_from_slice(value);
        } else {
            self.outside.push(Some(decode(value)?));
            self.measured += Self::cost(value.len());
            slot[0] = self.outside.len() as u64 - 1;
        }
        Ok(())
    }

    /// Combines the value in `slot` with `value`, whose encoding had `size` bytes.
    #[inline(always)]
    pub(super) fn combine(
        &mut self,
        slot: &mut [u64],
        value: V,
        size: usize,
        combine: &impl Fn(V, V) -> V,
    ) -> Result<()> {
        if let Some(size) = Self::INLINE_SIZE {
            let bytes = &mut bytemuck::cast_slice_mut(slot)[..size];
            return V::Codec::encode(item(&combine(decode(bytes)?, value)), bytes);
        }
        let held = &mut self.outside[slot[0] as usize];
        *held = held.take().map(|held| combine(held, value));
        self.combined += size;
        Ok(())
    }

    /// Adds the value in `slot` to the end of `record`.
    #[inline]
    pub(super) fn append(&self, slot: &[u64], record: &mut Vec<u8>) -> Result<()> {
        if let Some(size) = Self::INLINE_SIZE {
            record.extend_from_slice(&bytemuck::cast_slice(slot)[..size]);
            return Ok(());
        }
        let value = self.outside[slot[0] as usize].as_ref();
        value.map_or(Ok(()), |value| field::append_bare::<V>(&item(value), record))
    }

    /// Moves the value in `slot` to the end of `record`.
    #[inline]
    pub(super) fn take(&mut self, slot: &[u64], record: &mut Vec<u8>) -> Result<()> {
        self.append(slot, record)?;
        if !Self::IS_INLINE {
            self.outside[slot[0] as usize] = None;
        }
        Ok(())
    }
}
