//! Text and bytes, sent from and received as slices.

use std::alloc::Layout;

use bytes::Bytes;

use super::{Codec, Excerpt, Record};
use crate::Result;
use crate::error::error;

macro_rules! slice_codec {
    ($codec:ident: $record:ty, $item:ty, view = $view:expr, own = $own:expr, capacity = $capacity:expr $(, $more:item)*) => {
        impl Record for $record {
            type Codec = $codec;
        }

        impl Codec<$record> for $codec {
            type Item = $item;
            type View<'a> = &'a $item;

            #[inline(always)]
            fn item(value: &$record) -> &$item {
                value
            }

            #[inline(always)]
            fn size(item: &$item) -> Result<usize> {
                Ok(item.len())
            }

            #[inline(always)]
            fn encode(item: &$item, out: &mut [u8]) -> Result<()> {
                super::copy::copy_short(out, item.as_ref());
                Ok(())
            }

            #[inline(always)]
            fn view(bytes: &[u8]) -> Result<&$item> {
                $view(bytes)
            }

            #[inline(always)]
            fn own(view: &$item) -> $record {
                $own(view)
            }

            #[inline(always)]
            fn bytes(item: &$item) -> Option<&[u8]> {
                Some(item.as_ref())
            }

            #[inline]
            fn heap(value: &$record) -> usize {
                super::allocation($capacity(value))
            }

            $($more)*
        }
    };
}

/// The codec of `String`: its UTF-8.
pub enum Text {}

/// The codec of `Bytes`: the bytes.
pub enum Blob {}

slice_codec!(Text: String, str, view = utf8, own = owned, capacity = String::capacity,
    #[inline(always)]
    fn refill(text: &mut String, excerpt: Excerpt<'_>) -> Result<()> {
        utf8(excerpt.bytes).map(|view| view.clone_into(text))
    }
);
slice_codec!(Blob: Bytes, [u8], view = Ok, own = Bytes::copy_from_slice, capacity = Bytes::len);

/// As `to_owned`, in a form that the compiler leaves out for a field that nothing reads.
#[inline(always)]
#[allow(unsafe_code, reason = "the safe ways have a branch for no text, and pass the pointer through memory")]
fn owned(view: &str) -> String {
    let layout = Layout::for_value(if view.is_empty() { " " } else { view });
    // SAFETY: the layout has a size and is that of a `String` of this capacity, and `view` is UTF-8 that fits.
    unsafe {
        let text = std::alloc::alloc(layout);
        if text.is_null() {
            std::alloc::handle_alloc_error(layout);
        }
        text.copy_from_nonoverlapping(view.as_ptr(), view.len());
        String::from_raw_parts(text, view.len(), layout.size())
    }
}

#[inline(always)]
#[allow(
    unsafe_code,
    reason = "for short text, the call that checks UTF-8 costs as much as the rest of a record"
)]
fn utf8(bytes: &[u8]) -> Result<&str> {
    if bytes.is_ascii() {
        // SAFETY: ASCII is UTF-8.
        return Ok(unsafe { str::from_utf8_unchecked(bytes) });
    }
    check_utf8(bytes)
}

#[inline(never)]
fn check_utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|cause| error!(Codec, "a record is not text: {cause}"))
}
