//! The barrier: two streams with no records, to rank 0 and back.

use crate::edge::EdgeSpec;
use crate::operation::Fold;
use crate::{Batch, Network, Result};

/// Waits until every rank has called it, and pumps meanwhile.
///
/// # Errors
/// If the job fails, or the call comes from inside a receiver.
#[track_caller]
pub fn barrier(net: &Network) -> Result<()> {
    barrier_as(net, |spec| spec)
}

#[track_caller]
pub(crate) fn barrier_as(net: &Network, options: fn(EdgeSpec) -> EdgeSpec) -> Result<()> {
    let all = net.plan(net.ranks())?;
    let (root, _) = all.split_at(1);
    for (sources, targets) in [(&*all, &root), (&root, &*all)] {
        let nothing = Fold::maker(|_| Ok(()), |(), _: Batch<'_, ()>| Ok(()));
        let (sender, ended) = options(EdgeSpec::new("barrier", sources, targets)).open(net, nothing)?;
        sender.end();
        ended.finish()?;
    }
    Ok(())
}
