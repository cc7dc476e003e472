//! Blocks in files that outlive the job, as a checkpoint needs them. They never change once written.

use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use xxhash_rust::xxh3::Xxh3;

use crate::{Context, Result};

/// How many bytes are written or checked at a time: few enough to stay in the cache.
const STEP: usize = 256 << 10;
/// How many files a rank keeps open. Others are opened for each read.
const MOST_OPEN: usize = 64;

thread_local! {
    static OPEN: Cell<usize> = const { Cell::new(0) };
}

/// A file that has extents.
pub struct ArchiveFile {
    path: PathBuf,
    handle: OnceCell<File>,
}

impl ArchiveFile {
    /// It is opened when it is first read.
    pub fn at(path: PathBuf) -> Rc<Self> {
        Rc::new(Self { path, handle: OnceCell::new() })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        if let Some(file) = self.handle.get() {
            return file.read_exact_at(into, offset);
        }
        let file = File::open(&self.path)?;
        file.read_exact_at(into, offset)?;
        if OPEN.get() < MOST_OPEN && self.handle.set(file).is_ok() {
            OPEN.set(OPEN.get() + 1);
        }
        Ok(())
    }
}

impl Drop for ArchiveFile {
    fn drop(&mut self) {
        OPEN.set(OPEN.get() - usize::from(self.handle.get().is_some()));
    }
}

/// Some bytes of an [`ArchiveFile`].
#[derive(Clone)]
pub struct Extent {
    /// The file.
    pub file: Rc<ArchiveFile>,
    /// Where they start.
    pub start: u64,
    /// How many they are.
    pub length: u64,
    /// Their XXH3.
    pub checksum: u64,
}

impl Extent {
    pub(super) fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let read = self.file.read_at(self.start + offset, into);
        read.with_context(|| format!("cannot read {}", self.file.path.display()))
    }

    fn each_piece(
        &self,
        buffer: &mut Vec<u8>,
        mut each: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        buffer.resize(STEP, 0);
        (0..self.length).step_by(STEP).try_for_each(|offset| {
            let piece = &mut buffer[..(self.length - offset).min(STEP as u64) as usize];
            self.file.read_at(self.start.saturating_add(offset), piece).and_then(|()| each(piece))
        })
    }

    /// Whether its bytes still have their checksum. It reads them through `buffer`.
    ///
    /// # Errors
    /// If the file cannot be read, or is too short.
    pub fn is_whole(&self, buffer: &mut Vec<u8>) -> io::Result<bool> {
        let mut hasher = Xxh3::new();
        self.each_piece(buffer, |piece| hasher.write_all(piece)).map(|()| hasher.digest() == self.checksum)
    }
}

/// A file that gets one extent after another. It is made when it gets its first bytes.
pub struct Archive {
    file: Rc<ArchiveFile>,
    out: Option<BufWriter<File>>,
    /// Of the extent in hand.
    hasher: Xxh3,
    start: u64,
    size: u64,
}

#[allow(clippy::missing_errors_doc, reason = "each fails if the file cannot be written")]
impl Archive {
    /// It replaces any file at `path`.
    pub fn new(path: PathBuf) -> Self {
        Self { file: ArchiveFile::at(path), out: None, hasher: Xxh3::new(), start: 0, size: 0 }
    }

    /// Adds bytes to the extent in hand.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.append(bytes);
        self.explain(written)
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let out = match &mut self.out {
            Some(out) => out,
            none => none.insert(BufWriter::with_capacity(STEP, File::create(&self.file.path)?)),
        };
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        out.write_all(bytes)
    }

    /// How many bytes the extent in hand has.
    pub fn in_hand(&self) -> u64 {
        self.size - self.start
    }

    /// Ends the extent in hand. It can be read once the archive is [finished](Self::finish).
    pub fn end_extent(&mut self) -> Extent {
        let (length, checksum) = (self.in_hand(), self.hasher.digest());
        self.hasher.reset();
        Extent {
            file: self.file.clone(),
            start: std::mem::replace(&mut self.start, self.size),
            length,
            checksum,
        }
    }

    /// Moves an extent here from another file. It keeps its checksum, so damage still shows.
    pub fn adopt(&mut self, extent: &mut Extent) -> Result<()> {
        let copied = extent.each_piece(&mut Vec::new(), |piece| self.append(piece));
        self.explain(copied).map(|()| *extent = Extent { checksum: extent.checksum, ..self.end_extent() })
    }

    /// Hands all bytes to the system, and gives the file and its size if it has any. It does not sync.
    pub fn finish(mut self) -> Result<Option<(Rc<ArchiveFile>, u64)>> {
        let Some(mut out) = self.out.take() else { return Ok(None) };
        self.explain(out.flush()).map(|()| Some((self.file, self.size)))
    }

    fn explain(&self, result: io::Result<()>) -> Result<()> {
        result.with_context(|| format!("cannot write {}", self.file.path.display()))
    }
}
