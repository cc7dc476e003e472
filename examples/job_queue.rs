//! A job queue: the root hands jobs out as workers become free, and a journal survives a kill.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use rankflow::cluster::Cluster;

/// Adds 100 to each of 1 to N, and prints the results in order and how many jobs each rank ran.
#[derive(clap::Parser)]
struct Args {
    /// How many jobs
    #[arg(long, value_name = "N", default_value_t = 10)]
    jobs: u64,
    /// Milliseconds to sleep in each job
    #[arg(long, value_name = "MS", default_value_t = 0)]
    sleep: u64,
    /// Keep the results in this file, and skip the jobs that it has
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { jobs, sleep, journal, json }| {
        let mut cluster = Cluster::new(net)?;
        let add_100 = cluster.job(|number: u64| {
            rankflow::sim::work(Duration::from_millis(sleep));
            Ok(number + 100)
        });
        // Workers stay in `listen` until the root is dropped.
        let Some(mut root) = cluster.listen()? else { return Ok(()) };

        let mut queue = root.queue(add_100);
        if let Some(path) = journal {
            queue = queue.journal(path);
        }
        let results = queue.map(1..=jobs)?;
        let jobs_per_rank = root.jobs_per_rank();
        if json {
            println!("{}", serde_json::json!({ "results": results, "jobs_per_rank": jobs_per_rank }));
        } else {
            println!("results: {results:?}\njobs per rank: {jobs_per_rank:?}");
        }
        Ok(())
    })
}
