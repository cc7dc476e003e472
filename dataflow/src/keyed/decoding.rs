//! The orders that have to decode records.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::rc::Rc;

use super::local::{Bytewise, Compare, Keys, Tagged};
use crate::codec::{Codec, SortKey, View};
use crate::{Record, Result};

/// By the bytes that a function writes for each record.
pub(super) struct ByBytes<T, F>(pub(super) Rc<F>, pub(super) PhantomData<T>);

impl<T: Record, F: Fn(&View<'_, T>, &mut Vec<u8>)> ByBytes<T, F> {
    fn keys<'k>(&self, entries: &[Tagged<'_>], bytes: &'k mut Vec<u8>) -> Result<Vec<Tagged<'k>>> {
        let Some(first) = entries.first() else { return Ok(Vec::new()) };
        let (mut view, mut ends, mut start) =
            (T::Codec::view(first.record)?, Vec::with_capacity(entries.len()), 0);
        for entry in entries {
            T::Codec::view_into(&mut view, entry.record)?;
            self.0(&view, bytes);
            ends.push(bytes.len());
        }
        Ok(ends
            .into_iter()
            .map(|end| Tagged { tag: 0, record: &bytes[std::mem::replace(&mut start, end)..end] })
            .collect())
    }
}

impl<T: Record, F: Fn(&View<'_, T>, &mut Vec<u8>)> Compare for ByBytes<T, F> {
    fn sort(&self, entries: &[Tagged<'_>]) -> Result<Vec<u32>> {
        Bytewise.sort(&self.keys(entries, &mut Vec::new())?)
    }

    fn classify<'a>(&self, splitters: &[Tagged<'a>], entries: &[Tagged<'a>]) -> Result<Vec<u32>> {
        Bytewise.classify(&self.keys(splitters, &mut Vec::new())?, &self.keys(entries, &mut Vec::new())?)
    }
}

pub(super) struct ByComparison<T, F>(pub(super) Rc<F>, pub(super) PhantomData<T>);

impl<T: Record, F: for<'a> Fn(&View<'a, T>, &View<'a, T>) -> Ordering> Keys for ByComparison<T, F> {
    type Key<'a> = View<'a, T>;

    #[inline]
    fn key<'a>(&self, entry: Tagged<'a>) -> Result<View<'a, T>> {
        T::Codec::view(entry.record)
    }

    #[inline]
    fn key_into<'a>(&self, view: &mut View<'a, T>, entry: Tagged<'a>) -> Result<()> {
        T::Codec::view_into(view, entry.record)
    }

    #[inline]
    fn compare<'a>(&self, left: &View<'a, T>, right: &View<'a, T>) -> Ordering {
        self.0(left, right)
    }
}

/// By a key that has no bytes.
pub(super) struct ByComputed<T, K, F>(pub(super) Rc<F>, pub(super) PhantomData<fn(T) -> K>);

impl<T: Record, K: SortKey, F: Fn(&View<'_, T>) -> K> Keys for ByComputed<T, K, F> {
    type Key<'a> = K;

    #[inline]
    fn key(&self, entry: Tagged<'_>) -> Result<K> {
        T::Codec::view(entry.record).map(|view| self.0(&view))
    }

    #[inline]
    fn compare(&self, left: &K, right: &K) -> Ordering {
        left.order(right)
    }
}

/// By a comparison, and then by the encodings, so that only equal ones are equal.
pub(super) struct Strictly<T, F: ?Sized>(pub(super) Rc<F>, pub(super) PhantomData<T>);

impl<T: Record, F: for<'a> Fn(&View<'a, T>, &View<'a, T>) -> Ordering + ?Sized> Keys for Strictly<T, F> {
    type Key<'a> = (View<'a, T>, &'a [u8]);

    fn key<'a>(&self, entry: Tagged<'a>) -> Result<Self::Key<'a>> {
        Ok((T::Codec::view(entry.record)?, entry.record))
    }

    fn compare<'a>(&self, left: &Self::Key<'a>, right: &Self::Key<'a>) -> Ordering {
        if left.1 == right.1 {
            Ordering::Equal
        } else {
            self.0(&left.0, &right.0).then_with(|| left.1.cmp(right.1))
        }
    }
}
