//! How a stream's records are handed from step to step: by value, or borrowed.

use std::collections::VecDeque;
use std::ops::{Index, Range};

use bytes::Bytes;

use crate::Record;
use crate::codec::{self, Item, View};

/// What a stream can hold: any sized type, which its steps get by value, or `str` or a slice, which
/// they get by reference. A borrowed record lies in a buffer, so it costs no allocation.
pub trait Form {
    /// What a step gets: `T` for a sized `T`, `&str` for `str`, `&[T]` for `[T]`.
    type Of<'a>: std::borrow::Borrow<Self>;

    /// Where records wait that the next step cannot take yet.
    #[doc(hidden)]
    type Queue: Default;

    #[doc(hidden)]
    fn keep(queue: &mut Self::Queue, record: Self::Of<'_>);

    /// Takes out the oldest, of which there must be one, and hands it to `step`.
    #[doc(hidden)]
    fn lend_first<R>(queue: &mut Self::Queue, step: impl FnOnce(Self::Of<'_>) -> R) -> R;
}

impl<T> Form for T {
    type Of<'a> = T;
    type Queue = VecDeque<T>;

    fn keep(queue: &mut VecDeque<T>, record: T) {
        queue.push_back(record);
    }

    fn lend_first<R>(queue: &mut VecDeque<T>, step: impl FnOnce(Self::Of<'_>) -> R) -> R {
        step(queue.pop_front().expect("a record waits"))
    }
}

impl Form for str {
    type Of<'a> = &'a str;
    type Queue = Joined<String>;

    #[cold]
    fn keep(queue: &mut Self::Queue, record: &str) {
        queue.all.push_str(record);
        queue.ends.push_back(queue.all.len());
    }

    fn lend_first<R>(queue: &mut Self::Queue, step: impl FnOnce(Self::Of<'_>) -> R) -> R {
        queue.lend_first(step)
    }
}

impl<T: Clone + 'static> Form for [T] {
    type Of<'a> = &'a [T];
    type Queue = Joined<Vec<T>>;

    #[cold]
    fn keep(queue: &mut Self::Queue, record: &[T]) {
        queue.all.extend_from_slice(record);
        queue.ends.push_back(queue.all.len());
    }

    fn lend_first<R>(queue: &mut Self::Queue, step: impl FnOnce(Self::Of<'_>) -> R) -> R {
        queue.lend_first(step)
    }
}

/// Copies of borrowed records, end to end.
#[derive(Default)]
pub struct Joined<S> {
    all: S,
    start: usize,
    ends: VecDeque<usize>,
}

impl<S: Default + Index<Range<usize>>> Joined<S> {
    fn lend_first<R>(&mut self, step: impl FnOnce(&S::Output) -> R) -> R {
        let end = self.ends.pop_front().expect("a record waits");
        let result = step(&self.all[std::mem::replace(&mut self.start, end)..end]);
        if self.ends.is_empty() {
            *self = Self::default();
        }
        result
    }
}

/// What can go from one task to another: any [`Record`], `str` or `[u8]`.
pub trait Sendable: Form + 'static {
    /// The type that owns it: itself, `String` or [`Bytes`].
    type Owned: Record;

    /// Borrows it for sending.
    fn item(&self) -> &Item<Self::Owned>;

    /// Makes what was received into what a step gets.
    fn from_view<'a>(view: View<'a, Self::Owned>) -> Self::Of<'a>;

    /// Copies it if it is borrowed.
    fn into_owned(record: Self::Of<'_>) -> Self::Owned;
}

impl<T: Record> Sendable for T {
    type Owned = T;

    #[inline]
    fn item(&self) -> &Item<T> {
        codec::item(self)
    }

    #[inline(always)]
    fn from_view<'a>(view: View<'a, T>) -> Self::Of<'a> {
        codec::own::<T>(view)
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
#[inline(always)]
pub(super) fn decode<T: Sendable + ?Sized>(bytes: &[u8]) -> crate::Result<T::Of<'_>> {
    <<T::Owned as Record>::Codec as codec::Codec<T::Owned>>::view(bytes).map(T::from_view)
}
