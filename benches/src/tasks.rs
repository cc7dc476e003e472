//! A small job among many tasks, whose time should be linear in the two.

use rankflow::pipeline::Pipeline;
use rankflow::{Network, Result};

/// Shuffles and counts `count` numbers.
pub(crate) fn run(net: &Network, count: u64, tasks_per_rank: usize) -> Result<u64> {
    let tasks = net.ranks() * tasks_per_rank;
    let numbers =
        Pipeline::with_tasks(net, tasks)?.generate(|task| (task.index() as u64..count).step_by(tasks));
    let counts =
        numbers.map(|number| (number % 1009, number)).partition_by_key().map(|(key, _)| key % 101).counts();
    let counts = counts.sort().collect().run()?;
    Ok((1..).zip(counts).map(|(place, (key, count))| place * (key + count)).sum())
}
