//! Sources: from paths to a reader for each task.

mod bytes;
mod follow;
mod lend;
mod listing;
mod options;
mod reader;
mod runs;
mod shards;
mod splits;
mod tail;
mod walk;
mod window;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

pub(crate) use follow::Follower;
pub use lend::Lend;
use options::Options;
pub(crate) use reader::BlockParser;
pub use reader::Reader;
pub(crate) use shards::{Change, Listed, Shards};
pub use splits::{Block, Extent, FileRange, Listing, RecordOf, Splits};
pub(crate) use walk::root_of;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::input_file::STDIN;
use super::{Format, InputFile};
use crate::{Error, ErrorKind, Network, Result, TaskId, Tasks};

/// One path in a list. The components of a path are not, so that a `&PathBuf` is never taken for a
/// list.
#[diagnostic::on_unimplemented(note = "for one path, use `Source::file`")]
pub trait InputPath: AsRef<Path> {}

impl InputPath for str {}
impl InputPath for String {}
impl InputPath for Path {}
impl InputPath for PathBuf {}
impl InputPath for std::ffi::OsString {}
impl<P: InputPath + ?Sized> InputPath for &P {}

/// What to read: files and their format, or [`Splits`] of your own.
#[derive(Clone)]
#[must_use]
pub struct Source<F> {
    pub(super) format: F,
    pub(super) options: Options,
}

impl<F: Splits> Source<F> {
    /// The records of `paths`, which are files, folders, globs, pipes, or `-` for stdin.
    ///
    /// A folder stands for all files under it, in the order of their names, except hidden ones and
    /// other tools' markers.
    pub fn new(format: F, paths: impl IntoIterator<Item = impl InputPath>) -> Self {
        Self {
            format,
            options: Options::new(paths.into_iter().map(|path| path.as_ref().to_owned()).collect()),
        }
    }

    /// The records of splits that need no files.
    pub fn of(splits: F) -> Self {
        Self { format: splits, options: Options::new(Vec::new()) }
    }

    /// The records of one file, folder, glob or pipe.
    ///
    /// ```compile_fail,E0277
    /// use rankflow::files::{Lines, Source};
    ///
    /// let source = Source::new(Lines, &std::path::PathBuf::from("/data/a.txt"));
    /// ```
    pub fn file(format: F, path: impl AsRef<Path>) -> Self {
        Self::new(format, [path.as_ref()])
    }

    /// The records of rank 0's stdin.
    pub fn stdin(format: F) -> Self {
        Self::new(format, [STDIN])
    }

    /// Refuses a record of more than `bytes`, in place of 256 MiB. A record is held whole, so this
    /// bounds what a quote that is never closed can cost.
    pub fn max_record(mut self, bytes: usize) -> Self {
        self.options.max_record = bytes;
        self
    }

    /// The files and pipes that its paths stand for now, as this rank sees them.
    ///
    /// # Errors
    /// If a path cannot be read.
    pub fn files(&self) -> Result<Vec<InputFile>> {
        walk::walk(&self.options.paths, false)
    }

    pub(crate) fn paths(&self) -> &[PathBuf] {
        &self.options.paths
    }

    /// Divides the input among `tasks`. Every rank calls it, and it waits for them all.
    ///
    /// # Errors
    /// If a path cannot be read, ranks see different files or sizes, or there is a pipe to read
    /// and none of the tasks is on rank 0.
    #[track_caller]
    pub fn open(&self, net: &Network, tasks: impl AsRef<Tasks>) -> Result<Input<F>> {
        self.open_cutting(net, tasks.as_ref(), true)
    }

    /// Unless it `may_cut`, each file is one split, whatever the number of tasks.
    #[track_caller]
    pub(crate) fn open_cutting(&self, net: &Network, tasks: &Tasks, may_cut: bool) -> Result<Input<F>> {
        if tasks.is_empty() {
            return Err(Error::new(ErrorKind::Usage, "a source needs at least one task"));
        }
        let files = listing::agree_on(net, tasks, &self.options.paths)?;
        let listing = Listing { net, tasks, files, options: &self.options, may_cut };
        let splits: Rc<[_]> = self.format.list(&listing)?.into();
        let extents = Vec::from_iter(splits.iter().map(|split| split.1));
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(&extents);
        if net.allreduce(Some(digest), |one, other| one.filter(|_| one == other))?.is_none() {
            return Err(Error::new(
                ErrorKind::Mismatch,
                "the ranks have listed different splits; every rank must give the same",
            ));
        }
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for (split, task) in listing.owners(&extents)?.into_iter().enumerate() {
            shares.entry(task).or_default().push(split);
        }
        let needs_spreading = is_uneven(&extents, shares.values(), tasks.len());
        let reader = |task| {
            Reader::new(
                net,
                task,
                self.format.clone(),
                splits.clone(),
                shares.remove(&task).unwrap_or_default(),
            )
        };
        let is_live = extents.iter().any(|extent| extent.size().is_none());
        let has_blocks = self.format.has_blocks() && !is_live;
        Ok(Input { readers: tasks.local().map(reader).collect(), needs_spreading, has_blocks, is_live })
    }
}

impl<F: Format> Source<F> {
    /// Gives the format the bytes as they are stored: nothing is unpacked, decoded or dropped.
    pub fn verbatim(mut self) -> Self {
        self.options.is_verbatim = true;
        self
    }

    /// Reads text in this encoding, such as `windows-1252`, `latin2`, `shift_jis` or `utf-16le`. A
    /// byte-order mark still decides for its own file.
    pub fn encoding(mut self, name: impl Into<String>) -> Self {
        self.options.encoding = Some(name.into());
        self
    }

    /// On rank 0, the format once it has read the first header.
    pub(super) fn first_header(&self, net: &Network) -> Result<Option<F>> {
        if !net.is_root() {
            return Ok(None);
        }
        let found = bytes::first_header(net, &self.format, &self.options, self.files()?)?;
        let paths: Vec<_> = self.options.paths.iter().map(|path| path.display().to_string()).collect();
        found
            .map(Some)
            .ok_or_else(|| Error::msg(format_args!("{} is empty, so it has no header", paths.join(", "))))
    }
}

/// Whether `paths` stand for any file in `folder`, whose path is absolute.
pub(crate) fn has_files_in(paths: &[PathBuf], folder: &std::path::Path) -> bool {
    let files = walk::walk_what_is_there(paths).unwrap_or_default();
    files.iter().flat_map(|file| std::path::absolute(file.path())).any(|path| path.starts_with(folder))
}

/// A hash of the names, sizes and times of the files that `paths` stand for now, as far as they `count`.
pub(crate) fn version_of(paths: &[PathBuf], counts: impl Fn(&std::path::Path) -> bool) -> Result<u64> {
    walk::walk(paths, true)?.iter().filter(|file| counts(file.path())).try_fold(0, |digest, file| {
        let found = std::fs::metadata(file.path())?;
        let version = crate::codec::encode::<(PathBuf, u64, SystemTime)>(&(
            file.path().to_owned(),
            found.len(),
            found.modified()?,
        ))?;
        Ok(xxh3_64_with_seed(&version, digest))
    })
}

/// Whether some task would read much more than its part, if `shares` are the splits of each.
fn is_uneven<'a>(extents: &[Extent], shares: impl Iterator<Item = &'a Vec<usize>>, tasks: usize) -> bool {
    let size = |share: &Vec<usize>| share.iter().filter_map(|&split| extents[split].size()).sum::<u64>();
    let sizes = Vec::from_iter(shares.map(size));
    let run = runs::Runs::new(sizes.iter().sum(), tasks).size;
    let live = extents.iter().filter(|&&extent| extent == Extent::Live).count();
    let has_pipe = extents.contains(&Extent::LiveOnRoot);
    tasks > 1 && (has_pipe || (1..tasks).contains(&live) || sizes.iter().any(|&size| size > run + run / 4))
}

/// An open [`Source`]: a [`Reader`] for each of this rank's tasks, in their order.
#[must_use]
pub struct Input<F: Splits> {
    readers: Vec<Reader<F>>,
    needs_spreading: bool,
    /// Whether its records can be spread before they are parsed.
    pub(crate) has_blocks: bool,
    /// Whether some of it may never end.
    pub(crate) is_live: bool,
}

impl<F: Splits> Input<F> {
    /// Whether one task of several has to read a pipe, or much more than its part because a file
    /// cannot be split, so that its records are better spread before any costly step. It is the same on every rank.
    pub fn needs_spreading(&self) -> bool {
        self.needs_spreading
    }

    /// Calls `each` with every record of this rank's tasks, and pumps meanwhile.
    ///
    /// # Errors
    /// As [`Reader::read`], or if the job fails.
    pub fn for_each(self, mut each: impl FnMut(TaskId, RecordOf<'_, F>) -> Result<()>) -> Result<()> {
        reader::drain(self.readers, &mut each)
    }
}

impl<F: Splits> IntoIterator for Input<F> {
    type Item = Reader<F>;
    type IntoIter = std::vec::IntoIter<Reader<F>>;

    fn into_iter(self) -> Self::IntoIter {
        self.readers.into_iter()
    }
}
