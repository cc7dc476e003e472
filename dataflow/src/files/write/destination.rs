//! The final name of an output: checking that it is free, and moving the output there.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind::NotFound};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::draft::hidden;
use super::kept::{Keeping, Progress};
use super::naming::{Arrangement, Naming, is_part};
use super::rolling::{self, Earlier};
use super::stage::Stage;
use super::{Sink, in_place};
use crate::disk::sync_folder;
use crate::files::agree::share;
use crate::files::{OutputFormat, Section, names_in};
use crate::{Context, Error, Network, Result};

#[derive(Clone)]
pub(super) struct Destination {
    /// As the program gave it, for errors.
    name: PathBuf,
    /// Absolute, and past any link, so that the link stays and its target is replaced.
    path: PathBuf,
    pub(super) shape: Arrangement,
    may_replace: bool,
    /// Whether the folder of parts stays, and the parts are moved into it.
    is_filled_in_place: bool,
    /// The number of a rolling sink's first files.
    pub(super) first_number: u64,
    pub(super) naming: Naming,
    pub(super) keeping: Option<Keeping>,
    pub(super) check_start: fn(&[u8]) -> Result<()>,
    pub(super) joint: &'static [u8],
    pub(super) footer: fn(&[Section]) -> Result<Vec<u8>>,
}

impl Destination {
    /// Checks that the name is free, and that all ranks see the same folder.
    #[track_caller]
    pub(super) fn agree_on<F: OutputFormat>(
        net: &Network,
        sink: &Sink<F>,
        keeping: Option<Keeping>,
    ) -> Result<Self> {
        let is_new = keeping.as_ref().is_none_or(|keeping| keeping.progress == Progress::Nowhere);
        let Sink { path: name, shape, may_replace, may_append, packing, .. } = sink;
        let name = if *shape == Arrangement::Stdout { Path::new("stdout") } else { name };
        let naming = Naming::of(name, F::EXTENSION, *packing)
            .map_err(Error::msg)
            .with_context(|| cannot_write(name))?;
        let path = fs::canonicalize(name).or_else(|_| std::path::absolute(name));
        let mut destination = Self {
            name: name.to_owned(),
            path: PathBuf::new(),
            shape: *shape,
            may_replace: *may_replace,
            is_filled_in_place: false,
            first_number: 0,
            naming,
            keeping,
            check_start: F::check_start,
            joint: F::JOINT,
            footer: F::file_footer,
        };
        if *shape == Arrangement::Stdout {
            let Some(keeping) = &destination.keeping else {
                return Ok(Self { path: net.budget().spill_folder().join(name), ..destination });
            };
            return Self { path: keeping.folder.join(name), ..destination }.with_kept_stage(net, is_new);
        } else if name.as_os_str() == "-" {
            return destination
                .explain(Err(Error::msg("stdout cannot hold a folder; write `./-` for one named `-`")));
        }
        destination.path = destination.explain(path)?;
        if *shape == Arrangement::Rolling {
            let earlier = match (may_append, may_replace) {
                (true, _) => Earlier::Keep,
                (false, true) => Earlier::Remove,
                (false, false) => Earlier::Refuse,
            };
            let earlier = if is_new { earlier } else { Earlier::Keep };
            let first = net.is_root().then(|| rolling::prepare(&destination.path, earlier)).transpose();
            destination.first_number = share(net, destination.explain(first)?)?[0];
            destination.is_filled_in_place = true;
        } else {
            if shape.is_folder() {
                // Hosts may mount it differently, and one that cannot reach its parent is enough.
                let is_needed = in_place::is_needed_for(&destination.path);
                destination.is_filled_in_place = !share(net, is_needed.then_some(()))?.is_empty();
            }
            if net.is_root() && destination.keeping.as_ref().is_none_or(|it| it.progress != Progress::Staged)
            {
                destination.explain(destination.existing())?;
            }
        }
        if destination.keeping.is_some() {
            return destination.with_kept_stage(net, is_new);
        }
        let mut trial = destination.stage(net)?;
        trial.is_owned = net.is_root();
        net.barrier().map(|()| destination)
    }

    /// The stage of a job with checkpoints, which outlasts a failure.
    pub(super) fn kept_stage(&self) -> Option<Stage> {
        self.keeping
            .as_ref()
            .map(|keeping| Stage { folder: self.folder().join(&keeping.name), is_owned: false })
    }

    #[track_caller]
    fn with_kept_stage(self, net: &Network, is_new: bool) -> Result<Self> {
        let Some(stage) = self.kept_stage().filter(|_| is_new) else { return Ok(self) };
        let make = || {
            // That of a run which was killed before its first checkpoint.
            drop(fs::remove_dir_all(&stage.folder));
            fs::DirBuilder::new()
                .mode(0o700)
                .create(&stage.folder)
                .map_err(|error| self.without_stage(&error))?;
            if self.shape == Arrangement::Parts {
                fs::create_dir(stage.output())?;
            }
            sync_folder(&stage.folder).and_then(|()| sync_folder(self.folder()))
        };
        self.explain(net.is_root().then(make).transpose())?;
        net.barrier()?;
        self.check_shared(net, &stage.folder).map(|()| self)
    }

    /// Where the task at `position` of so many writes in a job with checkpoints, unless it is rolling.
    pub(super) fn kept_draft(&self, stage: &Stage, position: usize, tasks: usize) -> PathBuf {
        match self.shape {
            Arrangement::Parts => stage.output().join(self.naming.part(position, tasks)),
            Arrangement::File | Arrangement::Stdout if position == 0 => stage.output(),
            _ => stage.draft(position),
        }
    }

    /// Where drafts and the stage lie, from which a rename reaches the output.
    pub(super) fn folder(&self) -> &Path {
        self.path.parent().filter(|_| !self.is_filled_in_place).unwrap_or(&self.path)
    }

    /// Says that `result` was part of writing this output.
    pub(super) fn explain<T>(&self, result: Result<T, impl Into<Error>>) -> Result<T> {
        result.with_context(|| cannot_write(&self.name))
    }

    /// Every rank calls it.
    #[track_caller]
    pub(super) fn stage(&self, net: &Network) -> Result<Stage> {
        if let Some(stage) = self.kept_stage() {
            if net.is_root() && self.shape == Arrangement::Partitions {
                drop(fs::remove_dir_all(stage.output()));
                self.explain(fs::create_dir(stage.output()).and_then(|()| sync_folder(&stage.folder)))?;
            }
            return net.barrier().map(|()| stage);
        }
        let made = self.explain(net.is_root().then(|| self.make_stage()).transpose())?;
        let name =
            made.iter().filter_map(|stage| stage.folder.file_name()).map(|name| name.as_bytes().to_vec());
        let folder = self.folder().join(OsStr::from_bytes(&share(net, name)?[0]));
        self.check_shared(net, &folder)?;
        Ok(made.unwrap_or_else(|| Stage { folder, is_owned: true }))
    }

    fn check_shared(&self, net: &Network, stage: &Path) -> Result<()> {
        if !stage.is_dir() {
            let (rank, folder) = (net.rank(), self.folder().display());
            return self.explain(Err(Error::msg(format_args!(
                "{folder} is another folder on rank {rank} than on rank 0; write to a file system that all \
                 ranks share"
            ))));
        }
        Ok(())
    }

    /// On its own, the error would name the hidden folder.
    fn without_stage(&self, error: &io::Error) -> io::Error {
        match error.kind() {
            NotFound => io::Error::other(format!("there is no folder {}", self.folder().display())),
            kind => kind.into(),
        }
    }

    fn make_stage(&self) -> io::Result<Stage> {
        let folder = hidden(0o700).tempdir_in(self.folder()).map_err(|error| self.without_stage(&error))?;
        let stage = Stage { folder: folder.keep(), is_owned: true };
        if self.shape.is_folder() {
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
            Arrangement::File if !found.is_file() => "it exists, and is not a regular file".to_owned(),
            _ if self.shape.is_folder() && !found.is_dir() => "it exists, and is not a folder".to_owned(),
            _ if found.is_dir() && self.content()?.is_empty() => return Ok(Some(found)),
            Arrangement::File if in_place::is_mount_point(&self.path) => {
                "it is a mount point, which cannot be replaced; mount its folder".to_owned()
            }
            _ if !self.may_replace => "it already exists; remove it, or ask to overwrite it".to_owned(),
            _ if found.is_dir()
                && let Some(other) = self.other_than_parts(Path::new(""), self.content()?)? =>
            {
                format!("it holds {}, and only a folder of nothing but parts is replaced", other.display())
            }
            _ => return Ok(Some(found)),
        };
        Err(Error::msg(refusal))
    }

    fn content(&self) -> io::Result<Vec<OsString>> {
        if self.is_filled_in_place {
            return in_place::content(&self.path);
        }
        names_in(&self.path)
    }

    /// Among `names`, which are in the folder `inside` the output.
    fn other_than_parts(&self, inside: &Path, names: Vec<OsString>) -> io::Result<Option<PathBuf>> {
        for name in names {
            let (text, name) = (name.to_str().unwrap_or_default(), inside.join(&name));
            let kind = fs::symlink_metadata(self.path.join(&name))?.file_type();
            let other = if kind.is_dir() && text.contains('=') && self.shape == Arrangement::Partitions {
                self.other_than_parts(&name, names_in(&self.path.join(&name))?)?
            } else {
                (!(kind.is_file() && is_part(text))).then_some(name)
            };
            if other.is_some() {
                return Ok(other);
            }
        }
        Ok(None)
    }

    /// Gives the staged output its final name.
    pub(super) fn publish(&self, stage: &mut Stage) -> Result<()> {
        let (new, inode) = (stage.output(), |path: &Path| fs::symlink_metadata(path).ok().map(|it| it.ino()));
        // A run that was killed here may have come further than its checkpoint says.
        if let Some(keeping) = &self.keeping
            && inode(&new).is_none_or(|own| Some(own) == inode(&self.path))
        {
            if !keeping.is_past && inode(&self.path).is_none() {
                let problem =
                    "an earlier run has written it, and it is gone; remove the checkpoints to start again";
                return Err(Error::new(crate::ErrorKind::Checkpoint, problem));
            }
            return Ok(sync_folder(self.folder())?);
        }
        let old = if in_place::has_begun(stage) { None } else { self.existing()? };
        if let Some(old) = old.as_ref().filter(|_| !self.is_filled_in_place) {
            fs::set_permissions(&new, old.permissions())?;
        }
        match self.shape {
            Arrangement::File if !self.may_replace => {
                let mut new = TempPath::try_from_path(new)?;
                new.disable_cleanup(true);
                new.persist_noclobber(&self.path).map_err(|failed| failed.error)?;
            }
            _ if self.is_filled_in_place => in_place::publish(stage, &self.path)?,
            // A rename replaces only an empty folder.
            _ if self.shape.is_folder() && self.may_replace && old.is_some() => {
                let aside = stage.aside();
                fs::rename(&self.path, &aside)?;
                fs::rename(new, &self.path)
                    .inspect_err(|_| stage.is_owned &= fs::rename(aside, &self.path).is_ok())?;
            }
            _ => fs::rename(new, &self.path)?,
        }
        Ok(sync_folder(self.folder())?)
    }
}

fn cannot_write(name: &Path) -> String {
    format!("cannot write {}", name.display())
}
