//! Queries on tables, from files to a file.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use rankflow::files::{Csv, JsonLines, Sink, Source};
use rankflow::pipeline::{Flow, Pipeline, Stream};
use rankflow::{Network, Result};
use rankflow_bench::records::measure;
use rankflow_bench::tables::{self, Query, Storage, TableRow};

#[derive(Parser)]
#[command(about, name = "rankflow-files")]
enum Workload {
    /// Runs a query on the files of a folder that have this extension, and writes `result` beside them
    Query { query: Query, folder: PathBuf, extension: String },
    /// Writes the tables as JSON Lines
    Write { rows: u64, folder: PathBuf },
}

struct Folder<'a> {
    net: &'a Network,
    path: &'a PathBuf,
    extension: &'a str,
}

macro_rules! storage {
    ($name:ident, $format:ty, $result:literal) => {
        struct $name<'a>(&'a Folder<'a>);

        impl Storage for $name<'_> {
            fn table<T: TableRow>(
                &self,
                name: &str,
                _: u64,
                _: impl Fn(u64) -> T + 'static,
            ) -> Result<Stream<'static, T, impl Flow<'static, T>>> {
                let Folder { net, path, extension } = self.0;
                Ok(Pipeline::new(net)
                    .read(Source::file(<$format>::new(), path.join(format!("{name}.{extension}")))))
            }

            fn time<T: TableRow>(
                &self,
                query: Stream<'static, T, impl Flow<'static, T>>,
                weight: impl Fn(T) -> u64,
            ) -> Result<()> {
                let (net, result, mut sum) = (self.0.net, self.0.path.join($result), 0);
                let check = |()| {
                    let rows = Source::file(<$format>::new(), &result).open(net, &net.plan(net.ranks())?)?;
                    rows.for_each(|_, row| {
                        sum += weight(row);
                        Ok(())
                    })?;
                    net.barrier()?;
                    if net.is_root() {
                        std::fs::remove_file(&result)?;
                    }
                    Ok(sum)
                };
                measure(net, || query.write(Sink::file(<$format>::new(), &result)).run(), check)
            }
        }
    };
}

storage!(InCsv, Csv<T>, "result.csv");
storage!(InJson, JsonLines<T>, "result.jsonl");
#[cfg(feature = "parquet")]
storage!(InParquet, rankflow::files::Parquet<T>, "result.parquet");

fn main() -> ExitCode {
    let workload = Workload::parse();
    rankflow::run(|net| match &workload {
        Workload::Write { rows, folder } => tables::write(net, *rows, folder),
        Workload::Query { query, folder, extension } => {
            let folder = &Folder { net, path: folder, extension };
            match (query, &**extension) {
                #[cfg(feature = "parquet")]
                (Query::Nested, "parquet") => tables::run_nested(&InParquet(folder), &InParquet(folder), 0),
                #[cfg(feature = "parquet")]
                (_, "parquet") => tables::run(&InParquet(folder), *query, 0),
                (Query::Nested, _) => tables::run_nested(&InJson(folder), &InCsv(folder), 0),
                _ => tables::run(&InCsv(folder), *query, 0),
            }
        }
    })
}
