//! The shuffle's records, with `index` summed by `key % 1,000,000`.

use rankflow::keyed::KeyedReduce;
use rankflow::{Batch, Network, Result};

use crate::Row;

const KEYS: u64 = 1_000_000;

/// Returns this rank's part of the checksum, which changes if a key's sum comes in two parts.
pub(crate) fn run(net: &Network, count: u64) -> Result<u64> {
    let plan = net.plan(net.ranks())?;
    let add_sums = |checksum: &mut u64, sums: Batch<(u64, u64)>| {
        for (key, sum) in sums {
            *checksum = checksum.wrapping_add((key + 1).wrapping_mul(sum ^ key));
        }
    };
    let mut sums = KeyedReduce::between(net, &plan, &plan, u64::wrapping_add).fold(|_| 0, add_sums)?;
    for source in plan.local() {
        for index in 0..count {
            let row = Row::new(source.index() as u64, count, index);
            sums.send(source, &(row.key % KEYS, row.index))?;
        }
    }
    Ok(sums.finish()?.into_iter().fold(0, |total, (_, checksum)| total.wrapping_add(checksum)))
}
