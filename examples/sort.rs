//! A sort of lines that need not fit in memory.

use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::files::{Lines, Sink, Source};
use rankflow::pipeline::Pipeline;

/// Sorts lines by their bytes, as `LC_ALL=C sort` does.
#[derive(clap::Parser)]
struct Args {
    /// Files or folders; `-` is stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Replace the output if it exists
    #[arg(long)]
    overwrite: bool,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { files, output, overwrite }| {
        let lines = Pipeline::new(net).read(Source::new(Lines, files));
        lines.sort().write(Sink::file(Lines, output).overwrite(overwrite)).run()
    })
}
