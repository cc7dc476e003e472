//! Copies of segments that cannot go on yet.

use crate::protocol::segment::{HEADER, Header, Segment, aligned};
use crate::{Budget, Result, SpillQueue};

/// A queue that spills. Its segments are laid out as in a buffer, so they are read in place.
pub(crate) struct Segments {
    queue: SpillQueue,
    cost: usize,
}

impl Segments {
    pub(crate) fn new(budget: &Budget) -> Self {
        Self { queue: SpillQueue::new(budget), cost: 0 }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.cost == 0
    }

    /// The credit that they all take.
    pub(crate) fn cost(&self) -> usize {
        self.cost
    }

    #[inline]
    pub(crate) fn push(&mut self, segment: Segment<'_>) -> Result<()> {
        self.push_joined(segment.header, [segment.payload, &[]])
    }

    /// Adds a segment whose payload is in two places.
    #[inline]
    pub(crate) fn push_joined(&mut self, header: Header, [first, rest]: [&[u8]; 2]) -> Result<()> {
        let length = first.len() + rest.len();
        self.cost += HEADER + length;
        self.queue.push(aligned(HEADER + length), |block| {
            block.extend_from_slice(&header.to_bytes(length));
            block.extend_from_slice(first);
            block.extend_from_slice(rest);
            block.resize(aligned(block.len()), 0);
            Ok(())
        })
    }

    /// Shows `take` the first, which leaves the queue if that says so. `None` if there is none.
    #[inline]
    pub(crate) fn offer<R>(
        &mut self,
        take: impl FnOnce(Segment<'_>) -> Result<(bool, R)>,
    ) -> Result<Option<R>> {
        if self.is_empty() {
            return Ok(None);
        }
        let segment = Segment::read(&mut self.queue.front()?)?;
        let (is_taken, result) = take(segment)?;
        let cost = if is_taken { segment.cost() } else { 0 };
        self.cost -= cost;
        self.queue.consume(aligned(cost)).map(|()| Some(result))
    }

    /// Gives `take` one after another, until it refuses one. True if none is left.
    pub(crate) fn drain(&mut self, mut take: impl FnMut(Segment<'_>) -> Result<bool>) -> Result<bool> {
        while self.offer(|segment| take(segment).map(|is_taken| (is_taken, is_taken)))? == Some(true) {}
        Ok(self.is_empty())
    }
}
