//! Splitting text into words.

use super::sink::{Sink, Transform};
use super::{Flow, Stream};
use crate::Result;

impl<'r, S: Flow<'r, [u8]>> Stream<'r, [u8], S> {
    /// The runs of bytes other than space, `\t`, `\n`, `\v`, `\f` and `\r`. Nothing is copied.
    #[track_caller]
    pub fn words(self) -> Stream<'r, [u8], impl Flow<'r, [u8]>> {
        self.then::<[u8], _, _>("words", |_| Words)
    }
}

impl<'r, S: Flow<'r, str>> Stream<'r, str, S> {
    /// The runs of characters other than Unicode's white space. Nothing is copied.
    #[track_caller]
    pub fn words(self) -> Stream<'r, str, impl Flow<'r, str>> {
        self.split(str::split_whitespace)
    }
}

struct Words;

impl Transform<[u8], [u8]> for Words {
    #[inline(always)]
    fn push(&mut self, text: &[u8], next: &mut impl Sink<[u8]>) -> Result<()> {
        for word in text.split(|&byte| matches!(byte, b' ' | b'\t'..=b'\r')).filter(|word| !word.is_empty()) {
            next.push(word)?;
        }
        Ok(())
    }
}
