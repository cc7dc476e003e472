//! The built-in formats.

mod csv;
mod json_lines;
mod lines;

pub use self::csv::{AnyColumns, Csv, CsvRows, Row};
pub use json_lines::JsonLines;
pub use lines::{Lines, ParsedLines, TextLines};
