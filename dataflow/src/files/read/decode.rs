//! Unpacking gzip, and making UTF-16 into UTF-8.

use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use crate::files::Content;

const GZIP: &[&[u8]] = &[b"\x1f\x8b\x08"];
const UTF_16: &[&[u8]] = &[b"\xff\xfe", b"\xfe\xff"];
pub(super) const UTF_8_MARK: &[u8] = b"\xef\xbb\xbf";

/// What is done to a file if its first bytes call for it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Decoding {
    gzip: bool,
    pub(super) text: bool,
}

impl Decoding {
    pub(super) const NONE: Self = Self { gzip: false, text: false };

    pub(super) fn of(content: Content, path: &Path) -> Self {
        let is_named_gzip = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
        Self { gzip: content != Content::Binary || is_named_gzip, text: content == Content::Text }
    }

    /// Whether a file that starts with `head` can only be decoded from its start.
    pub(super) fn changes(self, head: &[u8]) -> bool {
        let is = |marks: &[&[u8]]| marks.iter().any(|mark| head.starts_with(mark));
        (self.gzip && is(GZIP)) || (self.text && is(UTF_16))
    }

    pub(super) fn apply(self, mut bytes: Box<dyn Read>) -> io::Result<Box<dyn Read>> {
        if self.gzip && starts_with(&mut bytes, GZIP)? {
            bytes = Box::new(MultiGzDecoder::new(bytes));
        }
        if self.text && starts_with(&mut bytes, UTF_16)? {
            bytes = Box::new(DecodeReaderBytes::new(bytes));
        }
        Ok(bytes)
    }
}

/// Whether text that starts with `head` is more likely UTF-16 with no mark, or not text at all.
pub(super) fn starts_with_zero(head: &[u8]) -> bool {
    matches!(head, [0, ..] | [_, 0, ..])
}

/// What a source would take a plain file for that starts with `head`, if not for what it is.
pub(in crate::files) fn misreading(content: Content, head: &[u8]) -> Option<&'static str> {
    match content {
        Content::Lines if GZIP.iter().any(|mark| head.starts_with(mark)) => Some("gzip"),
        Content::Text if head.starts_with(UTF_8_MARK) => Some("having a byte-order mark"),
        Content::Text if starts_with_zero(head) => Some("binary"),
        _ => None,
    }
}

/// Looks at no more bytes than it must, so that a pipe's first short line is not held up.
fn starts_with(bytes: &mut Box<dyn Read>, marks: &[&[u8]]) -> io::Result<bool> {
    let mut head = Vec::new();
    let is_undecided =
        |head: &[u8]| marks.iter().any(|mark| mark.len() > head.len() && mark.starts_with(head));
    while is_undecided(&head) && bytes.take(1).read_to_end(&mut head)? == 1 {}
    let found = marks.contains(&head.as_slice());
    *bytes = Box::new(Cursor::new(head).chain(std::mem::replace(bytes, Box::new(io::empty()))));
    Ok(found)
}
