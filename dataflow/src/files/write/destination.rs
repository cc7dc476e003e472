//! The final name of an output: checking that it is free, and moving the output there.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind::NotFound};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::files::agree::share;
use crate::{Context, Error, Network, Result, barrier};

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

/// A hidden folder beside the destination, where the output is put together. It is removed when
/// rank 0 drops it.
pub(super) struct Stage {
    /// The output, inside that folder.
    pub(super) output: PathBuf,
    folder: Option<TempDir>,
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
        let _trial = destination.stage(net)?;
        barrier(net).map(|()| destination)
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Says that `result` was part of writing this output.
    pub(super) fn explain<T>(&self, result: Result<T, impl Into<Error>>) -> Result<T> {
        result.context(|| format!("cannot write {}", self.name.display()))
    }

    /// Every rank calls it.
    #[track_caller]
    pub(super) fn stage(&self, net: &Network) -> Result<Stage> {
        let folder = self.explain(net.is_root().then(|| self.make_stage()).transpose())?;
        let name = folder.iter().filter_map(|folder| folder.path().file_name()).flat_map(OsStr::as_bytes);
        let path = self.folder().join(OsStr::from_bytes(&share(net, name.copied().collect())?));
        if !path.is_dir() {
            let (rank, folder) = (net.rank(), self.folder().display());
            return self.explain(Err(Error::msg(format_args!(
                "{folder} is another folder on rank {rank} than on rank 0; write to a file system that all \
                 ranks share"
            ))));
        }
        Ok(Stage { output: path.join("output"), folder })
    }

    fn make_stage(&self) -> io::Result<TempDir> {
        // On its own, the error would name the hidden folder.
        let folder =
            super::draft::hidden().tempdir_in(self.folder()).map_err(|error| match error.kind() {
                NotFound => io::Error::other(format!("there is no folder {}", self.folder().display())),
                kind => kind.into(),
            })?;
        let output = folder.path().join("output");
        if self.shape != Shape::File {
            fs::create_dir(output)?;
        }
        Ok(folder)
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

    /// On rank 0, gives the staged output its final name.
    pub(super) fn publish(&self, stage: Stage) -> Result<()> {
        let Some(folder) = &stage.folder else { return Ok(()) };
        let Some(old) = self.existing()? else { return Ok(fs::rename(&stage.output, &self.path)?) };
        fs::set_permissions(&stage.output, old.permissions())?;
        if self.shape == Shape::File || !self.may_replace {
            return Ok(fs::rename(&stage.output, &self.path)?);
        }
        let aside = folder.path().join("old");
        fs::rename(&self.path, &aside)?;
        Ok(fs::rename(&stage.output, &self.path)
            .or_else(|error| fs::rename(&aside, &self.path).and(Err(error)))?)
    }
}

/// The name of a part. All have as many digits, so that they sort in the order of their tasks.
pub(super) fn part_name(position: usize, parts: usize, extension: &str) -> String {
    let digits = (parts.ilog10() as usize + 1).max(5);
    format!("{PART}{position:0digits$}.{extension}")
}
