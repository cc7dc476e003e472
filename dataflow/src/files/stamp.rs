//! Telling that a file is still the one that was listed.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// One version of a file, as one rank sees it: hosts may each have a copy.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Stamp {
    pub(super) size: u64,
    inode: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub(super) fn of(file: &Metadata) -> Self {
        match file.len() {
            // Files such as those of /proc claim to be empty, and are new at every look.
            0 => Self::default(),
            size => Self { size, inode: file.ino(), modified: (file.mtime(), file.mtime_nsec()) },
        }
    }

    pub(super) fn check(self, file: &Metadata) -> io::Result<()> {
        let change = match Self::of(file) {
            now if now == self => return Ok(()),
            now if now.inode != self.inode && now.size.min(self.size) > 0 => "been replaced",
            now if now.size < self.size => "shrunk",
            now if now.size > self.size => "grown",
            _ => "been written to",
        };
        Err(io::Error::other(format!(
            "the file has {change} since the job listed it; run the job again, or on a copy that nothing \
             writes to"
        )))
    }
}

/// An open input. It stays whole if another file takes its name, but not if it is written to.
pub(super) struct Stored {
    pub(super) file: File,
    pub(super) stamp: Stamp,
    streamed: AtomicU64,
}

impl Stored {
    pub(super) fn new(file: File, stamp: Stamp) -> Arc<Self> {
        Arc::new(Self { file, stamp, streamed: AtomicU64::new(0) })
    }

    /// After a read, says that its bytes were the listed file's.
    pub(super) fn check(&self) -> io::Result<()> {
        self.stamp.check(&self.file.metadata()?)
    }

    /// Up to `size` bytes from `offset` on.
    pub(super) fn bytes_at(&self, offset: u64, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.stamp.size.saturating_sub(offset).min(size as u64) as usize];
        self.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    pub(super) fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        let read = self.file.read_exact_at(bytes, offset);
        self.check().and(read.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("the file is shorter than its size says"),
            _ => error,
        }))
    }

    /// Those of its bytes that are in `range`.
    pub(super) fn stream(self: &Arc<Self>, range: Range<u64>) -> impl Read + Send + use<> {
        Section(self.clone(), range)
    }

    /// How many bytes its streams have given.
    pub(super) fn streamed(&self) -> u64 {
        self.streamed.load(Ordering::Relaxed)
    }
}

struct Section(Arc<Stored>, Range<u64>);

impl Read for Section {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let Self(stored, range) = self;
        let wanted = range.end.saturating_sub(range.start).min(bytes.len() as u64) as usize;
        let size = stored.file.read_at(&mut bytes[..wanted], range.start)?;
        range.start += size as u64;
        stored.streamed.fetch_add(size as u64, Ordering::Relaxed);
        stored.check().map(|()| size)
    }
}
