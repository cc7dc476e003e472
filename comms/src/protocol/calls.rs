//! Counting the calls of `finish_round`, which every rank of a group must make.
//!
//! A rank that skips one may hold nobody up, so the counts are compared when the job ends.

use std::collections::BTreeMap;

use rankflow_proto::Calls;

use crate::Result;
use crate::error::error;

const RULE: &str = "every rank must make the same calls";

/// By where their edges were opened, so that a loop of edges takes no more memory.
#[derive(Default)]
pub(crate) struct CallCounts(BTreeMap<u64, Calls>);

impl CallCounts {
    /// Adds calls that this rank has made.
    pub(crate) fn add(&mut self, calls: Calls) {
        self.0.entry(calls.place).and_modify(|known| known.count += calls.count).or_insert(calls);
    }

    /// Takes in the counts of other ranks.
    pub(super) fn merge(&mut self, theirs: Calls) -> Result<()> {
        let Some(ours) = self.0.get_mut(&theirs.place) else {
            self.0.insert(theirs.place, theirs);
            return Ok(());
        };
        ours.ranks += theirs.ranks;
        let (fewer, more) = if ours.count < theirs.count { (&*ours, &theirs) } else { (&theirs, &*ours) };
        if fewer.count == more.count {
            return Ok(());
        }
        Err(error!(
            Mismatch,
            "rank {} skipped a call of {}: it made {} where rank {} made {}; {RULE}",
            fewer.rank,
            more.what,
            fewer.count,
            more.rank,
            more.count
        ))
    }

    /// Checks, once all ranks are in, that none has made no call at all.
    pub(super) fn check_complete(&self) -> Result<()> {
        let Some(calls) = self.0.values().find(|calls| calls.ranks < calls.group_size) else { return Ok(()) };
        let Calls { what, rank, ranks, group_size, .. } = calls;
        Err(error!(
            Mismatch,
            "{} of {group_size} ranks skipped a call of {what} that rank {rank} made; {RULE}",
            group_size - ranks
        ))
    }

    pub(super) fn take(&mut self) -> Vec<Calls> {
        std::mem::take(&mut self.0).into_values().collect()
    }
}
