//! Compact JSON, with a watch for what would not be read back.

use std::io::{self, Write};

use serde_json::ser::Formatter;

/// What `serde_json` reads.
const MOST_LEVELS: usize = 127;

pub(super) struct Watch<'a> {
    /// Only a record with a `null` needs a closer look.
    has_null: &'a mut bool,
    level: usize,
}

impl<'a> Watch<'a> {
    pub(super) fn new(has_null: &'a mut bool) -> Self {
        Self { has_null, level: 0 }
    }

    #[inline]
    fn open<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8; 1]) -> io::Result<()> {
        self.level += 1;
        if self.level > MOST_LEVELS { Err(too_deep()) } else { out.write_all(bracket) }
    }

    #[inline]
    fn close<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8; 1]) -> io::Result<()> {
        self.level -= 1;
        out.write_all(bracket)
    }
}

#[cold]
fn too_deep() -> io::Error {
    io::Error::other(format!("a value of more than {MOST_LEVELS} levels cannot be read back; flatten it"))
}

impl Formatter for Watch<'_> {
    #[inline]
    fn write_null<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        *self.has_null = true;
        out.write_all(b"null")
    }

    #[inline]
    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"[")
    }

    #[inline]
    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"]")
    }

    #[inline]
    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"{")
    }

    #[inline]
    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"}")
    }

    /// In JSON a line end can only be white space, which a space is too.
    fn write_raw_fragment<W: Write + ?Sized>(&mut self, out: &mut W, json: &str) -> io::Result<()> {
        match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
            Some(_) => out.write_all(json.replace(['\n', '\r'], " ").as_bytes()),
            None => out.write_all(json.as_bytes()),
        }
    }
}
