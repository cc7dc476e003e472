//! Codecs that other crates provide, and a way to use any codec on another crate's type.

use std::any::type_name;
use std::fmt::Display;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Codec, Record, field};
use crate::error::error;
use crate::{Error, Result};

fn failed<T>(action: &str, cause: impl Display) -> Error {
    error!(Codec, "cannot {action} a {}: {cause}", type_name::<T>())
}

/// The codec of any `serde` type, in the `postcard` format.
pub enum Serde {}

impl<T: Serialize + DeserializeOwned> Codec<T> for Serde {
    type Item = T;
    type View<'a> = T;

    fn item(value: &T) -> &T {
        value
    }

    fn size(item: &T) -> Result<usize> {
        postcard::serialize_with_flavor(item, postcard::ser_flavors::Size::default())
            .map_err(|cause| failed::<T>("encode", cause))
    }

    fn encode(item: &T, out: &mut [u8]) -> Result<()> {
        postcard::to_slice(item, out).map(drop).map_err(|cause| failed::<T>("encode", cause))
    }

    fn view(bytes: &[u8]) -> Result<T> {
        let (value, rest) = postcard::take_from_bytes(bytes).map_err(|cause| failed::<T>("decode", cause))?;
        field::end(rest).map(|()| value)
    }

    fn own(view: Self::View<'_>) -> T {
        view
    }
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
}
