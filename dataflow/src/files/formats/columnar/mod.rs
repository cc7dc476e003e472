//! Tables that are stored by columns: Parquet and Arrow IPC.

mod builder;
mod cell;
mod column;
mod container;
mod exact;
mod ipc;
#[cfg(feature = "parquet")]
mod parquet;
mod partition;
mod read;
mod schema;
mod ticks;
mod write;

use std::marker::PhantomData;

use arrow_schema::{DataType, SchemaRef};
use container::Container;
pub use partition::split_by_column;

/// The Arrow crates, in the version that rankflow uses.
pub mod arrow {
    pub use arrow_array::{self as array, RecordBatch};
    pub use arrow_schema::{self as schema, DataType, Field, Schema, SchemaRef, TimeUnit};
}

/// Parquet files whose rows are `serde` values of type `T`, or [`Batches`].
///
/// Tasks share a file by its rows, and read only the columns of a struct's fields.
#[cfg(feature = "parquet")]
pub type Parquet<T> = Columnar<T, parquet::ParquetFile>;

/// Arrow IPC files, also called Feather, whose rows are `serde` values of type `T`, or [`Batches`].
///
/// Tasks share a file by its batches. One task reads the stream format, which is written for the
/// extension `arrows`.
pub type ArrowIpc<T> = Columnar<T, ipc::IpcFile>;

/// In place of a row's type: the records are [`RecordBatch`](arrow::RecordBatch)es.
pub enum Batches {}

/// What `Parquet` and [`ArrowIpc`] are.
#[must_use]
pub struct Columnar<T, C: Container> {
    settings: Settings,
    /// From the first record on.
    encoding: Option<write::Encoding<C>>,
    record: PhantomData<fn(&T)>,
}

#[derive(Clone, Default)]
struct Settings {
    schema: Option<SchemaRef>,
    column_types: Vec<(String, DataType)>,
    only: Option<Vec<String>>,
    may_lack: Vec<String>,
    style: container::Style,
    /// The column that the file's folder stands for, with its value.
    key: Option<(usize, Option<String>)>,
}

impl<T, C: Container> Columnar<T, C> {
    /// The format. A sink takes its columns from the fields of `T`.
    pub fn new() -> Self {
        Self { settings: Settings::default(), encoding: None, record: PhantomData }
    }

    /// Writes these columns. Batches need it, and so does a type that does not tell its fields, such
    /// as a map, a `Vec` or a struct with `flatten`.
    pub fn schema(mut self, schema: impl Into<SchemaRef>) -> Self {
        self.settings.schema = Some(schema.into());
        self
    }

    /// Writes a column with another type than its field's, such as a decimal or a coarser timestamp.
    /// A value that the type cannot hold exactly is an error.
    pub fn column_type(mut self, column: impl Into<String>, data_type: DataType) -> Self {
        self.settings.column_types.push((column.into(), data_type));
        self
    }

    /// Reads only these columns, in this order. A struct needs no such list.
    pub fn only(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.only = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// These fields may have no column, even if one is named nearly as they are.
    pub fn may_lack(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.may_lack = fields.into_iter().map(Into::into).collect();
        self
    }

    /// Packs the columns with zstd. Otherwise Parquet's are packed with Snappy, and Arrow's not at all.
    pub fn zstd(mut self) -> Self {
        self.settings.style.is_zstd = true;
        self
    }
}

impl<T, C: Container> Default for Columnar<T, C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, C: Container> Clone for Columnar<T, C> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), ..Self::new() }
    }
}
