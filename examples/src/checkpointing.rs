//! The flags that turn checkpoints on.

use std::path::PathBuf;
use std::time::Duration;

use rankflow::Result;
use rankflow::pipeline::Pipeline;

/// Where and how often to write checkpoints, if at all.
#[derive(clap::Args)]
#[command(next_help_heading = "Checkpoints")]
pub struct Checkpointing {
    /// Keep checkpoints in this folder. The same command, run again, goes on from the last
    #[arg(long, value_name = "DIR")]
    checkpoint: Option<PathBuf>,
    /// How often to write one
    #[arg(long, value_name = "DURATION", default_value = "1m", requires = "checkpoint", value_parser = humantime::parse_duration)]
    checkpoint_every: Duration,
}

impl Checkpointing {
    /// The pipeline, with checkpoints if they are asked for.
    ///
    /// # Errors
    /// As [`Pipeline::checkpoint`].
    pub fn of(&self, pipeline: Pipeline) -> Result<Pipeline> {
        let Some(folder) = &self.checkpoint else { return Ok(pipeline) };
        // The result depends on all arguments but these two.
        let (mut arguments, mut others) = (std::env::args_os().skip(1), Vec::new());
        while let Some(argument) = arguments.next() {
            match argument.to_string_lossy() {
                flag if !flag.starts_with("--checkpoint") => others.push(argument),
                flag if !flag.contains('=') => drop(arguments.next()),
                _ => {}
            }
        }
        pipeline.checkpoint_as(format_args!("{others:?}"), folder, self.checkpoint_every)
    }
}
