//! A table from any format into any other.

use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::pipeline::Pipeline;
use rankflow_tables::{Reading, Writing};

/// Converts a table between CSV, JSON Lines, a JSON array, Parquet and Arrow IPC, packed or not.
///
/// A column of CSV or JSON gets the narrowest type that changes none of its values, so `007` stays
/// text. A number keeps its value but not its spelling: `1.10` becomes `1.1`. Dates in CSV and JSON stay text.
///
/// Where an error names an option such as `skip_lines`, the flag is `--skip-lines`. Parquet and Arrow need a build with `--features parquet`.
#[derive(clap::Parser)]
struct Args {
    /// Files, folders or globs; `-` is stdin. Without `--output`, the last of several is the output
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The file to write, whose name says its format and packing [default: stdout]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    writing: Writing,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { mut files, output, reading, writing }| {
        let output =
            output.or_else(|| (files.len() > 1).then(|| files.pop()).flatten()).unwrap_or_else(|| "-".into());
        let table = reading.table(&Pipeline::new(net), &files, None, writing.needs_kinds(&output))?;
        writing.write(table, &output)
    })
}
