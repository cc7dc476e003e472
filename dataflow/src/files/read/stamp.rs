//! Telling that a file is still the one that was listed.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// One version of a file, as one rank sees it: hosts may each have a copy.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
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
    stamp: Stamp,
}

impl Stored {
    pub(super) fn open(path: &Path, stamp: Stamp) -> io::Result<Self> {
        let stored = Self { file: File::open(path)?, stamp };
        stored.check().map(|()| stored)
    }

    /// After a read, says that its bytes were the listed file's.
    pub(super) fn check(&self) -> io::Result<()> {
        self.stamp.check(&self.file.metadata()?)
    }
}
