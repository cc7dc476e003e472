//! What a target keeps for one source: segments that it could not deliver when they came, and a
//! large record that is being put together.

use super::Segments;
use crate::protocol::credit::Withheld;
use crate::protocol::segment::Segment;
use crate::{Budget, Result};

pub(super) struct Held {
    pub(super) segments: Segments,
    pub(super) credit: Withheld,
    pub(super) reading: Reading,
}

/// How far the deserializer has come with one source.
#[derive(Default)]
pub(super) enum Reading {
    #[default]
    BetweenSegments,
    /// The receiver has taken this many bytes of the first segment.
    Taken(usize),
    Growing(Vec<u8>),
    /// A large record that is whole, and has been declined so far.
    Whole(Vec<u8>),
}

impl Held {
    pub(super) fn new(budget: &Budget) -> Self {
        Self { segments: Segments::new(budget), credit: Withheld::default(), reading: Reading::default() }
    }

    /// Whether a new segment must wait its turn.
    pub(super) fn has_backlog(&self) -> bool {
        !self.segments.is_empty() || matches!(self.reading, Reading::Whole(_))
    }

    pub(super) fn is_in_record(&self) -> bool {
        !matches!(self.reading, Reading::BetweenSegments)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.segments.is_empty() && !self.is_in_record()
    }

    pub(super) fn push(&mut self, segment: Segment<'_>) -> Result<()> {
        self.credit.hold(segment.cost());
        self.segments.push(segment)
    }
}
