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
    net.barrier()?;
    let start = net.now();
    if let Some(checksum) = net.reduce(Rank::ROOT, work()?, u64::wrapping_add)? {
        let (seconds, ranks) = ((net.now() - start).as_secs_f64(), net.ranks());
        let workload = workload.to_possible_value().expect("none is skipped");
        println!(
            r#"{{"workload":"{}","ranks":{ranks},"count":{count},"seconds":{seconds:.6},"checksum":"{checksum:016x}"}}"#,
            workload.get_name()
        );
    }
    Ok(())
}
