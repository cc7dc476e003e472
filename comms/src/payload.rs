//! A record as the bytes of a message, and the pieces of a message as a record.

use std::ops::Deref;

use crate::codec::{Codec, Excerpt, Item, Record, decode};
use crate::protocol::piece::Piece;
use crate::{Budget, Result};

/// A record's encoding: the record itself if it can be, and else in memory that is used again.
pub(crate) enum Encoding<'a> {
    InPlace(&'a [u8]),
    Written(Vec<u8>, &'a Budget),
}

impl<'a> Encoding<'a> {
    #[inline]
    pub(crate) fn of<T: Record>(item: &'a Item<T>, budget: &'a Budget) -> Result<Self> {
        if let Some(bytes) = T::Codec::bytes(item) {
            return Ok(Self::InPlace(bytes));
        }
        let mut bytes = budget.take_spare();
        bytes.resize(T::Codec::size(item)?, 0);
        T::Codec::encode(item, &mut bytes).map(|()| Self::Written(bytes, budget))
    }
}

impl Deref for Encoding<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::InPlace(bytes) => bytes,
            Self::Written(bytes, _) => bytes,
        }
    }
}

impl Drop for Encoding<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Self::Written(bytes, budget) = self {
            budget.keep_spare(std::mem::take(bytes));
        }
    }
}

/// Makes excerpts of pieces. It copies only those that end inside an element.
pub(crate) struct Joiner<'a> {
    /// `None` if only the whole message will do.
    element: Option<usize>,
    offset: usize,
    unfinished: Vec<u8>,
    budget: &'a Budget,
}

impl<'a> Joiner<'a> {
    #[inline]
    pub(crate) fn new(element: Option<usize>, budget: &'a Budget) -> Self {
        Self { element, offset: 0, unfinished: Vec::new(), budget }
    }

    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        piece: Piece<'_>,
        take: impl FnOnce(Excerpt<'_>) -> Result<()>,
    ) -> Result<()> {
        let size = self.unfinished.len() + piece.bytes.len();
        let is_ready = piece.is_last() || self.element.is_some_and(|element| size.is_multiple_of(element));
        if !is_ready || !self.unfinished.is_empty() {
            self.keep(piece);
        }
        if is_ready {
            let bytes = if self.unfinished.is_empty() { piece.bytes } else { &self.unfinished };
            take(Excerpt { bytes, offset: self.offset, more: piece.more })?;
            self.offset += size;
            self.unfinished.clear();
        }
        Ok(())
    }

    /// Whether it has had a part of a message.
    #[inline]
    pub(crate) fn has_begun(&self) -> bool {
        self.offset > 0 || !self.unfinished.is_empty()
    }

    #[cold]
    fn keep(&mut self, piece: Piece<'_>) {
        if self.unfinished.capacity() == 0 {
            self.unfinished = self.budget.take_spare();
            self.unfinished.reserve(if self.element.is_none() { piece.bytes.len() + piece.more } else { 0 });
        }
        self.unfinished.extend_from_slice(piece.bytes);
    }
}

impl Drop for Joiner<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.unfinished.capacity() > 0 {
            self.budget.keep_spare(std::mem::take(&mut self.unfinished));
        }
    }
}

/// Builds a new record of excerpts.
#[inline]
pub(crate) fn build<T: Record>(record: &mut Option<T>, excerpt: Excerpt<'_>) -> Result<()> {
    match record {
        Some(record) => T::Codec::refill(record, excerpt),
        None if excerpt.more == 0 => decode(excerpt.bytes).map(|whole| *record = Some(whole)),
        None => T::Codec::refill(record.insert(decode(&[])?), excerpt),
    }
}
