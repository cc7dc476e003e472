//! Parquet and Arrow IPC, written and read by rankflow alone.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use rankflow::files::arrow::array::cast::AsArray;
use rankflow::files::arrow::array::types::Int64Type;
use rankflow::files::arrow::array::{ArrayRef, Int32Array, Int64Array, StringArray};
use rankflow::files::arrow::{DataType, RecordBatch, TimeUnit};
use rankflow::files::{ArrowIpc, Batches, Parquet, Sink, Source, split_by_column};
use rankflow::pipeline::Pipeline;
use rankflow::{Network, Record, Settings, allgather, try_run};
use rankflow_tests::{on_every_transport, sorted};
use serde::{Deserialize, Serialize};

use crate::folders::{Sale, sales};
use crate::reading::{assert_refused, read_path};
use crate::round_trip::dealt;
use crate::scratch::{Scratch, assert_says, names_in};
use crate::sinks::write;

#[derive(Clone, Copy, Debug, PartialEq, Record, Serialize, Deserialize)]
pub(crate) enum Size {
    Small,
    Large,
}

#[derive(Clone, Debug, PartialEq, Record, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(crate) name: String,
    pub(crate) weight: Option<f32>,
}

#[derive(Clone, Debug, PartialEq, Record, Serialize, Deserialize)]
struct Everything {
    #[serde(alias = "a_number", alias = "number")]
    id: u64,
    small: i8,
    huge: i128,
    on: bool,
    text: Option<String>,
    bytes: Vec<u8>,
    size: Size,
    day: NaiveDate,
    time: NaiveTime,
    at: Option<DateTime<Utc>>,
    since: SystemTime,
    took: Duration,
    parts: Vec<Option<Part>>,
    best: Option<Part>,
    counts: BTreeMap<u8, Vec<f64>>,
    pair: (char, [i16; 2]),
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
}

fn everything(id: u64) -> Everything {
    let part = |at: u64| {
        (!at.is_multiple_of(3))
            .then(|| Part { name: "é".repeat(at as usize % 9), weight: (at % 2 == 1).then_some(0.1) })
    };
    let at = DateTime::from_timestamp(id as i64 * 1000 - 1_000_000, 123_456_789).unwrap();
    Everything {
        id: u64::MAX - id,
        small: id as i8,
        huge: -i128::from(id) << 90,
        on: id.is_multiple_of(2),
        text: part(id).map(|part| part.name),
        bytes: vec![id as u8; id as usize % 4],
        size: [Size::Small, Size::Large][id as usize % 2],
        day: at.date_naive(),
        time: at.time(),
        at: (!id.is_multiple_of(4)).then_some(at),
        since: SystemTime::UNIX_EPOCH + Duration::new(id, 7),
        took: Duration::new(id, 999_999_999),
        parts: (0..id % 4).map(part).collect(),
        best: part(id + 1),
        counts: (0..id as u8 % 3).map(|key| (key, vec![f64::INFINITY; key.into()])).collect(),
        pair: ('ß', [id as i16, -1]),
        tags: vec!["x".into(); id as usize % 2],
    }
}

#[test]
fn nested_optional_and_temporal_fields_read_back_from_one_file_and_from_parts() {
    let scratch = Scratch::new();
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let (folder, pipeline) = (scratch.shared(net)?, Pipeline::with_tasks(net, 5)?);
            for rows in [0, 1, 1500].map(|count| Vec::from_iter((0..count).map(everything))) {
                let expected = if net.is_root() { &rows[..] } else { &[] };
                macro_rules! check {
                    ($format:ident, $sink:ident, $name:literal) => {
                        write(
                            net,
                            Sink::$sink($format::<Everything>::new().zstd(), folder.join($name))
                                .overwrite(true),
                            &dealt(&rows, 4),
                        )?;
                        let found = pipeline
                            .read(Source::file($format::<Everything>::new(), folder.join($name)))
                            .collect()
                            .run()?;
                        assert!(found == expected, $name);
                    };
                }
                check!(Parquet, file, "a.parquet");
                check!(Parquet, parts, "parquets");
                check!(ArrowIpc, file, "a.arrow");
                check!(ArrowIpc, file, "a.arrows");
                check!(ArrowIpc, parts, "arrows");
            }
            Ok(())
        });
    });
}

fn stored<T: Serialize + for<'a> Deserialize<'a> + Sync>(
    format: impl Fn() -> Parquet<T> + Sync,
    rows: &[T],
) -> Result<Scratch, String> {
    let scratch = Scratch::new();
    let job = |net: &Network| write(net, Sink::file(format(), scratch.own().join("a.parquet")), &[rows]);
    try_run(Settings::new().ranks(1), job).map_err(|error| error.to_string()).map(|_| scratch)
}

#[derive(Debug, Serialize, Deserialize)]
struct One<T> {
    value: T,
}

fn converted<A: Serialize + for<'a> Deserialize<'a> + Sync, B: Debug + for<'a> Deserialize<'a>>(
    value: A,
) -> Result<String, String> {
    read_path(Parquet::<One<B>>::new, stored(Parquet::new, &[One { value }])?.own())
        .map(|row| row[13..row.len() - 2].to_owned())
}

#[test]
fn another_type_is_converted_exactly_or_is_an_error_that_names_both() {
    assert_eq!(converted::<i64, u8>(200).unwrap(), "200");
    assert_eq!(converted::<f64, Option<i32>>(-4.0).unwrap(), "Some(-4)");
    assert_eq!(converted::<i64, f64>(1 << 60).unwrap(), "1.152921504606847e18");
    assert_eq!(
        converted::<rust_decimal::Decimal, rust_decimal::Decimal>("-0.05".parse().unwrap()).unwrap(),
        "-0.0500000000"
    );
    assert_eq!(converted::<f64, f32>(0.5).unwrap(), "0.5");
    assert_eq!(converted::<NaiveDate, String>(NaiveDate::default()).unwrap(), "\"1970-01-01\"");
    assert_refused(
        converted::<i64, u8>(300),
        &["a.parquet, row 1", "column \"value\" has \"300\"", "Int64", "u8"],
    );
    assert_refused(converted::<f64, i32>(4.5), &["Float64", "i32"]);
    assert_refused(converted::<f64, f32>(0.1), &["Float64", "f32"]);
    assert_refused(converted::<i64, f64>((1 << 60) + 1), &["Int64", "f64"]);
    assert_refused(converted::<String, u32>("007".into()), &["Utf8", "u32"]);
    assert_refused(converted::<u8, bool>(1), &["UInt8", "bool"]);
    assert_refused(converted::<Option<u8>, u8>(None), &["null", "`Option`"]);
    assert_refused(converted::<Vec<i8>, [i8; 1]>(vec![1, 2]), &["more values"]);
    assert_refused(
        converted::<Vec<One<i8>>, Vec<One<u8>>>(vec![One { value: -1 }]),
        &["\"value.value\"", "Int8", "u8"],
    );
    assert_refused(
        converted::<DateTime<Utc>, chrono::NaiveDateTime>(DateTime::UNIX_EPOCH),
        &["Timestamp", "time zone"],
    );
    assert_refused(converted::<DateTime<Utc>, i64>(DateTime::UNIX_EPOCH), &["Timestamp", "i64"]);
}

#[test]
fn a_value_that_its_column_cannot_hold_is_refused_and_the_writer_goes_on() {
    let decimal = || Parquet::<One<f64>>::new().column_type("value", DataType::Decimal128(5, 2));
    let scratch = stored(decimal, &[One { value: -0.07 }, One { value: 999.0 }]).unwrap();
    assert_eq!(read_path(Parquet::<(String,)>::new, scratch.own()).unwrap(), r#"("-0.07",) ("999.00",)"#);
    assert_eq!(read_path(Parquet::<f64>::new, scratch.own()).unwrap(), "-0.07 999.0");
    for value in [0.125, 1000.0, f64::NAN] {
        assert_refused(
            stored(decimal, &[One { value }]).map(drop),
            &["column \"value\"", "Decimal128(5, 2) cannot hold"],
        );
    }
    assert_refused(stored(Parquet::new, &[One { value: Some(Some(1)) }]).map(drop), &["Some(None)"]);
    assert_refused(stored(Parquet::new, &[vec![1]]).map(drop), &["`schema`"]);
    let coarse = || {
        Parquet::<Everything>::new()
            .column_type("at", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))
    };
    let scratch = Scratch::new();
    let job = |net: &Network| {
        let (output, mut writers) = Sink::file(coarse(), scratch.own().join("a")).open(net, &net.plan(1)?)?;
        (0..9).for_each(|id| assert_eq!(writers[0].write(&everything(id)).is_ok(), id % 4 == 0));
        writers.remove(0).finish().and_then(|()| output.commit())
    };
    try_run(Settings::new().ranks(1), job).unwrap();
    assert_eq!(
        read_path(Parquet::<Everything>::new, scratch.own()).unwrap(),
        [0, 4, 8].map(|id| format!("{:?}", everything(id))).join(" ")
    );
}

#[test]
fn a_file_that_is_cut_off_or_of_another_kind_is_an_error() {
    let whole = std::fs::read(stored(Parquet::new, &sales()).unwrap().own().join("a.parquet")).unwrap();
    for (content, cause) in [
        (&whole[..whole.len() - 9], "cut off"),
        (b"id\n1\n", "not Parquet"),
        (b"", "empty"),
        (b"ARROW1\0\0", "`ArrowIpc`"),
    ] {
        assert_refused(
            read_path(Parquet::<Sale>::new, Scratch::new().with("a", content).own()),
            &["/a: ", cause],
        );
    }
    let scratch = Scratch::new().with("a", whole);
    assert_refused(read_path(Parquet::<One<u8>>::new, scratch.own()), &["none of the columns", "\"month\""]);
}

#[test]
fn a_partitioned_folder_holds_its_key_only_in_the_names() {
    let scratch = Scratch::new();
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (pipeline, folder) = (Pipeline::new(net), scratch.shared(net)?.join("out"));
            pipeline
                .iter(sales())
                .write(
                    Sink::partitioned(Parquet::<Sale>::new(), &folder, "town", |sale| sale.town.clone())
                        .overwrite(true),
                )
                .run()?;
            assert_eq!(names_in(&folder).len(), 7);
            let inner = Source::file(Parquet::<Batches>::new(), folder.join("town=_")).schema(net)?;
            assert_eq!(Vec::from_iter(inner.fields().iter().map(|field| &**field.name())), ["id", "month"]);
            let found = pipeline.read(Source::file(Parquet::<Sale>::new(), &folder)).collect().run()?;
            assert_eq!(sorted(found), if net.is_root() { sales() } else { Vec::new() });
            net.barrier()
        });
        let misnamed = |net: &Network| {
            let sink =
                Sink::partitioned(Parquet::<Sale>::new(), scratch.shared(net)?.join("other"), "id", |sale| {
                    sale.id % 2
                });
            Pipeline::new(net).iter(sales()).write(sink).run()
        };
        lab.fails(2, misnamed, |error| assert_says(error, "give the key another name"));
    });
}

#[test]
fn batches_are_sent_and_partitioned_by_a_column() {
    let batch = |at: i64| {
        let (keys, names) = (
            Int64Array::from_iter_values((0..500).map(|row| (row * at) % 97)),
            StringArray::from(vec!["name"; 500]),
        );
        RecordBatch::try_from_iter([("name", Arc::new(names) as ArrayRef), ("key", Arc::new(keys))]).unwrap()
    };
    let narrow =
        RecordBatch::try_from_iter([("key", Arc::new(Int32Array::from_iter_values(0..97)) as ArrayRef)])
            .unwrap();
    let sizes = |batch: &RecordBatch| {
        Vec::from_iter(split_by_column(batch, "key", 3).unwrap().iter().map(|part| part.1.num_rows()))
    };
    assert_eq!(sizes(&narrow), sizes(&batch(1).slice(0, 97)));
    let scratch = Scratch::new();
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let (pipeline, plan, path, mut own) =
                (Pipeline::new(net), net.plan(3)?, scratch.shared(net)?.join("a.parquet"), BTreeMap::new());
            pipeline
                .iter(1..20)
                .map(batch)
                .write(Sink::file(Parquet::<Batches>::new().schema(batch(0).schema()), &path).overwrite(true))
                .run()?;
            let parts = pipeline
                .read(Source::file(Parquet::<Batches>::new().only(["key"]), &path))
                .partition_by_column("key");
            parts
                .for_each(|part| {
                    part.column(0)
                        .as_primitive::<Int64Type>()
                        .values()
                        .iter()
                        .for_each(|&key| *own.entry(key).or_insert(0_u32) += 1)
                })
                .run()?;
            let all = allgather(net, &plan, plan.local().zip([own]))?;
            assert!(all.iter().all(|own| own.len() > 15));
            assert_eq!(
                (all.iter().flatten().count(), all.iter().flat_map(BTreeMap::values).sum::<u32>()),
                (97, 19 * 500)
            );
            Ok(())
        });
    });
}

#[test]
fn nothing_is_swapped_dropped_or_blown_up_in_silence() {
    let scratch = Scratch::new();
    let job = |net: &Network| {
        write(
            net,
            Sink::partitioned(Parquet::<(u8, u8)>::new(), scratch.own().join("pairs"), "column1", |pair| {
                pair.0
            }),
            &[&[(1, 10)]],
        )?;
        write(net, Sink::file(ArrowIpc::<u8>::new(), scratch.own().join("a.arrows")), &[&[1]])
    };
    try_run(Settings::new().ranks(1), job).unwrap();
    assert_eq!(read_path(Parquet::<(u8, u8)>::new, &scratch.own().join("pairs")).unwrap(), "(1, 10)");
    let twice = Scratch::new().with("a", std::fs::read(scratch.own().join("a.arrows")).unwrap().repeat(2));
    assert_refused(read_path(ArrowIpc::<u8>::new, twice.own()), &["more follows"]);
    let zeros = stored(Parquet::new, &[One { value: vec![0_u32; 200_000] }]).unwrap();
    let source = || Source::file(Parquet::<One<Vec<u32>>>::new(), zeros.own()).max_record(1 << 20);
    assert_refused(crate::reading::shown(source, |_| String::new()), &["a row is longer than 1048576 bytes"]);
}
