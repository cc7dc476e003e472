//! The collective steps of opening and committing.

use crate::operations::barrier_as;
use crate::rank_tasks::task_of;
use crate::{AllGather, Network, Record, Result};

/// Gives every rank the values of all ranks, in the order of ranks. No rank returns before all
/// have called it.
#[track_caller]
pub(super) fn share<T: Record>(net: &Network, values: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let (all, here) = (net.plan(net.ranks())?, task_of(net.rank()));
    let gather = AllGather::between(net, &all, &all).named("agreeing on files");
    Ok(gather.exchange(values.into_iter().map(|value| (here, value)))?.unwrap_or_default())
}

/// Waits until every rank has called it.
#[track_caller]
pub(super) fn meet(net: &Network) -> Result<()> {
    barrier_as(net, |spec| spec.named("waiting for files"))
}
