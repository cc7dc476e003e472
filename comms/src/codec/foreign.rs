//! Codecs that other crates provide, and a way to use any codec on another crate's type.

use std::any::type_name;
use std::fmt::Display;
use std::marker::PhantomData;

use super::{Codec, Record, Shape};
use crate::error::error;
use crate::{Error, Result};

pub(super) fn failed<T>(action: &str, cause: impl Display) -> Error {
    error!(Codec, "cannot {action} a {}: {cause}", type_name::<T>())
}

/// The codec of any `prost` message.
pub enum Prost {}

impl<T: prost::Message + Default> Codec<T> for Prost {
    type Item = T;
    type View<'a> = T;

    fn item(value: &T) -> &T {
        value
    }

    fn size(item: &T) -> Result<usize> {
        Ok(item.encoded_len())
    }

    fn encode(item: &T, mut out: &mut [u8]) -> Result<()> {
        item.encode(&mut out).map_err(|cause| failed::<T>("encode", cause))
    }

    fn view(bytes: &[u8]) -> Result<T> {
        T::decode(bytes).map_err(|cause| failed::<T>("decode", cause))
    }

    fn own(view: Self::View<'_>) -> T {
        view
    }

    fn is_canonical() -> bool {
        false
    }

    /// Without the schema a map cannot be told from a list, and so cannot be sorted.
    fn canonicalize(bytes: &mut [u8]) -> Result<()> {
        if <Self as Codec<T>>::view(bytes)?.encode_to_vec() == bytes {
            return Ok(());
        }
        Err(failed::<T>("make a key of", "the order of its `HashMap` varies; have prost use a `BTreeMap`"))
    }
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
