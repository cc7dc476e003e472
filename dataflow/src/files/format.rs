//! What a file format tells sources and sinks.

use crate::Result;

/// How to read records from bytes. Each file is read with a fresh clone.
///
/// Only [`parse`](Self::parse) is needed. With [`split`](Self::split), many tasks can share a file.
pub trait Format: Clone {
    /// One record, which may borrow from the bytes or from the format.
    type Record<'a>
    where
        Self: 'a;

    /// What its files hold.
    const CONTENT: Content;

    /// Reads the start of a file, until it returns [`Parsed::Record`] for the header's end. Every
    /// task that reads a part of the file calls it first.
    ///
    /// # Errors
    /// As [`parse`](Self::parse).
    fn header(&mut self, _bytes: &[u8], _is_last: bool) -> Result<Parsed<()>> {
        Ok(Parsed::Record((), 0))
    }

    /// Reads the record at the start of `bytes`, which are never empty. `is_last` says that no
    /// more bytes follow.
    ///
    /// # Errors
    /// If the record is bad. The reader adds the file and the line.
    fn parse<'a>(&'a mut self, bytes: &'a [u8], is_last: bool) -> Result<Parsed<Self::Record<'a>>>;

    /// For a format whose records are its lines: some whole `lines`, with their ends, as one record.
    /// A pipeline asks for that when its next step would split them at line ends anyway.
    fn as_one_record<'a>(_lines: &'a [u8]) -> Option<Self::Record<'a>>
    where
        Self: 'a,
    {
        None
    }

    /// How a task finds the first record of its byte range.
    fn split(&self) -> Split {
        Split::Never
    }

    /// For [`Split::Search`] and [`Split::Scan`]: where a record starts in `bytes`, which begin at
    /// any place in a file, in the scanner's `state`. `None` asks for more bytes. The answer must
    /// not change when there are more.
    fn next_record(&self, _state: u8, _bytes: &[u8]) -> Option<usize> {
        None
    }

    /// For [`Split::Scan`]: the state after `bytes`, if it was `state` before them.
    fn scan(&self, state: u8, _bytes: &[u8]) -> u8 {
        state
    }
}

/// What the files of a [`Format`] hold, which decides how they are decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Any bytes. Only a file named `*.gz` is unpacked, and errors give a byte offset.
    Binary,
    /// Lines of bytes that end with `\n`. Gzip is known by its first bytes, and unpacked.
    Lines,
    /// Lines that end with `\n`, `\r\n` or `\r`. Gzip is unpacked, UTF-16 becomes UTF-8, and a
    /// byte-order mark is dropped.
    Text,
}

/// What a [`Format`] found at the start of some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parsed<R> {
    /// A record, and how many bytes it takes.
    Record(R, usize),
    /// This many bytes that hold no record, such as a blank line.
    Skip(usize),
    /// Only the start of a record. It is offered again with more bytes, or is an error if there
    /// are none.
    Incomplete,
}

impl<R> Parsed<R> {
    /// Converts the record, for a format that builds on another.
    ///
    /// # Errors
    /// If `convert` fails.
    #[inline]
    pub fn try_map<S>(self, convert: impl FnOnce(R) -> Result<S>) -> Result<Parsed<S>> {
        Ok(match self {
            Self::Record(record, size) => Parsed::Record(convert(record)?, size),
            Self::Skip(size) => Parsed::Skip(size),
            Self::Incomplete => Parsed::Incomplete,
        })
    }
}

/// How the files of a [`Format`] are divided among tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// One task reads a whole file.
    Never,
    /// Every record after the header has this many bytes.
    Every(usize),
    /// [`Format::next_record`] can tell where a record starts from the bytes nearby.
    Search,
    /// That depends on all earlier bytes, as it does with quotes. The tasks first
    /// [`scan`](Format::scan) their ranges at once, which tells each its true state.
    Scan {
        /// How many states the scanner has. It is in state 0 after the header.
        states: u8,
    },
}

/// How to write records as bytes. Each task writes with a fresh clone.
pub trait OutputFormat: Clone {
    /// One record, as it is borrowed for writing.
    type Item: ?Sized;

    /// The extension of a part's name, such as `csv`.
    const EXTENSION: &'static str;

    /// Adds a record to the end of `out`.
    ///
    /// # Errors
    /// If the format cannot hold it, so that it would not be read back equal. Whatever it has
    /// added to `out` by then is dropped.
    fn write(&mut self, record: &Self::Item, out: &mut Vec<u8>) -> Result<()>;

    /// What a file starts with. It is asked for after the task's first record, if it has any.
    fn file_header(&self) -> Vec<u8> {
        Vec::new()
    }

    /// What all tasks must agree on, in words for an error. It is asked for with the header, and
    /// by default is the header.
    fn layout(&self) -> String {
        format!("the header \"{}\"", self.file_header().escape_ascii())
    }

    /// Checks the format's own settings, when a sink opens.
    ///
    /// # Errors
    /// If nothing could be written with them.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Checks the first bytes of a file, of which it gets up to 64.
    ///
    /// # Errors
    /// If a source would take them for something else, such as gzip.
    fn check_start(_bytes: &[u8]) -> Result<()> {
        Ok(())
    }
}
