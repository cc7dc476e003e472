//! The number of the line that a byte is on.

use memchr::memchr_iter;

use super::Content;
use crate::Record;

/// Counts the line ends in the bytes that it is shown.
#[derive(Clone, Copy, Default, Record)]
pub(super) struct LineCounter {
    ends: u64,
    /// The first and the last byte, since `\r\n` may be cut in two.
    edges: Option<(u8, u8)>,
}

impl LineCounter {
    pub(super) fn count(&mut self, content: Content, bytes: &[u8]) {
        let mut ends = memchr_iter(b'\n', bytes).count();
        if content == Content::Text {
            ends += memchr_iter(b'\r', bytes).filter(|&at| bytes.get(at + 1) != Some(&b'\n')).count();
        }
        let edges = bytes.first().copied().zip(bytes.last().copied());
        *self = self.then(content, Self { ends: ends as u64, edges });
    }

    /// The count of its bytes, followed by those of `next`.
    pub(super) fn then(self, content: Content, next: Self) -> Self {
        let (Some((first, before)), Some((after, last))) = (self.edges, next.edges) else {
            return if self.edges.is_some() { self } else { next };
        };
        let is_one_end = content == Content::Text && [before, after] == *b"\r\n";
        Self { ends: self.ends + next.ends - u64::from(is_one_end), edges: Some((first, last)) }
    }

    /// The line of the next byte, from 1.
    pub(super) fn line(self) -> u64 {
        self.ends + 1
    }
}
