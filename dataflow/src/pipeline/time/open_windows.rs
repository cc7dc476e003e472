//! The memory of the windows that have not closed.

use crate::codec::{field, item};
use crate::{Budget, Error, ErrorKind, Record, Reservation, Result};

/// Counts keys and their states toward the budget. A state need not be a record, so it cannot
/// spill, and what it points to is not counted.
pub(super) struct OpenWindows(Reservation);

impl OpenWindows {
    pub(super) fn new(budget: &Budget) -> Self {
        Self(budget.reserve())
    }

    pub(super) fn open<K: Record, A>(&mut self, key: &K) -> Result<()> {
        if self.0.try_grow(cost::<K, A>(key)?) {
            return Ok(());
        }
        let problem = format!(
            "the open windows of one task need more than their {} bytes of the budget; raise \
             RANKFLOW_MEMORY, use more ranks, or have fewer windows open at a time",
            self.0.bytes()
        );
        Err(Error::new(ErrorKind::Memory, problem))
    }

    pub(super) fn close<K: Record, A>(&mut self, key: &K) -> Result<()> {
        cost::<K, A>(key).map(|cost| self.0.shrink(cost))
    }
}

/// The nodes of a tree are at least half full.
fn cost<K: Record, A>(key: &K) -> Result<usize> {
    Ok(2 * size_of::<(K, u64, A)>() + field::size::<K>(item(key))?)
}
