//! Tables whose columns a program does not know, in any format. `convert`, `join` and `sort` use it.
#![allow(missing_docs, clippy::missing_errors_doc, reason = "only those use it")]

#[cfg(feature = "parquet")]
mod columnar;
mod kind;
mod read;
mod value;
mod write;

use std::path::Path;

pub use kind::Kind;
use rankflow::files::Compression;
use rankflow::pipeline::Stream;
pub use read::Reading;
pub use value::Value;
pub use write::Writing;

/// Rows, each with a value for every column.
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Stream<'static, Vec<Value>>,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// For one of CSV it is known only if it was asked for.
    pub kind: Kind,
    /// The decimal sign of its CSV fields.
    pub point: char,
    /// Its type in a Parquet or Arrow file.
    #[cfg(feature = "parquet")]
    pub stored: Option<rankflow::files::arrow::DataType>,
}

impl Column {
    fn new(name: String, kind: Kind) -> Self {
        Self {
            name,
            kind,
            point: '.',
            #[cfg(feature = "parquet")]
            stored: None,
        }
    }

    /// Widens it, so that it holds the values of `other` too.
    pub fn hold_too(&mut self, other: &Self) {
        self.kind = std::mem::take(&mut self.kind).merged(other.kind.clone());
        #[cfg(feature = "parquet")]
        if self.stored.take_if(|own| Some(&*own) != other.stored.as_ref()).is_some()
            && self.kind == Kind::Other
        {
            self.kind = Kind::Text;
        }
    }

    /// What a CSV field is in this column, if that is not text.
    pub fn typed(&self, value: &Value) -> Option<Value> {
        match (value, &self.kind) {
            (Value::Bare(text), Kind::Bool | Kind::Whole(..) | Kind::Float) => {
                Some(kind::typed(text, self.point).unwrap_or_default())
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Layout {
    Csv,
    /// A JSON object on each line
    Jsonl,
    /// One array of JSON objects
    Json,
    Parquet,
    Arrow,
}

impl Layout {
    pub fn of(path: &Path) -> Option<Self> {
        let unpacked = Compression::of(path).map_or(path.to_owned(), |_| path.with_extension(""));
        match &*unpacked.extension()?.to_str()?.to_lowercase() {
            "csv" | "tsv" => Some(Self::Csv),
            "jsonl" | "ndjson" => Some(Self::Jsonl),
            "json" => Some(Self::Json),
            "parquet" | "parq" | "pq" => Some(Self::Parquet),
            "arrow" | "arrows" | "feather" | "ipc" => Some(Self::Arrow),
            _ => None,
        }
    }
}

#[cfg(not(feature = "parquet"))]
fn needs_feature() -> rankflow::Error {
    rankflow::Error::msg("Parquet and Arrow need a build with `--features parquet`")
}
