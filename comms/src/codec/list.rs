//! Vectors of records.

use super::{Batch, Codec, Encoded, Excerpt, Record, Shape, allocation, field, heap, item};
use crate::Result;

/// The codec of `Vec<T>`: its elements end to end.
pub enum List {}

impl<T: Record> Record for Vec<T> {
    type Codec = List;

    fn describe(shape: &mut Shape) {
        shape.of_parts("Vec", &[T::describe]);
    }
}

impl<T: Record> Codec<Vec<T>> for List {
    type Item = [T];
    type View<'a> = Batch<'a, T>;
    const ELEMENT: Option<usize> = field::stride::<T>();

    #[inline]
    fn item(value: &Vec<T>) -> &[T] {
        value
    }

    #[inline]
    fn size(elements: &[T]) -> Result<usize> {
        match field::stride::<T>() {
            Some(stride) => Ok(stride * elements.len()),
            None => elements.iter().map(|element| field::size::<T>(item(element))).sum(),
        }
    }

    #[inline]
    fn encode(elements: &[T], mut out: &mut [u8]) -> Result<()> {
        if let Some(bytes) = T::Codec::slice_bytes(elements) {
            out.copy_from_slice(bytes);
            return Ok(());
        }
        elements.iter().try_for_each(|element| field::write::<T>(item(element), &mut out))
    }

    #[inline]
    fn view(bytes: &[u8]) -> Result<Batch<'_, T>> {
        Encoded::new(bytes)?.decode()
    }

    #[inline]
    fn own(view: Batch<'_, T>) -> Vec<T> {
        view.into_vec()
    }

    #[inline]
    fn refill(elements: &mut Vec<T>, Excerpt { bytes, offset, more }: Excerpt<'_>) -> Result<()> {
        if offset == 0 {
            elements.clear();
            elements.reserve(field::stride::<T>().map_or(0, |stride| (bytes.len() + more) / stride));
        }
        Encoded::new(bytes)?.decode().map(|batch| batch.append_to(elements))
    }

    #[inline]
    fn bytes(elements: &[T]) -> Option<&[u8]> {
        T::Codec::slice_bytes(elements)
    }

    #[inline]
    fn heap(elements: &Vec<T>) -> usize {
        allocation(elements.capacity() * size_of::<T>()) + elements.iter().map(heap).sum::<usize>()
    }

    // Only elements of one size are asked, since a recursive type would ask for ever.
    #[inline]
    fn is_canonical() -> bool {
        T::Codec::SIZE.is_some() && T::is_canonical()
    }

    #[inline]
    fn canonicalize(mut bytes: &mut [u8]) -> Result<()> {
        while !bytes.is_empty() && !T::is_canonical() {
            field::canonicalize::<T>(&mut bytes)?;
        }
        Ok(())
    }
}
