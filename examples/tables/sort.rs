//! A sort of lines, or of a table, that need not fit in memory.

use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::files::{Lines, Source};
use rankflow::pipeline::Pipeline;
use rankflow::{Batch, Error, Result};
use rankflow_examples::Checkpointing;
use rankflow_tables::{Column, Kind, Layout, Reading, Table, Value, Writing};

/// Sorts lines by their bytes, as `LC_ALL=C sort` does. With `--by`, sorts the rows of a table in any
/// format that `convert` takes.
#[derive(clap::Parser)]
struct Args {
    /// Files, folders or globs; `-` is stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The file to write, whose name says its format and packing; `-` is stdout
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// The columns to sort by. Numbers are sorted by value, and rows with no value come last
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    by: Vec<String>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    checkpointing: Checkpointing,
}

/// Whether it is missing, its value as a float and as a whole number, and its text.
type Key = (bool, f64, i128, String);

fn key_of(column: &Column, value: &Value) -> Key {
    let (kind, typed) = (&column.kind, column.typed(value));
    let value = typed.as_ref().unwrap_or(value);
    let text = || value.clone().into_text().unwrap_or_default();
    match *value {
        Value::Null => (true, 0.0, 0, String::new()),
        Value::Whole(number) if *kind != Kind::Text => (false, number as f64, number, String::new()),
        Value::Float(number) if *kind != Kind::Text => (false, number, number as i128, String::new()),
        Value::ShortFloat(number) => (false, number.into(), 0, String::new()),
        // The digits decide only where a float cannot tell two apart.
        _ if *kind == Kind::Decimal => (
            false,
            text().parse().unwrap_or_default(),
            text().replace('.', "").parse().unwrap_or_default(),
            String::new(),
        ),
        // Where CSV or JSON mixes numbers with text, the numbers come first.
        _ if *kind == Kind::Text => {
            (false, text().replace(column.point, ".").parse().unwrap_or(f64::NAN), 0, text())
        }
        // An instant with no fraction would otherwise come after those with one.
        _ if *kind == Kind::Instant => (false, 0.0, 0, text().replace('Z', "")),
        _ => (false, 0.0, 0, text()),
    }
}

fn sorted(table: Table, by: &[String]) -> Result<Table> {
    let column = |name: &String| table.position(name).map(|at| (at, table.columns[at].clone()));
    let by = by.iter().map(column).collect::<Result<Vec<_>>>()?;
    let key =
        move |row: &Batch<Value>| Vec::from_iter(by.iter().map(|(at, column)| key_of(column, &row[*at])));
    Ok(Table { rows: table.rows.sort_by_key(key).boxed(), ..table })
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { files, output, by, reading, writing, checkpointing }| {
        let pipeline = checkpointing.of(Pipeline::new(net))?;
        let is_columnar = |path: &PathBuf| matches!(Layout::of(path), Some(Layout::Parquet | Layout::Arrow));
        if !by.is_empty() {
            writing.write(sorted(reading.table(&pipeline, &files, None, true)?, &by)?, &output)
        } else if files.iter().chain([&output]).any(is_columnar) {
            Err(Error::msg("a table has no lines to sort; name a column with `--by`"))
        } else {
            pipeline.read(Source::new(Lines, files)).sort().write(writing.sink(Lines, &output)).run()
        }
    })
}
