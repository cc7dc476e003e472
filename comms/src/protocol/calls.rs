//! Counting the calls that every rank must make on an open edge, such as `finish_round`.
//!
//! A rank that skips one may hold nobody up, so the counts are compared when the job ends.

use std::collections::BTreeMap;

use rankflow_proto::Calls;

use crate::error::error;
use crate::{Rank, Result};

/// The counts by the fingerprints of their edges, so that a loop of edges takes no more memory.
#[derive(Default)]
pub(crate) struct CallCounts(BTreeMap<u32, Calls>);

impl CallCounts {
    pub(crate) fn add(&mut self, check: u32, count: u64, what: impl FnOnce() -> String) {
        self.0.entry(check).or_insert_with(|| Calls { check, count: 0, what: what() }).count += count;
    }

    pub(crate) fn to_vec(&self) -> Vec<Calls> {
        self.0.values().cloned().collect()
    }
}

/// Checks that two ranks have made as many of each call.
pub(super) fn compare(one: (Rank, &[Calls]), other: (Rank, &[Calls])) -> Result<()> {
    for ((more, made), (fewer, theirs)) in [(one, other), (other, one)] {
        for Calls { check, count, what } in made {
            let theirs = theirs.iter().find(|calls| calls.check == *check).map_or(0, |calls| calls.count);
            if theirs < *count {
                return Err(error!(
                    Mismatch,
                    "rank {fewer} skipped a call of {what}: it made {theirs} where rank {more} made {count}; \
                     every rank must make the same calls"
                ));
            }
        }
    }
    Ok(())
}
