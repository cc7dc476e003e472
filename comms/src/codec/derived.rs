//! For derived code: asking about the type of a field, which may or may not be a record.
//!
//! Where the bound of an inherent function does not hold, Rust takes the trait's.

use std::marker::PhantomData;

use super::{Plain, Record, Shape};
use crate::Result;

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
