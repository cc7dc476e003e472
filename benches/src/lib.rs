//! What the benchmark programs share.

pub mod records;
pub mod tables;

use rankflow::{Network, Rank, Result};

/// Times `work`, which gives this rank's part of a checksum, and prints the baselines' line of JSON.
///
/// # Errors
/// If the job fails.
pub fn measure(
    net: &Network,
    workload: &impl clap::ValueEnum,
    count: u64,
    work: impl FnOnce() -> Result<u64>,
) -> Result<()> {
    let name = workload.to_possible_value().expect("none is skipped");
    measure_apart(net, name.get_name(), count, work, Ok)
}

/// The same for work whose checksum is made afterwards, by `check`.
///
/// # Errors
/// If the job fails.
pub fn measure_apart<T>(
    net: &Network,
    workload: &str,
    count: u64,
    work: impl FnOnce() -> Result<T>,
    check: impl FnOnce(T) -> Result<u64>,
) -> Result<()> {
    if let Some((seconds, checksum)) = timed(net, work, check)? {
        let ranks = net.ranks();
        println!(
            r#"{{"workload":"{workload}","ranks":{ranks},"count":{count},"seconds":{seconds:.6},"checksum":"{checksum:016x}"}}"#
        );
    }
    Ok(())
}

/// On rank 0, the seconds of `work` and the sum of what `check` makes of its result on each rank.
fn timed<T>(
    net: &Network,
    work: impl FnOnce() -> Result<T>,
    check: impl FnOnce(T) -> Result<u64>,
) -> Result<Option<(f64, u64)>> {
    net.barrier()?;
    let start = net.now();
    let result = work()?;
    net.barrier()?;
    let seconds = (net.now() - start).as_secs_f64();
    Ok(net.reduce(Rank::ROOT, check(result)?, u64::wrapping_add)?.map(|checksum| (seconds, checksum)))
}

/// A random number for each number, as in the baselines.
#[inline]
pub fn splitmix(number: u64) -> u64 {
    let mut bits = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
