//! One file of a source.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::FolderKey;
use super::stamp::{Stamp, Stored};
use crate::Record;

pub(super) const STDIN: &str = "-";

/// What rank 0 tells the others of a file.
#[derive(Clone, Record)]
pub(super) struct Listed {
    pub(super) path: PathBuf,
    /// How many components of the path the program gave.
    pub(super) named: usize,
    pub(super) size: Option<u64>,
    /// Its first bytes, if it is large enough for tasks to share.
    pub(super) head: Vec<u8>,
}

/// A file or a pipe that a [`Source`](super::Source) has listed. It displays as its name.
pub struct InputFile {
    pub(super) listed: Listed,
    /// The version that this rank found, once it has looked.
    pub(super) stamp: Cell<Option<Stamp>>,
}

impl InputFile {
    /// Its path, or `-` for stdin.
    pub fn path(&self) -> &Path {
        &self.listed.path
    }

    /// `None` for a pipe, which only rank 0 can read: a launcher gives the others no stdin.
    pub fn size(&self) -> Option<u64> {
        self.listed.size
    }

    /// The `key=value` folders that it lies in, from the outermost on.
    pub fn keys(&self) -> Vec<FolderKey> {
        FolderKey::of(self.path(), self.listed.named)
    }

    /// Opens a file, which is not a pipe.
    ///
    /// # Errors
    /// If it cannot be read, or has changed since it was listed.
    pub fn open(&self) -> io::Result<File> {
        self.stored()?.file.try_clone()
    }

    pub(super) fn is_stdin(&self) -> bool {
        self.path().as_os_str() == STDIN
    }

    pub(super) fn stored(&self) -> io::Result<Arc<Stored>> {
        let file = File::open(self.path())?;
        let found = file.metadata()?;
        let mut stamp = self.stamp.get().unwrap_or_else(|| Stamp::of(&found));
        stamp.size = self.size().unwrap_or(0);
        stamp.check(&found)?;
        self.stamp.set(Some(stamp));
        Ok(Stored::new(file, stamp))
    }

    pub(super) fn cannot_read(&self) -> String {
        format!("cannot read {self}")
    }
}

impl fmt::Display for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_stdin() { f.write_str("stdin") } else { self.path().display().fmt(f) }
    }
}
