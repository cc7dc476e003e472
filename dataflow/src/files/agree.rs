//! The collective step of opening and committing.

use crate::codec::item;
use crate::edge::EdgeSpec;
use crate::operation::Fold;
use crate::{Batch, Network, Record, Result, reduce};

/// Gives every rank the values of all ranks, in the order of ranks. No rank returns before all
/// have called it.
#[track_caller]
pub(super) fn share<T: Record>(net: &Network, values: Vec<T>) -> Result<Vec<T>> {
    let all = net.plan(net.ranks())?;
    let concatenate = |mut left: Vec<T>, right| {
        left.extend(right);
        left
    };
    let gathered = reduce(net, &all, all.first(), all.local().zip([values]), concatenate)?;
    let keep = Fold::maker(
        |_| Ok(Vec::new()),
        |values: &mut Vec<T>, batch: Batch<'_, T>| {
            values.extend(batch.owned());
            Ok(())
        },
    );
    let (sender, kept) = EdgeSpec::new("files", &all.split_at(1).0, &all).open(net, keep)?;
    for lane in 0..sender.lanes() {
        gathered.iter().flatten().try_for_each(|value| sender.send(all.first(), lane, item(value)))?;
    }
    sender.end();
    Ok(kept.finish()?.into_iter().flat_map(|(_, values)| values).collect())
}
