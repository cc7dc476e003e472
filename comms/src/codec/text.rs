//! Text and bytes, sent from and received as slices.

use bytes::Bytes;

use super::{Codec, Excerpt, Record};
use crate::Result;
use crate::error::error;

macro_rules! slice_codec {
    ($codec:ident: $record:ty, $item:ty, view = $view:expr, own = $own:expr $(, $more:item)*) => {
        impl Record for $record {
            type Codec = $codec;
        }

        impl Codec<$record> for $codec {
            type Item = $item;
            type View<'a> = &'a $item;

            #[inline]
            fn item(value: &$record) -> &$item {
                value
            }

            #[inline]
            fn size(item: &$item) -> Result<usize> {
                Ok(item.len())
            }

            #[inline]
            fn encode(item: &$item, out: &mut [u8]) -> Result<()> {
                out.copy_from_slice(item.as_ref());
                Ok(())
            }

            #[inline]
            fn view(bytes: &[u8]) -> Result<&$item> {
                $view(bytes)
            }

            #[inline]
            fn own(view: &$item) -> $record {
                $own(view)
            }

            #[inline]
            fn bytes(item: &$item) -> Option<&[u8]> {
                Some(item.as_ref())
            }

            $($more)*
        }
    };
}

/// The codec of `String`: its UTF-8.
pub enum Text {}

/// The codec of `Bytes`: the bytes.
pub enum Blob {}

slice_codec!(Text: String, str, view = utf8, own = str::to_owned,
    #[inline]
    fn refill(text: &mut String, excerpt: Excerpt<'_>) -> Result<()> {
        utf8(excerpt.bytes).map(|view| view.clone_into(text))
    }
);
slice_codec!(Blob: Bytes, [u8], view = Ok, own = Bytes::copy_from_slice);

#[inline]
fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|cause| error!(Codec, "a record is not text: {cause}"))
}
