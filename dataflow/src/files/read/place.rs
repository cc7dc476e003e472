//! The number of the line that an error is on.

use std::io;

use memchr::memchr_iter;

use super::listing::Listed;
use super::window::{Feed, Window};
use crate::files::Content;

/// Counts the line ends in the bytes that it is shown.
#[derive(Clone, Copy)]
pub(super) struct LineCounter {
    content: Content,
    ends: usize,
    is_after_return: bool,
}

impl LineCounter {
    pub(super) fn new(content: Content) -> Self {
        Self { content, ends: 0, is_after_return: false }
    }

    /// Reads a file up to `offset`. Only an error pays for that, so tasks need not count as they go.
    pub(super) fn up_to(content: Content, file: &Listed, offset: u64) -> io::Result<Self> {
        let mut counter = Self::new(content);
        let mut window = Window::new(Feed::Range(file.open()?, 0..offset), 128 << 10);
        while !window.is_last {
            window.fill()?;
            counter.count(window.bytes());
            window.consume(window.bytes().len());
        }
        Ok(counter)
    }

    pub(super) fn count(&mut self, bytes: &[u8]) {
        let (Some(&first), Some(&last)) = (bytes.first(), bytes.last()) else { return };
        self.ends += memchr_iter(b'\n', bytes).count();
        if self.content == Content::Text {
            self.ends += memchr_iter(b'\r', bytes).filter(|&at| bytes.get(at + 1) != Some(&b'\n')).count();
            self.ends -= usize::from(self.is_after_return && first == b'\n');
            self.is_after_return = last == b'\r';
        }
    }

    /// The line of the next byte, from 1.
    pub(super) fn line(self) -> usize {
        self.ends + 1
    }
}
