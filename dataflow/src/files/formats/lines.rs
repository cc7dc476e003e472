//! Lines, as bytes and as text.

use memchr::{memchr, memchr2};

use super::names::check_extension;
use crate::files::signatures::misreading;
use crate::files::{Content, Format, OutputFormat, OutputName, Parsed, Split};
use crate::{Error, Result};

/// Lines as `&[u8]`, exactly as they are: only `\n` ends one, and only that is left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lines;

impl Format for Lines {
    type Record<'a> = &'a [u8];
    const CONTENT: Content = Content::Lines;

    #[inline]
    fn parse<'a>(&'a mut self, bytes: &'a [u8], is_last: bool) -> Result<Parsed<&'a [u8]>> {
        Ok(match memchr(b'\n', bytes) {
            Some(end) => Parsed::Record(&bytes[..end], end + 1),
            None if is_last => Parsed::Record(bytes, bytes.len()),
            None => Parsed::Incomplete,
        })
    }

    fn as_one_record<'a>(lines: &'a [u8]) -> Option<&'a [u8]>
    where
        Self: 'a,
    {
        Some(lines)
    }

    fn split(&self) -> Split {
        Split::Search
    }

    fn next_record(&self, _state: u8, bytes: &[u8]) -> Option<usize> {
        memchr(b'\n', bytes).map(|end| end + 1)
    }
}

impl OutputFormat for Lines {
    type Item = [u8];
    const EXTENSION: &'static str = "txt";

    fn prepare(&mut self, output: &OutputName<'_>) -> Result<()> {
        check_extension(output.extension, "lines", &[])
    }

    #[inline]
    fn write(&mut self, line: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if memchr(b'\n', line).is_some() {
            return Err(refused(line, HAS_LINE_END));
        }
        out.extend_from_slice(line);
        out.push(b'\n');
        Ok(())
    }

    fn check_start(bytes: &[u8]) -> Result<()> {
        check_start(Self::CONTENT, bytes)
    }
}

/// Lines as `&str`, from text as people save it: UTF-8 or UTF-16, with any line ends. Blank lines
/// are skipped, and so are refused by a sink.
#[derive(Clone, Copy, Debug, Default)]
pub struct TextLines {
    keeps_blank: bool,
}

impl TextLines {
    /// Lines that are not blank.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also reads and writes the lines that are empty or only white space.
    pub fn keep_blank(self) -> Self {
        Self { keeps_blank: true }
    }

    /// The records that `parse` makes of the lines. It skips a line by returning `None`, and its
    /// errors get the file and the line's number.
    pub fn parse_with<T>(self, parse: fn(&str) -> Result<Option<T>>) -> ParsedLines<T> {
        ParsedLines { lines: self, parse }
    }
}

impl Format for TextLines {
    type Record<'a> = &'a str;
    const CONTENT: Content = Content::Text;

    #[inline]
    fn parse<'a>(&'a mut self, bytes: &'a [u8], is_last: bool) -> Result<Parsed<&'a str>> {
        Ok(match first_line(bytes, is_last) {
            Some((line, size)) if !self.keeps_blank && line.trim_ascii_start().is_empty() => {
                Parsed::Skip(size)
            }
            Some((line, size)) => Parsed::Record(text(line)?, size),
            None => Parsed::Incomplete,
        })
    }

    fn as_one_record<'a>(lines: &'a [u8]) -> Option<&'a str>
    where
        Self: 'a,
    {
        str::from_utf8(lines).ok()
    }

    fn split(&self) -> Split {
        Split::Search
    }

    fn next_record(&self, _state: u8, bytes: &[u8]) -> Option<usize> {
        first_line(bytes, false).map(|(_, size)| size)
    }
}

impl OutputFormat for TextLines {
    type Item = str;
    const EXTENSION: &'static str = Lines::EXTENSION;

    fn prepare(&mut self, output: &OutputName<'_>) -> Result<()> {
        Lines.prepare(output)
    }

    #[inline]
    fn write(&mut self, line: &str, out: &mut Vec<u8>) -> Result<()> {
        let line = line.as_bytes();
        if memchr2(b'\n', b'\r', line).is_some() {
            return Err(refused(line, HAS_LINE_END));
        }
        if !self.keeps_blank && line.trim_ascii_start().is_empty() {
            return Err(refused(line, IS_BLANK));
        }
        out.extend_from_slice(line);
        out.push(b'\n');
        Ok(())
    }

    fn check_start(bytes: &[u8]) -> Result<()> {
        check_start(Self::CONTENT, bytes)
    }
}

const HAS_LINE_END: &str = "has a line end in it, and would be read as several; write each line by itself, or \
                            write JSON Lines";
const IS_BLANK: &str = "is blank, and would be skipped when it is read; leave it out, or call `keep_blank()`";

pub(super) fn check_start(content: Content, bytes: &[u8]) -> Result<()> {
    let Some(misreading) = misreading(content, bytes) else { return Ok(()) };
    let cause = format!("would start a file, which would then be read as {misreading}; put another first");
    Err(refused(bytes.split_inclusive(|&byte| byte == b'\n').next().unwrap_or(bytes), &cause))
}

#[cold]
fn refused(line: &[u8], cause: &str) -> Error {
    const SHOWN: usize = 60;
    match str::from_utf8(line) {
        Ok(text) => Error::msg(format_args!("the line {:?} {cause}", format!("{text:.SHOWN$}"))),
        Err(_) => {
            Error::msg(format_args!("the line \"{}\" {cause}", line[..line.len().min(SHOWN)].escape_ascii()))
        }
    }
}

/// Lines of text as records of `T`. [`TextLines::parse_with`] makes it.
pub struct ParsedLines<T> {
    lines: TextLines,
    parse: fn(&str) -> Result<Option<T>>,
}

impl<T> Clone for ParsedLines<T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<T> Format for ParsedLines<T> {
    type Record<'a>
        = T
    where
        T: 'a;
    const CONTENT: Content = TextLines::CONTENT;

    #[inline]
    fn parse(&mut self, bytes: &[u8], is_last: bool) -> Result<Parsed<T>> {
        Ok(match self.lines.parse(bytes, is_last)?.try_map(self.parse)? {
            Parsed::Record(Some(record), size) => Parsed::Record(record, size),
            Parsed::Record(None, size) | Parsed::Skip(size) => Parsed::Skip(size),
            Parsed::Incomplete => Parsed::Incomplete,
        })
    }

    fn split(&self) -> Split {
        self.lines.split()
    }

    fn next_record(&self, state: u8, bytes: &[u8]) -> Option<usize> {
        self.lines.next_record(state, bytes)
    }
}

/// The first line of text, and its size with its end, if all of that is there.
#[inline]
pub(super) fn first_line(bytes: &[u8], is_last: bool) -> Option<(&[u8], usize)> {
    let Some(end) = memchr2(b'\n', b'\r', bytes) else { return is_last.then_some((bytes, bytes.len())) };
    match bytes[end..] {
        [b'\r', b'\n', ..] => Some((&bytes[..end], end + 2)),
        [b'\r'] if !is_last => None,
        _ => Some((&bytes[..end], end + 1)),
    }
}

#[inline]
pub(super) fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|cause| {
        let byte = bytes[cause.valid_up_to()];
        Error::msg(format_args!(
            "the byte 0x{byte:02X} is not UTF-8 text; name the file's encoding on the source, such as \
             `encoding(\"windows-1252\")`"
        ))
    })
}
