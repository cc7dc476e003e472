//! Tuples and options of records.

use super::{Codec, Message, Record, Shape, View, field, heap, item, own};
use crate::Result;
use crate::error::error;

/// The codec of tuples: each element but the last as a [`field`], then the last.
///
/// So the key of a `(key, value)` can be read without its value.
pub enum Tuple {}

macro_rules! tuple_record {
    ($($first:ident $at:tt),+; $last:ident $end:tt) => {
        impl<$($first: Record,)+ $last: Record> Record for ($($first,)+ $last) {
            type Codec = Tuple;

            fn describe(shape: &mut Shape) {
                shape.text("(");
                $($first::describe(shape); shape.text(", ");)+
                $last::describe(shape);
                shape.text(")");
            }
        }

        impl<$($first: Record,)+ $last: Record> Codec<($($first,)+ $last)> for Tuple {
            type Item = ($($first,)+ $last);
            type View<'a> = ($(View<'a, $first>,)+ View<'a, $last>);
            const SIZE: Option<usize> =
                match (field::fixed_size(&[$($first::Codec::SIZE),+]), $last::Codec::SIZE) {
                    (Some(fields), Some(last)) => Some(fields + last),
                    _ => None,
                };

            #[inline]
            fn item(value: &($($first,)+ $last)) -> &Self::Item {
                value
            }

            #[inline]
            fn size(tuple: &Self::Item) -> Result<usize> {
                Ok($(field::size::<$first>(item(&tuple.$at))? +)+ $last::Codec::size(item(&tuple.$end))?)
            }

            #[inline]
            fn encode(tuple: &Self::Item, mut out: &mut [u8]) -> Result<()> {
                $(field::write::<$first>(item(&tuple.$at), &mut out)?;)+
                $last::Codec::encode(item(&tuple.$end), out)
            }

            #[inline(always)]
            fn view(mut bytes: &[u8]) -> Result<Self::View<'_>> {
                Ok(($(field::read::<$first>(&mut bytes)?,)+ $last::Codec::view(bytes)?))
            }

            #[inline]
            fn view_into<'a>(view: &mut Self::View<'a>, mut bytes: &'a [u8]) -> Result<()> {
                $($first::Codec::view_into(&mut view.$at, field::take::<$first>(&mut bytes)?)?;)+
                $last::Codec::view_into(&mut view.$end, bytes)
            }

            #[inline(always)]
            fn own(view: Self::View<'_>) -> ($($first,)+ $last) {
                ($(own::<$first>(view.$at),)+ own::<$last>(view.$end))
            }

            #[inline]
            fn heap(tuple: &($($first,)+ $last)) -> usize {
                $(heap(&tuple.$at) +)+ heap(&tuple.$end)
            }

            #[inline]
            fn is_canonical() -> bool {
                $($first::is_canonical() &&)+ $last::is_canonical()
            }

            #[inline]
            fn canonicalize(mut bytes: &mut [u8]) -> Result<()> {
                $(field::canonicalize::<$first>(&mut bytes)?;)+
                $last::canonicalize(bytes)
            }

            #[inline]
            fn has_none(mut bytes: &[u8]) -> bool {
                $(field::has_none::<$first>(&mut bytes) ||)+ $last::Codec::has_none(bytes)
            }
        }
    };
}

tuple_record!(A 0; B 1);
tuple_record!(A 0, B 1; C 2);
tuple_record!(A 0, B 1, C 2; D 3);
tuple_record!(A 0, B 1, C 2, D 3; E 4);
tuple_record!(A 0, B 1, C 2, D 3, E 4; F 5);
tuple_record!(A 0, B 1, C 2, D 3, E 4, F 5; G 6);
tuple_record!(A 0, B 1, C 2, D 3, E 4, F 5, G 6; H 7);
tuple_record!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7; I 8);
tuple_record!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8; J 9);
tuple_record!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9; K 10);
tuple_record!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10; L 11);

/// The codec of `Option<T>`: nothing for `None`; the value and then a byte for `Some`, which
/// leaves the value aligned.
pub enum Optional {}

/// A borrowed value or none, which encodes as an `Option<T>`.
pub struct Present<'a, T>(pub Option<&'a T>);

impl<T: Record> Message<Option<T>> for Present<'_, T> {
    #[inline]
    fn size(&self) -> Result<usize> {
        self.0.map_or(Ok(0), |value| Ok(T::Codec::size(item(value))? + 1))
    }

    #[inline]
    fn encode(&self, out: &mut [u8]) -> Result<()> {
        let (Some(value), [body @ .., present]) = (self.0, out) else { return Ok(()) };
        *present = 1;
        T::Codec::encode(item(value), body)
    }
}

impl<T: Record> Record for Option<T> {
    type Codec = Optional;

    fn describe(shape: &mut Shape) {
        shape.of_parts("Option", &[T::describe]);
    }
}

impl<T: Record> Codec<Option<T>> for Optional {
    type Item = Option<T>;
    type View<'a> = Option<View<'a, T>>;

    #[inline]
    fn item(value: &Option<T>) -> &Option<T> {
        value
    }

    #[inline]
    fn size(option: &Option<T>) -> Result<usize> {
        Present(option.as_ref()).size()
    }

    #[inline]
    fn encode(option: &Option<T>, out: &mut [u8]) -> Result<()> {
        Present(option.as_ref()).encode(out)
    }

    #[inline]
    fn view(bytes: &[u8]) -> Result<Self::View<'_>> {
        match bytes {
            [] => Ok(None),
            [body @ .., 1] => T::Codec::view(body).map(Some),
            _ => Err(error!(Codec, "a record is not an option")),
        }
    }

    #[inline]
    fn own(view: Self::View<'_>) -> Option<T> {
        view.map(own::<T>)
    }

    #[inline]
    fn heap(option: &Option<T>) -> usize {
        option.as_ref().map_or(0, heap)
    }

    #[inline]
    fn is_canonical() -> bool {
        T::is_canonical()
    }

    #[inline]
    fn canonicalize(bytes: &mut [u8]) -> Result<()> {
        bytes.split_last_mut().map_or(Ok(()), |(_, body)| T::canonicalize(body))
    }

    #[inline]
    fn has_none(bytes: &[u8]) -> bool {
        bytes.split_last().is_none_or(|(_, body)| T::Codec::has_none(body))
    }
}
