//! The hidden folder in which an output is put together.

use std::fs;
use std::path::PathBuf;

pub(super) struct Stage {
    pub(super) folder: PathBuf,
    /// Whether this rank removes it. After a failure all do, since each may have added to it last.
    pub(super) is_owned: bool,
}

impl Stage {
    pub(super) fn output(&self) -> PathBuf {
        self.folder.join("output")
    }

    /// The draft of the task at `position`, if it is not the start of a file.
    pub(super) fn draft(&self, position: usize) -> PathBuf {
        self.folder.join(format!("draft-{position:05}"))
    }

    /// Where the old parts go.
    pub(super) fn aside(&self) -> PathBuf {
        self.folder.join("old")
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if self.is_owned {
            // Another rank may have been quicker.
            drop(fs::remove_dir_all(&self.folder));
        }
    }
}
