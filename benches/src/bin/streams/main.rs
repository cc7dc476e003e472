//! Queries on a stream of bids: as pipelines, or as plain loops on one thread.

mod events;
mod latency;
mod plain;
mod queries;
mod restart;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use events::{SLIDE, WINDOW};
use rankflow::pipeline::Pipeline;
use rankflow::{Error, Result};
use restart::time_to_first_record;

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
    /// Keeps checkpoints there
    #[arg(long)]
    checkpoint: Option<PathBuf>,
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration)]
    checkpoint_every: Duration,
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
    HeldBack,
    /// Run twice, the seconds of these three are those of a restart
    RestartSort,
    RestartReduce,
    RestartState,
    /// Its seconds are the 99th percentile of the delay
    Latency,
}

fn main() -> ExitCode {
    let Args { query, bids, plain, rate, checkpoint, checkpoint_every } = Args::parse();
    let settings = rankflow::Settings::new();
    rankflow::run_with(if plain { settings.ranks(1) } else { settings }, |net| {
        net.barrier()?;
        let start = Instant::now();
        let pipeline = &checkpoint
            .iter()
            .try_fold(Pipeline::new(net), |it, folder| it.checkpoint(folder, checkpoint_every))?;
        let restart = |job| time_to_first_record(pipeline, start, bids, job).map(|time| (0, time));
        let (checksum, seconds) = match query {
            Query::RestartSort => restart(|pairs| pairs.sort_by_key(|pair| pair.0).count())?,
            Query::RestartReduce => restart(|pairs| pairs.reduce_by_key(|one, _| one).count())?,
            Query::RestartState => {
                restart(|pairs| pairs.running_reduce(|one, _| one).in_arrival_order().count())?
            }
            Query::Latency => (0, latency::percentile_99(net, bids, rate)?),
            _ if plain => (as_loop(query, bids)?, start.elapsed()),
            _ => (as_pipeline(pipeline, query, bids)?, start.elapsed()),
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
        _ => return Err(Error::msg("that query has no loop")),
    })
}

fn as_pipeline(pipeline: &Pipeline, query: Query, bids: u64) -> Result<u64> {
    match query {
        Query::Tumbling => queries::sums(pipeline, bids, WINDOW),
        Query::Sliding => queries::sums(pipeline, bids, SLIDE),
        Query::TumblingMerged => queries::merged_sums(pipeline, bids, WINDOW),
        Query::SlidingMerged => queries::merged_sums(pipeline, bids, SLIDE),
        Query::Sessions => queries::sessions(pipeline, bids),
        Query::Hottest => queries::hottest(pipeline, bids),
        Query::Join => queries::join(pipeline, bids),
        Query::RunningMaximum => queries::running_maximum(pipeline, bids),
        Query::OpenSessions => queries::open_sessions(pipeline, bids),
        Query::HeldBack => queries::held_back(pipeline, bids),
        _ => Err(Error::msg("that query has no checksum")),
    }
}
