//! The examples that are pipelines, run as programs.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rankflow_tests::{Launch, example};
use tempfile::{TempDir, tempdir};

/// Debian's `dict-gcide`: 40 MB of text that is not valid UTF-8.
const DICTIONARY: &str = "/usr/share/dictd/gcide.dict.dz";

const STANDARD_WORDCOUNT: &str = r#"tr -s ' \t\v\f\r' '\n' < "$1" | grep -av '^$' | sort | uniq -c |
    sed -E 's/^ *([0-9]+) (.*)$/\2\t\1/' | sort -s -t "$(printf '\t')" -k2,2nr"#;

/// A folder, and in it a file with the first `bytes` of the dictionary.
fn dictionary(bytes: u64) -> (TempDir, PathBuf) {
    let (folder, packed) = (tempdir().unwrap(), File::open(DICTIONARY).expect("dict-gcide is installed"));
    let path = folder.path().join("text");
    std::io::copy(&mut flate2::read::GzDecoder::new(packed).take(bytes), &mut File::create(&path).unwrap())
        .unwrap();
    (folder, path)
}

fn shell(script: &str, file: &Path) -> Vec<u8> {
    let output = Command::new("sh").args(["-c", script, "sh"]).arg(file).env("LC_ALL", "C").output().unwrap();
    assert!(output.status.success());
    output.stdout
}

/// What a command that must succeed prints.
macro_rules! stdout {
    ($command:expr) => {
        $command.assert().success().get_output().stdout.clone()
    };
}

fn agree_with_the_standard_tools(bytes: u64, launches: &[Launch]) {
    let (folder, text) = dictionary(bytes);
    let (counts, sorted) = (shell(STANDARD_WORDCOUNT, &text), shell(r#"sort "$1""#, &text));
    let output = folder.path().join("sorted");
    for launch in launches {
        assert!(stdout!(launch.command(example("wordcount")).arg(&text)) == counts, "{launch:?}");
        let mut sort = launch.command(example("sort"));
        sort.arg(&text)
            .arg("--overwrite")
            .arg("--output")
            .arg(&output)
            .env("RANKFLOW_MEMORY", "2MiB")
            .assert()
            .success();
        assert!(fs::read(&output).unwrap() == sorted, "{launch:?}");
    }
}

#[test]
fn wordcount_and_sort_agree_with_the_standard_tools() {
    let launches = [Launch::Threads(1), Launch::Threads(4), Launch::Sim(2), Launch::Mpi(3)];
    agree_with_the_standard_tools(4_000_000, &launches);
}

#[test]
#[ignore = "slow"]
fn they_agree_on_the_whole_dictionary_with_one_to_four_ranks() {
    let launches: Vec<_> = (1..=4).flat_map(|ranks| [Launch::Threads(ranks), Launch::Mpi(ranks)]).collect();
    agree_with_the_standard_tools(u64::MAX, &launches);
    let packed = stdout!(Launch::Mpi(2).command(example("wordcount")).arg(DICTIONARY));
    assert!(packed == shell(STANDARD_WORDCOUNT, &dictionary(u64::MAX).1));
}

#[test]
#[ignore = "slow"]
fn a_sort_of_a_gigabyte_keeps_to_its_budget() {
    let (folder, text) = dictionary(u64::MAX);
    let (output, peaks) = (folder.path().join("sorted"), folder.path().join("peaks"));
    let mut sort = Launch::Mpi(2).command("time");
    sort.args(["--format=%M", "--append", "--output"]).arg(&peaks).arg(example("sort")).args([&text; 26]);
    sort.arg("--output").arg(&output).env("RANKFLOW_MEMORY", "64MiB").assert().success();

    let peaks: Vec<u64> =
        fs::read_to_string(peaks).unwrap().lines().map(|kib| kib.parse().unwrap()).collect();
    assert!(peaks.len() == 2 && peaks.iter().all(|&kib| kib <= (64 + 32) << 10), "{peaks:?}");
    let expected = shell(r#"sort "$1" | awk '{ for (n = 0; n < 26; n++) print }' | cksum"#, &text);
    assert_eq!(shell(r#"cksum < "$1""#, &output), expected);
}

#[test]
fn wordcount_reads_stdin_and_prints_the_top() {
    let mut wordcount = Launch::Threads(3).command(example("wordcount"));
    wordcount.args(["-", "--top", "3"]).write_stdin(&b"b\x0ba \xff\r\n\nc\tb\x0c\xff a b"[..]);
    assert_eq!(stdout!(wordcount), b"b\t3\na\t2\n\xff\t2\n");
}

#[test]
fn sort_ends_the_last_line_of_each_file_and_keeps_old_output() {
    let folder = tempdir().unwrap();
    let [first, empty, last, output] =
        ["first", "empty", "last", "output"].map(|name| folder.path().join(name));
    for (path, text) in [(&first, &b"b\r\n\n\xef\xbb\xbfa"[..]), (&empty, b""), (&last, b"b\0\nb")] {
        fs::write(path, text).unwrap();
    }
    let mut sort = Launch::Threads(2).command(example("sort"));
    sort.args([&first, &empty, &last]).arg("--output").arg(&output).assert().success();
    assert_eq!(fs::read(&output).unwrap(), b"\nb\nb\0\nb\r\n\xef\xbb\xbfa\n");

    fs::write(&output, "old").unwrap();
    sort.assert().failure();
    assert_eq!(fs::read(&output).unwrap(), b"old");
}

#[test]
fn kmeans_finds_the_same_centres_on_any_number_of_ranks() {
    let centres = |launch: Launch| String::from_utf8(stdout!(launch.command(example("kmeans")))).unwrap();
    let alone = centres(Launch::Threads(1));
    let mut corners: Vec<_> = (alone.lines().map(|line| line.split_once('\t').unwrap()))
        .map(|(size, centre)| {
            (size, serde_json::from_str::<[f64; 2]>(centre).unwrap().map(|at| at.round() as i64))
        })
        .collect();
    assert!(corners.is_sorted_by_key(|(_, [x, _])| *x), "{alone}");
    corners.sort();
    assert_eq!(corners, [[0, 0], [0, 10], [10, 0], [10, 10]].map(|corner| ("25000", corner)));
    for launch in [Launch::Threads(5), Launch::Sim(2), Launch::Mpi(3)] {
        assert_eq!(centres(launch), alone);
    }
}

#[test]
fn kmeans_reads_a_table() {
    let kmeans = |clusters| {
        let mut kmeans = Launch::Threads(2).command(example("kmeans"));
        kmeans.args(["-", "--clusters", clusters]).write_stdin("x;y\r\n0;0\r\n100;8\r\n0;1\r\n100;8\r\n");
        kmeans
    };
    let found = String::from_utf8(stdout!(kmeans("2"))).unwrap();
    assert!(found.contains("2\t[0.0, 0.5]\n") && found.contains("2\t[100.0, 8.0]\n"), "{found}");
    let refusal = kmeans("4").assert().failure().get_output().stderr.clone();
    assert!(String::from_utf8_lossy(&refusal).contains("only 3 different points"));
}

#[test]
fn windowed_count_prints_windows_and_reports_late_events() {
    let events = "1 a\n4,b\r\n\n12.5\ta\n3 a\n1970-01-01T00:00:21Z;a\n9 b";
    let cases: [(&[&str], &str, &str); 3] = [
        (&["--size", "10s"], "0 10 a 1|0 10 b 1|10 20 a 1|20 30 a 1|", "late 3 a|late 9 b|"),
        (
            &["--size", "20s", "--step", "10s", "--disorder", "5s"],
            "-10 10 a 2|-10 10 b 1|0 20 a 3|0 20 b 1|10 30 a 2|20 40 a 1|",
            "late 9 b|",
        ),
        (&["--gap", "9s", "--disorder", "1m"], "1 12 a 2|4 18 b 2|12.5 30 a 2|", ""),
    ];
    for (launch, (flags, windows, late)) in Launch::all(3).into_iter().zip(cases) {
        let run =
            launch.command(example("windowed_count")).args(flags).write_stdin(events).assert().success();
        let show = |bytes| String::from_utf8_lossy(bytes).replace('\t', " ").replace('\n', "|");
        assert_eq!((&*show(&run.get_output().stdout), &*show(&run.get_output().stderr)), (windows, late));
    }
    let run =
        Launch::Threads(2).command(example("windowed_count")).write_stdin("1 a\nnoon b\n").assert().failure();
    assert!(String::from_utf8_lossy(&run.get_output().stderr).contains("line 2: `noon` is not a time"));
}

#[test]
fn windowed_count_reads_times_and_keys_as_people_save_them() {
    let events = "1970-01-01 00:01:01,a b,\n,,\n\"1970-01-01T05:31:02+05:30\",\"a b\"\n\
        1969-12-31 19:01:03.5-0500 a b\n64;\"x;\"\"y\"\"\"\n";
    let counts = stdout!(Launch::Threads(2).command(example("windowed_count")).write_stdin(events));
    let mut counts: Vec<_> = counts.lines().map(Result::unwrap).collect();
    counts.sort();
    assert_eq!(counts, ["60\t120\ta b\t3", "60\t120\tx;\"y\"\t1"]);
}

#[test]
fn windowed_count_prints_a_window_while_stdin_is_still_open() {
    let mut program = Command::new("timeout");
    program.arg("60").arg(example("windowed_count")).env("RANKFLOW_RANKS", "3");
    let mut program = program.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut events, mut windows) =
        (program.stdin.take().unwrap(), BufReader::new(program.stdout.take().unwrap()).lines());
    for (more, closed) in [("5 a\n59 a\n60 b\n", "0\t60\ta\t2"), ("120 a\n", "60\t120\tb\t1")] {
        events.write_all(more.as_bytes()).unwrap();
        assert_eq!(windows.next().unwrap().unwrap(), closed);
    }
    drop(events);
    assert_eq!(windows.next().unwrap().unwrap(), "120\t180\ta\t1");
    assert!(program.wait().unwrap().success());
}

#[test]
fn top_words_is_the_readmes_program_and_counts_words() {
    let (_, program) = include_str!("../../../examples/top_words.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../../README.md").contains(&format!("```rust,no_run\n{program}```")));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "b a\nc b\u{a0}b a\n").unwrap();
    assert_eq!(
        crate::output(Launch::Threads(2), "top_words", &[file.path().to_str().unwrap()]),
        "b\t3\na\t2\nc\t1\n"
    );
}
