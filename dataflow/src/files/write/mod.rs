//! Sinks: from a writer for each task to output under its final name.

mod destination;
mod draft;
mod in_place;
mod kept;
mod naming;
mod output;
mod part;
mod partitioned;
mod rolling;
mod splice;
mod stage;
mod stdout;
mod writer;

use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use destination::Destination;
pub(crate) use draft::HIDDEN;
pub(crate) use kept::{Keeping, Progress};
use naming::Arrangement;
pub use output::{Output, Staged};
pub use partitioned::Partitioned;
use rolling::Limits;
use serde::Serialize;
pub use writer::Writer;

use super::{Compression, OutputFormat};
use crate::{Error, ErrorKind, Network, Result, Tasks};

/// Where to write records, and in which format.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sink<F> {
    format: F,
    path: PathBuf,
    shape: Arrangement,
    may_replace: bool,
    may_append: bool,
    limits: Option<Limits>,
    /// `None` leaves it to the name.
    packing: Option<Option<Compression>>,
}

impl<F: OutputFormat> Sink<F> {
    /// One file, with the first task's records, then the second's, and so on. The path `-` is stdout.
    ///
    /// A name such as `a.csv.gz` packs it. One that says another format is an error.
    pub fn file(format: F, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref().to_owned();
        let shape = if path.as_os_str() == "-" { Arrangement::Stdout } else { Arrangement::File };
        Self { format, path, shape, may_replace: false, may_append: false, limits: None, packing: None }
    }

    /// The bytes of one file, which the first rank prints at the commit. Until then they wait in
    /// the spill folder.
    pub fn stdout(format: F) -> Self {
        Self::file(format, "-")
    }

    /// A folder with a file for each task: `part-00000.csv` and so on.
    pub fn parts(format: F, folder: impl AsRef<Path>) -> Self {
        Self { shape: Arrangement::Parts, ..Self::file(format, folder) }
    }

    /// A folder with one inside for each key, such as `year=2031` if `column` is `year`. Each has a
    /// part for every task that had such records. A key is text, a number, a `bool`, a date, or an
    /// `Option` of those.
    pub fn partitioned<K, C>(
        format: F,
        folder: impl AsRef<Path>,
        column: impl Into<String>,
        key: C,
    ) -> Sink<Partitioned<F, K, C>>
    where
        K: Serialize + Hash + Eq,
        C: Fn(&F::Item) -> K,
    {
        Sink {
            shape: Arrangement::Partitions,
            ..Sink::file(Partitioned::new(format, column.into(), Rc::new(key)), folder)
        }
    }

    /// A folder in which each task publishes one whole file after another while the job runs, named
    /// as `part-00000012-00003.csv` is for the thirteenth of the fourth task.
    ///
    /// A file is published a minute after its first record or at 128 MiB, unless it is told otherwise.
    pub fn rolling(format: F, folder: impl AsRef<Path>) -> Self {
        Self { shape: Arrangement::Rolling, ..Self::file(format, folder) }
    }

    /// Has a [rolling](Self::rolling) sink publish a file so long after its first record.
    pub fn roll_after(self, age: Duration) -> Self {
        Self { limits: Some(Limits { age, ..self.limits.unwrap_or_default() }), ..self }
    }

    /// Has a [rolling](Self::rolling) sink publish a file once it has so many bytes.
    pub fn roll_at(self, bytes: u64) -> Self {
        Self { limits: Some(Limits { bytes, ..self.limits.unwrap_or_default() }), ..self }
    }

    /// Whether a [rolling](Self::rolling) sink keeps the files that its folder has, and numbers its own after them.
    pub fn append(self, may_append: bool) -> Self {
        Self { may_append, ..self }
    }

    /// Whether its files appear while the job runs.
    pub(crate) fn is_rolling(&self) -> bool {
        self.shape == Arrangement::Rolling
    }

    /// Packs the output so, or with `None` not at all, whatever its name.
    pub fn compression(self, compression: impl Into<Option<Compression>>) -> Self {
        Self { packing: Some(compression.into()), ..self }
    }

    /// Whether to replace a file, or a folder of parts, that is already there. The old output
    /// stays until the new is whole.
    pub fn overwrite(self, may_replace: bool) -> Self {
        Self { may_replace, ..self }
    }

    /// Whether it is one file, in which the order of the tasks shows.
    pub(crate) fn is_one_file(&self) -> bool {
        !self.shape.is_folder()
    }

    /// Makes a writer for each local task of `tasks`, in their order. Every rank calls it, and it
    /// waits for them all.
    ///
    /// # Errors
    /// If the output exists, the format's settings are bad, or some rank cannot write to its folder.
    #[track_caller]
    pub fn open(&self, net: &Network, tasks: impl AsRef<Tasks>) -> Result<(Output, Vec<Writer<F>>)> {
        self.open_keeping(net, tasks.as_ref(), None)
    }

    /// The absolute path of its output.
    pub(crate) fn path(&self) -> PathBuf {
        std::path::absolute(&self.path).unwrap_or_default()
    }

    /// What its drafts depend on, beside its format.
    pub(crate) fn description(&self) -> String {
        let path = if self.shape == Arrangement::Stdout { PathBuf::new() } else { self.path() };
        format!("{:?} {} {:?}", self.shape, path.display(), self.packing)
    }

    /// The output that an earlier run has staged. Every rank calls it.
    #[track_caller]
    pub(crate) fn staged_before(&self, net: &Network, tasks: &Tasks, keeping: Keeping) -> Result<Staged> {
        Destination::agree_on(net, self, Some(keeping))
            .map(|destination| Staged::before(net, tasks, destination))
    }

    #[track_caller]
    pub(crate) fn open_keeping(
        &self,
        net: &Network,
        tasks: &Tasks,
        keeping: Option<Keeping>,
    ) -> Result<(Output, Vec<Writer<F>>)> {
        if tasks.is_empty() {
            return Err(Error::new(ErrorKind::Usage, "a sink needs at least one task"));
        }
        if (self.limits.is_some() || self.may_append) && !self.is_rolling() {
            return Err(Error::new(ErrorKind::Usage, "only `Sink::rolling` rolls or appends"));
        }
        let destination = Destination::agree_on(net, self, keeping)?;
        let mut format = self.format.clone();
        destination
            .explain(format.prepare(&destination.naming.for_format()).and_then(|()| format.check()))?;
        if let Some(compression) = destination.naming.compression {
            // A feature that is missing shows now, and not after all the work.
            destination.explain(compression.pack(&[], &mut Vec::new()))?;
        }
        let mut output = Output::new(net, tasks, destination);
        let count = tasks.local().count();
        let limits = self.is_rolling().then(|| self.limits.unwrap_or_default());
        let writer = |task| Ok(Writer::new(net, format.clone(), output.add_part(task)?, count, limits));
        let writers = tasks.local().map(writer).collect::<Result<_>>()?;
        Ok((output, writers))
    }
}
