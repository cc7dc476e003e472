//! Decoded records, as a receiver gets them.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use super::{Codec, Record, View, own};

/// Some records of one source, in order. It is a slice of their [`View`]s.
///
/// For plain records that slice is the buffer itself. Iterate over the batch by value to take the
/// views, or call [`owned`](Self::owned) for the records.
pub struct Batch<'a, T: Record>(Storage<'a, T>);

enum Storage<'a, T: Record> {
    InPlace { views: &'a [View<'a, T>], bytes: &'a [u8] },
    Decoded(Vec<View<'a, T>>),
}

impl<'a, T: Record> Batch<'a, T> {
    #[inline]
    pub(super) fn in_place(bytes: &'a [u8]) -> Option<Self> {
        Some(Self(Storage::InPlace { views: T::Codec::in_place(bytes)?, bytes }))
    }

    #[inline]
    pub(super) fn decoded(views: Vec<View<'a, T>>) -> Self {
        Self(Storage::Decoded(views))
    }

    /// The records themselves.
    #[inline]
    pub fn owned(self) -> impl ExactSizeIterator<Item = T> {
        self.into_iter().map(own::<T>)
    }

    /// The records themselves, in a vector.
    #[inline]
    pub fn into_vec(self) -> Vec<T> {
        if let Storage::Decoded(views) = self.0 {
            return views.into_iter().map(own::<T>).collect();
        }
        let mut records = Vec::with_capacity(self.len());
        self.append_to(&mut records);
        records
    }

    #[inline]
    pub(crate) fn write_to(self, places: &mut [T]) {
        match (&self.0, T::Codec::slice_bytes_mut(places)) {
            (Storage::InPlace { bytes, .. }, Some(places)) => super::copy(places, bytes),
            _ => places.iter_mut().zip(self.owned()).for_each(|(place, record)| *place = record),
        }
    }

    #[inline]
    pub(super) fn append_to(self, records: &mut Vec<T>) {
        if !matches!(self.0, Storage::InPlace { bytes, .. } if T::Codec::append_copies(bytes, records)) {
            records.extend(self.owned());
        }
    }
}

impl<'a, T: Record> Deref for Batch<'a, T> {
    type Target = [View<'a, T>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        match &self.0 {
            Storage::InPlace { views, .. } => views,
            Storage::Decoded(views) => views,
        }
    }
}

impl<'a, T: Record> IntoIterator for Batch<'a, T> {
    type Item = View<'a, T>;
    type IntoIter = BatchIter<'a, T>;

    #[inline]
    fn into_iter(self) -> BatchIter<'a, T> {
        match self.0 {
            Storage::InPlace { bytes, .. } => BatchIter { in_place: bytes, decoded: Vec::new().into_iter() },
            Storage::Decoded(views) => BatchIter { in_place: &[], decoded: views.into_iter() },
        }
    }
}

impl<'a, 'b, T: Record> IntoIterator for &'b Batch<'a, T> {
    type Item = &'b View<'a, T>;
    type IntoIter = std::slice::Iter<'b, View<'a, T>>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// The views of a [`Batch`], by value.
pub struct BatchIter<'a, T: Record> {
    in_place: &'a [u8],
    decoded: std::vec::IntoIter<View<'a, T>>,
}

impl<'a, T: Record> BatchIter<'a, T> {
    const STRIDE: Option<usize> = if T::Codec::IN_PLACE { super::field::stride::<T>() } else { None };

    #[inline]
    fn copy(bytes: &'a [u8]) -> View<'a, T> {
        T::Codec::view(bytes).expect("bytes that are valid in place decode")
    }
}

impl<'a, T: Record> Iterator for BatchIter<'a, T> {
    type Item = View<'a, T>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match Self::STRIDE.and_then(|stride| self.in_place.split_off(..stride)) {
            Some(bytes) => Some(Self::copy(bytes)),
            None => self.decoded.next(),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = Self::STRIDE.map_or(0, |stride| self.in_place.len() / stride) + self.decoded.len();
        (left, Some(left))
    }

    #[inline]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(self, mut folded: B, mut step: F) -> B {
        if let Some(stride) = Self::STRIDE {
            folded = self.in_place.chunks_exact(stride).map(Self::copy).fold(folded, &mut step);
        }
        self.decoded.fold(folded, step)
    }
}

impl<T: Record> ExactSizeIterator for BatchIter<'_, T> {}

impl<'a, T: Record<Codec: Codec<T, View<'a>: fmt::Debug>>> fmt::Debug for Batch<'a, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<'a, T: Record<Codec: Codec<T, View<'a>: PartialEq>>> PartialEq for Batch<'a, T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<'a, T: Record<Codec: Codec<T, View<'a>: Eq>>> Eq for Batch<'a, T> {}

impl<'a, T: Record<Codec: Codec<T, View<'a>: PartialOrd>>> PartialOrd for Batch<'a, T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (**self).partial_cmp(&**other)
    }
}

impl<'a, T: Record<Codec: Codec<T, View<'a>: Ord>>> Ord for Batch<'a, T> {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(&**other)
    }
}

impl<'a, T: Record<Codec: Codec<T, View<'a>: Hash>>> Hash for Batch<'a, T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}
