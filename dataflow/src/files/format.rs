//! What a file format tells sources and sinks.

use super::FolderKey;
use crate::{Error, Result};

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

    /// Whether it is told the line of each record, which costs a count of all lines.
    #[doc(hidden)]
    const NEEDS_LINES: bool = false;

    /// Gets the line of the next record, or in a binary file its offset.
    #[doc(hidden)]
    fn at_line(&mut self, _line: u64) {}

    /// Learns the file's name, and the `key=value` folders that it lies in, before its header.
    fn in_file(&mut self, _name: &str, _keys: &[FolderKey]) {}

    /// Learns from `first`, which has read the first header of a source with several files, before
    /// it reads its own.
    fn follow(&mut self, _first: &Self) {}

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

    /// Whether [`parse_easy`](Self::parse_easy) is worth calling.
    #[doc(hidden)]
    const HAS_EASY_RECORDS: bool = false;

    /// Calls `each` with the records at the start of `text` in one loop, up to one that is not
    /// whole or that needs [`parse`](Self::parse). Gives their size, and what `each` said last.
    #[doc(hidden)]
    fn parse_easy(
        &mut self,
        _text: &str,
        _each: &mut impl FnMut(Self::Record<'_>) -> Result<bool>,
    ) -> Result<(usize, bool)> {
        Ok((0, true))
    }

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

    /// The size of the record at the start of `bytes`, which [`parse`](Self::parse) has refused.
    /// `None` asks for more bytes. A format that can be [split](Self::split) need not implement it.
    ///
    /// # Errors
    /// If nothing tells where the next record starts.
    fn size_of_bad(&self, bytes: &[u8], is_last: bool) -> Result<Option<usize>> {
        let size = match self.split() {
            Split::Never => return Err(Error::msg("the format cannot find the next record")),
            Split::Every(size) => Some(size),
            Split::Search | Split::Scan { .. } => self.next_record(0, bytes),
        };
        Ok(size.filter(|&size| size <= bytes.len()).or(is_last.then_some(bytes.len())))
    }
}

/// What the files of a [`Format`] hold, which decides how they are decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Any bytes. Only a file named as a packed one, such as `*.gz`, is unpacked, and errors give a byte offset.
    Binary,
    /// Lines of bytes that end with `\n`. A packed file is known by its first bytes, and unpacked.
    Lines,
    /// Lines that end with `\n`, `\r\n` or `\r`. A packed file is unpacked, UTF-16 becomes UTF-8, and a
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
