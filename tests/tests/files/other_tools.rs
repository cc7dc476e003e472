//! Files that pyarrow, DuckDB and Polars write, and ours as they read them.

use std::path::Path;

use assert_cmd::Command;
use chrono::{DateTime, Days, NaiveDate, TimeDelta, Utc};
use rankflow::files::arrow::DataType;
use rankflow::files::{ArrowIpc, Csv, JsonArray, JsonLines, Parquet, Sink, Source};
use rankflow::{Network, try_run};
use serde::{Deserialize, Serialize};

use crate::columnar::Part;
use crate::reading::shown;
use crate::round_trip::dealt;
use crate::scratch::{Scratch, names_in};
use crate::sinks::write;

macro_rules! row {
    ($name:ident { $($more:tt)* }) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        struct $name {
            id: u32,
            group: String,
            flag: bool,
            ratio: Option<f64>,
            text: Option<String>,
            day: NaiveDate,
            at: DateTime<Utc>,
            price: f64,
            $($more)*
        }
    };
}

row!(Flat {});
row!(Nested { tags: Vec<String>, part: Option<Part> });

/// The table of `other_tools.py`.
fn table() -> (Vec<Flat>, Vec<Nested>) {
    let row = |id: u32| {
        let flat = Flat {
            id,
            group: format!("g {}", id % 3),
            flag: id.is_multiple_of(2),
            ratio: (!id.is_multiple_of(7)).then(|| f64::from(id) / 8.0),
            text: ["007", "say \"hi\", go", "two\nlines", "Łódź"]
                .get(id as usize % 5)
                .map(|&text| text.into()),
            day: NaiveDate::from_ymd_opt(1969, 1, 1).unwrap() + Days::new(id.into()),
            at: DateTime::from_timestamp(-3600, 123_456_000).unwrap() + TimeDelta::seconds(id.into()),
            price: (f64::from(id) - 50.0) / 100.0,
        };
        let Flat { group, flag, ratio, text, day, at, price, .. } = flat.clone();
        let tags = ["a", "b"][..id as usize % 3].iter().map(|&tag| tag.into()).collect();
        let part = (!id.is_multiple_of(4)).then(|| Part { name: format!("p{id}"), weight: Some(0.5) });
        (flat, Nested { id, group, flag, ratio, text, day, at, price, tags, part })
    };
    (0..3000).map(row).unzip()
}

fn python(action: &str, folder: &Path) -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let python = root.join("../target/python/bin/python");
    assert!(python.exists(), "run scripts/install-python, which installs pyarrow, DuckDB and Polars");
    let run = Command::new(python)
        .arg(root.join("tests/files/other_tools.py"))
        .arg(action)
        .arg(folder)
        .assert()
        .success();
    String::from_utf8_lossy(&run.get_output().stdout).into()
}

#[test]
fn what_pyarrow_duckdb_and_polars_write_is_read_equal() {
    let (scratch, (flat, nested)) = (Scratch::new(), table());
    python("write", scratch.own());
    let names = names_in(scratch.own());
    assert_eq!(names.len(), 25);
    let flat = Vec::from_iter(flat.iter().map(|row| format!("{:04} {row:?}", row.id)));
    let nested = Vec::from_iter(nested.iter().map(|row| format!("{:04} {row:?}", row.id)));
    for name in names {
        macro_rules! rows {
            ($format:ty) => {
                shown(
                    || Source::file(<$format>::new(), scratch.own().join(&name)),
                    |row| format!("{:04} {row:?}", row.id),
                )
            };
        }
        let (found, expected) = match name.split('.').nth(1).unwrap() {
            "parquet" => (rows!(Parquet<Nested>), &nested),
            "arrow" | "arrows" => (rows!(ArrowIpc<Nested>), &nested),
            "jsonl" => (rows!(JsonLines<Nested>), &nested),
            "json" => (rows!(JsonArray<Nested>), &nested),
            _ => (rows!(Csv<Flat>), &flat),
        };
        let found = rankflow_tests::sorted(found.unwrap());
        assert_eq!(
            (found.len(), found.iter().zip(expected).find(|(one, other)| one != other)),
            (3000, None),
            "{name}"
        );
    }
}

#[test]
fn pyarrow_duckdb_and_polars_read_ours_equal() {
    let (scratch, (flat, nested)) = (Scratch::new(), table());
    let job = |net: &Network| {
        let (path, flat, nested) =
            (|name: &str| scratch.own().join(name), dealt(&flat, 4), dealt(&nested, 4));
        let parquet = Parquet::<Nested>::new().column_type("price", DataType::Decimal128(9, 2));
        let arrow = ArrowIpc::<Nested>::new().column_type("price", DataType::Decimal128(9, 2));
        write(net, Sink::file(parquet.clone(), path("one.parquet")), &nested)?;
        write(net, Sink::parts(parquet.clone().zstd(), path("parts.parquet")), &nested)?;
        write(
            net,
            Sink::partitioned(parquet, path("folders.parquet"), "group", |row| row.group.clone()),
            &nested,
        )?;
        write(net, Sink::file(arrow.clone(), path("one.arrow")), &nested)?;
        write(net, Sink::file(arrow.clone(), path("one.arrows")), &nested)?;
        write(net, Sink::parts(arrow.zstd(), path("parts.arrow")), &nested)?;
        write(net, Sink::file(JsonLines::<Nested>::new(), path("one.jsonl.gz")), &nested)?;
        write(net, Sink::file(JsonArray::<Nested>::new(), path("one.json")), &nested)?;
        ["one.csv", "one.csv.gz", "one.csv.zst", "one.csv.bz2"]
            .iter()
            .try_for_each(|name| write(net, Sink::file(Csv::<Flat>::new(), path(name)), &flat))
    };
    try_run(rankflow_tests::smallest().ranks(2), job).unwrap();
    assert_eq!(python("check", scratch.own()).lines().count(), 30);
}
