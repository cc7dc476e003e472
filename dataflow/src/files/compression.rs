//! Packing and unpacking.

use std::io::{self, BufReader, Read};
use std::path::Path;

use super::bgzf;

/// How many packed bytes are read at a time.
const PACKED_BLOCK: usize = 64 << 10;

/// A way to pack a file. All but gzip are cargo features of the same name, which are on by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// `.gz`. It is written as BGZF, which any gzip reader takes, and which tasks can share.
    Gzip,
    /// `.zst`
    Zstd,
    /// `.bz2`
    Bzip2,
    /// `.xz`
    Xz,
}

impl Compression {
    pub(super) const ALL: [Self; 4] = [Self::Gzip, Self::Zstd, Self::Bzip2, Self::Xz];

    /// The one that the name of `path` ends with.
    pub fn of(path: impl AsRef<Path>) -> Option<Self> {
        let extension = path.as_ref().extension()?.to_str()?.to_ascii_lowercase();
        Self::ALL.into_iter().find(|compression| compression.extensions().contains(&&*extension))
    }

    pub(super) fn name(self) -> &'static str {
        ["gzip", "zstd", "bzip2", "xz"][self as usize]
    }

    /// The usual one first.
    pub(super) fn extensions(self) -> &'static [&'static str] {
        [&["gz", "gzip", "bgz", "bgzf"][..], &["zst", "zstd"], &["bz2"], &["xz"]][self as usize]
    }

    /// What its files start with. `?` is any byte.
    pub(super) fn marks(self) -> &'static [&'static [u8]] {
        match self {
            Self::Gzip => &[b"\x1f\x8b\x08"],
            Self::Zstd => &[b"\x28\xb5\x2f\xfd", b"P*M\x18"],
            Self::Bzip2 => &[b"BZh?1AY&SY", b"BZh?\x17rE8P\x90"],
            Self::Xz => &[b"\xfd7zXZ\0"],
        }
    }

    /// The content of any number of members, one after the other.
    pub(super) fn unpack(self, packed: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        let packed = BufReader::with_capacity(PACKED_BLOCK, packed);
        let content: Box<dyn Read + Send> = match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            #[cfg(feature = "zstd")]
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
            #[cfg(feature = "bzip2")]
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            #[cfg(feature = "xz")]
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(packed, true, 128 << 10)),
            #[allow(unreachable_patterns, reason = "it depends on the features")]
            _ => return Err(self.missing()),
        };
        Ok(Box::new(Unpacked(content, self)))
    }

    /// Adds `bytes` to `out` as whole members, which any others may follow.
    pub(super) fn pack(self, bytes: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Gzip => bgzf::pack(bytes, out),
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut encoder = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                encoder.compress(bytes).map(|packed| out.extend(packed))
            }
            #[cfg(feature = "bzip2")]
            Self::Bzip2 => {
                bzip2::bufread::BzEncoder::new(bytes, bzip2::Compression::best()).read_to_end(out).map(drop)
            }
            #[cfg(feature = "xz")]
            Self::Xz => {
                let mut options = lzma_rust2::XzOptions::with_preset(3);
                options.lzma_options.dict_size = bytes.len().clamp(4 << 10, 1 << 20) as u32;
                let mut encoder = lzma_rust2::XzWriter::new(out, options)?;
                io::Write::write_all(&mut encoder, bytes)?;
                encoder.finish().map(drop)
            }
            #[allow(unreachable_patterns, reason = "it depends on the features")]
            _ => Err(self.missing()),
        }
    }

    /// Adds what a file ends with.
    pub(super) fn end(self, is_empty: bool, out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Gzip => out.extend(bgzf::END),
            _ if is_empty => self.pack(&[], out)?,
            _ => {}
        }
        Ok(())
    }

    fn missing(self) -> io::Error {
        io::Error::other(format!("{0} needs rankflow's cargo feature `{0}`", self.name()))
    }

    pub(super) fn cut_off(self) -> io::Error {
        io::Error::other(format!("the {} data is cut off; copy or download it again", self.name()))
    }
}

/// Says in errors what was being unpacked.
struct Unpacked(Box<dyn Read + Send>, Compression);

impl Read for Unpacked {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => self.1.cut_off(),
            kind => io::Error::new(kind, format!("unpacking {}: {error}", self.1.name())),
        })
    }
}
