//! Unpacking a file, and making its text into UTF-8.

use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs::Encoding;

use super::transcode::Transcoded;
use crate::files::read::options::Options;
use crate::files::signatures::{Foreign, UTF_16_MARKS, agree, compression_of, starts_with_any};
use crate::files::{Compression, Content, bgzf};
use crate::{Error, ErrorKind, Result};

type Bytes = Box<dyn Read + Send>;

/// What is done to a file if its first bytes call for it.
#[derive(Clone, Copy, Default)]
pub(in crate::files::read) struct Decoding {
    unpacks: bool,
    /// What its name says that it is packed with.
    named: Option<Compression>,
    /// Whether archives and other formats are refused.
    is_lines: bool,
    pub(super) is_text: bool,
    encoding: Option<&'static Encoding>,
}

impl Decoding {
    pub(in crate::files::read) fn of(content: Content, path: &Path, options: &Options) -> Result<Self> {
        let known = |name: &String| {
            let unknown = || {
                format!("no encoding is called {name:?}; try \"windows-1252\", \"shift_jis\" or \"utf-16le\"")
            };
            Encoding::for_label_no_replacement(name.as_bytes())
                .ok_or_else(|| Error::new(ErrorKind::Usage, unknown()))
        };
        let encoding =
            options.encoding.as_ref().map(known).transpose()?.filter(|&it| it != encoding_rs::UTF_8);
        let (named, is_lines) = (Compression::of(path), content != Content::Binary);
        let decoding = Self {
            unpacks: is_lines || named.is_some(),
            named,
            is_lines,
            is_text: content == Content::Text,
            encoding,
        };
        Ok(if options.is_verbatim { Self::default() } else { decoding })
    }

    /// Whether a file that starts with `head` is not read as it is stored.
    pub(in crate::files::read) fn changes(self, head: &[u8]) -> bool {
        (self.unpacks && compression_of(head).is_some())
            || self.cut_off(head).is_some()
            || (self.is_text && starts_with_any(head, UTF_16_MARKS))
            || self.encoding.is_some()
    }

    pub(super) fn is_bgzf(self, head: &[u8]) -> bool {
        self.unpacks && bgzf::member_size(head).is_some()
    }

    /// Whether reading can start at any member of a file that starts with `head`.
    pub(super) fn can_share_members(self, head: &[u8]) -> bool {
        self.is_bgzf(head) && self.is_lines && self.encoding.is_none()
    }

    /// If `all` of a file is only the start of what its name promises.
    fn cut_off(self, all: &[u8]) -> Option<Compression> {
        self.named.filter(|named| named.marks().iter().any(|mark| all.len() < mark.len() && agree(all, mark)))
    }

    pub(in crate::files::read) fn apply(self, mut bytes: Bytes) -> io::Result<Bytes> {
        if self.unpacks {
            let head = peek(&mut bytes, &Compression::ALL.map(Compression::marks).concat())?;
            if let Some(compression) = compression_of(&head) {
                bytes = compression.unpack(bytes)?;
            } else if let Some(compression) = self.cut_off(&head) {
                return Err(compression.cut_off());
            }
        }
        if self.encoding.is_some()
            || (self.is_text && starts_with_any(&peek(&mut bytes, UTF_16_MARKS)?, UTF_16_MARKS))
        {
            bytes = Box::new(Transcoded::new(bytes, self.encoding.unwrap_or(encoding_rs::UTF_8)));
        }
        Ok(bytes)
    }

    /// Refuses what would be noise as lines. `head` has been unpacked.
    pub(super) fn check_start(self, path: &Path, head: &[u8]) -> Result<()> {
        let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        match (Foreign::of(extension, head), compression_of(head)) {
            _ if !self.is_lines => Ok(()),
            (Some(kind), _) => Err(Error::msg(format_args!("it is {}; {}", kind.name, kind.advice))),
            (_, Some(_)) => Err(Error::msg("it is packed twice; unpack it once")),
            (None, None) => Ok(()),
        }
    }
}

/// Looks at no more bytes than it must, so that a pipe's first short line is not held up.
fn peek(bytes: &mut Bytes, marks: &[&[u8]]) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    let is_undecided = |head: &[u8]| marks.iter().any(|mark| mark.len() > head.len() && agree(head, mark));
    while is_undecided(&head) && bytes.take(1).read_to_end(&mut head)? == 1 {}
    *bytes = Box::new(Cursor::new(head.clone()).chain(std::mem::replace(bytes, Box::new(io::empty()))));
    Ok(head)
}
