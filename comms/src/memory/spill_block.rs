//! Bytes on disk that can be read at any place.

use std::ops::Range;

use super::Budget;
use super::spill_file::Address;
use crate::Result;

/// Bytes in the rank's spill file, which stay there until this is dropped.
pub struct SpillBlock {
    address: Address,
    budget: Budget,
}

impl SpillBlock {
    /// Writes them.
    ///
    /// # Errors
    /// If the spill file cannot be written.
    pub fn write(budget: &Budget, bytes: &[u8]) -> Result<Self> {
        let address = budget.file().append(None, bytes)?;
        budget.count_spill(bytes.len());
        Ok(Self { address, budget: budget.clone() })
    }

    /// How many they are.
    pub fn size(&self) -> usize {
        self.address.size()
    }

    /// Makes `into` the bytes in `range`.
    ///
    /// # Errors
    /// If the spill file cannot be read.
    ///
    /// # Panics
    /// If the range goes past the end.
    pub fn read(&self, range: Range<usize>, into: &mut Vec<u8>) -> Result<()> {
        assert!(range.end <= self.size());
        into.resize(range.len(), 0);
        self.budget.file().read_part(self.address, range.start, into)
    }
}

impl Drop for SpillBlock {
    fn drop(&mut self) {
        self.budget.file().free(self.address);
    }
}
