//! Sources: from paths to a reader for each task.

mod decode;
mod layout;
mod listing;
mod piece;
mod place;
mod reader;
mod window;

use std::path::{Path, PathBuf};

use layout::Layout;
use piece::Limits;
pub use reader::Reader;

use super::{Format, block_size};
use crate::{Error, ErrorKind, Network, Result, TaskId, Tasks};

const DEFAULT_MAX_RECORD: usize = 256 << 20;

/// Files to read, and their format.
#[derive(Clone, Debug)]
#[must_use]
pub struct Source<F> {
    format: F,
    paths: Vec<PathBuf>,
    is_verbatim: bool,
    max_record: usize,
}

impl<F: Format> Source<F> {
    /// The records of `paths`, which are files, folders, pipes, or `-` for stdin.
    ///
    /// A folder stands for all files under it, in the order of their names, except hidden ones.
    pub fn new(format: F, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let paths = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        Self { format, paths, is_verbatim: false, max_record: DEFAULT_MAX_RECORD }
    }

    /// The records of rank 0's stdin.
    pub fn stdin(format: F) -> Self {
        Self::new(format, [listing::STDIN])
    }

    /// Gives the format the bytes as they are stored: nothing is unpacked, decoded or dropped.
    pub fn verbatim(self) -> Self {
        Self { is_verbatim: true, ..self }
    }

    /// Refuses a record of more than `bytes`, in place of 256 MiB. A record is held whole, so this
    /// bounds what a quote that is never closed can cost.
    pub fn max_record(self, bytes: usize) -> Self {
        Self { max_record: bytes, ..self }
    }

    /// Divides the input among `tasks`. Every rank calls it, and it waits for them all.
    ///
    /// # Errors
    /// If a path cannot be read, ranks see different files or sizes, or there is a pipe to read
    /// and none of the tasks is on rank 0.
    #[track_caller]
    pub fn open(&self, net: &Network, tasks: &Tasks) -> Result<Input<F>> {
        if tasks.is_empty() {
            return Err(Error::new(ErrorKind::Usage, "a source needs at least one task"));
        }
        let files = listing::agree_on(net, self)?;
        let limits = Limits {
            block: block_size(net),
            max_record: self.max_record,
            is_simulated: net.transport() == "sim",
        };
        let layout = Layout::new(net, tasks, files, &self.format, limits)?;
        let reader = |task| Reader::new(net, task, layout.pieces_of(task, &self.format));
        Ok(Input { readers: tasks.local().map(reader).collect(), needs_spreading: layout.needs_spreading() })
    }
}

/// An open [`Source`]: a [`Reader`] for each of this rank's tasks, in their order.
#[must_use]
pub struct Input<F> {
    readers: Vec<Reader<F>>,
    needs_spreading: bool,
}

impl<F: Format> Input<F> {
    /// Whether one task of several has to read a whole file or pipe, so that its records are
    /// better spread before any costly step. It is the same on every rank.
    pub fn needs_spreading(&self) -> bool {
        self.needs_spreading
    }

    /// Calls `each` with every record of this rank's tasks, and pumps meanwhile.
    ///
    /// # Errors
    /// As [`Reader::read`], or if the job fails.
    pub fn for_each(self, mut each: impl FnMut(TaskId, F::Record<'_>) -> Result<()>) -> Result<()> {
        reader::drain(self.readers, &mut each)
    }
}

impl<F> IntoIterator for Input<F> {
    type Item = Reader<F>;
    type IntoIter = std::vec::IntoIter<Reader<F>>;

    fn into_iter(self) -> Self::IntoIter {
        self.readers.into_iter()
    }
}
