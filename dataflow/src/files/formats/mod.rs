//! The built-in formats.

#[cfg(feature = "arrow")]
mod columnar;
mod csv;
mod digits;
mod fault;
mod json;
mod lines;
mod names;
mod refusal;
mod seen;
mod shape;
mod spellings;
mod text;
mod times;

#[cfg(feature = "arrow")]
pub use columnar::*;
pub use csv::{AnyColumns, Csv, CsvRows, Row};
pub use json::{JsonArray, JsonLines};
pub use lines::{Lines, ParsedLines, TextLines};
