//! How records become bytes, and back.
//!
//! A [`Record`] type names its [`Codec`]. The codec gives it two borrowed forms: the [`Item`] that
//! `send` takes, and the [`View`] that a receiver's [`Batch`] holds.
//!
//! | record | item | view |
//! |---|---|---|
//! | numbers, arrays, `#[record(plain)]` structs | the value | the value, in place |
//! | `String` | `str` | `&str` |
//! | `Bytes` | `[u8]` | `&[u8]` |
//! | `Vec<T>` | `[T]` | a `Batch<T>`, which is a slice of views |
//! | tuples, `Option<T>`, `Result<A, B>` | the value | the same shape, of views |
//! | `#[record(view)]` types | the value | its twin, of views |
//! | other derived types, the rest of `std`, `serde` and `prost` types | the value | the value |

/// The part of a [`Codec`] whose item and view are the value itself.
macro_rules! by_value {
    ($type:ty) => {
        type Item = $type;
        type View<'a> = $type;

        #[inline]
        fn item(value: &$type) -> &$type {
            value
        }

        #[inline]
        fn own(view: Self::View<'_>) -> $type {
            view
        }
    };
}

#[cfg(feature = "arrow")]
mod arrow;
mod batch;
mod collections;
mod converted;
mod copy;
#[doc(hidden)]
pub mod derived;
mod either;
mod encoded;
pub mod field;
mod foreign;
mod list;
mod message;
mod pair;
mod plain;
mod pointers;
mod shape;
mod sort_key;
mod tagged;
mod text;
mod tuple;

#[cfg(feature = "arrow")]
pub use arrow::ArrowStream;
pub use batch::{Batch, BatchIter};
pub use collections::Collection;
pub use converted::Converted;
pub(crate) use copy::copy;
pub use either::Either;
pub use encoded::{Encoded, Raw};
pub use foreign::{Prost, Via};
pub use list::List;
pub use message::{Message, to_vec};
pub use pair::{Keyed, key_hash, split_key};
pub use plain::{Checked, Plain};
pub use pointers::{Like, Pointer};
pub use rankflow_derive::Record;
pub use shape::{Shape, without_modules};
pub use sort_key::{ByOrd, KeyBytes, SortKey};
pub use tagged::Serde;
pub use text::{Blob, Text};
pub use tuple::{Optional, Present, Tuple};

use crate::Result;

/// A type that can be sent. `#[derive(Record)]` implements it for yours.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a record, so it cannot be sent or kept",
    note = "a record owns its data: use `String` for `&str`, and `Vec<T>` for `&[T]` or an array of more than numbers",
    note = "for a type of yours, add `#[derive(Record)]`",
    note = "for a field of such a type, add `#[record(serde)]` to the struct",
    note = "for another crate's type, send `Via<Serde, _>`"
)]
pub trait Record: Sized + 'static {
    /// How it is encoded.
    type Codec: Codec<Self>;

    /// [`Codec::is_canonical`], unless the type knows more than its codec.
    #[inline]
    fn is_canonical() -> bool {
        <Self::Codec as Codec<Self>>::is_canonical()
    }

    /// [`Codec::canonicalize`], unless the type knows more than its codec.
    ///
    /// # Errors
    /// If `bytes` are not an encoding.
    #[inline]
    fn canonicalize(bytes: &mut [u8]) -> Result<()> {
        <Self::Codec as Codec<Self>>::canonicalize(bytes)
    }

    /// Adds the type to `shape`: its name, and what it is made of if that is known.
    fn describe(shape: &mut Shape) {
        shape.name::<Self>();
    }
}

/// One way to encode values of `T`.
pub trait Codec<T> {
    /// The borrowed form that is sent.
    type Item: ?Sized;
    /// The form that is received, which may borrow from the buffer.
    type View<'a>;

    /// The size of every encoding, if all have the same. Such records carry no length.
    const SIZE: Option<usize> = None;
    /// Whether a value in memory is its own encoding, so that [`in_place`](Self::in_place) and
    /// [`slice_bytes`](Self::slice_bytes) can succeed.
    const IN_PLACE: bool = false;

    /// For a list whose elements have one size, that size. Its encoding can then be cut between
    /// any two, and [refilled](Self::refill) part by part.
    const ELEMENT: Option<usize> = None;

    /// Borrows a value for sending.
    fn item(value: &T) -> &Self::Item;

    /// The size of the item's encoding.
    ///
    /// # Errors
    /// If the item cannot be encoded.
    fn size(item: &Self::Item) -> Result<usize>;

    /// Fills `out`, which is as long as [`size`](Self::size) said.
    ///
    /// # Errors
    /// If the item cannot be encoded.
    fn encode(item: &Self::Item, out: &mut [u8]) -> Result<()>;

    /// Decodes the whole of `bytes`, which may be damaged.
    ///
    /// # Errors
    /// If they are not an encoding.
    fn view(bytes: &[u8]) -> Result<Self::View<'_>>;

    /// Makes a view into a value.
    fn own(view: Self::View<'_>) -> T;

    /// Decodes into a value, whose memory it uses again if it can.
    ///
    /// # Errors
    /// If the bytes are not an encoding.
    #[inline]
    fn refill(value: &mut T, excerpt: Excerpt<'_>) -> Result<()> {
        Self::view(excerpt.bytes).map(|view| *value = Self::own(view))
    }

    /// Decodes over another view, whose memory it uses again if it can.
    ///
    /// # Errors
    /// As [`view`](Self::view).
    #[inline]
    fn view_into<'a>(view: &mut Self::View<'a>, bytes: &'a [u8]) -> Result<()> {
        Self::view(bytes).map(|new| *view = new)
    }

    /// The item's encoding, if it already lies in memory. That saves a copy of large records.
    fn bytes(_item: &Self::Item) -> Option<&[u8]> {
        None
    }

    /// The encodings of `values` end to end, if they already lie in memory.
    fn slice_bytes(_values: &[T]) -> Option<&[u8]> {
        None
    }

    /// The same bytes, if any may be written over them.
    fn slice_bytes_mut(_values: &mut [T]) -> Option<&mut [u8]> {
        None
    }

    /// Adds the records of `bytes` to `values`, if a copy of the bytes does that.
    fn append_copies(_bytes: &[u8], _values: &mut Vec<T>) -> bool {
        false
    }

    /// Encodings end to end as views, if that takes no decoding.
    fn in_place<'a>(_bytes: &'a [u8]) -> Option<&'a [Self::View<'a>]> {
        None
    }

    /// Whether equal values always have equal encodings. If not, a key is
    /// [canonicalized](Self::canonicalize) before it is hashed or compared.
    #[inline]
    fn is_canonical() -> bool {
        true
    }

    /// Rewrites an encoding as the one that stands for all equal values.
    ///
    /// # Errors
    /// If `bytes` are not an encoding.
    #[inline]
    fn canonicalize(_bytes: &mut [u8]) -> Result<()> {
        Ok(())
    }

    /// About how much memory a value points to. Unless the codec knows better, its encoding tells.
    fn heap(value: &T) -> usize {
        allocation(2 * Self::size(Self::item(value)).unwrap_or(0))
    }

    /// Whether an encoded value is `None`, or has a field that is. Such a key matches nothing in a
    /// join.
    #[inline]
    fn has_none(_bytes: &[u8]) -> bool {
        false
    }
}

/// An encoding, or some whole [elements](Codec::ELEMENT) of one.
#[derive(Clone, Copy)]
pub struct Excerpt<'a> {
    /// Its bytes.
    pub bytes: &'a [u8],
    /// How many bytes of the encoding came before them.
    pub offset: usize,
    /// At least how many follow. It is 0 only at the end.
    pub more: usize,
}

/// The borrowed form in which a `T` is sent: `str` for `String`, `[u8]` for `Vec<u8>`.
pub type Item<T> = <<T as Record>::Codec as Codec<T>>::Item;

/// The form in which a `T` is received: `&str` for `String`, itself for a number.
pub type View<'a, T> = <<T as Record>::Codec as Codec<T>>::View<'a>;

/// Borrows a record for sending.
#[inline]
pub fn item<T: Record>(value: &T) -> &Item<T> {
    T::Codec::item(value)
}

/// Makes a view into a record.
#[inline(always)]
pub fn own<T: Record>(view: View<'_, T>) -> T {
    T::Codec::own(view)
}

/// About how much memory a record points to, beside its own size.
#[inline(always)]
pub fn heap<T: Record>(value: &T) -> usize {
    if std::mem::needs_drop::<T>() { T::Codec::heap(value) } else { 0 }
}

/// What an allocator takes for so many bytes.
#[inline]
fn allocation(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { (bytes + 8).next_multiple_of(16).max(32) }
}

/// The size of every encoding of `T`, if all have the same.
pub const fn size_of_record<T: Record>() -> Option<usize> {
    T::Codec::SIZE
}

/// The encoding of one record.
///
/// # Errors
/// If the codec fails.
pub fn encode<T: Record>(item: &Item<T>) -> Result<Vec<u8>> {
    to_vec::<T>(&item)
}

/// The record that [`encode`] made these bytes of.
///
/// # Errors
/// If they are not an encoding of `T`.
#[inline]
pub fn decode<T: Record>(bytes: &[u8]) -> Result<T> {
    T::Codec::view(bytes).map(own)
}

/// Like [`decode`], into a record whose memory it uses again if it can.
///
/// # Errors
/// As [`decode`].
#[inline]
pub fn refill<T: Record>(value: &mut T, bytes: &[u8]) -> Result<()> {
    T::Codec::refill(value, Excerpt { bytes, offset: 0, more: 0 })
}
