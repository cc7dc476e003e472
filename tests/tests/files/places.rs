//! Each record's file and line, and bad rows as a branch.

use rankflow::files::{BadRow, Csv, JsonArray, JsonLines, Source, TextLines};
use rankflow::pipeline::Pipeline;
use rankflow_tests::{on_every_transport, sorted};

use crate::packed::piped;
use crate::reading::shown;
use crate::scratch::{Scratch, gzip, read_all};

#[test]
fn every_record_knows_its_line_wherever_the_cuts_fall() {
    // Each line that is not blank holds its own number.
    let text = |lines: u32| {
        String::from_iter((1..=lines).map(|line| {
            if line % 5 == 0 {
                " \r\n".into()
            } else {
                format!("{line}{}", ["\n", "\r\n", "\r"][line as usize % 3])
            }
        }))
    };
    let scratch = Scratch::new()
        .with("small/a", text(30))
        .with("small/b.gz", gzip(text(30), 7))
        .with("large/c.gz", piped("bgzip", &["-c"], text(60_000)));
    on_every_transport(|lab| {
        lab.run_with(rankflow::Settings::new(), 3, |net| {
            for (folder, tasks, count) in [("small", 190, 48), ("small", 2, 48), ("large", 5, 48_000)] {
                let source = Source::file(TextLines::new(), scratch.shared(net)?.join(folder)).with_places();
                let are_right = read_all(net, tasks, &source, |(place, line)| {
                    (place.line.to_string() == line && place.file.contains(folder)).to_string()
                })?;
                assert_eq!(are_right, vec!["true"; count]);
            }
            Ok(())
        });
    });
}

#[test]
fn bad_rows_go_to_a_branch_with_their_place_text_and_cause() {
    let good = |rows: std::ops::Range<u32>| String::from_iter(rows.map(|row| format!("{row},\"a\nb\"\r\n")));
    let file = [
        b"n,name\n",
        good(0..3000).as_bytes(),
        b"x,y\n1,2,3\n4,\"q\"r\n5,caf\xe9\n",
        good(3000..4000).as_bytes(),
        b"6,\"open",
    ]
    .concat();
    let scratch = Scratch::new().with("plain", &file).with("packed", gzip(&file, 1 << 20));
    let expected = [
        (6002, "x,y", "column \"n\" has \"x\""),
        (6003, "1,2,3", "3 fields"),
        (6004, "4,\"q\"r", "not closed"),
        (6005, "5,caf\\xE9", "UTF-8"),
        (8006, "6,\"open", "never closed"),
    ];
    on_every_transport(|lab| {
        lab.run(3, |net| {
            for name in ["plain", "packed"] {
                let source = Source::file(Csv::<(u32, String)>::new(), scratch.shared(net)?.join(name))
                    .with_bad_rows();
                let (rows, bad) = Pipeline::with_tasks(net, 7)?.read(source).partition_results();
                let (sum, bad): (_, Vec<BadRow>) =
                    rows.map(|row| row.0).reduce(|a, b| a + b).and(bad.rebalance().collect()).run()?;
                assert_eq!(
                    (sum, bad.len()),
                    (Some((0..4000).sum()), if net.is_root() { expected.len() } else { 0 })
                );
                for (row, (line, text, cause)) in sorted(bad).iter().zip(expected) {
                    assert!(
                        row.file.ends_with(name)
                            && (row.line, &*row.text) == (line, text)
                            && row.cause.contains(cause),
                        "{row:?}"
                    );
                }
            }
            Ok(())
        });
    });
}

#[test]
fn json_goes_on_after_a_bad_value() {
    let scratch = Scratch::new().with("lines", "1\n{\n\"x\"\n4").with("array", "[1,\n{},\n\"x\",\n4]");
    let show = |row: Result<u8, BadRow>| {
        row.map_or_else(|bad| format!("{}:{:.1}", bad.line, bad.text), |number| number.to_string())
    };
    let lines = shown(|| Source::file(JsonLines::new(), scratch.own().join("lines")).with_bad_rows(), show);
    let array = shown(|| Source::file(JsonArray::new(), scratch.own().join("array")).with_bad_rows(), show);
    assert_eq!([lines.unwrap(), array.unwrap()], [["1", "2:{", "3:\"", "4"]; 2]);
}
