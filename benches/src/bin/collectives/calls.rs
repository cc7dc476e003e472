//! One collective call on slices, again and again.

use rankflow::combine::sum;
use rankflow::{Network, Rank, Result};

use crate::Workload;

/// Each round changes one number of each input, and reads one of the result.
pub(crate) fn run(
    net: &Network,
    call: Workload,
    count: u64,
    own: &mut [f64],
    all: &mut [f64],
) -> Result<u64> {
    let (length, last, mut checksum) = (own.len(), all.len() - own.len(), 0_u64);
    for (round, at) in (0..count).zip((0..length).cycle()) {
        own[at] = (round + net.rank().index() as u64 + 1) as f64;
        let result = match call {
            Workload::Broadcast => net.broadcast_slice(Rank::ROOT, own).map(|()| own[at]),
            Workload::Reduce => {
                net.reduce_slice(Rank::ROOT, own, sum).map(|()| if net.is_root() { own[at] } else { 0.0 })
            }
            Workload::Allreduce => net.allreduce_slice(own, sum).map(|()| own[at]),
            Workload::Gather => {
                net.gather_slices(Rank::ROOT, own, all.chunks_mut(length)).map(|()| all[last + at])
            }
            Workload::Allgather => net.allgather_slices(own, all.chunks_mut(length)).map(|()| all[last + at]),
            Workload::Scatter => {
                all[last + at] = own[at];
                net.scatter_slices(Rank::ROOT, all.chunks(length), own)?;
                all[last + at] = 0.0;
                Ok(own[at])
            }
            Workload::Scan => net.scan_slice(own, sum).map(|()| own[at]),
            _ => net.barrier().map(|()| 0.0),
        }?;
        own[at] = 0.0;
        checksum = checksum.wrapping_add(result as u64);
    }
    Ok(checksum)
}
