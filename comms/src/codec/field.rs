//! Records end to end: the fields of a struct, the elements of a list, the records of a segment.
//!
//! A record of fixed size is only its bytes. Any other follows its length, written seven bits to a
//! byte, lowest first. Derived codecs call these functions, and yours can.

use super::{Codec, Item, Message, Record, View};
use crate::error::error;
use crate::{Error, Result};

/// The size of `T` as a field, if it needs no length. Empty records get one, to be countable.
#[inline]
pub(crate) const fn stride<T: Record>() -> Option<usize> {
    match T::Codec::SIZE {
        Some(0) => None,
        size => size,
    }
}

/// The size of fields with these record sizes, if it is fixed.
pub const fn fixed_size(mut sizes: &[Option<usize>]) -> Option<usize> {
    let mut total = 0;
    while let [first, rest @ ..] = sizes {
        match first {
            Some(0) => total += 1,
            Some(size) => total += *size,
            None => return None,
        }
        sizes = rest;
    }
    Some(total)
}

/// The size as a field of a `T` whose encoding has `size` bytes.
#[inline]
pub fn framed_size<T: Record>(size: usize) -> usize {
    match stride::<T>() {
        Some(stride) => stride,
        None if size < 0x80 => size + 1,
        None => size + long_length_size(size),
    }
}

// Out of line, or the compiler computes it for every short record too.
#[inline(never)]
fn long_length_size(size: usize) -> usize {
    size.ilog2() as usize / 7 + 1
}

/// The size of `item` as a field.
///
/// # Errors
/// If the codec fails.
#[inline(always)]
pub fn size<T: Record>(item: &Item<T>) -> Result<usize> {
    Ok(framed_size::<T>(T::Codec::size(item)?))
}

/// Writes the length of a `T` if it has one, moves `out` past the field, and returns the place
/// for its `size` bytes.
#[inline(always)]
pub(crate) fn frame<'a, T: Record>(size: usize, out: &mut &'a mut [u8]) -> Result<&'a mut [u8]> {
    let field = out.split_off_mut(..framed_size::<T>(size)).ok_or_else(changed_size)?;
    if stride::<T>().is_some() {
        return Ok(field);
    }
    if size < 0x80 {
        field[0] = size as u8;
        return Ok(&mut field[1..]);
    }
    let (length, body) = field.split_at_mut(field.len() - size);
    let mut rest = size;
    for byte in length {
        *byte = rest as u8 & 0x7f | if rest >= 0x80 { 0x80 } else { 0 };
        rest >>= 7;
    }
    Ok(body)
}

/// Writes `item` at the start of `out`, and moves `out` past it.
///
/// # Errors
/// If the codec fails, or `out` is too short.
#[inline(always)]
pub fn write<T: Record>(item: &Item<T>, out: &mut &mut [u8]) -> Result<()> {
    write_message::<T>(&item, out)
}

/// Like [`write()`], for anything that encodes as a `T`.
///
/// # Errors
/// As [`write()`].
#[inline(always)]
pub fn write_message<T: Record>(message: &impl Message<T>, out: &mut &mut [u8]) -> Result<()> {
    message.encode(frame::<T>(message.size()?, out)?)
}

/// Adds `item` to the end of `out`.
///
/// # Errors
/// If the codec fails. Then `out` is as it was.
#[inline]
pub fn append<T: Record>(item: &Item<T>, out: &mut Vec<u8>) -> Result<()> {
    if let (Some(_), Some(bytes)) = (stride::<T>(), T::Codec::bytes(item)) {
        out.extend_from_slice(bytes);
        return Ok(());
    }
    if let Some(bytes) = T::Codec::bytes(item) {
        append_bytes(bytes, out);
        return Ok(());
    }
    let (start, size) = (out.len(), T::Codec::size(item)?);
    out.resize(start + framed_size::<T>(size), 0);
    let unwritten = CutBack { out, to: start };
    T::Codec::encode(item, frame::<T>(size, &mut &mut unwritten.out[start..])?)?;
    std::mem::forget(unwritten);
    Ok(())
}

/// Adds the encoding of `message` to the end of `out`, with no length before it.
///
/// # Errors
/// If the codec fails.
#[inline(always)]
pub fn append_bare<T>(message: &impl Message<T>, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    out.resize(start + message.size()?, 0);
    message.encode(&mut out[start..])
}

/// Adds `bytes` after their length.
#[inline(always)]
pub fn append_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    append_length(bytes.len(), out);
    super::copy::append_short(out, bytes);
}

/// Adds the encoding of `item` after its length, even if all of its type have the same.
///
/// # Errors
/// If the codec fails.
#[inline(always)]
pub fn append_as_bytes<T: Record>(item: &Item<T>, out: &mut Vec<u8>) -> Result<()> {
    stride::<T>().into_iter().for_each(|size| append_length(size, out));
    append::<T>(item, out)
}

#[inline(always)]
fn append_length(mut length: usize, out: &mut Vec<u8>) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

/// Takes back a field whose codec fails or panics.
struct CutBack<'a> {
    out: &'a mut Vec<u8>,
    to: usize,
}

impl Drop for CutBack<'_> {
    fn drop(&mut self) {
        self.out.truncate(self.to);
    }
}

/// Takes the encoding of the first field from `bytes`, without decoding it.
///
/// # Errors
/// If the field is cut off.
#[inline(always)]
pub fn take<'a, T: Record>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let size = match (stride::<T>(), *bytes) {
        (Some(stride), _) => stride,
        (None, [short @ ..0x80, rest @ ..]) => {
            *bytes = rest;
            usize::from(*short)
        }
        (None, _) => long_length(bytes)?,
    };
    bytes.split_off(..size).ok_or_else(cut_off)
}

/// Decodes the first field of `bytes`, and moves `bytes` past it.
///
/// # Errors
/// If the field is cut off or is not a `T`.
#[inline(always)]
pub fn read<'a, T: Record>(bytes: &mut &'a [u8]) -> Result<View<'a, T>> {
    T::Codec::view(take::<T>(bytes)?)
}

/// Decodes the first field of `bytes` into `value`, and moves `bytes` past it.
///
/// # Errors
/// As [`read`].
#[inline(always)]
pub fn refill<T: Record>(value: &mut T, bytes: &mut &[u8]) -> Result<()> {
    super::refill(value, take::<T>(bytes)?)
}

/// Takes the encoding of the first field from `bytes`, to change it.
///
/// # Errors
/// If the field is cut off.
#[inline]
pub(crate) fn take_mut<'a, T: Record>(bytes: &mut &'a mut [u8]) -> Result<&'a mut [u8]> {
    let mut rest = &**bytes;
    let (size, end) = (take::<T>(&mut rest)?.len(), bytes.len() - rest.len());
    Ok(&mut bytes.split_off_mut(..end).ok_or_else(cut_off)?[end - size..])
}

/// [Canonicalizes](Record::canonicalize) the first field of `bytes`, and moves `bytes` past it.
///
/// # Errors
/// If the field is cut off or is not a `T`.
#[inline]
pub fn canonicalize<T: Record>(bytes: &mut &mut [u8]) -> Result<()> {
    T::canonicalize(take_mut::<T>(bytes)?)
}

/// Whether the first field of `bytes` [has a `None`](Codec::has_none). It moves `bytes` past it.
#[inline]
pub fn has_none<T: Record>(bytes: &mut &[u8]) -> bool {
    take::<T>(bytes).is_ok_and(T::Codec::has_none)
}

/// Checks that nothing follows the last field.
///
/// # Errors
/// If something does.
#[inline(always)]
pub fn end(rest: &[u8]) -> Result<()> {
    match rest.len() {
        0 => Ok(()),
        extra => Err(error!(Codec, "{extra} bytes follow the end of a record")),
    }
}

fn long_length(bytes: &mut &[u8]) -> Result<usize> {
    let mut length = 0_u64;
    for shift in (0..63).step_by(7) {
        let byte = bytes.split_off_first().ok_or_else(cut_off)?;
        length |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return usize::try_from(length).map_err(|_| cut_off());
        }
    }
    Err(error!(Codec, "a record's length has no end"))
}

#[cold]
pub(crate) fn cut_off() -> Error {
    error!(Codec, "a record is cut off")
}

#[cold]
fn changed_size() -> Error {
    error!(Codec, "a record is longer than its codec said")
}
