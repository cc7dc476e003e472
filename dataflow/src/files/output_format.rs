//! What a file format tells sinks.

use super::{Compression, FolderKey};
use crate::{Record, Result};

/// How to write records as bytes. Each task writes with a fresh clone.
///
/// Only [`write`](Self::write) is needed.
pub trait OutputFormat: Clone {
    /// One record, as it is borrowed for writing.
    type Item: ?Sized;

    /// The extension of a part's name, such as `csv`.
    const EXTENSION: &'static str;

    /// What stands between the bytes of two tasks in one file.
    const JOINT: &'static [u8] = b"";

    /// Learns what it will write to, when a sink opens.
    ///
    /// # Errors
    /// If the output's name says that it holds something else.
    fn prepare(&mut self, _output: &OutputName<'_>) -> Result<()> {
        Ok(())
    }

    /// Adds a record to the end of `out`, or [holds](Self::held) it.
    ///
    /// # Errors
    /// If the format cannot hold it, so that it would not be read back equal. Whatever it has
    /// added to `out` by then is dropped.
    fn write(&mut self, record: &Self::Item, out: &mut Vec<u8>) -> Result<()>;

    /// The memory of the records that it has not added to `out` yet.
    #[inline]
    fn held(&self) -> usize {
        0
    }

    /// Adds those records to `out`, because memory is short.
    ///
    /// # Errors
    /// If they cannot be encoded.
    fn release(&mut self, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    /// Adds them after the task's last record, and gives the [summary](Section::summary).
    ///
    /// # Errors
    /// If they cannot be encoded.
    fn finish(&mut self, out: &mut Vec<u8>) -> Result<Vec<u8>> {
        self.release(out).map(|()| Vec::new())
    }

    /// What its records so far have decided for the rest of the file, such as the columns. A checkpoint
    /// [finishes](Self::finish) the format, and a new one [goes on](Self::go_on_from) from this.
    ///
    /// # Errors
    /// If that cannot be encoded.
    fn decisions(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Takes over the [`decisions`](Self::decisions) of the format before it, before its first record.
    ///
    /// # Errors
    /// If they cannot be decoded.
    fn go_on_from(&mut self, _decisions: &[u8]) -> Result<()> {
        Ok(())
    }

    /// What a file starts with. It is asked for after the task's first record, if it has any.
    fn file_header(&self) -> Vec<u8> {
        Vec::new()
    }

    /// What a file ends with, after these sections.
    ///
    /// # Errors
    /// If their summaries do not fit together.
    fn file_footer(_sections: &[Section]) -> Result<Vec<u8>> {
        Ok(Vec::new())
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

/// What the name of an output says of it.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct OutputName<'a> {
    /// In lower case, and before that of a compression: `csv` for `a.CSV.gz`. It may be empty.
    pub extension: &'a str,
    /// How the sink will pack the bytes.
    pub compression: Option<Compression>,
    /// The folder's key, in a [partitioned](super::Sink::partitioned) output.
    pub key: Option<&'a FolderKey>,
}

/// What one task has written to a file.
#[derive(Clone, Record)]
#[non_exhaustive]
pub struct Section {
    /// Where it starts in the file. The first starts after the header.
    pub start: u64,
    /// What [`OutputFormat::finish`] gave.
    pub summary: Vec<u8>,
}
