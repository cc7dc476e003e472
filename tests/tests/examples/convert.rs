//! The `convert` example, and `join` and `sort` on its formats.

use std::fs;
use std::path::Path;

use rankflow_tests::{Launch, example};

use crate::assert_fails;

const TABLE: &str = "id,zip,ratio,on,note,big\n1,007,1.5,true,\"a,\nb\",1\n2,10115,2.0,false,,18446744073709551615\n3,,-0.25,,\"7\",\n";

fn run(launch: Launch, folder: &Path, command: &str) -> std::process::Output {
    let mut words = command.split(' ');
    launch.command(example(words.next().unwrap())).args(words).current_dir(folder).output().unwrap()
}

#[track_caller]
fn printed(launch: Launch, folder: &Path, command: &str) -> String {
    let output = run(launch, folder, command);
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_table_comes_back_from_every_format_with_no_value_changed() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("0.csv"), TABLE).unwrap();
    let names = ["0.csv", "1.jsonl.zst", "2.parquet", "3.json.gz", "4.arrow", "5.parquet", "6.tsv.xz"];
    let names =
        Vec::from_iter(names.into_iter().filter(|name| {
            cfg!(feature = "parquet") || !name.ends_with(['t', 'w']) || name.ends_with("zst")
        }));
    for (pair, launch) in
        names.windows(2).zip([Launch::Threads(3), Launch::Mpi(2), Launch::Sim(2)].into_iter().cycle())
    {
        printed(launch, folder.path(), &format!("convert {} {}", pair[0], pair[1]));
        assert_eq!(
            printed(launch, folder.path(), &format!("convert {}", pair[1])),
            TABLE.replace("\"7\"", "7"),
            "{}",
            pair[1]
        );
    }
    let first = r#"{"id":1,"zip":"007","ratio":1.5,"on":true,"note":"a,\nb","big":1}"#;
    assert_eq!(
        printed(Launch::Threads(2), folder.path(), "convert 0.csv --to jsonl").lines().next(),
        Some(first)
    );
}

#[test]
fn a_long_packed_table_keeps_its_order_on_stdout() {
    let folder = tempfile::tempdir().unwrap();
    let lines = String::from_iter((0..60_000).map(|number| format!("{{\"n\":{number}}}\n")));
    let packed = assert_cmd::Command::new("gzip").write_stdin(lines.clone()).output().unwrap().stdout;
    fs::write(folder.path().join("in.json.gz"), packed).unwrap();
    fs::write(folder.path().join("in.jsonl"), &lines).unwrap();
    for (launch, name) in Launch::all(3).into_iter().zip(["in.json.gz", "in.jsonl", "in.jsonl"]) {
        assert!(printed(launch, folder.path(), &format!("convert {name} --to jsonl")) == lines);
    }
}

#[test]
#[cfg(feature = "parquet")]
fn join_and_sort_take_any_format() {
    let (folder, launch) = (tempfile::tempdir().unwrap(), Launch::Threads(2));
    fs::write(folder.path().join("left.csv"), "name;id;size\nann;1;10,5\nbob;2;NA\ncy;3;9\n").unwrap();
    fs::write(folder.path().join("right.json"), r#"[{"id":3,"tags":["x"]},{"id":1,"name":"Ann"}]"#).unwrap();
    printed(launch, folder.path(), "convert left.csv left.parquet --decimal-comma");
    printed(launch, folder.path(), "join left.parquet right.json --on id --how left -o both.arrow");
    let expected = "id,name,size,tags,name_right\n3,cy,9.0,\"[\"\"x\"\"]\",\n1,ann,10.5,,Ann\n2,bob,,,\n";
    assert_eq!(printed(launch, folder.path(), "sort both.arrow --by size -o -"), expected);
    assert_fails(&run(launch, folder.path(), "sort both.arrow -o -"), "--by");
}

#[test]
fn a_huge_or_deep_record_is_refused_under_a_cap_on_memory() {
    let folder = tempfile::tempdir().unwrap();
    let packed = |byte: u8| {
        assert_cmd::Command::new("zstd").write_stdin(vec![byte; 16 << 20]).output().unwrap().stdout
    };
    for (name, content, cause) in [
        (
            "field.csv.zst",
            [packed(b'\n'), packed(b'a').repeat(600)].concat(),
            "a record is longer than 268435456 bytes",
        ),
        (
            "fields.csv.zst",
            [zstd_of("a,b\n1"), packed(b',').repeat(600)].concat(),
            "more than 1000000 fields",
        ),
        (
            "deep.jsonl",
            format!("{}1{}", "{\"a\":".repeat(1 << 20), "}".repeat(1 << 20)).into(),
            "recursion limit",
        ),
        ("deep.json", format!("[{}{}]", "[".repeat(1 << 20), "]".repeat(1 << 20)).into(), "recursion limit"),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
        let mut capped = Launch::Threads(1).command("prlimit");
        capped.arg("--data=1200000000").arg(example("convert")).arg(name).current_dir(&folder);
        assert_fails(&capped.output().unwrap(), cause);
    }
}

fn zstd_of(text: &str) -> Vec<u8> {
    assert_cmd::Command::new("zstd").write_stdin(text).output().unwrap().stdout
}

#[test]
fn long_numbers_and_rows_of_nothing_keep_their_values() {
    let (folder, launch) = (tempfile::tempdir().unwrap(), Launch::Threads(2));
    let long = "123456789012345678901234567890";
    fs::write(folder.path().join("a.jsonl"), format!(r#"{{"id":-{long},"note":"\" {long}"}}"#)).unwrap();
    assert_eq!(
        printed(launch, folder.path(), "convert a.jsonl --to jsonl"),
        format!("{{\"id\":\"-{long}\",\"note\":\"\\\" {long}\"}}\n")
    );
    fs::write(folder.path().join("b.csv"), "k,v\n1,1.5\n\"\",\"\"\n").unwrap();
    assert_eq!(
        printed(launch, folder.path(), "convert b.csv --to jsonl"),
        "{\"k\":1,\"v\":1.5}\n{\"k\":null,\"v\":null}\n"
    );
}
