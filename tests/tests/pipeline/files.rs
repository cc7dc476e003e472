//! Pipelines that start and end in files.

use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::{Compression, write::GzEncoder};
use rankflow::files::{Csv, JsonLines, Lines, Sink, Source, TextLines};
use rankflow::pipeline::Pipeline;
use rankflow::{Error, Network, Record, Result, Settings};
use serde::{Deserialize, Serialize};

use crate::{assert_gives, on_root};

#[derive(Clone, Debug, PartialEq, Record, Deserialize, Serialize)]
struct Reading {
    place: String,
    value: i64,
}

fn in_a_folder(prepare: impl Fn(&Path), program: impl Fn(&Network, &Path) -> Result<()> + Sync) {
    for ranks in [1, 3] {
        let folder = tempfile::tempdir().unwrap();
        prepare(folder.path());
        rankflow::try_run(Settings::new().ranks(ranks), |net| program(net, folder.path())).unwrap();
    }
}

#[test]
fn gzip_is_spread_unless_its_order_matters() {
    let text: String = (0..3000).map(|number| format!("{number}\n")).collect();
    let prepare = |folder: &Path| {
        let mut packed = GzEncoder::new(fs::File::create(folder.join("in.gz")).unwrap(), Compression::fast());
        packed.write_all(text.as_bytes()).unwrap();
    };
    in_a_folder(prepare, |net, folder| {
        let pipeline = Pipeline::with_tasks(net, 3)?;
        let lines = || pipeline.read(Source::new(TextLines::new(), [folder.join("in.gz")]));
        let per_task = lines().map_with(|task| task.index(), |task, _| *task).counts();
        let are_even = per_task.map_values(|count| (900..1100).contains(&count));
        assert_gives(net, are_even.collect(), [(0, true), (1, true), (2, true)])?;

        lines().map(str::to_owned).write(Sink::file(TextLines::new(), folder.join("out"))).run()?;
        assert_eq!(fs::read_to_string(folder.join("out"))?, text);
        Ok(())
    });
}

#[test]
fn words_are_split_at_every_kind_of_space_and_at_any_length() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = Vec::new();
    for _ in 0..3000 {
        let length = random.usize(..if random.clone().u8(..10) == 0 { 200 } else { 10 });
        text.extend((0..length).map(|_| random.u8(..)));
        text.push(b" \t\n\x0b\x0c\r  "[random.usize(..8)]);
    }
    let words = text.split(|byte| b" \t\n\x0b\x0c\r".contains(byte)).filter(|word| !word.is_empty());
    in_a_folder(
        |folder| fs::write(folder.join("in"), &text).unwrap(),
        |net, folder| {
            let found = Pipeline::new(net).read(Source::new(Lines, [folder])).words().collect().run()?;
            assert_eq!(found, on_root(net, words.clone()));
            Ok(())
        },
    );
}

#[test]
fn words_of_text_are_read_many_lines_at_a_time_and_a_bad_byte_still_has_its_line() {
    let text = "één\u{a0}twee\r\n\r\n drie\rvier\n".repeat(2000);
    let prepare = |folder: &Path| {
        fs::write(folder.join("good"), &text).unwrap();
        fs::write(folder.join("bad"), [text.as_bytes(), b"\xff\nmore\n"].concat()).unwrap();
    };
    let words = |net: &Network, file| {
        Pipeline::new(net).read(Source::new(TextLines::new(), [file])).words().collect().run()
    };
    in_a_folder(prepare, |net, folder| {
        assert_eq!(words(net, folder.join("good"))?, on_root(net, text.split_whitespace()));
        if net.is_root() {
            let failed = rankflow::try_run(Settings::new().ranks(2), |net| words(net, folder.join("bad")));
            assert!(failed.unwrap_err().to_string().contains("bad, line 8001: the byte 0xFF"));
        }
        Ok(())
    });
}

#[test]
fn both_outputs_of_a_job_appear_or_neither() {
    let prepare =
        |folder: &Path| fs::write(folder.join("in.csv"), "place;value\r\nx;1\r\ny;-2\r\nz;3").unwrap();
    let program = |net: &Network, folder: &Path, least: i64| {
        let readings = Pipeline::new(net).read(Source::new(Csv::<Reading>::new(), [folder.join("in.csv")]));
        let (all, checked) = readings.fork();
        let check =
            |reading: Reading| if reading.value < least { Err(Error::msg("too low")) } else { Ok(reading) };
        let checked = checked.sort_by_key(|reading| reading.value).try_map(check);
        let table = all.write(Sink::file(Csv::<Reading>::new(), folder.join("all.csv")));
        table
            .and(checked.write(Sink::file(JsonLines::<Reading>::new(), folder.join("sorted.jsonl"))))
            .run()
            .map(drop)
    };
    in_a_folder(prepare, |net, folder| {
        program(net, folder, -5)?;
        assert_eq!(fs::read_to_string(folder.join("all.csv"))?, "place,value\nx,1\ny,-2\nz,3\n");
        let sorted =
            Pipeline::new(net).read(Source::new(JsonLines::<Reading>::new(), [folder.join("sorted.jsonl")]));
        assert_eq!(sorted.map(|reading| reading.value).collect().run()?, on_root(net, [-2, 1, 3]));
        Ok(())
    });

    let folder = tempfile::tempdir().unwrap();
    prepare(folder.path());
    rankflow::try_run(Settings::new().ranks(3), |net| program(net, folder.path(), 0)).unwrap_err();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
