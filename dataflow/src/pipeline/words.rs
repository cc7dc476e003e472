//! Splitting text into words.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::parts::{Cut, Parts};
use super::{Flow, Stream};
use crate::Result;
use crate::byte_mask::byte_mask;

impl<'r, S: Flow<'r, [u8]>> Stream<'r, [u8], S> {
    /// The runs of bytes other than space, `\t`, `\n`, `\v`, `\f` and `\r`. They borrow from their record.
    #[track_caller]
    pub fn words(self) -> Stream<'r, [u8], impl Flow<'r, [u8]>> {
        self.about.node.let_join_lines();
        self.then::<[u8], _>("words", |_| Parts::<[u8], _>::new(Words))
    }
}

impl<'r, S: Flow<'r, str>> Stream<'r, str, S> {
    /// The runs of characters other than Unicode's white space. They borrow from their record.
    #[track_caller]
    pub fn words(self) -> Stream<'r, str, impl Flow<'r, str>> {
        self.about.node.let_join_lines();
        self.then::<str, _>("words", |_| Parts::<str, _>::new(Words))
    }
}

struct Words;

impl Cut<[u8], [u8]> for Words {
    #[inline(always)]
    fn cut(&mut self, text: &[u8], mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        find_words(
            text,
            #[inline(always)]
            |word| each(&text[word]),
        )
    }
}

impl Cut<str, str> for Words {
    #[inline(always)]
    fn cut(&mut self, text: &str, mut each: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let is_ascii = text.is_ascii();
        find_words(
            text.as_bytes(),
            #[inline(always)]
            |word| match &text[word] {
                word if is_ascii || word.is_ascii() => each(word),
                words => words.split_whitespace().try_for_each(&mut each),
            },
        )
    }
}

/// Gives `each` the runs of bytes between ASCII's white space. It looks at 64 at a time, so that no branch
/// depends on the length of a word.
#[inline(always)]
fn find_words(text: &[u8], mut each: impl FnMut(Range<usize>) -> Result<()>) -> Result<()> {
    let (chunks, rest) = text.as_chunks();
    let mut last = [b' '; 64];
    last[..rest.len()].copy_from_slice(rest);
    // Where the word starts that reaches into the chunk. With no such word, the chunk's start.
    let mut open = 0;
    for (base, chunk) in (0..).step_by(64).zip(chunks.iter().chain([&last])) {
        let spaces = spaces_in(chunk);
        let after_last = move |spaces: u64| {
            select_unpredictable(spaces == 0, open, base + 64 - spaces.leading_zeros() as usize)
        };
        let mut ends = spaces & (!spaces << 1 | u64::from(open < base));
        while ends != 0 {
            let start = after_last(spaces & (ends - 1) & !ends);
            each(start..base + ends.trailing_zeros() as usize)?;
            ends &= ends - 1;
        }
        open = after_last(spaces);
    }
    Ok(())
}

/// A bit for each byte that parts words, lowest first.
#[inline(always)]
fn spaces_in(chunk: &[u8; 64]) -> u64 {
    byte_mask(chunk, |byte| (byte == b' ') | (byte.wrapping_sub(b'\t') <= b'\r' - b'\t'))
}
