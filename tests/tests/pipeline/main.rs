//! Pipelines.

mod checkpoints;
mod files;
mod flow;
mod joins;
mod keys;
mod memory;
mod plain_streams;
mod random;
mod random_streams;
mod random_timed;
mod steps;
mod streams;
mod windows;

use rankflow::pipeline::Job;
use rankflow::{Network, Result};
use rankflow_tests::sorted;

/// Runs a job that collects, and checks rank 0's records in any order.
#[track_caller]
fn assert_gives<T: Ord + std::fmt::Debug + 'static>(
    net: &Network,
    job: Job<'_, Vec<T>>,
    expected: impl IntoIterator<Item = T>,
) -> Result<()> {
    assert_eq!(sorted(job.run()?), sorted(on_root(net, expected)));
    Ok(())
}

/// What a job that collects gives on this rank.
fn on_root<T>(net: &Network, records: impl IntoIterator<Item = T>) -> Vec<T> {
    records.into_iter().filter(|_| net.is_root()).collect()
}
