//! Codecs that other crates provide, and a way to use any codec on another crate's type.

use std::any::type_name;
use std::fmt::Display;
use std::marker::PhantomData;

use prost::encoding::decode_varint;

use super::{Codec, Record, Shape};
use crate::error::error;
use crate::{Error, Result};

/// As deep as `prost` decodes.
const DEEPEST_MESSAGE: usize = 100;
const ORDER_CHECKS: usize = 24;

pub(super) fn failed<T>(action: &str, cause: impl Display) -> Error {
    error!(Codec, "cannot {action} a {}: {cause}", type_name::<T>())
}

/// The codec of any `prost` message.
pub enum Prost {}

impl<T: prost::Message + Default> Codec<T> for Prost {
    by_value!(T);

    fn size(item: &T) -> Result<usize> {
        Ok(item.encoded_len())
    }

    fn encode(item: &T, mut out: &mut [u8]) -> Result<()> {
        item.encode(&mut out).map_err(|cause| failed::<T>("encode", cause))
    }

    fn view(bytes: &[u8]) -> Result<T> {
        T::decode(bytes).map_err(|cause| failed::<T>("decode", cause))
    }

    fn is_canonical() -> bool {
        false
    }

    /// Without the schema a map cannot be told from a list, and so cannot be sorted. Each decoding
    /// seeds a `HashMap` anew, and keeps the order of two entries only half of the time.
    fn canonicalize(bytes: &mut [u8]) -> Result<()> {
        for _ in 0..if has_repeated_field(bytes, DEEPEST_MESSAGE) { ORDER_CHECKS } else { 0 } {
            if <Self as Codec<T>>::view(bytes)?.encode_to_vec() != bytes {
                let cause = "the order of its `HashMap` varies; have prost use a `BTreeMap`";
                return Err(failed::<T>("make a key of", cause));
            }
        }
        Ok(())
    }
}

/// Whether a field with a length comes twice in a row, as a map's entries do, at any depth.
fn has_repeated_field(mut message: &[u8], depth: usize) -> bool {
    let mut previous = None;
    while let Ok(key) = decode_varint(&mut message) {
        let length = match key & 7 {
            0 => decode_varint(&mut message).map(|_| 0),
            1 => Ok(8),
            2 => decode_varint(&mut message),
            5 => Ok(4),
            _ => Ok(0),
        };
        let Some(field) = length.ok().and_then(|length| message.split_off(..length as usize)) else { break };
        let is_repeated = previous.replace(key) == Some(key);
        if key & 7 == 2 && (is_repeated || depth > 0 && has_repeated_field(field, depth - 1)) {
            return true;
        }
    }
    false
}

/// A `T` that is sent with the codec `C`: for types that you cannot derive [`Record`] on.
///
/// An operation on `Via<Serde, HashMap<K, V>>` sends and receives the maps themselves.
pub struct Via<C, T> {
    /// The value.
    pub value: T,
    codec: PhantomData<fn() -> C>,
}

impl<C, T> From<T> for Via<C, T> {
    fn from(value: T) -> Self {
        Self { value, codec: PhantomData }
    }
}

impl<C, T: Clone> Clone for Via<C, T> {
    fn clone(&self) -> Self {
        self.value.clone().into()
    }
}

impl<C: Codec<T> + 'static, T: 'static> Record for Via<C, T> {
    type Codec = Self;

    fn describe(shape: &mut Shape) {
        shape.name::<T>();
    }
}

impl<C: Codec<T>, T> Codec<Self> for Via<C, T> {
    type Item = C::Item;
    type View<'a> = C::View<'a>;
    const SIZE: Option<usize> = C::SIZE;
    const IN_PLACE: bool = C::IN_PLACE;

    #[inline]
    fn item(wrapped: &Self) -> &C::Item {
        C::item(&wrapped.value)
    }

    #[inline]
    fn size(item: &C::Item) -> Result<usize> {
        C::size(item)
    }

    #[inline]
    fn encode(item: &C::Item, out: &mut [u8]) -> Result<()> {
        C::encode(item, out)
    }

    #[inline]
    fn view(bytes: &[u8]) -> Result<C::View<'_>> {
        C::view(bytes)
    }

    #[inline]
    fn own(view: C::View<'_>) -> Self {
        C::own(view).into()
    }

    #[inline]
    fn bytes(item: &C::Item) -> Option<&[u8]> {
        C::bytes(item)
    }

    #[inline]
    fn in_place<'a>(bytes: &'a [u8]) -> Option<&'a [C::View<'a>]> {
        C::in_place(bytes)
    }

    #[inline]
    fn is_canonical() -> bool {
        C::is_canonical()
    }

    #[inline]
    fn canonicalize(bytes: &mut [u8]) -> Result<()> {
        C::canonicalize(bytes)
    }

    #[inline]
    fn has_none(bytes: &[u8]) -> bool {
        C::has_none(bytes)
    }
}
