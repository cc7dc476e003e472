//! A file that is being written, and vanishes unless it is given a name.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, linkat};
use tempfile::TempPath;

/// As for any new file: the umask narrows it.
const MODE: u32 = 0o666;

/// What temporary names start with, so that sources skip them.
pub(crate) const HIDDEN: &str = ".rankflow-";

pub(super) fn hidden(mode: u32) -> tempfile::Builder<'static, 'static> {
    let mut names = tempfile::Builder::new();
    names.prefix(HIDDEN).rand_bytes(10).permissions(Permissions::from_mode(mode));
    names
}

pub(super) struct Draft {
    pub(super) file: File,
    /// Only where the file system has no nameless files, which vanish even if the rank is killed.
    path: Option<TempPath>,
}

impl Draft {
    /// A file that has its name already, and keeps it.
    pub(super) fn of(file: File) -> Self {
        Self { file, path: None }
    }

    pub(super) fn in_folder(folder: &Path) -> io::Result<Self> {
        match nameless_in(folder).filter(|file| link_to(file).exists()) {
            Some(file) => Ok(Self { file, path: None }),
            None => Self::hidden_in(folder),
        }
    }

    fn hidden_in(folder: &Path) -> io::Result<Self> {
        let (file, path) = hidden(MODE).tempfile_in(folder)?.into_parts();
        Ok(Self { file, path: Some(path) })
    }

    /// Drops it, and says whether all its writes succeeded.
    pub(super) fn discard(self) -> io::Result<()> {
        crate::disk::close(self.file)
    }

    /// Like [`name`](Self::name), but it replaces nothing.
    pub(super) fn name_if_free(mut self, name: &Path) -> io::Result<File> {
        let Some(path) = self.path.take() else { return self.name(name) };
        path.persist_noclobber(name)?;
        Ok(self.file)
    }

    pub(super) fn name(self, name: &Path) -> io::Result<File> {
        match self.path {
            Some(path) => path.persist(name)?,
            None => linkat(CWD, link_to(&self.file), CWD, name, AtFlags::SYMLINK_FOLLOW)?,
        }
        Ok(self.file)
    }
}

fn link_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

#[cfg(target_os = "linux")]
fn nameless_in(folder: &Path) -> Option<File> {
    use rustix::fs::{OFlags, open};
    open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, MODE.into()).ok().map(File::from)
}

#[cfg(not(target_os = "linux"))]
fn nameless_in(_folder: &Path) -> Option<File> {
    None
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    #[test]
    fn a_hidden_draft_is_removed_unless_it_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let [mut kept, dropped] = [(); 2].map(|()| Draft::hidden_in(folder.path()).unwrap());
        kept.file.write_all(b"kept").unwrap();
        kept.name(&folder.path().join("name")).unwrap();
        drop(dropped);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        assert_eq!(fs::read(folder.path().join("name")).unwrap(), b"kept");
    }
}
