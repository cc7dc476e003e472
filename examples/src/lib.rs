//! What the examples share: how they start, and how they read graphs and times.

mod checkpointing;
mod edges;
pub mod timed_lines;

use std::process::ExitCode;

pub use checkpointing::Checkpointing;
use clap::Parser;
pub use edges::edge_list;
use rankflow::{Error, ErrorKind, Network, Result};

/// Runs `program` on every rank, with logging, a progress bar and its command line.
///
/// Every rank reads the same flags, so a bad one is reported as their one failure, and only rank 0
/// prints the help.
pub fn run<Args: Parser>(program: impl Fn(&Network, Args) -> Result<()> + Sync) -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("warn")).init();
    rankflow::run(|net| match Args::try_parse() {
        Ok(args) => {
            net.show_progress();
            program(net, args)
        }
        Err(problem) if problem.use_stderr() => {
            Err(Error::new(ErrorKind::Settings, problem.to_string().trim_start_matches("error: ").trim_end()))
        }
        Err(help) if net.is_root() => Ok(help.print()?),
        Err(_) => Ok(()),
    })
}
