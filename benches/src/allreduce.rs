//! Sums a vector over all ranks, again and again.

use rankflow::{AllReducer, Network, Result, combine};

pub(crate) fn run(net: &Network, count: u64, length: u32) -> Result<u64> {
    let (plan, length) = (net.plan(net.ranks())?, length as usize);
    let mut sum = AllReducer::open(net, &plan, length, combine::sum)?;
    let mut mine: Vec<f64> = (0..length).map(|at| (at + net.rank().index()) as f64).collect();
    let (mut total, mut checksum) = (vec![0.0; length], 0_u64);
    for at in (0..length).cycle().take(count as usize) {
        mine[at] += 1.0;
        sum.reduce(&[&mine], &mut total)?;
        checksum = checksum.wrapping_add(total[at] as u64 + total[length - 1] as u64);
    }
    Ok(checksum)
}
