//! rankflow's side of the benchmarks. Each workload is a program that a user could have written,
//! and prints the same line and checksum as its twin in `baseline/`.

mod allreduce;
mod irregular;
mod jobs;
mod keyed_reduce;
mod tasks;
mod wire;

use std::process::ExitCode;

use bytemuck::{Pod, Zeroable};
use rankflow::{Record, Result};

/// Runs one workload, and prints a line of JSON.
#[derive(clap::Parser)]
struct Args {
    workload: Workload,
    /// Records, messages, round trips or accesses, for each rank that sends
    count: u64,
    /// For `allreduce`: the length of the vector
    #[arg(default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    length: u32,
    /// For `shuffle` and `tasks`: the tasks on each rank
    #[arg(long, default_value_t = 1)]
    tasks_per_rank: usize,
    /// For `pump`: how many idle operations are open
    #[arg(long, default_value_t = 1)]
    operations: usize,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Workload {
    Shuffle,
    Balance,
    Bulk,
    Latency,
    Pump,
    Allreduce,
    KeyedReduce,
    Jobs,
    Tasks,
    Histogram,
    Gather,
}

/// The record of every wire workload.
#[derive(Clone, Copy, Pod, Zeroable, Record)]
#[record(plain)]
#[repr(C)]
struct Row {
    key: u64,
    index: u64,
    origin: u64,
}

impl Row {
    #[inline]
    fn new(origin: u64, count: u64, index: u64) -> Self {
        Self { key: rankflow_bench::splitmix(origin * count + index), index, origin }
    }

    #[inline]
    fn sum(rows: &[Self]) -> u64 {
        rows.iter().fold(0, |sum: u64, row| {
            sum.wrapping_add(row.key).wrapping_add(row.index).wrapping_add(row.origin)
        })
    }
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("warn")).init();
    let args: Args = clap::Parser::parse();
    rankflow::run(|net| {
        let Args { workload, count, .. } = args;
        let measure = |work: &dyn Fn() -> Result<u64>| rankflow_bench::measure(net, &workload, count, work);
        match workload {
            Workload::Shuffle => measure(&|| wire::shuffle(net, count, args.tasks_per_rank)),
            Workload::Balance => measure(&|| wire::balance(net, count)),
            Workload::Bulk => measure(&|| wire::bulk(net, count)),
            Workload::Latency => measure(&|| wire::latency(net, count)),
            Workload::Allreduce => measure(&|| allreduce::run(net, count, args.length)),
            Workload::KeyedReduce => measure(&|| keyed_reduce::run(net, count)),
            Workload::Jobs => measure(&|| jobs::run(net, count)),
            Workload::Pump => measure(&|| wire::pump(net, count, args.operations)),
            Workload::Tasks => measure(&|| tasks::run(net, count, args.tasks_per_rank)),
            Workload::Histogram => irregular::histogram(net, count),
            Workload::Gather => irregular::gather(net, count),
        }
    })
}
