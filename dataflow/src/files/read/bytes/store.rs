//! A file that can be read from any place: a plain one, or BGZF.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use crate::files::line_counter::LineCounter;
use crate::files::read::window::{Feed, Window};
use crate::files::stamp::Stored;
use crate::files::{Compression, Content, bgzf};

/// A place in the content: `further` bytes after that of the stored byte `stored`.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    pub(super) stored: u64,
    pub(super) further: u64,
}

impl Mark {
    pub(super) fn at(stored: u64) -> Self {
        Self { stored, further: 0 }
    }

    pub(super) fn plus(self, bytes: u64) -> Self {
        Self { further: self.further + bytes, ..self }
    }

    /// Its offset in a plain file.
    pub(super) fn offset(self) -> u64 {
        self.stored + self.further
    }
}

#[derive(Clone)]
pub(super) struct Store {
    pub(super) stored: Arc<Stored>,
    pub(super) is_bgzf: bool,
}

impl Store {
    pub(super) fn end(&self) -> Mark {
        Mark::at(self.stored.stamp.size)
    }

    /// The first place from the stored byte `offset` on at which reading can start. It is `None` if
    /// that is within the first `header` bytes of the content, or just after them.
    pub(super) fn mark(&self, offset: u64, header: u64) -> io::Result<Option<Mark>> {
        let size = self.stored.stamp.size;
        let (offset, header) = if self.is_bgzf && (1..size).contains(&offset) {
            (bgzf::next_member(&self.stored, offset)?, bgzf::member_with(&self.stored, header)?)
        } else {
            (offset, header)
        };
        Ok((offset > header || offset == size).then(|| Mark::at(offset)))
    }

    pub(super) fn feed(&self, Range { start, end }: Range<Mark>) -> io::Result<Feed> {
        let size = self.stored.stamp.size;
        if !self.is_bgzf {
            return Ok(Feed::Range(self.stored.clone(), start.offset().min(size)..end.offset().min(size)));
        }
        let members = |range: Range<u64>| match range.is_empty() {
            true => Ok(Box::new(io::empty()) as _),
            false => Compression::Gzip.unpack(self.stored.stream(range)),
        };
        let mut content =
            members(start.stored..end.stored)?.chain(members(end.stored..size)?.take(end.further));
        io::copy(&mut content.by_ref().take(start.further), &mut io::sink())?;
        Ok(Feed::Stream(Box::new(content)))
    }

    pub(super) fn count_lines(&self, content: Content, range: Range<Mark>) -> io::Result<LineCounter> {
        let (mut counter, mut window) = (LineCounter::default(), Window::new(self.feed(range)?, 128 << 10));
        while !window.is_last {
            window.fill()?;
            counter.count(content, window.bytes());
            window.consume(window.bytes().len());
        }
        Ok(counter)
    }
}
