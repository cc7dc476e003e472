//! The receiver's part: it opens each envelope once and in order, whichever way it comes first.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use crate::flow::segments::Segments;
use crate::protocol::segment::Segment;
use crate::{Budget, Rank, Result};

pub(crate) struct Arrivals {
    /// The number of the next from each rank.
    next: HashMap<Rank, u64>,
    /// Those that have overtaken others. Each way keeps its order, so these all came by one.
    early: BTreeMap<Rank, Segments>,
    budget: Budget,
}

impl Arrivals {
    pub(crate) fn new(budget: &Budget) -> Self {
        Self { next: HashMap::new(), early: BTreeMap::new(), budget: budget.clone() }
    }

    /// Gives `open` the contents of the envelopes whose turn has come with this one.
    pub(crate) fn take(
        &mut self,
        envelope: Segment<'_>,
        mut open: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let from = envelope.header.from;
        let next = self.next.entry(from).or_default();
        let mut is_done_with = |Segment { header, payload }: Segment<'_>| {
            if header.id == *next {
                *next += 1;
                open(payload)?;
            }
            Ok(header.id < *next)
        };
        if !is_done_with(envelope)? {
            return self.early.entry(from).or_insert_with(|| Segments::new(&self.budget)).push(envelope);
        }
        if self.early.get_mut(&from).map_or(Ok(false), |early| early.drain(is_done_with))? {
            self.early.remove(&from);
        }
        Ok(())
    }
}
