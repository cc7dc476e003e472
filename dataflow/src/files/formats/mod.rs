//! The built-in formats.

mod csv;
mod json_lines;
mod lines;
mod refusal;

pub use self::csv::{AnyColumns, Csv, CsvRows, Row};
pub use json_lines::JsonLines;
pub use lines::{Lines, ParsedLines, TextLines};
use refusal::Refusal;
