//! Records with their file and line, and bad rows as records.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Content, FolderKey, Format, Parsed, Source, Split};
use crate::{Record, Result};

/// Where a record starts. It displays as `sales.csv, line 5`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Record)]
pub struct Place {
    /// The file's path, or `stdin`.
    pub file: Arc<str>,
    /// The line, from 1. In a binary format it is the byte's offset.
    pub line: u64,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

/// A row that its format has refused. It displays as the error would.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Record, Serialize, Deserialize)]
pub struct BadRow {
    /// As [`Place::file`].
    pub file: String,
    /// As [`Place::line`].
    pub line: u64,
    /// The row, without its line end. A byte that is not UTF-8 is written as `\xE9`.
    pub text: String,
    /// What the error would have said.
    pub cause: String,
}

impl fmt::Display for BadRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}: {}", self.file, self.line, self.cause)
    }
}

impl<F: Format> Source<F> {
    /// Gives each record with its [`Place`]. The tasks that share a file first count its lines.
    pub fn with_places(self) -> Source<WithPlaces<F>> {
        Source { format: WithPlaces { format: self.format, place: Place::default() }, options: self.options }
    }

    /// Gives each record as `Ok`, and each row that the format refuses as `Err` with a [`BadRow`].
    /// A bad header, or a file that cannot be read, still fails the job.
    pub fn with_bad_rows(self) -> Source<WithBadRows<F>> {
        let format =
            WithBadRows { scanner: self.format.clone(), format: self.format, place: Place::default() };
        Source { format, options: self.options }
    }
}

/// The format of [`Source::with_places`].
#[derive(Clone)]
pub struct WithPlaces<F> {
    format: F,
    place: Place,
}

/// The format of [`Source::with_bad_rows`].
#[derive(Clone)]
pub struct WithBadRows<F> {
    format: F,
    /// The same after the header, since the other may be borrowed by a record.
    scanner: F,
    place: Place,
}

/// The part of [`Format`] that both leave to the format that they wrap.
macro_rules! placed {
    () => {
        const CONTENT: Content = F::CONTENT;
        const NEEDS_LINES: bool = true;

        #[inline]
        fn at_line(&mut self, line: u64) {
            self.place.line = line;
            self.format.at_line(line);
        }

        fn in_file(&mut self, name: &str, keys: &[FolderKey]) {
            self.place.file = name.into();
            self.format.in_file(name, keys);
        }

        fn follow(&mut self, first: &Self) {
            self.format.follow(&first.format);
        }

        fn split(&self) -> Split {
            self.format.split()
        }

        fn next_record(&self, state: u8, bytes: &[u8]) -> Option<usize> {
            self.format.next_record(state, bytes)
        }

        fn scan(&self, state: u8, bytes: &[u8]) -> u8 {
            self.format.scan(state, bytes)
        }

        fn size_of_bad(&self, bytes: &[u8], is_last: bool) -> Result<Option<usize>> {
            self.format.size_of_bad(bytes, is_last)
        }
    };
}

impl<F: Format> Format for WithPlaces<F> {
    type Record<'a>
        = (Place, F::Record<'a>)
    where
        F: 'a;

    placed!();

    fn header(&mut self, bytes: &[u8], is_last: bool) -> Result<Parsed<()>> {
        self.format.header(bytes, is_last)
    }

    #[inline]
    fn parse<'a>(&'a mut self, bytes: &'a [u8], is_last: bool) -> Result<Parsed<Self::Record<'a>>> {
        self.format.parse(bytes, is_last)?.try_map(|record| Ok((self.place.clone(), record)))
    }
}

impl<F: Format> Format for WithBadRows<F> {
    type Record<'a>
        = Result<F::Record<'a>, BadRow>
    where
        F: 'a;

    placed!();

    fn header(&mut self, bytes: &[u8], is_last: bool) -> Result<Parsed<()>> {
        self.format.header(bytes, is_last).inspect(|_| self.scanner = self.format.clone())
    }

    #[inline]
    fn parse<'a>(&'a mut self, bytes: &'a [u8], is_last: bool) -> Result<Parsed<Self::Record<'a>>> {
        let cause = match self.format.parse(bytes, is_last) {
            Ok(parsed) => return parsed.try_map(|record| Ok(Ok(record))),
            Err(cause) => cause,
        };
        Ok(match self.scanner.size_of_bad(bytes, is_last) {
            Ok(Some(size @ 1..)) => {
                Parsed::Record(Err(bad_row(&self.place, &bytes[..size], cause.to_string())), size)
            }
            Ok(None) => Parsed::Incomplete,
            Ok(Some(0)) | Err(_) => return Err(cause),
        })
    }
}

#[cold]
fn bad_row(place: &Place, row: &[u8], cause: String) -> BadRow {
    let mut text = String::new();
    for chunk in row.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    text.truncate(text.trim_end_matches(['\n', '\r']).len());
    BadRow { file: place.file.to_string(), line: place.line, text, cause }
}
