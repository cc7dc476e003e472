//! Records that have been counted but not decoded.

use std::marker::PhantomData;

use super::field::{self, cut_off, stride};
use super::{Batch, Codec, Message, Record};
use crate::Result;

/// Some records of `T`, still encoded. A relay passes them on as they are.
pub struct Encoded<'a, T> {
    bytes: &'a [u8],
    count: usize,
    /// Whether the bytes are one record with no length before it.
    bare: bool,
    record: PhantomData<fn() -> T>,
}

impl<T> Clone for Encoded<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Encoded<'_, T> {}

impl<'a, T: Record> Encoded<'a, T> {
    /// Records end to end, as [`field::append`] writes them.
    ///
    /// # Errors
    /// If the last is cut off.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        Self::at_most(usize::MAX, bytes)
    }

    /// The same for one who has written them, and knows their `count`.
    #[doc(hidden)]
    #[inline]
    pub fn counted(count: usize, bytes: &'a [u8]) -> Self {
        debug_assert_eq!(Self::new(bytes).ok().map(|all| all.count), Some(count));
        Self { bytes, count, bare: false, record: PhantomData }
    }

    /// One record, as [`encode`](super::encode) writes it.
    #[inline]
    pub fn one(bytes: &'a [u8]) -> Self {
        Self { bytes, count: 1, bare: true, record: PhantomData }
    }

    /// The first `limit` records of `bytes`, or all if there are fewer.
    #[inline]
    pub(crate) fn at_most(limit: usize, bytes: &'a [u8]) -> Result<Self> {
        let (count, size) = match stride::<T>() {
            Some(stride) if !bytes.len().is_multiple_of(stride) => return Err(cut_off()),
            Some(stride) => {
                let count = limit.min(bytes.len() / stride);
                (count, count * stride)
            }
            None => {
                let (mut count, mut rest) = (0, bytes);
                while count < limit && !rest.is_empty() {
                    field::take::<T>(&mut rest)?;
                    count += 1;
                }
                (count, bytes.len() - rest.len())
            }
        };
        Ok(Self { bytes: &bytes[..size], count, bare: false, record: PhantomData })
    }

    /// How many records there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The bytes that [`new`](Self::new) reads, unless this is [`one`](Self::one) record.
    pub fn joined(&self) -> Option<&'a [u8]> {
        (!self.bare).then_some(self.bytes)
    }

    /// How many bytes they are.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The first `count`, or all if there are fewer.
    #[must_use]
    pub fn take(self, count: usize) -> Self {
        let rest = self.skip(count);
        Self {
            bytes: &self.bytes[..self.size() - rest.size()],
            count: self.count - rest.count,
            bare: self.bare && count > 0,
            ..self
        }
    }

    /// All but the first `count`.
    #[must_use]
    pub fn skip(self, count: usize) -> Self {
        let mut rest = if count >= self.count { &[] } else { self.bytes };
        (0..count).take_while(|_| count < self.count).for_each(|_| drop(field::take::<T>(&mut rest)));
        Self { bytes: rest, count: self.count.saturating_sub(count), bare: self.bare && count == 0, ..self }
    }

    /// Adds them to the end of `out`, as fields.
    #[inline(always)]
    pub fn append_to(&self, out: &mut Vec<u8>) {
        match stride::<T>() {
            // A copy of a known size is no call.
            Some(stride) if stride == self.bytes.len() => out.extend_from_slice(&self.bytes[..stride]),
            None if self.bare => field::append_bytes(self.bytes, out),
            _ => super::copy::append_short(out, self.bytes),
        }
    }

    /// The encoding of each record.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a, T> {
        let (mut rest, bare) = (self.bytes, self.bare);
        (0..self.count).map(
            move |_| {
                if bare { rest } else { field::take::<T>(&mut rest).expect("they were counted") }
            },
        )
    }

    /// The same records in `copy`, after `change` has had the encoding of each.
    ///
    /// # Errors
    /// If `change` fails.
    pub fn rewrite<'b>(
        self,
        copy: &'b mut Vec<u8>,
        mut change: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Encoded<'b, T>> {
        self.bytes.clone_into(copy);
        let mut rest = &mut copy[..];
        for _ in 0..self.count {
            change(if self.bare { &mut *rest } else { field::take_mut::<T>(&mut rest)? })?;
        }
        Ok(Encoded { bytes: copy, count: self.count, bare: self.bare, record: PhantomData })
    }

    /// Decodes them, in place where the codec can.
    ///
    /// # Errors
    /// If one is not an encoding of `T`.
    #[inline]
    pub fn decode(self) -> Result<Batch<'a, T>> {
        if T::Codec::IN_PLACE
            && stride::<T>().is_some_and(|stride| self.bytes.len() == stride * self.count)
            && let Some(batch) = Batch::in_place(self.bytes)
        {
            return Ok(batch);
        }
        if let (true, Some(stride), false) = (T::Codec::IN_PLACE, stride::<T>(), self.bare) {
            // They are only misaligned. With the checks apart, the rest compiles to a copy.
            let views = || self.bytes.chunks_exact(stride).map(T::Codec::view);
            views().try_for_each(|view| view.map(drop))?;
            return Ok(Batch::decoded(views().map(|view| view.expect("it has been checked")).collect()));
        }
        // Damaged bytes can claim many records, so memory is taken as they decode.
        let mut views = Vec::with_capacity(self.count.min(1 << 14));
        for bytes in self.iter() {
            views.push(T::Codec::view(bytes)?);
        }
        Ok(Batch::decoded(views))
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
