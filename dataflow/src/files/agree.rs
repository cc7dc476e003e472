//! The collective step of opening and committing.

use crate::{Network, Record, Result, TaskId, allgather};

/// Gives every rank the values of all ranks, in the order of ranks. No rank returns before all
/// have called it.
#[track_caller]
pub(super) fn share<T: Record>(net: &Network, values: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let (all, here) = (net.plan(net.ranks())?, TaskId::new(net.rank().index()));
    allgather(net, &all, values.into_iter().map(|value| (here, value)))
}
