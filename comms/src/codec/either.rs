//! Records that are one of two things.

use super::{Codec, Record, Shape, View, heap, item, own};
use crate::Result;
use crate::error::error;

/// The codec of `Result<A, B>`: the value and then a byte, which leaves the value aligned.
pub enum Either {}

impl Either {
    /// Whether an encoding is of the first of the two, and its value.
    #[inline]
    fn split(bytes: &[u8]) -> Result<(bool, &[u8])> {
        match bytes {
            [value @ .., which @ (0 | 1)] => Ok((*which == 1, value)),
            _ => Err(error!(Codec, "a record is neither of its two variants")),
        }
    }
}

impl<A: Record, B: Record> Record for Result<A, B> {
    type Codec = Either;

    fn describe(shape: &mut Shape) {
        shape.of_parts("Result", &[A::describe, B::describe]);
    }
}

impl<A: Record, B: Record> Codec<Result<A, B>> for Either {
    type Item = Result<A, B>;
    type View<'a> = Result<View<'a, A>, View<'a, B>>;

    #[inline]
    fn item(value: &Result<A, B>) -> &Result<A, B> {
        value
    }

    #[inline]
    fn size(either: &Result<A, B>) -> Result<usize> {
        Ok(1 + match either {
            Ok(value) => A::Codec::size(item(value))?,
            Err(value) => B::Codec::size(item(value))?,
        })
    }

    #[inline]
    fn encode(either: &Result<A, B>, out: &mut [u8]) -> Result<()> {
        let (body, which) = out.split_at_mut(out.len() - 1);
        which[0] = either.is_ok().into();
        match either {
            Ok(value) => A::Codec::encode(item(value), body),
            Err(value) => B::Codec::encode(item(value), body),
        }
    }

    #[inline]
    fn view(bytes: &[u8]) -> Result<Self::View<'_>> {
        match Either::split(bytes)? {
            (true, value) => A::Codec::view(value).map(Ok),
            (false, value) => B::Codec::view(value).map(Err),
        }
    }

    #[inline]
    fn own(view: Self::View<'_>) -> Result<A, B> {
        match view {
            Ok(value) => Ok(own::<A>(value)),
            Err(value) => Err(own::<B>(value)),
        }
    }

    fn heap(either: &Result<A, B>) -> usize {
        either.as_ref().map_or_else(heap, heap)
    }

    fn is_canonical() -> bool {
        A::is_canonical() && B::is_canonical()
    }

    fn canonicalize(bytes: &mut [u8]) -> Result<()> {
        let (is_first, size) = Either::split(bytes).map(|(is_first, value)| (is_first, value.len()))?;
        if is_first { A::canonicalize(&mut bytes[..size]) } else { B::canonicalize(&mut bytes[..size]) }
    }
}
