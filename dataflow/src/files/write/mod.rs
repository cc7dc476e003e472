//! Sinks: from a writer for each task to output under its final name.

mod destination;
mod disk;
mod draft;
mod in_place;
mod output;
mod part;
mod splice;
mod stage;
mod writer;

use std::path::{Path, PathBuf};

use destination::{Arrangement, Destination};
pub use output::{Output, Staged};
pub use writer::Writer;

use super::OutputFormat;
use crate::{Error, ErrorKind, Network, Result, Tasks};

/// Where to write records, and in which format.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sink<F> {
    format: F,
    path: PathBuf,
    shape: Arrangement,
    may_replace: bool,
}

impl<F: OutputFormat> Sink<F> {
    /// One file, with the first task's records, then the second's, and so on.
    pub fn file(format: F, path: impl AsRef<Path>) -> Self {
        Self { format, path: path.as_ref().to_owned(), shape: Arrangement::File, may_replace: false }
    }

    /// A folder with a file for each task: `part-00000.csv` and so on.
    pub fn parts(format: F, folder: impl AsRef<Path>) -> Self {
        Self { shape: Arrangement::Parts(F::EXTENSION), ..Self::file(format, folder) }
    }

    /// Whether to replace a file, or a folder of parts, that is already there. The old output
    /// stays until the new is whole.
    pub fn overwrite(self, may_replace: bool) -> Self {
        Self { may_replace, ..self }
    }

    /// Whether it is one file, in which the order of the tasks shows.
    pub fn is_one_file(&self) -> bool {
        self.shape == Arrangement::File
    }

    /// Makes a writer for each local task of `tasks`, in their order. Every rank calls it, and it
    /// waits for them all.
    ///
    /// # Errors
    /// If the output exists, the format's settings are bad, or some rank cannot write to its folder.
    #[track_caller]
    pub fn open(&self, net: &Network, tasks: impl AsRef<Tasks>) -> Result<(Output, Vec<Writer<F>>)> {
        let tasks = tasks.as_ref();
        if tasks.is_empty() {
            return Err(Error::new(ErrorKind::Usage, "a sink needs at least one task"));
        }
        let destination = Destination::agree_on(net, self)?;
        destination.explain(self.format.check())?;
        let mut output = Output::new(net, tasks, destination);
        let writer = |task| Ok(Writer::new(net, self.format.clone(), output.add_part(task)?));
        let writers = tasks.local().map(writer).collect::<Result<_>>()?;
        Ok((output, writers))
    }
}
