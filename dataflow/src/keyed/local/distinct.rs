//! Estimating how many different hashes there have been.

use std::collections::BTreeSet;

use crate::Record;

/// The estimate is good to about one part in the root of this.
const KEPT: usize = 32;

/// The least hashes. The more there are in all, the closer those lie together.
#[derive(Default, Record)]
pub(super) struct Distinct {
    least: BTreeSet<u64>,
    /// The greatest of those, subtracted from the greatest hash.
    gap: u64,
}

impl Distinct {
    #[inline(always)]
    pub(super) fn add(&mut self, hash: u64) {
        if hash < !self.gap && self.least.insert(hash) && self.least.len() > KEPT {
            self.gap = !self.least.pop_last().unwrap_or(u64::MAX);
        }
    }

    pub(super) fn estimate(&self) -> usize {
        (u64::MAX / (!self.gap).max(1)).saturating_mul(KEPT as u64) as usize
    }
}
