//! `Box`, `Rc`, `Arc` and `Cow`, which are sent as what they point to. What was shared arrives as a copy.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use super::{Codec, Item, Record, Shape, View, allocation, decode, heap, item, own};
use crate::Result;

/// The codec of a pointer to a record. Its view is the pointer, so a type can hold itself in one.
pub enum Pointer {}

macro_rules! pointers {
    ($($name:ident),*) => {$(
        impl<T: Record> Record for $name<T> {
            type Codec = Pointer;

            fn describe(shape: &mut Shape) {
                shape.of_parts(stringify!($name), &[T::describe]);
            }
        }

        impl<T: Record> Codec<$name<T>> for Pointer {
            by_value!($name<T>);

            #[inline]
            fn size(pointer: &$name<T>) -> Result<usize> {
                T::Codec::size(item::<T>(pointer))
            }

            #[inline]
            fn encode(pointer: &$name<T>, out: &mut [u8]) -> Result<()> {
                T::Codec::encode(item::<T>(pointer), out)
            }

            #[inline]
            fn view(bytes: &[u8]) -> Result<$name<T>> {
                decode(bytes).map($name::new)
            }

            fn heap(pointer: &$name<T>) -> usize {
                allocation(size_of::<T>()) + heap::<T>(pointer)
            }

            // Only a type of one size is asked, since a recursive one would ask for ever.
            fn is_canonical() -> bool {
                T::Codec::SIZE.is_some() && T::is_canonical()
            }

            fn canonicalize(bytes: &mut [u8]) -> Result<()> {
                T::canonicalize(bytes)
            }

            fn has_none(bytes: &[u8]) -> bool {
                T::Codec::has_none(bytes)
            }
        }

        impl Record for $name<str> {
            type Codec = Like<String>;
        }

        impl<T: Record> Record for $name<[T]> {
            type Codec = Like<Vec<T>>;

            fn describe(shape: &mut Shape) {
                shape.of_parts(concat!(stringify!($name), "[]"), &[T::describe]);
            }
        }
    )*};
}

pointers!(Box, Rc, Arc);

impl Record for Cow<'static, str> {
    type Codec = Like<String>;
}

/// The codec of a pointer to text or to a slice, which is sent and viewed as the record `O` is.
pub struct Like<O>(PhantomData<O>);

impl<O: Record, P: AsRef<Item<O>> + From<O>> Codec<P> for Like<O> {
    type Item = Item<O>;
    type View<'a> = View<'a, O>;

    #[inline]
    fn item(pointer: &P) -> &Item<O> {
        pointer.as_ref()
    }

    #[inline]
    fn size(item: &Item<O>) -> Result<usize> {
        O::Codec::size(item)
    }

    #[inline]
    fn encode(item: &Item<O>, out: &mut [u8]) -> Result<()> {
        O::Codec::encode(item, out)
    }

    #[inline]
    fn view(bytes: &[u8]) -> Result<View<'_, O>> {
        O::Codec::view(bytes)
    }

    #[inline]
    fn own(view: View<'_, O>) -> P {
        own::<O>(view).into()
    }

    #[inline]
    fn bytes(item: &Item<O>) -> Option<&[u8]> {
        O::Codec::bytes(item)
    }

    fn is_canonical() -> bool {
        O::is_canonical()
    }

    fn canonicalize(bytes: &mut [u8]) -> Result<()> {
        O::canonicalize(bytes)
    }
}
