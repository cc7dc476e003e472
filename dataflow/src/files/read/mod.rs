//! Sources: from paths to a reader for each task.

mod decode;
mod layout;
mod listing;
mod parser;
mod piece;
mod place;
mod reader;
mod stamp;
mod window;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(super) use decode::misreading;
use layout::Layout;
use parser::{Limits, Parser};
use piece::Piece;
pub use reader::Reader;

use super::{Format, block_size};
use crate::{Error, ErrorKind, Network, Result, Step, TaskId, Tasks};

const DEFAULT_MAX_RECORD: usize = 256 << 20;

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

/// Files to read, and their format.
#[derive(Clone)]
#[must_use]
pub struct Source<F> {
    pub(super) format: F,
    paths: Vec<PathBuf>,
    is_verbatim: bool,
    max_record: usize,
    /// Pipes whose header has been read, which cannot be read from their start again.
    begun: Rc<RefCell<Vec<Parser<F>>>>,
}

impl<F: Format> Source<F> {
    /// The records of `paths`, which are files, folders, pipes, or `-` for stdin.
    ///
    /// A folder stands for all files under it, in the order of their names, except hidden ones.
    pub fn new(format: F, paths: impl IntoIterator<Item = impl InputPath>) -> Self {
        let paths = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        Self { format, paths, is_verbatim: false, max_record: DEFAULT_MAX_RECORD, begun: Rc::default() }
    }

    /// The records of one file, folder or pipe.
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
    pub fn open(&self, net: &Network, tasks: impl AsRef<Tasks>) -> Result<Input<F>> {
        let tasks = tasks.as_ref();
        if tasks.is_empty() {
            return Err(Error::new(ErrorKind::Usage, "a source needs at least one task"));
        }
        let files = listing::agree_on(net, self)?;
        let layout = Layout::new(net, tasks, files, &self.format, self.limits(net))?;
        let reader = |task| {
            let pieces = layout.pieces_of(task, &self.format).into_iter().map(|piece| self.resume(piece));
            Reader::new(net, task, pieces.collect())
        };
        Ok(Input { readers: tasks.local().map(reader).collect(), needs_spreading: layout.needs_spreading() })
    }

    /// On rank 0, the format once it has read the first header.
    pub(super) fn first_header(&self, net: &Network) -> Result<Option<F>> {
        if !net.is_root() {
            return Ok(None);
        }
        for file in listing::files_of(self)? {
            let mut parser = self.resume(Piece::whole(&file, &self.format, self.limits(net))).open(net)?;
            while parser.is_in_header && parser.seek_header()? != Step::Done {
                net.wait_until(|| parser.is_ready())?;
            }
            let found = (!parser.is_in_header).then(|| parser.format.clone());
            self.begun.borrow_mut().extend(file.size.is_none().then_some(parser));
            if found.is_some() {
                return Ok(found);
            }
        }
        let paths: Vec<_> = self.paths.iter().map(|path| path.display().to_string()).collect();
        Err(Error::msg(format_args!("{} is empty, so it has no header", paths.join(", "))))
    }

    fn resume(&self, piece: Piece<F>) -> Piece<F> {
        let mut begun = self.begun.borrow_mut();
        let found = begun.iter().position(|parser| parser.file.path() == piece.file.path());
        Piece { begun: found.map(|at| begun.remove(at)), ..piece }
    }

    fn limits(&self, net: &Network) -> Limits {
        Limits { block: block_size(net), max_record: self.max_record }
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
