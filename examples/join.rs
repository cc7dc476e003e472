//! A join of two tables that need not fit in memory.

mod tables;

use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::keyed::JoinKind;
use tables::{Kind, Reading, Table, Value, Writing};

/// Joins two tables as SQL does. The output has the key, the left's other columns, and then the
/// right's. Keys are compared as text, and an empty one matches nothing.
///
/// Each table may be in any format that `convert` takes.
#[derive(clap::Parser)]
struct Args {
    /// A file, a folder of parts or a glob; `-` is stdin
    left: PathBuf,
    /// The same
    right: PathBuf,
    /// The column that both have
    #[arg(long, value_name = "COLUMN")]
    on: String,
    /// Whose rows are kept when the other table lacks their key
    #[arg(long, value_enum, default_value_t = How::Inner)]
    how: How,
    /// The file to write, whose name says its format and packing; `-` is stdout
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum How {
    Inner,
    Left,
    Right,
    Full,
}

fn key_and_rest(mut row: Vec<Value>) -> (Option<String>, Vec<Value>) {
    (row.remove(0).into_text().filter(|key| !key.is_empty()), row)
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, args: Args| {
        let kind = match args.how {
            How::Inner => JoinKind::Inner,
            How::Left => JoinKind::Left,
            How::Right => JoinKind::Right,
            How::Full => JoinKind::Full,
        };
        let needs_kinds = args.writing.needs_kinds(&args.output);
        let table = |path| args.reading.table(net, std::slice::from_ref(path), Some(&args.on), needs_kinds);
        let (left, right) = (table(&args.left)?, table(&args.right)?);
        let (left_width, right_width) = (left.columns.len() - 1, right.columns.len() - 1);

        let mut columns = left.columns;
        columns[0].hold_too(&right.columns[0]);
        for mut column in right.columns.into_iter().skip(1) {
            // Only CSV can have a name twice.
            while needs_kinds && columns.iter().any(|other| other.name == column.name) {
                column.name += "_right";
            }
            columns.push(column);
        }
        let key_column = columns[0].clone();
        let rows = left.rows.map(key_and_rest).join_with(kind, right.rows.map(key_and_rest)).map(
            move |(key, left, right)| {
                let mut row = Vec::with_capacity(1 + left_width + right_width);
                row.push(key.map_or(Value::Null, |key| {
                    if needs_kinds { key_column.value_of(key) } else { Value::Text(key) }
                }));
                row.extend(left.unwrap_or_else(|| vec![Value::Null; left_width]));
                row.extend(right.unwrap_or_else(|| vec![Value::Null; right_width]));
                row
            },
        );
        args.writing.write(Table { columns, rows: rows.boxed() }, &args.output)
    })
}

impl tables::Column {
    /// Widens the left's key column, which an outer join fills from the right's too.
    fn hold_too(&mut self, other: &Self) {
        self.kind = std::mem::take(&mut self.kind).merged(other.kind.clone());
        #[cfg(feature = "parquet")]
        self.stored.take_if(|own| Some(&*own) != other.stored.as_ref());
    }

    /// The value that a key stands for.
    fn value_of(&self, key: String) -> Value {
        match self.kind {
            Kind::Float if let Ok(number) = key.parse() => Value::Float(number),
            Kind::Bool | Kind::Whole(..) | Kind::Float => Value::Bare(key),
            _ => Value::Text(key),
        }
    }
}
