//! The codec of `serde` types. Each value says what it is, and each field and variant has its name.
//!
//! The formats of other crates either lack that, which `flatten`, `untagged` and skipped fields
//! need, or write `Some(None)` as they write `None`.

mod decoder;
mod encoder;
mod key;
mod output;
mod token;

use std::cell::Cell;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::decoder::{Decoder, Matching};
use self::output::{Census, Size, unsteady};
use self::token::{Fault, Tag};
use super::foreign::failed;
use super::{Codec, field};
use crate::Result;

/// The codec of any `serde` type.
pub enum Serde {}

thread_local! {
    static USES_POSTCARD: Cell<bool> = const { Cell::new(false) };
}

impl Serde {
    /// Has this codec write and read `postcard` while `work` runs, as version 1 of the journal did.
    #[doc(hidden)]
    pub fn as_postcard<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
        USES_POSTCARD.set(true);
        let result = crate::catch_panic(work);
        USES_POSTCARD.set(false);
        result?
    }
}

impl<T: Serialize + DeserializeOwned> Codec<T> for Serde {
    by_value!(T);

    #[inline]
    fn size(item: &T) -> Result<usize> {
        let size = if USES_POSTCARD.get() {
            rarely(|| {
                postcard::serialize_with_flavor(item, postcard::ser_flavors::Size::default())
                    .map_err(Fault::new)
            })
        } else {
            encoder::write(item, Size(0)).map(|size| size.0)
        };
        size.map_err(|cause| failed::<T>("encode", cause))
    }

    #[inline]
    fn encode(item: &T, out: &mut [u8]) -> Result<()> {
        let encoded = if USES_POSTCARD.get() {
            rarely(|| postcard::to_slice(item, out).map(drop).map_err(Fault::new))
        } else {
            encoder::write(item, out).and_then(|rest| if rest.is_empty() { Ok(()) } else { Err(unsteady()) })
        };
        encoded.map_err(|cause| failed::<T>("encode", cause))
    }

    #[inline]
    fn view(bytes: &[u8]) -> Result<T> {
        if USES_POSTCARD.get() {
            return rarely(|| {
                let (value, rest) =
                    postcard::take_from_bytes(bytes).map_err(|cause| failed::<T>("decode", cause))?;
                field::end(rest).map(|()| value)
            });
        }
        decode(bytes).map_err(|cause| failed::<T>("decode", cause))
    }

    fn is_canonical() -> bool {
        false
    }

    fn canonicalize(bytes: &mut [u8]) -> Result<()> {
        key::canonicalize(bytes).map_err(|cause| failed::<T>("make a key of", cause))
    }

    fn has_none(bytes: &[u8]) -> bool {
        key::has_none(bytes, |place| is_skipped_none::<T>(bytes, place)).unwrap_or(false)
    }
}

/// Keeps `work` out of the code that runs for each record.
#[cold]
#[inline(never)]
fn rarely<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[inline]
fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T, Fault> {
    let mut decoder = Decoder::new(bytes, Matching::InOrder);
    match decoder.read() {
        Ok(value) if decoder.unknown_names == 0 && !decoder.has_guessed => Ok(value),
        read => check(read, decoder, bytes),
    }
}

/// Settles a reading that has failed, or may have given another value than was written.
#[inline(never)]
fn check<'a, T: Serialize + DeserializeOwned>(
    in_order: Result<T, Fault>,
    mut decoder: Decoder<'a>,
    bytes: &'a [u8],
) -> Result<T, Fault> {
    let by_name = in_order.or_else(|_| {
        decoder = Decoder::new(bytes, Matching::ByName);
        decoder.read()
    });
    if decoder.unknown_names > 0 {
        return resolve_names(by_name, decoder.may_have_lost_field, bytes);
    }
    match by_name {
        Ok(value) if decoder.has_guessed && !is_written_as(&value, bytes) => Err(Fault::new(
            "serde reads it back as another value. Look for an untagged enum in which an earlier variant \
             fits too, or a `skip_serializing_if` that skips something other than the default",
        )),
        by_name => by_name,
    }
}

/// The type writes a name that it does not read. Either it reads that field under another name, and
/// then the position finds it, or it has asked not to read it.
#[cold]
fn resolve_names<T: Serialize + DeserializeOwned>(
    by_name: Result<T, Fault>,
    may_have_lost_field: bool,
    bytes: &[u8],
) -> Result<T, Fault> {
    if by_name.as_ref().is_ok_and(|value| is_written_as(value, bytes)) {
        return by_name;
    }
    match Decoder::new(bytes, Matching::ByNameOrPosition).read() {
        Ok(value) if is_written_as(&value, bytes) => Ok(value),
        _ if may_have_lost_field && by_name.is_ok() => Err(Fault::new(
            "it writes a field that it does not read, and reads one that it does not write. Give each field \
             one name in both directions, or use `#[serde(skip)]`",
        )),
        _ => by_name,
    }
}

/// Whether the field that was skipped at `place` is `None`. Only the type knows: it is if the type
/// takes a `None` there, and skips that again.
fn is_skipped_none<T: Serialize + DeserializeOwned>(bytes: &[u8], place: usize) -> bool {
    let mut with_none = bytes.to_vec();
    with_none[place] = Tag::None as u8;
    let read = |bytes| {
        let mut decoder = Decoder::new(bytes, Matching::ByName);
        decoder.read::<T>().map(|value| (value, decoder.unknown_names))
    };
    read(&with_none).is_ok_and(|(value, unknown)| {
        // Under a name that the type does not read, the `None` has only been passed over.
        (unknown == 0 || read(bytes).is_ok_and(|(_, before)| before == unknown))
            && is_written_as(&value, bytes)
    })
}

fn is_written_as<T: Serialize>(value: &T, bytes: &[u8]) -> bool {
    let mut arrived = Census::default();
    arrived.add(bytes);
    encoder::write(value, Census::default()).is_ok_and(|tally| tally == arrived)
}
