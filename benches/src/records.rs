//! What the benchmarks of real records share.

use rankflow::{Network, Result};

/// Times `work`, and prints a line of JSON with the sum of what `check` makes of its result on each rank.
///
/// # Errors
/// If either fails.
pub fn measure<T>(
    net: &Network,
    work: impl FnOnce() -> Result<T>,
    check: impl FnOnce(T) -> Result<u64>,
) -> Result<()> {
    if let Some((seconds, checksum)) = crate::timed(net, work, check)? {
        println!(r#"{{"seconds":{seconds:.6},"checksum":"{checksum:016x}"}}"#);
    }
    Ok(())
}

/// A random number for each number, as in `kernels.c`.
pub fn mix(number: u64) -> u64 {
    crate::splitmix(number.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// This rank's part of `0..count`.
pub fn own_part(net: &Network, count: u64) -> std::ops::Range<u64> {
    let (here, ranks) = (net.rank().index() as u64, net.ranks() as u64);
    count * here / ranks..count * (here + 1) / ranks
}
