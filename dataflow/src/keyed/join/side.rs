//! The record that says which input of a join a value is from.

use super::Input;
use crate::codec::{Item, Message, field, size_of_record};
use crate::keyed::ToKeyOwner;
use crate::operation::Sender;
use crate::{Error, ErrorKind, Partition, Record, Result, TaskId};

/// A value of a join's left input, or of its right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Record)]
pub enum Side<L, R> {
    /// Of the left input.
    Left(L),
    /// Of the right input.
    Right(R),
}

/// The side of an encoded [`Side`], and the encoding of its value.
#[inline]
pub(super) fn split_side<L: Record, R: Record>(mut bytes: &[u8]) -> Result<(Input, &[u8])> {
    match bytes.split_off_first() {
        Some(0) => Ok((Input::Left, field::take::<L>(&mut bytes)?)),
        Some(1) => Ok((Input::Right, field::take::<R>(&mut bytes)?)),
        _ => Err(Error::new(ErrorKind::Codec, "a record is from neither side of a join")),
    }
}

/// A borrowed key and value, which encode as a pair from `side`.
struct Borrowed<'a, K: Record, V: Record> {
    key: &'a Item<K>,
    value: &'a Item<V>,
    side: Input,
}

impl<K: Record, V: Record, L: Record, R: Record> Message<(K, Side<L, R>)> for Borrowed<'_, K, V> {
    #[inline]
    fn size(&self) -> Result<usize> {
        Ok(field::size::<K>(self.key)?
            + size_of_record::<Side<L, R>>().unwrap_or(1 + field::size::<V>(self.value)?))
    }

    #[inline]
    fn encode(&self, mut out: &mut [u8]) -> Result<()> {
        field::write::<K>(self.key, &mut out)?;
        field::write::<u8>(&(self.side as u8), &mut out)?;
        field::write::<V>(self.value, &mut out).map(|()| out.fill(0))
    }
}

#[allow(clippy::missing_errors_doc, reason = "they are those of `send`")]
impl<K: Record, L: Record, R: Record> Sender<(K, Side<L, R>), ToKeyOwner> {
    /// Like [`send`](Self::send), for a borrowed key and value of a join's left input.
    #[inline]
    #[track_caller]
    pub fn send_left(&mut self, source: TaskId, key: &Item<K>, value: &Item<L>) -> Result<()> {
        self.send_borrowed(source, Borrowed::<K, L> { key, value, side: Input::Left })
    }

    /// Like [`send`](Self::send), for a borrowed key and value of a join's right input.
    #[inline]
    #[track_caller]
    pub fn send_right(&mut self, source: TaskId, key: &Item<K>, value: &Item<R>) -> Result<()> {
        self.send_borrowed(source, Borrowed::<K, R> { key, value, side: Input::Right })
    }

    #[inline]
    #[track_caller]
    fn send_borrowed<V: Record>(&self, source: TaskId, pair: Borrowed<'_, K, V>) -> Result<()> {
        self.edge().send(source, Partition::<K>::position_of(pair.key, self.edge().lanes())?, pair)
    }
}
