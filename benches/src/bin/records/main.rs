//! Pipelines on real records: kernels, queries on tables, and a sweep over types, keys and skew.

mod graphs;
mod kmers;
mod sweep;
mod tables;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use rankflow::pipeline::Pipeline;
use rankflow::{Network, Rank, Result};

#[derive(Parser)]
#[command(about, name = "rankflow-records")]
enum Workload {
    /// Counts the canonical 31-mers of reads of 150 bases
    Kmers { reads: u64 },
    /// 20 rounds of PageRank on an R-MAT graph of 2^SCALE vertices
    Pagerank { scale: u32 },
    /// Searches that graph breadth first
    Bfs { scale: u32 },
    /// Counts its triangles
    Triangles { scale: u32 },
    /// Runs a query on a cached table
    Table { query: tables::Query, rows: u64 },
    /// Writes the tables as files, for other tools
    WriteTables { rows: u64, folder: PathBuf },
    /// Runs so many jobs that each count a hundred numbers by key
    SmallJobs { jobs: u64 },
    /// Runs one step on generated records
    Sweep(sweep::Case),
}

fn main() -> ExitCode {
    let workload = Workload::parse();
    rankflow::run(|net| match &workload {
        Workload::Kmers { reads } => kmers::count(net, *reads),
        Workload::Pagerank { scale } => graphs::pagerank(net, *scale),
        Workload::Bfs { scale } => graphs::search(net, *scale),
        Workload::Triangles { scale } => graphs::triangles(net, *scale),
        Workload::Table { query, rows } => tables::run(net, *query, *rows),
        Workload::WriteTables { rows, folder } => tables::write(net, *rows, folder),
        Workload::SmallJobs { jobs } => small_jobs(net, *jobs),
        Workload::Sweep(case) => sweep::run(net, case),
    })
}

fn small_jobs(net: &Network, jobs: u64) -> Result<()> {
    let job =
        |first| Pipeline::new(net).iter(first..first + 100).map(|number| number % 10).counts().count().run();
    measure(net, || (0..jobs).map(job).sum(), Ok)
}

/// Times `work`, and prints a line of JSON with the sum of what `check` makes of its result on each rank.
fn measure<T>(
    net: &Network,
    work: impl FnOnce() -> Result<T>,
    check: impl FnOnce(T) -> Result<u64>,
) -> Result<()> {
    net.barrier()?;
    let start = net.now();
    let result = work()?;
    net.barrier()?;
    let seconds = (net.now() - start).as_secs_f64();
    if let Some(checksum) = net.reduce(Rank::ROOT, check(result)?, u64::wrapping_add)? {
        println!(r#"{{"seconds":{seconds:.6},"checksum":"{checksum:016x}"}}"#);
    }
    Ok(())
}

/// A random number for each number, as in `kernels.c`.
fn mix(number: u64) -> u64 {
    let mut bits = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// This rank's part of `0..count`.
fn own_part(net: &Network, count: u64) -> std::ops::Range<u64> {
    let (here, ranks) = (net.rank().index() as u64, net.ranks() as u64);
    count * here / ranks..count * (here + 1) / ranks
}
