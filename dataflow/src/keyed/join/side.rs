//! The record that says which input of a join a value is from.

use crate::codec::{Codec, Item, Message, View, field, item, own};
use crate::keyed::ToKeyOwner;
use crate::operation::Sender;
use crate::{Error, ErrorKind, Partition, Record, Result, TaskId};

/// A value of a join's left input, or of its right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side<L, R> {
    /// Of the left input.
    Left(L),
    /// Of the right input.
    Right(R),
}

/// The byte that follows the value. A sort by it brings a key's right values before its left ones.
pub(super) const RIGHT: u8 = 0;
pub(super) const LEFT: u8 = 1;

/// The side that an encoding ends with, and what comes before it.
#[inline]
pub(super) fn split_side(bytes: &[u8]) -> Result<(u8, &[u8])> {
    match bytes {
        [rest @ .., side @ (LEFT | RIGHT)] => Ok((*side, rest)),
        _ => Err(Error::new(ErrorKind::Codec, "a record is from neither side of a join")),
    }
}

#[inline]
fn encode_side<V: Record>(value: &Item<V>, side: u8, out: &mut [u8]) -> Result<()> {
    let (body, last) = out.split_at_mut(out.len() - 1);
    last[0] = side;
    V::Codec::encode(value, body)
}

impl<L: Record, R: Record> Record for Side<L, R> {
    type Codec = Side<(), ()>;
}

impl<L: Record, R: Record> Codec<Side<L, R>> for Side<(), ()> {
    type Item = Side<L, R>;
    type View<'a> = Side<View<'a, L>, View<'a, R>>;

    #[inline]
    fn item(value: &Side<L, R>) -> &Side<L, R> {
        value
    }

    #[inline]
    fn size(side: &Side<L, R>) -> Result<usize> {
        Ok(1 + match side {
            Side::Left(value) => L::Codec::size(item(value))?,
            Side::Right(value) => R::Codec::size(item(value))?,
        })
    }

    #[inline]
    fn encode(side: &Side<L, R>, out: &mut [u8]) -> Result<()> {
        match side {
            Side::Left(value) => encode_side::<L>(item(value), LEFT, out),
            Side::Right(value) => encode_side::<R>(item(value), RIGHT, out),
        }
    }

    fn view(bytes: &[u8]) -> Result<Self::View<'_>> {
        match split_side(bytes)? {
            (LEFT, value) => L::Codec::view(value).map(Side::Left),
            (_, value) => R::Codec::view(value).map(Side::Right),
        }
    }

    fn own(view: Self::View<'_>) -> Side<L, R> {
        match view {
            Side::Left(value) => Side::Left(own::<L>(value)),
            Side::Right(value) => Side::Right(own::<R>(value)),
        }
    }

    fn is_canonical() -> bool {
        L::is_canonical() && R::is_canonical()
    }

    fn canonicalize(bytes: &mut [u8]) -> Result<()> {
        let (side, size) = split_side(bytes).map(|(side, value)| (side, value.len()))?;
        if side == LEFT { L::canonicalize(&mut bytes[..size]) } else { R::canonicalize(&mut bytes[..size]) }
    }
}

/// A borrowed key and value, which encode as a pair from `side`.
struct Borrowed<'a, K: Record, V: Record> {
    key: &'a Item<K>,
    value: &'a Item<V>,
    side: u8,
}

impl<K: Record, V: Record, L, R> Message<(K, Side<L, R>)> for Borrowed<'_, K, V> {
    #[inline]
    fn size(&self) -> Result<usize> {
        Ok(field::size::<K>(self.key)? + V::Codec::size(self.value)? + 1)
    }

    #[inline]
    fn encode(&self, mut out: &mut [u8]) -> Result<()> {
        field::write::<K>(self.key, &mut out)?;
        encode_side::<V>(self.value, self.side, out)
    }
}

#[allow(clippy::missing_errors_doc, reason = "they are those of `send`")]
impl<K: Record, L: Record, R: Record> Sender<(K, Side<L, R>), ToKeyOwner> {
    /// Like [`send`](Self::send), for a borrowed key and value of a join's left input.
    #[inline]
    #[track_caller]
    pub fn send_left(&mut self, source: TaskId, key: &Item<K>, value: &Item<L>) -> Result<()> {
        self.send_borrowed(source, Borrowed::<K, L> { key, value, side: LEFT })
    }

    /// Like [`send`](Self::send), for a borrowed key and value of a join's right input.
    #[inline]
    #[track_caller]
    pub fn send_right(&mut self, source: TaskId, key: &Item<K>, value: &Item<R>) -> Result<()> {
        self.send_borrowed(source, Borrowed::<K, R> { key, value, side: RIGHT })
    }

    #[inline]
    #[track_caller]
    fn send_borrowed<V: Record>(&self, source: TaskId, pair: Borrowed<'_, K, V>) -> Result<()> {
        self.edge().send(source, Partition::<K>::position_of(pair.key, self.edge().lanes())?, pair)
    }
}
