//! Bytes on disk that can be read at any place.

use std::ops::Range;

use super::spill_file::Address;
use super::{Archive, Budget, Extent};
use crate::Result;

/// Bytes in the rank's spill file, which stay there until this is dropped.
pub struct SpillBlock {
    place: Place,
    budget: Budget,
}

enum Place {
    /// With its copy in an archive, once it has one.
    Spilled(Address, Option<Extent>),
    Restored(Extent),
}

impl SpillBlock {
    /// Writes them.
    ///
    /// # Errors
    /// If the spill file cannot be written.
    pub fn write(budget: &Budget, bytes: &[u8]) -> Result<Self> {
        let address = budget.file().append(None, bytes)?;
        budget.count_spill(bytes.len());
        Ok(Self { place: Place::Spilled(address, None), budget: budget.clone() })
    }

    /// Those that an archive has.
    #[doc(hidden)]
    pub fn restored(budget: &Budget, extent: Extent) -> Self {
        Self { place: Place::Restored(extent), budget: budget.clone() }
    }

    /// Its copy, which goes into `archive` unless another has it.
    #[doc(hidden)]
    pub fn image(&mut self, archive: &mut Archive) -> Result<&mut Extent> {
        match &mut self.place {
            Place::Spilled(_, Some(copy)) | Place::Restored(copy) => Ok(copy),
            Place::Spilled(address, none) => {
                archive.write(&self.budget.file().read(*address)?).map(|()| none.insert(archive.end_extent()))
            }
        }
    }

    /// How many they are.
    pub fn size(&self) -> usize {
        match &self.place {
            Place::Spilled(address, _) => address.size(),
            Place::Restored(extent) => extent.length as usize,
        }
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
        match &self.place {
            Place::Spilled(address, _) => self.budget.file().read_part(*address, range.start, into),
            Place::Restored(extent) => extent.read(range.start as u64, into),
        }
    }
}

impl Drop for SpillBlock {
    fn drop(&mut self) {
        if let Place::Spilled(address, _) = self.place {
            self.budget.file().free(address);
        }
    }
}
