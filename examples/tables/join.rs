//! A join of two tables that need not fit in memory.

use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::keyed::JoinKind;
use rankflow::pipeline::{Pipeline, Stream};
use rankflow_tables::{Kind, Reading, Table, Value, Writing};

/// Joins two tables. The output has the key, the left's other columns, and then the right's.
///
/// An empty key matches nothing. Keys are compared as text, so in CSV `1` is not `1.0`; the numbers
/// of other formats are compared by value.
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

/// The rows, each after its key.
fn keyed(table: Table) -> Stream<'static, (Option<String>, Vec<Value>)> {
    let is_decimal = table.columns[0].kind == Kind::Decimal;
    let key_of = move |value: &Value| {
        let text = value.clone().into_text().filter(|key| !key.is_empty())?;
        let has_fraction = (is_decimal || matches!(value, Value::Float(_) | Value::ShortFloat(_)))
            && text.contains('.')
            && !text.contains('e');
        Some(if has_fraction { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text })
    };
    table.rows.map(move |row| (key_of(&row[0]), row)).boxed()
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
        let table = |path| {
            args.reading.table(&Pipeline::new(net), std::slice::from_ref(path), Some(&args.on), needs_kinds)
        };
        let (left, right) = (table(&args.left)?, table(&args.right)?);
        let (left_width, right_width) = (left.columns.len(), right.columns.len());

        let mut columns = left.columns.clone();
        columns[0].hold_too(&right.columns[0]);
        for mut column in right.columns.iter().skip(1).cloned() {
            // Only CSV can have a name twice.
            while needs_kinds && columns.iter().any(|other| other.name == column.name) {
                column.name += "_right";
            }
            columns.push(column);
        }
        let joined = keyed(left).join_with(kind, keyed(right));
        let rows = joined.map(move |(_, left, right)| {
            let mut right = right.unwrap_or_else(|| vec![Value::Null; right_width]).into_iter();
            let key = right.next();
            let without_left = || key.into_iter().chain(vec![Value::Null; left_width - 1]).collect();
            let mut row = left.unwrap_or_else(without_left);
            row.extend(right);
            row
        });
        args.writing.write(Table { columns, rows: rows.boxed() }, &args.output)
    })
}
