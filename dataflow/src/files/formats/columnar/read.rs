//! The splits of columnar files, as batches and as rows.

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use serde::de::DeserializeOwned;

use super::cell::{Cell, Matching};
use super::column::{Column, FROM_FOLDER, Values};
use super::container::{BatchIter, Container, Part};
use super::{Batches, Columnar, Settings};
use crate::files::formats::names::{aligned, brief, column, columns_like, columns_of};
use crate::files::formats::shape::{Shape, field_names, is_positional, shape_at};
use crate::files::signatures::{Foreign, compression_of, starts_with_any};
use crate::files::stamp::Stored;
use crate::files::{Extent, FileRange, FolderKey, InputFile, Listing, Source, Splits, block_size};
use crate::{Context, Error, Network, Rank, Result, Step, catch_panic};

/// Which columns the records have.
#[derive(Clone)]
enum Wanted {
    All,
    /// Those that there are of a struct's.
    Fields(&'static [&'static str]),
    /// These, in this order.
    Only(Vec<String>),
    /// The same, and a file may have no others.
    Like(Vec<String>),
}

/// What a task reads of a file.
#[derive(Clone)]
pub struct Slice {
    range: FileRange,
    wanted: Rc<Wanted>,
    batch_size: usize,
    max_record: usize,
}

/// An open file, and the columns of its records.
struct Opened<C> {
    file: C,
    stored: Arc<Stored>,
    schema: SchemaRef,
    /// For each column of `schema`, its place in the file or its folder.
    origins: Vec<Result<usize, FolderKey>>,
}

impl<C: Container> Opened<C> {
    fn new(input: &InputFile, wanted: &Wanted, settings: &Settings, is_for_rows: bool) -> Result<Self> {
        if input.size().is_none() {
            return Err(Error::msg(format_args!(
                "{} cannot be read from a pipe; save it as a file",
                C::NAME
            )));
        }
        let stored = input.stored()?;
        check_kind::<C>(&stored.bytes_at(0, 512)?)?;
        let (file, own) = catch_panic(|| C::open(stored.file.try_clone()?, is_for_rows))??;
        let mut names = Vec::from_iter(own.fields().iter().map(|field| field.name().clone()));
        let is_asked_for = matches!(wanted, Wanted::Fields(_) | Wanted::Only(_));
        let mut keys = input.keys();
        keys.retain(|key| (is_asked_for || !key.is_named) && columns_like(&names, &key.column).is_empty());
        names.extend(keys.iter().map(|key| key.column.clone()));
        let find = |name: &String| {
            column(&names, name)?
                .with_context(|| format!("no column is {name:?}; the columns are {}", brief(&names)))
        };
        let chosen = match wanted {
            Wanted::All => names.iter().map(find).collect::<Result<_>>()?,
            Wanted::Only(wanted) => wanted.iter().map(find).collect::<Result<_>>()?,
            Wanted::Like(first) => aligned(&names, first)?,
            Wanted::Fields(fields) => {
                Vec::from_iter(columns_of(&names, fields, &settings.may_lack)?.into_iter().flatten())
            }
        };
        if chosen.is_empty() && !names.is_empty() {
            return Err(Error::msg(format_args!(
                "it has none of the columns that are read; its own are {}",
                brief(&names)
            )));
        }
        let origin =
            |at: usize| at.checked_sub(own.fields().len()).map_or(Ok(at), |key| Err(keys[key].clone()));
        let origins = Vec::from_iter(chosen.into_iter().map(origin));
        let field = |origin: &Result<usize, FolderKey>| match origin {
            Ok(at) => own.field(*at).clone(),
            Err(key) if is_for_rows => {
                Field::new(&key.column, DataType::Utf8, true).with_metadata([(FROM_FOLDER, "")])
            }
            Err(key) => Field::new(&key.column, DataType::Utf8, true),
        };
        Ok(Self {
            file,
            stored,
            schema: Arc::new(Schema::new(Vec::from_iter(origins.iter().map(field)))),
            origins,
        })
    }
}

fn check_kind<C: Container>(head: &[u8]) -> Result<()> {
    let advice = match (Foreign::of("", head), compression_of(head)) {
        _ if starts_with_any(head, C::MARKS) => return Ok(()),
        (Some(kind), _) => format!("it is {}; {}", kind.name, kind.advice),
        (_, Some(compression)) => format!("it is packed with {}; unpack it", compression.name()),
        _ if head.is_empty() => "it is empty".to_owned(),
        _ => "if a folder holds other files too, use a glob".to_owned(),
    };
    Err(Error::msg(format_args!("it is not {}: {advice}", C::NAME)))
}

impl<T, C: Container> Columnar<T, C> {
    fn wanted(&self) -> Wanted {
        self.settings.only.clone().map_or(Wanted::All, Wanted::Only)
    }

    /// `is_in_order` says that all files must give their columns in the order of the first.
    fn slices(
        &self,
        listing: &Listing<'_>,
        mut wanted: Wanted,
        is_in_order: bool,
    ) -> Result<Vec<(Slice, Extent)>> {
        if let (Wanted::All, [first, _, ..], true) = (&wanted, listing.files(), is_in_order) {
            let opened = Opened::<C>::new(first, &wanted, &self.settings, false)
                .with_context(|| first.cannot_read())?;
            wanted = Wanted::Like(opened.schema.fields().iter().map(|field| field.name().clone()).collect());
        }
        let (wanted, batch_size, max_record) =
            (Rc::new(wanted), 4 * block_size(listing.net()), listing.options.max_record);
        let slice =
            |(range, extent)| (Slice { range, wanted: wanted.clone(), batch_size, max_record }, extent);
        Ok(listing.ranges(|file| C::can_cut(&file.listed.head)).into_iter().map(slice).collect())
    }

    fn open_slice(&self, slice: Slice, is_for_rows: bool) -> Result<BatchReader> {
        let Slice { range: FileRange { file: input, bytes }, wanted, batch_size, max_record } = slice;
        let open = || {
            let Opened { file, stored, schema, origins } =
                Opened::<C>::new(&input, &wanted, &self.settings, is_for_rows)?;
            let mut columns = Vec::from_iter(origins.iter().flatten().copied());
            columns.sort_unstable();
            columns.dedup();
            let origins = origins
                .into_iter()
                .map(|origin| origin.map(|at| columns.partition_point(|&it| it < at)))
                .collect();
            let part = Part { bytes, file_size: stored.stamp.size, columns, batch_size, max_record };
            let (batches, row) = catch_panic(|| file.batches(part))??;
            Ok::<_, Error>(BatchReader {
                input: input.clone(),
                stored,
                batches,
                schema,
                origins,
                row,
                given: 0,
                unwanted: 0,
            })
        };
        open().with_context(|| input.cannot_read())
    }
}

/// The batches of an open split.
pub struct BatchReader {
    input: Rc<InputFile>,
    stored: Arc<Stored>,
    batches: BatchIter,
    schema: SchemaRef,
    /// For each column of `schema`, its place in `batches` or its folder.
    origins: Vec<Result<usize, FolderKey>>,
    /// The number of its first row in the file, if that is known.
    row: Option<u64>,
    given: u64,
    /// How many of its first rows an earlier run has had.
    unwanted: u64,
}

impl BatchReader {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let batch = loop {
            let batch = catch_panic(|| self.batches.next().transpose()).flatten();
            let checked = self.stored.check().map_err(Error::from).and(batch);
            let Some(batch) = checked.with_context(|| self.input.cannot_read())? else { return Ok(None) };
            let skipped = self.unwanted.saturating_sub(self.given).min(batch.num_rows() as u64);
            self.given += skipped;
            match skipped as usize {
                0 => break batch,
                skipped if skipped < batch.num_rows() => {
                    break batch.slice(skipped, batch.num_rows() - skipped);
                }
                _ => {}
            }
        };
        let rows = batch.num_rows();
        let column = |origin: &Result<usize, FolderKey>| -> ArrayRef {
            match origin {
                Ok(at) => batch.column(*at).clone(),
                Err(key) => Arc::new(StringArray::from(vec![key.value.as_deref(); rows])),
            }
        };
        self.given += rows as u64;
        let (columns, options) =
            (self.origins.iter().map(column).collect(), RecordBatchOptions::new().with_row_count(Some(rows)));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)
            .map(Some)
            .with_context(|| self.input.cannot_read())
    }
}

impl<C: Container> Splits for Columnar<Batches, C> {
    type Item = RecordBatch;
    type Split = Slice;
    type Reader = BatchReader;

    fn list(&self, listing: &Listing<'_>) -> Result<Vec<(Slice, Extent)>> {
        self.slices(listing, self.wanted(), true)
    }

    fn open(&self, slice: Slice) -> Result<BatchReader> {
        self.open_slice(slice, false)
    }

    fn read(reader: &mut BatchReader, each: &mut impl FnMut(RecordBatch) -> Result<bool>) -> Result<Step> {
        reader.next()?.map_or(Ok(Step::Done), |batch| each(batch).map(|_| Step::Working))
    }

    fn position(reader: &BatchReader) -> Option<u64> {
        Some(reader.given.max(reader.unwanted))
    }

    fn seek(reader: &mut BatchReader, position: u64) -> Result<()> {
        reader.unwanted = position;
        Ok(())
    }
}

/// The rows of an open split.
pub struct RowReader {
    batches: BatchReader,
    /// The batch in hand, and its rows that are left.
    column: Option<Column>,
    rows: std::ops::Range<usize>,
    matching: Matching,
    /// Whether a record is the one value of its row.
    is_single: bool,
}

impl<T: DeserializeOwned, C: Container> Splits for Columnar<T, C> {
    type Item = T;
    type Split = Slice;
    type Reader = RowReader;

    fn list(&self, listing: &Listing<'_>) -> Result<Vec<(Slice, Extent)>> {
        let wanted = match (self.wanted(), field_names::<T>()) {
            (Wanted::All, fields @ [_, ..]) => Wanted::Fields(fields),
            (wanted, _) => wanted,
        };
        self.slices(listing, wanted, is_positional::<T>())
    }

    fn open(&self, slice: Slice) -> Result<RowReader> {
        let matching = Matching { may_lack: self.settings.may_lack.clone(), is_in_order: true };
        let is_single =
            is_positional::<T>() && !matches!(shape_at::<T>(&[]), Ok((Shape::Tuple(_) | Shape::List, _)));
        Ok(RowReader {
            batches: self.open_slice(slice, true)?,
            column: None,
            rows: 0..0,
            matching,
            is_single,
        })
    }

    #[inline]
    fn read(reader: &mut RowReader, each: &mut impl FnMut(T) -> Result<bool>) -> Result<Step> {
        if reader.rows.is_empty() && !reader.load()? {
            return Ok(Step::Done);
        }
        let Some(column) = &reader.column else { return Ok(Step::Done) };
        while let Some(row) = reader.rows.next() {
            let record = match T::deserialize(Cell { column, row, matching: &reader.matching }) {
                Ok(record) => record,
                Err(_) => by_name(column, row, &mut reader.matching)
                    .with_context(|| reader.batches.place(reader.rows.end - row))?,
            };
            if !each(record)? {
                break;
            }
        }
        Ok(Step::Working)
    }

    fn position(RowReader { batches, rows, .. }: &RowReader) -> Option<u64> {
        Some((batches.given - rows.len() as u64).max(batches.unwanted))
    }

    fn seek(reader: &mut RowReader, position: u64) -> Result<()> {
        Columnar::<Batches, C>::seek(&mut reader.batches, position)
    }
}

/// Reads a row again in the slower way, which takes any struct and says what is wrong.
#[cold]
fn by_name<T: DeserializeOwned>(column: &Column, row: usize, matching: &mut Matching) -> Result<T> {
    matching.is_in_order = false;
    let cell = Cell { column, row, matching };
    Ok(if column.path.is_empty() { T::deserialize(cell)? } else { cell.read(PhantomData)? })
}

impl BatchReader {
    /// Of the row that is so far `back` from the end of the last batch.
    fn place(&self, back: usize) -> String {
        self.row.map_or(self.input.to_string(), |first| {
            format!("{}, row {}", self.input, first + self.given - back as u64 + 1)
        })
    }
}

impl RowReader {
    fn load(&mut self) -> Result<bool> {
        self.column = None;
        let Some(batch) = self.batches.next()? else { return Ok(false) };
        let mut column = Column::of_batch(&batch).with_context(|| self.batches.input.cannot_read())?;
        if let (Values::Struct(members), true) = (&mut column.values, self.is_single)
            && !members.columns.is_empty()
        {
            column = members.columns.swap_remove(0);
        }
        (self.column, self.rows) = (Some(column), 0..batch.num_rows());
        Ok(true)
    }
}

impl<T, C: Container> Source<Columnar<T, C>>
where
    Columnar<T, C>: Splits,
{
    /// The columns of the first file. Every rank calls it.
    ///
    /// # Errors
    /// If there is no file, or it cannot be read.
    #[track_caller]
    pub fn schema(&self, net: &Network) -> Result<SchemaRef> {
        let look = || {
            let first =
                self.files()?.into_iter().next().context("the source has no file, so it has no schema")?;
            let opened = Opened::<C>::new(&first, &self.format.wanted(), &self.format.settings, false);
            opened.map(|opened| RecordBatch::new_empty(opened.schema)).with_context(|| first.cannot_read())
        };
        Ok(net.broadcast(Rank::ROOT, net.is_root().then(look).transpose()?)?.schema())
    }
}
