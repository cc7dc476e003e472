//! `load_balance`, on generated messages and on files.

use std::fs;
use std::io::Read;
use std::path::Path;

use rankflow_tests::{Launch, example};

use crate::{assert_fails, output};

fn sorted_lines(text: &[u8]) -> Vec<&[u8]> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    let mut lines: Vec<_> = lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line)).collect();
    lines.sort_unstable();
    lines
}

/// All the parts that a run writes, end to end.
fn balanced(launch: Launch, buffer_size: &str, input: &Path) -> Vec<u8> {
    let parts = tempfile::tempdir().unwrap();
    let mut command = launch.command(example("load_balance"));
    command.env("RANKFLOW_BUFFER_SIZE", buffer_size).arg("--input").arg(input);
    command.arg("--output").arg(parts.path()).assert().success();
    (0..4).flat_map(|part| fs::read(parts.path().join(format!("part-{part:05}.txt"))).unwrap()).collect()
}

#[test]
fn the_report_counts_every_message() {
    for (launch, transport) in Launch::all(3).into_iter().zip(["threads", "sim", "mpi"]) {
        let report = output(launch, "load_balance", &["--tasks", "6", "--messages", "1000", "--json"]);
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert!(report["ranks"] == 3 && report["transport"] == transport, "{report}");
        assert!(report["messages"] == 3000 && report["bytes"] == 72_000, "{report}");
        let targets = report["targets"].as_array().unwrap();
        assert!(targets.iter().map(|target| target["task"].as_u64().unwrap()).eq(3..6), "{report}");
    }
}

#[test]
fn the_parts_hold_exactly_the_lines_of_a_dictionary() {
    let mut text = Vec::new();
    let packed = fs::File::open("/usr/share/dictd/gcide.dict.dz").expect("dict-gcide is installed");
    flate2::read::GzDecoder::new(packed).read_to_end(&mut text).unwrap();
    let input = tempfile::NamedTempFile::new().unwrap();
    fs::write(&input, &text).unwrap();
    let lines = sorted_lines(&text);
    for (ranks, buffer_size) in [(1, ""), (2, ""), (3, ""), (4, ""), (2, "256")] {
        let parts = balanced(Launch::Mpi(ranks), buffer_size, input.path());
        assert!(sorted_lines(&parts) == lines, "on {ranks} ranks");
    }
}

#[test]
fn no_line_is_lost_or_doubled_in_a_file_smaller_than_its_sources() {
    let input = tempfile::NamedTempFile::new().unwrap();
    for text in [&b""[..], b"\n", b"a", b"\n\n\n\n\n", b"a\r\n\xff\n\nno end"] {
        fs::write(&input, text).unwrap();
        assert_eq!(sorted_lines(&balanced(Launch::Threads(3), "", input.path())), sorted_lines(text));
    }
}

#[test]
fn a_missing_file_a_bad_flag_or_a_used_folder_is_one_error() {
    let used = tempfile::tempdir().unwrap();
    fs::write(used.path().join("notes"), "kept").unwrap();
    for (args, cause) in [
        (["--input", "missing.txt"], "cannot read missing.txt"),
        (["--tasks", "many"], "invalid value 'many'"),
        (["--output", used.path().to_str().unwrap()], "it already exists"),
    ] {
        let run = Launch::Mpi(2).command(example("load_balance")).args(args).output().unwrap();
        assert_fails(&run, cause);
        assert_eq!(String::from_utf8_lossy(&run.stderr).matches(cause).count(), 1);
    }
    assert_eq!(fs::read_dir(used.path()).unwrap().count(), 1);
}
