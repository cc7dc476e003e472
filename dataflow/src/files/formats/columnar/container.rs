//! What differs between the kinds of file that hold batches.

use std::fs::File;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use crate::files::Section;
use crate::{Error, Result};

pub(super) type BatchIter = Box<dyn Iterator<Item = Result<RecordBatch>>>;

/// A kind of file.
pub trait Container: Sized + 'static {
    /// For errors.
    const NAME: &'static str;
    /// That of a part.
    const EXTENSION: &'static str;
    /// What its files may start with.
    const MARKS: &'static [&'static [u8]];

    /// What makes one task's bytes.
    type Encoder: Encoder;

    /// Whether tasks can share a file that starts with `head`.
    fn can_cut(head: &[u8]) -> bool;

    /// Reads a file's schema. `is_for_rows` says that its batches are only read as rows, so that any
    /// type of array will do.
    fn open(file: File, is_for_rows: bool) -> Result<(Self, SchemaRef)>;

    /// The batches of a `part`, and the number of its first row if that is known.
    fn batches(self, part: Part) -> Result<(BatchIter, Option<u64>)>;

    /// What a file starts with.
    fn header(schema: &SchemaRef, style: Style) -> Result<Vec<u8>>;

    /// For one task's section of a file.
    fn encoder(schema: &SchemaRef, style: Style) -> Result<Self::Encoder>;

    /// What a file ends with.
    fn footer(sections: &[Section]) -> Result<Vec<u8>>;
}

/// The calls of an [`OutputFormat`](crate::files::OutputFormat), for batches of one schema.
pub trait Encoder {
    /// Adds a batch to `out`, or holds it.
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()>;

    /// The memory of what it holds.
    fn held(&self) -> usize {
        0
    }

    /// Adds that to `out`.
    fn release(&mut self, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    /// What the footer needs, once all is released.
    fn summary(self) -> Result<Vec<u8>>;
}

/// How a file is written.
#[derive(Clone, Copy, Default)]
pub struct Style {
    pub(super) is_zstd: bool,
    pub(super) is_stream: bool,
}

/// What a task reads of a file.
pub struct Part {
    /// The same share of the file's rows or batches as these are of its bytes.
    pub(super) bytes: Range<u64>,
    pub(super) file_size: u64,
    /// In the file's order.
    pub(super) columns: Vec<usize>,
    /// About how many bytes a batch should have.
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    pub(super) batch_size: usize,
    pub(super) max_record: usize,
}

impl Part {
    /// Its share of `count` things.
    pub(super) fn share_of(&self, count: usize) -> Range<usize> {
        let at =
            |offset: u64| (u128::from(offset) * count as u128 / u128::from(self.file_size.max(1))) as usize;
        at(self.bytes.start)..at(self.bytes.end)
    }
}

pub(super) fn too_large(what: &str, max_record: usize) -> Error {
    Error::msg(format_args!(
        "{what} is longer than {max_record} bytes; write the file in smaller ones, or raise the source's `max_record`"
    ))
}
