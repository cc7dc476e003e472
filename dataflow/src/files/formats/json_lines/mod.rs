//! JSON Lines: one value on each line.

mod nulls;
mod watch;

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use watch::Watch;

use super::TextLines;
use crate::files::{Content, Format, OutputFormat, Parsed, Split};
use crate::{Error, Result};

/// A `serde` value of type `T` on each line. Blank lines are skipped.
///
/// A sink refuses what JSON cannot hold: NaN, infinity and `Some(None)`.
pub struct JsonLines<T: ?Sized> {
    lines: TextLines,
    record: PhantomData<fn(&T)>,
}

impl<T: ?Sized> JsonLines<T> {
    /// The format. `serde_json::Value` reads any line.
    pub fn new() -> Self {
        Self { lines: TextLines::new(), record: PhantomData }
    }
}

impl<T: ?Sized> Default for JsonLines<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> Clone for JsonLines<T> {
    fn clone(&self) -> Self {
        Self::new()
    }
}

impl<T: DeserializeOwned> Format for JsonLines<T> {
    type Record<'a>
        = T
    where
        T: 'a;
    const CONTENT: Content = Content::Text;

    fn parse(&mut self, bytes: &[u8], is_last: bool) -> Result<Parsed<T>> {
        self.lines.parse(bytes, is_last)?.try_map(|line| serde_json::from_str(line).map_err(explain))
    }

    fn split(&self) -> Split {
        self.lines.split()
    }

    fn next_record(&self, state: u8, bytes: &[u8]) -> Option<usize> {
        self.lines.next_record(state, bytes)
    }
}

/// The parser saw one line, so its own line number would mislead.
fn explain(error: serde_json::Error) -> Error {
    let (message, column) = (error.to_string(), error.column());
    let cause = message.trim_end_matches(&format!(" at line 1 column {column}"));
    let advice = if error.is_data() { "" } else { "; each line must hold one whole JSON value" };
    Error::msg(format_args!("{cause} at column {column}{advice}"))
}

impl<T: Serialize + ?Sized> OutputFormat for JsonLines<T> {
    type Item = T;
    const EXTENSION: &'static str = "jsonl";

    fn write(&mut self, record: &T, out: &mut Vec<u8>) -> Result<()> {
        let mut has_null = false;
        record
            .serialize(&mut serde_json::Serializer::with_formatter(&mut *out, Watch::new(&mut has_null)))?;
        if has_null {
            nulls::check(record)?;
        }
        out.push(b'\n');
        Ok(())
    }
}
