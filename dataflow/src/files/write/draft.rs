//! A file that is being written, and vanishes unless it is given a name.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempPath;

/// Makes temporary names that sources skip.
pub(super) fn hidden() -> tempfile::Builder<'static, 'static> {
    let mut names = tempfile::Builder::new();
    names.prefix(".rankflow-").rand_bytes(10);
    names
}

pub(super) struct Draft {
    pub(super) file: File,
    path: TempPath,
}

impl Draft {
    pub(super) fn in_folder(folder: &Path) -> io::Result<Self> {
        let (file, path) =
            hidden().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?.into_parts();
        Ok(Self { file, path })
    }

    pub(super) fn name(self, name: &Path) -> io::Result<File> {
        self.path.persist(name)?;
        Ok(self.file)
    }
}
