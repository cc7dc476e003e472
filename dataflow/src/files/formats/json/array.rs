//! A file that is one JSON array.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::value::{self, Constants, cause_of};
use crate::files::formats::lines::text;
use crate::files::formats::names::check_extension;
use crate::files::{Content, FolderKey, Format, OutputFormat, OutputName, Parsed, Section};
use crate::{Error, Result};

/// The `serde` values of type `T` in a file that is one array, on any number of lines. The array is
/// never held whole. One task reads each file.
///
/// A sink refuses what [`JsonLines`](super::JsonLines) does.
pub struct JsonArray<T: ?Sized> {
    constants: Constants,
    /// Whether the closing bracket has been read.
    has_ended: bool,
    has_written: bool,
    record: PhantomData<fn(&T)>,
}

impl<T: ?Sized> JsonArray<T> {
    /// The format. `serde_json::Value` reads any element.
    pub fn new() -> Self {
        Self { constants: Constants::default(), has_ended: false, has_written: false, record: PhantomData }
    }
}

impl<T: ?Sized> Default for JsonArray<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> Clone for JsonArray<T> {
    fn clone(&self) -> Self {
        Self { constants: self.constants.clone(), ..*self }
    }
}

/// A format is not asked about the end of a file, so each step makes sure that something follows
/// it. This is the first byte from `start` on that is not white space, with its place.
fn next_sign(bytes: &[u8], start: usize) -> Option<(u8, usize)> {
    let rest = bytes[start..].trim_ascii_start();
    Some((*rest.first()?, bytes.len() - rest.len()))
}

/// The size of the element at the start of `bytes`, up to the comma or bracket after it.
fn element_size(bytes: &[u8]) -> Result<Option<usize>> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Err(error)) if !error.is_eof() && !may_be_cut_number(bytes) => Err(Error::msg(cause_of(&error))),
        Some(Ok(_)) => match next_sign(bytes, values.byte_offset()) {
            Some((b',' | b']', at)) => Ok(Some(at)),
            Some(_) => Err(Error::msg("expected `,` or `]` after this element")),
            None => Ok(None),
        },
        _ => Ok(None),
    }
}

/// `serde_json` calls a number that ends too soon invalid, also where the bytes end.
fn may_be_cut_number(bytes: &[u8]) -> bool {
    let with_digit =
        || serde_json::Deserializer::from_slice(&[bytes, b"0"].concat()).into_iter::<IgnoredAny>().next();
    bytes.last().is_some_and(|last| b"+-.eE".contains(last))
        && with_digit().is_some_and(|it| it.map_or_else(|it| it.is_eof(), |_| true))
}

impl<T: DeserializeOwned> Format for JsonArray<T> {
    type Record<'a>
        = T
    where
        T: 'a;
    const CONTENT: Content = Content::Text;

    fn in_file(&mut self, _: &str, keys: &[FolderKey]) {
        self.constants = Constants::new::<T>(keys);
    }

    fn header(&mut self, bytes: &[u8], _is_last: bool) -> Result<Parsed<()>> {
        match (bytes[0], next_sign(bytes, 1)) {
            (first, _) if first.is_ascii_whitespace() => {
                Ok(Parsed::Skip(bytes.len() - bytes.trim_ascii_start().len()))
            }
            (b'[', None) => Ok(Parsed::Incomplete),
            (b'[', Some((b',', _))) => Err(Error::msg("expected a value before `,`")),
            (b'[', Some((_, at))) => Ok(Parsed::Record((), at)),
            _ => Err(Error::msg(
                "it does not start with `[`; if it has a value on each line, read it with `JsonLines`",
            )),
        }
    }

    fn parse(&mut self, bytes: &[u8], _is_last: bool) -> Result<Parsed<T>> {
        match (bytes[0], next_sign(bytes, 1)) {
            (first, _) if first.is_ascii_whitespace() => {
                Ok(Parsed::Skip(bytes.len() - bytes.trim_ascii_start().len()))
            }
            _ if self.has_ended => Err(Error::msg(
                "more follows the array; if the file has one on each line, read it with `JsonLines`",
            )),
            (b']', _) => {
                self.has_ended = true;
                Ok(Parsed::Skip(1))
            }
            (b',', Some((b',' | b']', _))) => Err(Error::msg("expected a value after `,`")),
            (b',', next) => Ok(next.map_or(Parsed::Incomplete, |(_, at)| Parsed::Skip(at))),
            _ => match element_size(bytes)? {
                Some(size) => Ok(Parsed::Record(self.constants.read(text(&bytes[..size])?)?, size)),
                None => Ok(Parsed::Incomplete),
            },
        }
    }

    fn size_of_bad(&self, bytes: &[u8], _is_last: bool) -> Result<Option<usize>> {
        // Only a whole element of another type can be passed.
        element_size(bytes)?.map(Some).ok_or_else(|| Error::msg("it is no element"))
    }
}

impl<T: Serialize + ?Sized> OutputFormat for JsonArray<T> {
    type Item = T;
    const EXTENSION: &'static str = "json";
    const JOINT: &'static [u8] = b",";

    fn prepare(&mut self, output: &OutputName<'_>) -> Result<()> {
        check_extension(output.extension, "a JSON array", &["csv", "tsv", "jsonl", "ndjson"])
    }

    fn write(&mut self, record: &T, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(if self.has_written { b",\n" } else { b"\n" });
        value::write(record, out).map(|()| self.has_written = true)
    }

    fn file_header(&self) -> Vec<u8> {
        b"[".to_vec()
    }

    fn file_footer(_: &[Section]) -> Result<Vec<u8>> {
        Ok(b"\n]\n".to_vec())
    }
}
