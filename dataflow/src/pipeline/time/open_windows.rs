//! The memory of the windows that have not closed.

use crate::codec::{field, item};
use crate::keyed::local::Share;
use crate::{Budget, Error, ErrorKind, Record, Result};

/// Counts keys and their states toward the budget. A state need not be a record, so it cannot
/// spill, and what it points to is not counted.
pub(super) struct OpenWindows(Share);

impl OpenWindows {
    pub(super) fn new(budget: &Budget) -> Self {
        Self(Share::new(budget))
    }

    pub(super) fn open<K: Record, A>(&mut self, key: &K) -> Result<()> {
        let needed = self.0.held() + cost::<K, A>(key)?;
        if needed <= self.0.utmost() {
            self.0.hold(needed);
            return Ok(());
        }
        let problem = format!(
            "the open windows of one task need more than their {} bytes of the budget; raise \
             RANKFLOW_MEMORY, use more ranks, or have fewer windows open at a time",
            self.0.utmost()
        );
        Err(Error::new(ErrorKind::Memory, problem))
    }

    pub(super) fn close<K: Record, A>(&mut self, key: &K) -> Result<()> {
        cost::<K, A>(key).map(|cost| self.0.hold(self.0.held() - cost))
    }
}

/// The nodes of a tree are at least half full.
fn cost<K: Record, A>(key: &K) -> Result<usize> {
    Ok(2 * size_of::<(K, u64, A)>() + field::size::<K>(item(key))?)
}
