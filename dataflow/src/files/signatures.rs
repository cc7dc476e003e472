//! Telling what a file is by its first bytes or by its name, so that none is taken for text.

use super::{Compression, Content};

pub(super) const UTF_8_MARK: &[u8] = b"\xef\xbb\xbf";
pub(super) const UTF_16_MARKS: &[&[u8]] = &[b"\xff\xfe", b"\xfe\xff"];

/// A kind of file that holds neither lines nor text.
pub(super) struct Foreign {
    pub(super) name: &'static str,
    pub(super) extensions: &'static [&'static str],
    /// What it starts with. Without any, only its name tells.
    marks: &'static [&'static [u8]],
    pub(super) advice: &'static str,
}

const EXTRACT: &str = "extract it, and read the files in it";
const REPACK: &str = "unpack it, or pack it with gzip, zstd, bzip2 or xz";
const EXPORT: &str = "export it as CSV or Parquet";

macro_rules! foreign {
    ($($name:literal $extensions:tt $marks:tt $advice:expr;)*) => {
        &[$(Foreign { name: $name, extensions: &$extensions, marks: &$marks, advice: $advice }),*]
    };
}

const FOREIGN: &[Foreign] = foreign! {
    "Parquet" ["parquet", "parq", "pq"] [b"PAR1\x15"] if cfg!(feature = "parquet") { "read it with `Parquet`" } else { "read it with `Parquet`, which needs rankflow's cargo feature `parquet`" };
    "Arrow IPC" ["arrow", "arrows", "feather", "ipc"] [b"ARROW1\0\0", b"\xff\xff\xff\xff??\0\0\x10\0\0\0"]
        if cfg!(feature = "arrow") { "read it with `ArrowIpc`" } else { "read it with `ArrowIpc`, which needs rankflow's cargo feature `arrow`" };
    "a zip archive or a workbook" ["zip", "xlsx", "ods"] [b"PK\x03\x04", b"PK\x05\x06"] "extract it, or save the workbook as CSV";
    "an Excel 97 workbook" [] [b"\xd0\xcf\x11\xe0"] EXPORT;
    "a tar archive" ["tar", "tgz", "tbz2", "txz"] [&TAR] EXTRACT;
    "a 7z archive" ["7z"] [b"7z\xbc\xaf\x27\x1c"] EXTRACT;
    "a RAR archive" ["rar"] [b"Rar!\x1a\x07"] EXTRACT;
    "packed with LZ4" ["lz4"] [b"\x04\x22\x4d\x18", b"\x02\x21\x4c\x18"] REPACK;
    "packed with lzip" ["lz"] [b"LZIP\x01"] REPACK;
    "packed with lzop" ["lzo"] [b"\x89LZO\0"] REPACK;
    "packed with compress" [] [b"\x1f\x9d\x90"] REPACK;
    "packed with LZMA" ["lzma"] [b"\x5d\0\0"] REPACK;
    "packed with Snappy" ["snappy", "sz"] [] REPACK;
    "packed with Brotli" ["br"] [] REPACK;
    "packed with deflate" ["deflate", "zz"] [] REPACK;
    "Avro" ["avro"] [b"Obj\x01"] EXPORT;
    "ORC" ["orc"] [] EXPORT;
    "HDF5" ["h5", "hdf5"] [b"\x89HDF\r\n"] EXPORT;
    "an SQLite database" ["sqlite"] [b"SQLite format 3\0"] EXPORT;
};

const TAR: [u8; 262] = {
    let mut mark = [b'?'; 262];
    (mark[99], mark[257], mark[258], mark[259], mark[260], mark[261]) = (0, b'u', b's', b't', b'a', b'r');
    mark
};

impl Foreign {
    pub(super) fn named(extension: &str) -> Option<&'static Self> {
        FOREIGN.iter().find(|kind| kind.extensions.iter().any(|own| own.eq_ignore_ascii_case(extension)))
    }

    /// The kind of a file with this `extension`, whose bytes start with `head`.
    pub(super) fn of(extension: &str, head: &[u8]) -> Option<&'static Self> {
        let is_text = || head.utf8_chunks().next().is_none_or(|chunk| head.len() - chunk.valid().len() < 4);
        (FOREIGN.iter().find(|kind| starts_with_any(head, kind.marks))).or_else(|| {
            Self::named(extension).filter(|kind| kind.marks.is_empty() && (head.contains(&0) || !is_text()))
        })
    }
}

/// Whether `head` and `mark` are alike as far as both go. In a mark, `?` is any byte.
pub(super) fn agree(head: &[u8], mark: &[u8]) -> bool {
    head.iter().zip(mark).all(|(byte, wanted)| byte == wanted || *wanted == b'?')
}

pub(super) fn starts_with_any(head: &[u8], marks: &[&[u8]]) -> bool {
    marks.iter().any(|mark| head.len() >= mark.len() && agree(head, mark))
}

pub(super) fn compression_of(head: &[u8]) -> Option<Compression> {
    Compression::ALL.into_iter().find(|compression| starts_with_any(head, compression.marks()))
}

/// Whether text that starts with `head` is more likely UTF-16 with no mark, or not text at all.
pub(super) fn starts_with_zero(head: &[u8]) -> bool {
    matches!(head, [0, ..] | [_, 0, ..])
}

/// What a source would take a plain file for that starts with `head`, if not for what it is.
pub(super) fn misreading(content: Content, head: &[u8]) -> Option<&'static str> {
    match content {
        Content::Binary => None,
        Content::Text if head.starts_with(UTF_8_MARK) => Some("having a byte-order mark"),
        Content::Text if starts_with_zero(head) => Some("binary"),
        _ => compression_of(head).map(Compression::name).or(Foreign::of("", head).map(|kind| kind.name)),
    }
}
