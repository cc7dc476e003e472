//! JSON Lines: one value on each line.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::value::{self, Constants};
use crate::files::formats::TextLines;
use crate::files::formats::names::check_extension;
use crate::files::formats::shape::field_names;
use crate::files::{Content, FolderKey, Format, OutputFormat, OutputName, Parsed, Split};
use crate::{Error, Result};

/// A `serde` value of type `T` on each line. Blank lines are skipped.
///
/// A sink refuses what JSON cannot hold: NaN, infinity and `Some(None)`.
pub struct JsonLines<T: ?Sized> {
    lines: TextLines,
    constants: Constants,
    record: PhantomData<fn(&T)>,
}

impl<T: ?Sized> JsonLines<T> {
    /// The format. `serde_json::Value` reads any line.
    pub fn new() -> Self {
        Self { lines: TextLines::new(), constants: Constants::default(), record: PhantomData }
    }
}

impl<T: ?Sized> Default for JsonLines<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> Clone for JsonLines<T> {
    fn clone(&self) -> Self {
        Self { constants: self.constants.clone(), ..*self }
    }
}

impl<T: DeserializeOwned> Format for JsonLines<T> {
    type Record<'a>
        = T
    where
        T: 'a;
    const CONTENT: Content = Content::Text;

    fn in_file(&mut self, _: &str, keys: &[FolderKey]) {
        self.constants = Constants::new::<T>(keys);
    }

    fn header(&mut self, bytes: &[u8], _is_last: bool) -> Result<Parsed<()>> {
        // An array on one line may be longer than any record.
        let starts_array = bytes
            .trim_ascii_start()
            .strip_prefix(b"[")
            .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"));
        if starts_array && !field_names::<T>().is_empty() {
            Err(Error::msg(IS_ARRAY))
        } else {
            Ok(Parsed::Record((), 0))
        }
    }

    #[inline]
    fn parse(&mut self, bytes: &[u8], is_last: bool) -> Result<Parsed<T>> {
        self.lines
            .parse(bytes, is_last)?
            .try_map(|line| self.constants.read(line).map_err(|error| advised(line, &error)))
    }

    const HAS_EASY_RECORDS: bool = true;

    #[inline]
    fn parse_easy(&mut self, text: &str, each: &mut impl FnMut(T) -> Result<bool>) -> Result<(usize, bool)> {
        let mut start = 0;
        for end in
            memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).take_while(|_| self.constants.is_empty())
        {
            let line = &text[start..end];
            // The second byte of `\r\n` is a blank line here, which is skipped anyway.
            if !line.is_empty() {
                let Ok(record) = serde_json::from_str(line) else { break };
                if !each(record)? {
                    return Ok((end + 1, false));
                }
            }
            start = end + 1;
        }
        Ok((start, true))
    }

    fn split(&self) -> Split {
        self.lines.split()
    }

    fn next_record(&self, state: u8, bytes: &[u8]) -> Option<usize> {
        self.lines.next_record(state, bytes)
    }
}

const IS_ARRAY: &str = "it is a JSON array; read it with `JsonArray`";

#[cold]
fn advised(line: &str, error: &Error) -> Error {
    let is_json = serde_json::from_str::<IgnoredAny>(line).is_ok();
    Error::msg(match (line.trim_ascii_start().starts_with('['), is_json) {
        (true, true) => format!("{error}; if the file is one array, read it with `JsonArray`"),
        (true, false) => {
            format!("{error}; each line must hold one whole JSON value, and `JsonArray` reads one array")
        }
        (false, false) => format!("{error}; each line must hold one whole JSON value"),
        (false, true) => error.to_string(),
    })
}

impl<T: Serialize + ?Sized> OutputFormat for JsonLines<T> {
    type Item = T;
    const EXTENSION: &'static str = "jsonl";

    fn prepare(&mut self, output: &OutputName<'_>) -> Result<()> {
        check_extension(output.extension, "JSON Lines", &["csv", "tsv"])
    }

    #[inline]
    fn write(&mut self, record: &T, out: &mut Vec<u8>) -> Result<()> {
        value::write(record, out).map(|()| out.push(b'\n'))
    }
}
