//! Packed files, against the tools that pack them.

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use rankflow::files::{Compression, Csv, JsonLines, Lines, Sink, Source, TextLines};
use rankflow::pipeline::Pipeline;
use rankflow::{Network, Settings, allgather, try_run};
use rankflow_tests::{on_every_transport, smallest};

use crate::reading::{assert_refused, shown};
use crate::round_trip::dealt;
use crate::scratch::{Scratch, assert_says, escaped, gzip, names_in, read_all};
use crate::sinks::write;
use crate::tables::awkward_rows;

const TOOLS: [(&str, &str); 5] =
    [("gzip", "gz"), ("bgzip", "gz"), ("zstd", "zst"), ("bzip2", "bz2"), ("xz", "xz")];

pub(crate) fn piped(tool: &str, arguments: &[&str], bytes: impl Into<Vec<u8>>) -> Vec<u8> {
    Command::new(tool).args(arguments).write_stdin(bytes).assert().success().get_output().stdout.clone()
}

fn numbers(count: u32) -> String {
    (0..count).map(|number| format!("{}\n", number.wrapping_mul(2_654_435_761))).collect()
}

fn lines_of(path: &Path) -> Result<Vec<String>, String> {
    shown(|| Source::file(Lines, path), escaped)
}

#[test]
fn every_packing_is_read_by_its_first_bytes_and_a_cut_off_file_is_an_error() {
    let text = numbers(70_000);
    for (tool, extension) in TOOLS {
        let (packed, name) = (piped(tool, &["-c"], &*text), format!("cut.{extension}"));
        let scratch = Scratch::new().with("whole", &packed).with("twice", packed.repeat(2));
        assert!(lines_of(&scratch.own().join("whole")).unwrap().iter().eq(text.lines()), "{tool}");
        assert!(lines_of(&scratch.own().join("twice")).unwrap().iter().eq(text.repeat(2).lines()), "{tool}");
        for end in [0, 2, 12, packed.len() / 2, packed.len() - 28, packed.len() - 1] {
            let scratch = Scratch::new().with(&name, &packed[..end]);
            assert_refused(lines_of(scratch.own()), &[&name, "cut off"]);
        }
    }
}

#[test]
fn what_is_not_lines_is_refused_by_name() {
    let scratch = Scratch::new().with("a.txt", "a\n");
    let tar = piped("tar", &["-c", "-C", scratch.own().to_str().unwrap(), "a.txt"], []);
    for (name, content, kind) in [
        ("a.tgz", gzip(&tar, 9000), "a tar archive"),
        ("a", tar, "a tar archive"),
        ("a.xlsx", b"PK\x03\x04\x14\0".into(), "zip archive or a workbook"),
        ("a.lz4", b"\x04\x22\x4d\x18d@".into(), "LZ4"),
        ("a.br", b"\x8b\x02\x80\xfe\xfd\xfc\x03".into(), "Brotli"),
        ("a.txt", b"PAR1\x15\0".into(), "read it with `Parquet`"),
        ("a.gz.gz", gzip(gzip("a\n", 9), 99), "packed twice"),
    ] {
        assert_refused(lines_of(Scratch::new().with(name, content).own()), &[name, kind]);
    }
    assert_eq!(lines_of(Scratch::new().with("example.com.br", "BZh9\n").own()).unwrap(), ["BZh9"]);
}

#[test]
fn tasks_share_bgzf_wherever_its_members_and_rows_end() {
    let mut rows = awkward_rows(5, 60_000);
    rows[30_000][1] = numbers(50_000);
    let mut table = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    table.write_record(["a", &numbers(20_000).replace('\n', "b"), "c"]).unwrap();
    rows.iter().for_each(|row| table.write_record(row).unwrap());
    let scratch = Scratch::new().with("table.gz", piped("bgzip", &["-c"], table.into_inner().unwrap()));
    let expected = Vec::from_iter(rows.iter().map(|row| format!("{row:?}")));
    on_every_transport(|lab| {
        lab.run_with(Settings::new(), 3, |net| {
            let source = Source::file(Csv::<[String; 3]>::new(), scratch.shared(net)?);
            assert!(!source.open(net, &net.plan(3)?)?.needs_spreading());
            for tasks in [3, 17] {
                assert!(read_all(net, tasks, &source, |row| format!("{row:?}"))? == expected);
            }
            Ok(())
        });
    });
}

#[test]
fn a_pipeline_parses_one_packed_file_on_all_tasks() {
    let table = format!("n\n{}", numbers(30_000));
    let scratch = Scratch::new()
        .with("many.gz", gzip(&table, 1 << 20))
        .with("few.gz", gzip("1\n2\n3\n4\n5\n6\n7\n8\n9\n", 99))
        .with("bad.gz", gzip(format!("{table}x\n"), 1 << 20));
    let sum: u64 = numbers(30_000).lines().map(|line| line.parse::<u64>().unwrap()).sum();
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let (folder, plan, mut own) = (scratch.shared(net)?, net.plan(3)?, [0, 0]);
            let numbers = Pipeline::new(net).read(Source::file(Csv::<u64>::new(), folder.join("many.gz")));
            numbers.for_each(|number| own[0] += number).run()?;
            Pipeline::new(net)
                .read(Source::file(TextLines::new(), folder.join("few.gz")))
                .for_each(|_| own[1] += 1)
                .run()?;
            let all = allgather(net, &plan, plan.local().zip([own]))?;
            assert_eq!(all.iter().map(|own| own[0]).sum::<u64>(), sum);
            assert!(all.iter().all(|own| own[0] > sum / 4 && own[1] == 3), "{all:?}");
            Ok(())
        });
        let bad = |net: &Network| {
            Pipeline::new(net)
                .read(Source::file(Csv::<u64>::new(), scratch.shared(net)?.join("bad.gz")))
                .count()
                .run()
                .map(drop)
        };
        lab.fails_with(smallest(), 3, bad, |error| {
            assert_says(error, "bad.gz, line 30002: column \"n\" has \"x\"")
        });
    });
}

#[test]
fn a_sink_is_packed_as_its_name_says() {
    let (scratch, rows) = (Scratch::new(), Vec::from_iter(0..40_000_u32));
    let text: String = rows.iter().map(|row| format!("{row}\n")).collect();
    for (tool, extension) in TOOLS {
        for rows in [&rows[..], &[]] {
            let [file, parts] =
                ["file", "parts"].map(|name| scratch.own().join(format!("{name}.jsonl.{extension}")));
            let job = |net: &Network| {
                write(net, Sink::file(JsonLines::<u32>::new(), &file).overwrite(true), &dealt(rows, 3))?;
                write(net, Sink::parts(JsonLines::<u32>::new(), &parts).overwrite(true), &dealt(rows, 3))
            };
            try_run(smallest().ranks(2), job).unwrap();
            let expected = if rows.is_empty() { "" } else { &text };
            assert!(piped(tool, &["-dc"], fs::read(&file).unwrap()) == expected.as_bytes(), "{tool}");
            assert_eq!(names_in(&parts)[0], format!("part-00000.jsonl.{extension}"));
            assert!(
                [file, parts].iter().all(|path| lines_of(path).unwrap().iter().eq(expected.lines())),
                "{tool}"
            );
        }
    }
}

#[test]
fn a_sink_whose_name_says_another_format_is_refused() {
    let scratch = Scratch::new();
    let written = |sink: Sink<Csv<(u8, u8)>>| {
        let sink = std::sync::Mutex::new(sink);
        try_run(Settings::new().ranks(1), |net| write(net, sink.lock().unwrap().clone(), &[&[(1, 2)]]))
            .map_err(|error| error.to_string())
    };
    let named = |name: &str| Sink::file(Csv::new(), scratch.own().join(name));
    for (name, kind) in
        [("a.parquet", "Parquet"), ("a.XLSX", "workbook"), ("a.jsonl.gz", "`.jsonl`"), ("a.csv.lz4", "LZ4")]
    {
        assert_refused(written(named(name)), &[name, kind]);
    }
    assert_refused(written(named("a.gz").compression(Compression::Xz)), &["says gzip", "xz"]);
    assert!(names_in(scratch.own()).is_empty());
    written(named("a.tsv")).unwrap();
    assert_eq!(fs::read(scratch.own().join("a.tsv")).unwrap(), b"column1\tcolumn2\n1\t2\n");
}
