//! Queries on a stream of bids: as pipelines, or as plain loops on one thread.

mod events;
mod latency;
mod plain;
mod queries;

use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use events::{SLIDE, WINDOW};
use rankflow::{Error, Network, Result};

#[derive(Parser)]
#[command(about, name = "rankflow-streams")]
struct Args {
    query: Query,
    bids: u64,
    /// Runs the loop, not the pipeline
    #[arg(long)]
    plain: bool,
    /// Bids a second, for `latency`
    #[arg(long, default_value_t = 1_000_000)]
    rate: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Query {
    Tumbling,
    Sliding,
    TumblingMerged,
    SlidingMerged,
    Sessions,
    Hottest,
    Join,
    RunningMaximum,
    OpenSessions,
    /// Its seconds are the 99th percentile of the delay
    Latency,
}

fn main() -> ExitCode {
    let Args { query, bids, plain, rate } = Args::parse();
    let settings = rankflow::Settings::new();
    rankflow::run_with(if plain { settings.ranks(1) } else { settings }, |net| {
        net.barrier()?;
        let start = Instant::now();
        let (checksum, seconds) = match query {
            Query::Latency => (0, latency::percentile_99(net, bids, rate)?),
            _ if plain => (as_loop(query, bids)?, start.elapsed()),
            _ => (as_pipeline(net, query, bids)?, start.elapsed()),
        };
        if net.is_root() {
            println!(r#"{{"seconds":{:.6},"checksum":"{checksum:016x}"}}"#, seconds.as_secs_f64());
        }
        Ok(())
    })
}

fn as_loop(query: Query, bids: u64) -> Result<u64> {
    Ok(match query {
        Query::Tumbling | Query::TumblingMerged => plain::tumbling(bids),
        Query::Sliding => plain::sliding(bids),
        Query::SlidingMerged => plain::sliding_by_panes(bids),
        Query::Sessions => plain::sessions(bids),
        Query::Hottest => plain::hottest(bids),
        Query::Join => plain::join(bids),
        Query::RunningMaximum => plain::running_maximum(bids),
        Query::OpenSessions | Query::Latency => return Err(Error::msg("that query has no loop")),
    })
}

fn as_pipeline(net: &Network, query: Query, bids: u64) -> Result<u64> {
    match query {
        Query::Tumbling | Query::Latency => queries::sums(net, bids, WINDOW),
        Query::Sliding => queries::sums(net, bids, SLIDE),
        Query::TumblingMerged => queries::merged_sums(net, bids, WINDOW),
        Query::SlidingMerged => queries::merged_sums(net, bids, SLIDE),
        Query::Sessions => queries::sessions(net, bids),
        Query::Hottest => queries::hottest(net, bids),
        Query::Join => queries::join(net, bids),
        Query::RunningMaximum => queries::running_maximum(net, bids),
        Query::OpenSessions => queries::open_sessions(net, bids),
    }
}
