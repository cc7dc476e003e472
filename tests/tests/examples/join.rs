//! The `join` example, against SQLite.

use std::fs;
use std::path::Path;
use std::process::Command;

use rankflow_tests::{Launch, example, mpirun};

use crate::assert_fails;

const LEFT: &str = "name,id\nann,1\nbob,2\n";
const RIGHT: &str = "id,town\n1,Łódź\n3,=1+1\n";
const JOIN: [&str; 6] = ["left.csv", "right.csv", "--on", "id", "--output", "out.csv"];

fn folder_with(left: impl AsRef<[u8]>, right: impl AsRef<[u8]>) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("left.csv"), left).unwrap();
    fs::write(folder.path().join("right.csv"), right).unwrap();
    folder
}

/// Keys repeat on both sides, some are on only one, and some are empty.
fn random_table(seed: u64, header: [&str; 3], rows: usize, keys: std::ops::Range<u32>) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let bits = ["\"", ",", "\n", " ", "é", "text", "1,2,3\n", "=", "-7", ";"];
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(header).unwrap();
    for row in 0..rows {
        let key = random.u32(keys.clone());
        let key = if key.is_multiple_of(100) {
            String::new()
        } else {
            format!("{}{}", key / 10, bits[key as usize % 10])
        };
        let mut text =
            || (0..random.usize(..4)).map(|_| bits[random.usize(..bits.len())]).collect::<String>();
        let field = |name| {
            if name == "id" {
                key.clone()
            } else if name == "row" {
                row.to_string()
            } else {
                text()
            }
        };
        table.write_record(header.map(field)).unwrap();
    }
    table.into_inner().unwrap()
}

/// The header, and then the rows in order.
fn rows_of(table: &[u8]) -> Vec<Vec<String>> {
    let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(table);
    let mut rows: Vec<_> = reader.into_deserialize().map(Result::unwrap).collect();
    rows[1..].sort();
    rows
}

fn sqlite(folder: &Path, how: &str) -> Vec<Vec<String>> {
    let query = format!("select id, l.row, l.a, r.b, r.row from l {how} join r using (id)");
    let nulls = "update l set id = null where id = ''; update r set id = null where id = ''";
    let arguments =
        ["-csv", "-header", ":memory:", ".import left.csv l", ".import right.csv r", nulls, &query];
    let output =
        Command::new("sqlite3").args(arguments).current_dir(folder).output().expect("install sqlite3");
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    rows_of(&output.stdout)
}

fn output_in(folder: &Path) -> Vec<Vec<String>> {
    rows_of(&fs::read(folder.join("out.csv")).unwrap())
}

#[test]
fn every_kind_of_join_gives_the_rows_of_sqlite() {
    let folder = folder_with(
        random_table(1, ["row", "id", "a"], 3000, 0..1500),
        random_table(2, ["b", "row", "id"], 2000, 500..2000),
    );
    for (ranks, how) in (1..).zip(["inner", "left", "right", "full"]) {
        let expected = sqlite(folder.path(), how);
        assert!(expected.len() > 2000);
        for launch in [Launch::Threads(5 - ranks), Launch::Mpi(ranks)] {
            let mut join = launch.command(example("join"));
            join.args(JOIN).args(["--how", how, "--overwrite", "--for-spreadsheets=false"]);
            join.current_dir(&folder).assert().success();
            assert!(output_in(folder.path()) == expected, "{how} join on {launch:?}");
        }
    }
}

#[test]
fn an_empty_key_matches_nothing_and_an_outer_join_keeps_its_row() {
    let folder = folder_with("id,a\n7,x\n,y\n,z\n", "id,b\n7,p\n,q\n,r\n");
    for (how, rows) in [("inner", "7,x,p\n"), ("left", "7,x,p\n,y,\n,z,\n"), ("right", "7,x,p\n,,q\n,,r\n")] {
        let mut join = Launch::Threads(2).command(example("join"));
        join.args(JOIN).args(["--how", how, "--overwrite"]).current_dir(&folder).assert().success();
        assert_eq!(output_in(folder.path()), rows_of(format!("id,a,b\n{rows}").as_bytes()));
    }
}

#[test]
fn a_formula_stops_the_join_unless_a_flag_says_who_reads_it() {
    let folder = folder_with("id\n3\n", RIGHT);
    for launch in Launch::all(2) {
        let output = launch.command(example("join")).args(JOIN).current_dir(&folder).output().unwrap();
        assert_fails(&output, "a spreadsheet would run \"=1+1\"");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }
}

#[test]
fn a_table_from_a_spreadsheet_may_come_through_stdin() {
    for launch in Launch::all(2) {
        let folder = folder_with("", RIGHT);
        let mut join = launch.command(example("join"));
        join.arg("-").args(&JOIN[1..]).args(["--how", "full", "--for-spreadsheets"]).current_dir(&folder);
        join.write_stdin("\u{feff}Staff;\r\n\r\nname;ID\r\nann;1\r\n;\r\nbob, jr;2").assert().success();
        let expected = "ID,name,town\n1,ann,Łódź\n2,\"bob, jr\",\n3,,'=1+1\n";
        assert_eq!(output_in(folder.path()), rows_of(expected.as_bytes()));
    }
}

#[test]
fn a_join_with_no_rows_has_a_header_and_is_not_replaced() {
    let folder = folder_with("id\n", RIGHT);
    let join =
        || Launch::Threads(2).command(example("join")).args(JOIN).current_dir(&folder).output().unwrap();
    assert!(join().status.success());
    assert_fails(&join(), "out.csv: it already exists");
    assert_eq!(fs::read_to_string(folder.path().join("out.csv")).unwrap(), "id,town\n");
}

#[test]
fn a_bad_table_is_named_and_leaves_no_output() {
    for (launch, right, expected) in [
        (Launch::Threads(2), "key,town\n1,x\n", "right.csv, line 1: no header has the columns \"id\""),
        (Launch::Threads(2), "", "right.csv is empty"),
        (Launch::Mpi(2), "id,town\n1,\"x\ny\"\n2,y\n3,z,z\n", "right.csv, line 5: this row has 3 fields"),
    ] {
        let folder = folder_with(LEFT, right);
        assert_fails(
            &launch.command(example("join")).args(JOIN).current_dir(&folder).output().unwrap(),
            expected,
        );
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }
}

#[test]
fn ranks_that_see_different_sizes_of_a_file_are_told() {
    let (first, second) = (folder_with(LEFT, RIGHT), folder_with(format!("{LEFT}cy,3\n"), RIGHT));
    let mut ranks = mpirun(1, "env");
    for (folder, then) in [(&first, &[":", "-n", "1", "env"][..]), (&second, &[])] {
        ranks.arg("-C").arg(folder.path()).arg(example("join")).args(&JOIN[..5]);
        ranks.arg(first.path().join("out.csv")).args(then);
    }
    let expected = "rank 1 sees left.csv with 25 bytes where rank 0 sees left.csv with 20 bytes";
    assert_fails(&ranks.output().unwrap(), expected);
}
