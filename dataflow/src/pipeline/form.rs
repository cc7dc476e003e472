//! How a stream's records are handed from step to step: by value, or borrowed.

use bytes::Bytes;

use crate::Record;
use crate::codec::{self, Item, View};

/// What a stream can hold: any sized type, which its steps get by value, or `str` or a slice, which
/// they get by reference. A borrowed record lies in a buffer, so it costs no allocation.
pub trait Form {
    /// What a step gets: `T` for a sized `T`, `&str` for `str`, `&[T]` for `[T]`.
    type Of<'a>: std::borrow::Borrow<Self>;
}

impl<T> Form for T {
    type Of<'a> = T;
}

impl Form for str {
    type Of<'a> = &'a str;
}

impl<T: 'static> Form for [T] {
    type Of<'a> = &'a [T];
}

/// What can go from one task to another: any [`Record`], `str` or `[u8]`.
pub trait Sendable: Form + 'static {
    /// The type that owns it: itself, `String` or [`Bytes`].
    type Owned: Record;

    /// Borrows it for sending.
    fn item(&self) -> &Item<Self::Owned>;

    /// Makes what was received into what a step gets.
    fn from_view<'a>(view: View<'a, Self::Owned>) -> Self::Of<'a>;

    /// Hands an owned one to `step`.
    fn lend<R>(owned: Self::Owned, step: impl FnOnce(Self::Of<'_>) -> R) -> R;

    /// Copies it if it is borrowed.
    fn into_owned(record: Self::Of<'_>) -> Self::Owned;
}

impl<T: Record> Sendable for T {
    type Owned = T;

    #[inline]
    fn item(&self) -> &Item<T> {
        codec::item(self)
    }

    #[inline]
    fn from_view<'a>(view: View<'a, T>) -> Self::Of<'a> {
        codec::own::<T>(view)
    }

    #[inline]
    fn lend<R>(owned: T, step: impl FnOnce(Self::Of<'_>) -> R) -> R {
        step(owned)
    }

    #[inline]
    fn into_owned(record: T) -> T {
        record
    }
}

macro_rules! borrowed {
    ($($form:ty => $owned:ty),*) => {$(
        impl Sendable for $form {
            type Owned = $owned;

            #[inline]
            fn item(&self) -> &Self {
                self
            }

            #[inline]
            fn from_view<'a>(view: View<'a, $owned>) -> Self::Of<'a> {
                view
            }

            #[inline]
            fn lend<R>(owned: $owned, step: impl FnOnce(Self::Of<'_>) -> R) -> R {
                step(&owned)
            }

            #[inline]
            fn into_owned(record: &Self) -> $owned {
                codec::own::<$owned>(record)
            }
        }
    )*};
}

borrowed!(str => String, [u8] => Bytes);

/// A reference to a record, whichever way it is handed over.
#[inline]
pub(super) fn peek<'a, T: Form + ?Sized>(record: &'a T::Of<'_>) -> &'a T {
    std::borrow::Borrow::borrow(record)
}

/// The record that `bytes` encode.
#[inline]
pub(super) fn decode<T: Sendable + ?Sized>(bytes: &[u8]) -> crate::Result<T::Of<'_>> {
    <<T::Owned as Record>::Codec as codec::Codec<T::Owned>>::view(bytes).map(T::from_view)
}
