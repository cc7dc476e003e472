//! What derived code calls.

use std::marker::PhantomData;

use super::{Plain, Record, Shape, field};
use crate::Result;
use crate::error::error;

/// An enum that is no larger is padded to its largest variant, so that its records need no lengths.
const MOST_PADDED: usize = 32;

/// The number of the variant, in an enum of so many. With none it is that of a struct, and no bytes.
pub enum Tag<const VARIANTS: usize> {}

#[allow(clippy::missing_errors_doc, reason = "they are those of `Codec`")]
impl<const VARIANTS: usize> Tag<VARIANTS> {
    pub const SIZE: usize = if VARIANTS > 256 { 2 } else { (VARIANTS > 0) as usize };

    /// The size of the record, if its variants have these.
    pub const fn fixed_size(mut variants: &[Option<usize>]) -> Option<usize> {
        let (mut least, mut most) = (usize::MAX, 0);
        while let [variant, rest @ ..] = variants {
            let Some(size) = *variant else { return None };
            least = if size < least { size } else { least };
            most = if size > most { size } else { most };
            variants = rest;
        }
        if least == most || most < MOST_PADDED { Some(Self::SIZE + most) } else { None }
    }

    #[inline(always)]
    pub fn pad(size: Option<usize>, out: &mut [u8]) {
        if VARIANTS > 1 && size.is_some() {
            out.fill(0);
        }
    }

    #[inline(always)]
    pub fn write(number: usize, out: &mut &mut [u8]) -> Result<()> {
        let tag = out.split_off_mut(..Self::SIZE).ok_or_else(field::cut_off)?;
        tag.copy_from_slice(&number.to_le_bytes()[..Self::SIZE]);
        Ok(())
    }

    #[inline(always)]
    pub fn read(bytes: &mut &[u8]) -> Result<usize> {
        let tag = bytes.split_off(..Self::SIZE).ok_or_else(field::cut_off)?;
        match tag.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)) {
            number if number < VARIANTS.max(1) => Ok(number),
            number => Err(error!(Codec, "a record is variant {number} of an enum of {VARIANTS}")),
        }
    }

    #[inline(always)]
    pub fn end(size: Option<usize>, rest: &[u8]) -> Result<()> {
        if VARIANTS > 1 && size.is_some() { Ok(()) } else { field::end(rest) }
    }
}

/// Asks about the type of a field, which may or may not be a record. Where the bound of an inherent
/// function does not hold, Rust takes that of [`Opaque`].
pub struct Field<T: ?Sized>(PhantomData<T>);

impl<T: Record> Field<T> {
    pub fn describe(shape: &mut Shape) {
        T::describe(shape);
    }
}

#[allow(clippy::missing_errors_doc, reason = "they are those of `Record`")]
impl<T: Record<Codec = Plain>> Field<T> {
    #[inline]
    pub fn is_canonical() -> bool {
        T::is_canonical()
    }

    #[inline]
    pub fn canonicalize(bytes: &mut [u8]) -> Result<()> {
        T::canonicalize(bytes)
    }
}

#[allow(clippy::missing_errors_doc, reason = "it has none")]
pub trait Opaque<T: ?Sized> {
    fn describe(shape: &mut Shape) {
        shape.name::<T>();
    }

    #[inline]
    fn is_canonical() -> bool {
        true
    }

    #[inline]
    fn canonicalize(_bytes: &mut [u8]) -> Result<()> {
        Ok(())
    }
}

impl<T: ?Sized> Opaque<T> for Field<T> {}
