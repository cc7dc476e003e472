//! Which files a folder or a glob stands for, and folders that stand for a column.

use std::collections::BTreeMap;

use rankflow::files::{Csv, JsonLines, Lines, Sink, Source, TextLines};
use rankflow::pipeline::Pipeline;
use rankflow::{Record, allgather};
use rankflow_tests::{on_every_transport, sorted};
use serde::{Deserialize, Serialize};

use crate::reading::{assert_refused, read_path, shown};
use crate::scratch::{Scratch, assert_says, escaped, names_in, read_all};

/// Each file holds its own name.
fn folder_of(names: &[&str]) -> Scratch {
    names.iter().fold(Scratch::new(), |scratch, name| scratch.with(name, name))
}

fn listed(scratch: &Scratch, path: &str) -> Result<String, String> {
    shown(|| Source::file(TextLines::new(), scratch.own().join(path)), str::to_owned)
        .map(|names| names.join(" "))
}

#[test]
fn other_tools_markers_are_not_data() {
    let markers = [
        "_SUCCESS",
        "_temporary/0/part-0.csv",
        "_common_metadata",
        ".part-0.csv.crc",
        "_committed_17",
        "~$book.csv",
        "a_$folder$",
    ];
    let scratch = folder_of(&[&markers[..], &["part-0.csv", "_notes.csv", "_key=1/part-0.csv"]].concat());
    assert_eq!(listed(&scratch, "").unwrap(), "_key=1/part-0.csv _notes.csv part-0.csv");
    assert_eq!(listed(&scratch, "**/part*").unwrap(), "_key=1/part-0.csv part-0.csv");
    assert_eq!(listed(&scratch, "_SUCCESS").unwrap(), "_SUCCESS");
    assert_refused(listed(&folder_of(&["_delta_log/0.json", "a"]), ""), &["Delta Lake"]);
}

#[test]
fn parts_come_in_the_order_of_their_numbers() {
    let names = ["0.part", "1.part", "02.part", "2.part", "10.part", "11.part", "a9/x", "a10/x"];
    let scratch = folder_of(&names);
    for path in ["", "*", "**"] {
        assert_eq!(listed(&scratch, path).unwrap(), names.join(" "));
    }
}

#[test]
fn a_glob_gives_each_match_once_and_a_name_that_exists_is_no_glob() {
    let scratch = folder_of(&["a/1.csv", "a/b/2.csv", "a/b/3.txt", "c[1].csv", "c1.csv"]);
    std::os::unix::fs::symlink(".", scratch.own().join("a/loop")).unwrap();
    for (glob, expected) in [
        ("a/**/*.csv", "a/1.csv a/b/2.csv"),
        ("*/b", "a/b/2.csv a/b/3.txt"),
        ("c[1].csv", "c[1].csv"),
        ("c[0-9].csv", "c1.csv"),
        ("**/**/?.txt", "a/b/3.txt"),
    ] {
        assert_eq!(listed(&scratch, glob).unwrap(), expected);
    }
    assert_refused(listed(&scratch, "a/*.json"), &["a/*.json: no file matches"]);
}

#[test]
fn many_small_files_are_read_once_each_on_any_ranks() {
    let scratch = (0..700).fold(Scratch::new(), |scratch, at| {
        scratch.with(&format!("{at}.txt"), format!("{at}\n").repeat(at % 3))
    });
    let expected = Vec::from_iter((0..700).flat_map(|at| vec![at.to_string(); at % 3]));
    on_every_transport(|lab| {
        lab.run(3, |net| {
            assert_eq!(read_all(net, 5, &Source::file(Lines, scratch.shared(net)?), escaped)?, expected);
            Ok(())
        });
    });
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Record, Serialize, Deserialize)]
pub(crate) struct Sale {
    pub(crate) id: u32,
    pub(crate) month: Option<u8>,
    pub(crate) town: Option<String>,
}

#[test]
fn a_key_value_folder_gives_a_column_that_its_files_lack() {
    let expected =
        r#"Sale { id: 1, month: Some(3), town: Some("a/b") } Sale { id: 2, month: None, town: Some("007") }"#;
    let [first, second] = ["month=03/town=a%2Fb/part", "month=__HIVE_DEFAULT_PARTITION__/town=007/part"];
    let tables = Scratch::new().with(first, "id\n1\n").with(second, "id\n2\n");
    assert_eq!(read_path(Csv::<Sale>::new, tables.own()).unwrap(), expected);
    assert_eq!(
        read_path(Csv::<BTreeMap<String, String>>::new, &tables.own().join("month=03")).unwrap(),
        r#"{"id": "1", "town": "a/b"}"#
    );
    let lines = Scratch::new().with(first, r#"{"id":1}"#).with(second, r#"{"id":2} "#);
    assert_eq!(read_path(JsonLines::<Sale>::new, lines.own()).unwrap(), expected);
    std::fs::rename(lines.own().join("month=03"), lines.own().join("Month=03")).unwrap();
    assert_eq!(read_path(JsonLines::<Sale>::new, lines.own()).unwrap(), expected);
}

pub(crate) fn sales() -> Vec<Sale> {
    let towns = [
        Some("../x"),
        Some("a b=c%"),
        Some(""),
        None,
        Some("Łódź"),
        Some("__HIVE_DEFAULT_PARTITION__"),
        Some("_"),
    ];
    (0..5000)
        .map(|id| Sale { id, month: Some(id as u8 % 12), town: towns[id as usize % 7].map(str::to_owned) })
        .collect()
}

#[test]
fn a_partitioned_sink_has_a_folder_for_each_key() {
    let scratch = Scratch::new();
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let (pipeline, folder) = (Pipeline::with_tasks(net, 4)?, scratch.shared(net)?.join("out.csv.gz"));
            let sink = Sink::partitioned(Csv::<Sale>::new(), &folder, "town", |sale| sale.town.clone());
            pipeline.iter(sales()).write(sink.overwrite(true)).run()?;
            let expected = [
                "",
                "%2E.%2Fx",
                "%5F_HIVE_DEFAULT_PARTITION__",
                "_",
                "__HIVE_DEFAULT_PARTITION__",
                "a%20b%3Dc%25",
                "Łódź",
            ];
            assert_eq!(names_in(&folder), expected.map(|town| format!("town={town}")));
            assert_eq!(
                names_in(&folder.join("town=_")),
                [0, 1, 2, 3].map(|part| format!("part-0000{part}.csv.gz"))
            );
            for (path, keep) in [(folder.clone(), None), (folder.join("town=Łódź"), Some("Łódź"))] {
                let found = pipeline.read(Source::file(Csv::<Sale>::new(), path)).collect().run()?;
                let found = allgather(net, &net.plan(1)?, net.plan(1)?.local().zip([found]))?.remove(0);
                assert_eq!(
                    sorted(found),
                    Vec::from_iter(
                        sales().into_iter().filter(|it| keep.is_none() || it.town.as_deref() == keep)
                    )
                );
            }
            net.barrier()
        });
        let long = |net: &rankflow::Network| {
            let sink = Sink::partitioned(Csv::<u8>::new(), scratch.shared(net)?.join("long"), "key", |_| {
                "x".repeat(300)
            });
            Pipeline::new(net).iter([1_u8]).write(sink).run()
        };
        lab.fails(2, long, |error| assert_says(error, "more than 255 bytes"));
    });
}
