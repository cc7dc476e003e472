//! The collective step of opening and committing.

use crate::{Network, Record, Result};

/// Gives every rank the values of all ranks, in the order of ranks. No rank returns before all
/// have called it.
#[track_caller]
pub(super) fn share<T: Record>(net: &Network, values: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    Ok(net.allgather(Vec::from_iter(values))?.into_iter().flatten().collect())
}
