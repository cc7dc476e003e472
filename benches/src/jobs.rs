//! Empty jobs through the job queue, beside `peers/jobs.py`.

use rankflow::cluster::Cluster;
use rankflow::{Network, Result};

/// Each job returns its input. The checksum weighs each result by its place, so order counts.
pub(crate) fn run(net: &Network, count: u64) -> Result<u64> {
    let mut cluster = Cluster::new(net)?;
    let echo = cluster.job(|number: u64| Ok(number));
    let Some(mut root) = cluster.listen()? else { return Ok(0) };
    let results = root.map(echo, 0..count)?;
    Ok((1..).zip(results).fold(0, |sum: u64, (place, result)| sum.wrapping_add(result.wrapping_mul(place))))
}
