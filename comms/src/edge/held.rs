//! What a target keeps for one source: segments that it could not deliver when they came, and a
//! large record that is being put together.

use crate::protocol::segment::Segment;
use crate::{Budget, Result, SpillQueue};

pub(super) struct Held {
    pub(super) queue: SpillQueue,
    /// The round of the first queued segment, once it has been looked at.
    pub(super) first_round: Option<u32>,
    /// The bytes of the first queued segment that the receiver has taken.
    pub(super) taken: usize,
    /// The credit that the queued segments took, and how much of it has been given back early.
    cost: usize,
    prepaid: usize,
    pub(super) large: Large,
}

/// The deserializer's state between the parts of a large record.
pub(super) enum Large {
    None,
    Growing(Vec<u8>),
    /// Whole, and declined so far.
    Whole(Vec<u8>),
}

impl Held {
    pub(super) fn new(budget: &Budget) -> Self {
        Self {
            queue: SpillQueue::new(budget),
            first_round: None,
            taken: 0,
            cost: 0,
            prepaid: 0,
            large: Large::None,
        }
    }

    /// Whether a new segment must wait its turn.
    pub(super) fn has_backlog(&self) -> bool {
        !self.queue.is_empty() || matches!(self.large, Large::Whole(_))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty() && matches!(self.large, Large::None)
    }

    pub(super) fn push(&mut self, segment: &Segment<'_>) -> Result<()> {
        self.cost += segment.cost();
        self.queue.push(&[&segment.header_bytes(), segment.payload])
    }

    /// Drops the first segment, which cost `cost`, and returns the credit now due for it.
    pub(super) fn pop(&mut self, cost: usize) -> Result<usize> {
        self.queue.discard()?;
        (self.first_round, self.taken) = (None, 0);
        let prepaid = self.prepaid.min(cost);
        self.cost -= cost;
        self.prepaid -= prepaid;
        Ok(cost - prepaid)
    }

    /// Returns the credit of all that is queued, ahead of its delivery.
    pub(super) fn prepay(&mut self) -> usize {
        self.cost - std::mem::replace(&mut self.prepaid, self.cost)
    }
}
