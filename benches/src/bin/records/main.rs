//! Pipelines on real records: kernels, queries on tables, and a sweep over types, keys and skew.

mod graphs;
mod kmers;
mod sweep;

use std::process::ExitCode;

use clap::Parser;
use rankflow::pipeline::{Cached, Flow, Pipeline, Stream};
use rankflow::{Network, Result};
use rankflow_bench::records::{measure, mix, own_part};
use rankflow_bench::tables::{self, Query, Storage, TableRow};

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
    Table { query: Query, rows: u64 },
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
        Workload::Table { query: Query::Nested, rows } => {
            tables::run_nested(&InMemory(net), &InMemory(net), *rows)
        }
        Workload::Table { query, rows } => tables::run(&InMemory(net), *query, *rows),
        Workload::SmallJobs { jobs } => small_jobs(net, *jobs),
        Workload::Sweep(case) => sweep::run(net, case),
    })
}

fn small_jobs(net: &Network, jobs: u64) -> Result<()> {
    let job =
        |first| Pipeline::new(net).iter(first..first + 100).map(|number| number % 10).counts().count().run();
    measure(net, || (0..jobs).map(job).sum(), Ok)
}

/// From cached tables to a cached result.
struct InMemory<'a>(&'a Network);

impl Storage for InMemory<'_> {
    fn table<T: TableRow>(
        &self,
        _: &str,
        rows: u64,
        make: impl Fn(u64) -> T + 'static,
    ) -> Result<Stream<'static, T, impl Flow<'static, T>>> {
        Ok(tables::generated(self.0, rows, make).cache().run()?.stream())
    }

    fn time<T: TableRow>(
        &self,
        query: Stream<'static, T, impl Flow<'static, T>>,
        weight: impl Fn(T) -> u64,
    ) -> Result<()> {
        let check = |result: Cached<T>| {
            let mut sum = 0;
            result.stream().for_each(|row| sum += weight(row)).run().map(|()| sum)
        };
        measure(self.0, || query.cache().run(), check)
    }
}
