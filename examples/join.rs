//! A join of two tables that need not fit in memory.

use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::Result;
use rankflow::files::{Csv, CsvRows, Row, Sink, Source};
use rankflow::keyed::JoinKind;
use rankflow::pipeline::Pipeline;

/// Joins two CSV files as SQL does. The output has the key, the left's other columns, and then the
/// right's. Keys are compared as text, and an empty one matches nothing.
#[derive(clap::Parser)]
struct Args {
    /// A file, or a folder of parts; `-` is stdin
    left: PathBuf,
    /// The same
    right: PathBuf,
    /// The column that both have
    #[arg(long, value_name = "COLUMN")]
    on: String,
    /// Whose rows are kept when the other table lacks their key
    #[arg(long, value_enum, default_value_t = How::Inner)]
    how: How,
    /// The file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Replace the output if it exists
    #[arg(long)]
    overwrite: bool,
    /// Whether to write ' before text that a spreadsheet would run as a formula. Until you choose,
    /// such text stops the job
    #[arg(long, value_name = "true|false", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    for_spreadsheets: Option<bool>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum How {
    Inner,
    Left,
    Right,
    Full,
}

fn key_and_rest(row: Row<'_>) -> Result<(Option<String>, Vec<String>)> {
    let key = (!row[0].is_empty()).then(|| row[0].to_owned());
    Ok((key, row.fields().skip(1).map(str::to_owned).collect()))
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, args: Args| {
        let kind = match args.how {
            How::Inner => JoinKind::Inner,
            How::Left => JoinKind::Left,
            How::Right => JoinKind::Right,
            How::Full => JoinKind::Full,
        };
        let table = |path| Source::new(CsvRows::new().starting_with([&args.on]), [path]);
        let (mut left, mut right) = (table(&args.left), table(&args.right));
        let (left_columns, right_columns) = (left.columns(net)?, right.columns(net)?);
        let header = left_columns.iter().chain(&right_columns[1..]);
        let mut format = Csv::<Vec<String>>::new().columns(header);
        if let Some(choice) = args.for_spreadsheets {
            format = format.for_spreadsheets(choice);
        }
        let or_empty = |rest: Option<_>, columns: &[String]| {
            rest.unwrap_or_else(|| vec![String::new(); columns.len() - 1])
        };

        let pipeline = Pipeline::new(net);
        pipeline
            .read_with(left, key_and_rest)
            .join_with(kind, pipeline.read_with(right, key_and_rest))
            .map(|(key, left, right)| {
                [key.unwrap_or_default()]
                    .into_iter()
                    .chain(or_empty(left, &left_columns))
                    .chain(or_empty(right, &right_columns))
                    .collect::<Vec<_>>()
            })
            .write(Sink::file(format, &args.output).overwrite(args.overwrite))
            .run()
    })
}
