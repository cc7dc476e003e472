//! The final name of an output: checking that it is free, and moving the output there.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind::NotFound};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::draft::hidden;
use crate::files::agree::{meet, share};
use crate::{Context, Error, Network, Result};

const PART: &str = "part-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    File,
    /// With this extension.
    Parts(&'static str),
}

#[derive(Clone)]
pub(super) struct Destination {
    /// As the program gave it, for errors.
    name: PathBuf,
    /// Absolute, and past any link, so that the link stays and its target is replaced.
    path: PathBuf,
    pub(super) shape: Shape,
    may_replace: bool,
}

/// A hidden folder beside the destination, where the output is put together.
pub(super) struct Stage {
    folder: PathBuf,
    /// Whether this rank removes it. After a failure all do, since each may have added to it last.
    pub(super) is_owned: bool,
}

impl Stage {
    pub(super) fn output(&self) -> PathBuf {
        self.folder.join("output")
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

impl Destination {
    /// Checks that the name is free, and that all ranks see the same folder.
    #[track_caller]
    pub(super) fn agree_on(net: &Network, name: &Path, shape: Shape, may_replace: bool) -> Result<Self> {
        let path = fs::canonicalize(name).or_else(|_| std::path::absolute(name));
        let mut destination = Self { name: name.to_owned(), path: PathBuf::new(), shape, may_replace };
        destination.path = destination.explain(path)?;
        if net.is_root() {
            destination.explain(destination.existing())?;
        }
        let mut trial = destination.stage(net)?;
        trial.is_owned = net.is_root();
        meet(net).map(|()| destination)
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Says that `result` was part of writing this output.
    pub(super) fn explain<T>(&self, result: Result<T, impl Into<Error>>) -> Result<T> {
        result.with_context(|| format!("cannot write {}", self.name.display()))
    }

    /// Every rank calls it.
    #[track_caller]
    pub(super) fn stage(&self, net: &Network) -> Result<Stage> {
        let made = self.explain(net.is_root().then(|| self.make_stage()).transpose())?;
        let name =
            made.iter().filter_map(|stage| stage.folder.file_name()).map(|name| name.as_bytes().to_vec());
        let folder = self.folder().join(OsStr::from_bytes(&share(net, name)?[0]));
        if !folder.is_dir() {
            let (rank, folder) = (net.rank(), self.folder().display());
            return self.explain(Err(Error::msg(format_args!(
                "{folder} is another folder on rank {rank} than on rank 0; write to a file system that all \
                 ranks share"
            ))));
        }
        Ok(made.unwrap_or_else(|| Stage { folder, is_owned: true }))
    }

    fn make_stage(&self) -> io::Result<Stage> {
        // On its own, the error would name the hidden folder.
        let folder = hidden(0o700).tempdir_in(self.folder()).map_err(|error| match error.kind() {
            NotFound => io::Error::other(format!("there is no folder {}", self.folder().display())),
            kind => kind.into(),
        })?;
        let stage = Stage { folder: folder.keep(), is_owned: true };
        if self.shape != Shape::File {
            fs::create_dir(stage.output())?;
        }
        Ok(stage)
    }

    /// What would be replaced, or an error if it must not be.
    fn existing(&self) -> Result<Option<fs::Metadata>> {
        let found = match fs::symlink_metadata(&self.path) {
            Err(error) if error.kind() == NotFound => return Ok(None),
            found => found?,
        };
        let refusal = match self.shape {
            Shape::File if !found.is_file() => "it exists, and is not a regular file".to_owned(),
            Shape::Parts(_) if !found.is_dir() => "it exists, and is not a folder".to_owned(),
            Shape::Parts(_) if fs::read_dir(&self.path)?.next().is_none() => return Ok(Some(found)),
            _ if !self.may_replace => "it already exists; remove it, or ask to overwrite it".to_owned(),
            Shape::Parts(_) if let Some(other) = self.other_than_parts()? => {
                format!("it holds {}, and only a folder of nothing but parts is replaced", other.display())
            }
            _ => return Ok(Some(found)),
        };
        Err(Error::msg(refusal))
    }

    fn other_than_parts(&self) -> io::Result<Option<PathBuf>> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            let name = entry.file_name();
            let number = name.to_str().and_then(|name| name.strip_prefix(PART)?.split('.').next());
            if number.is_none_or(|number| number.parse::<u32>().is_err()) || !entry.file_type()?.is_file() {
                return Ok(Some(name.into()));
            }
        }
        Ok(None)
    }

    /// Gives the staged output its final name.
    pub(super) fn publish(&self, mut stage: Stage) -> Result<()> {
        let (new, old) = (stage.output(), self.existing()?);
        if let Some(old) = &old {
            fs::set_permissions(&new, old.permissions())?;
        }
        match self.shape {
            Shape::File if !self.may_replace => {
                TempPath::try_from_path(new)?.persist_noclobber(&self.path).map_err(|failed| failed.error)?;
            }
            // A rename replaces only an empty folder.
            Shape::Parts(_) if self.may_replace && old.is_some() => {
                let aside = stage.folder.join("old");
                fs::rename(&self.path, &aside)?;
                fs::rename(new, &self.path)
                    .inspect_err(|_| stage.is_owned = fs::rename(aside, &self.path).is_ok())?;
            }
            _ => fs::rename(new, &self.path)?,
        }
        Ok(())
    }
}

/// The name of a part. All have as many digits, so that they sort in the order of their tasks.
pub(super) fn part_name(position: usize, parts: usize, extension: &str) -> String {
    let digits = (parts.ilog10() as usize + 1).max(5);
    format!("{PART}{position:0digits$}.{extension}")
}
