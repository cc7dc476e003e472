//! An input that changes during the job is read whole or refused.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use rankflow::files::{Lines, Source};
use rankflow::{Network, Settings, barrier, try_run};
use rankflow_tests::{on_every_transport, smallest};

use crate::scratch::{Scratch, assert_says, gzip};

fn replace(path: &Path, content: impl AsRef<[u8]>) {
    let new = path.with_extension("new");
    fs::write(&new, content).unwrap();
    fs::rename(new, path).unwrap();
}

#[test]
fn a_file_that_is_replaced_after_it_was_listed_is_refused() {
    let (scratch, old) = (Scratch::new(), "old\n".repeat(100));
    on_every_transport(|lab| {
        for new in ["longer\n".repeat(100), "new\n".repeat(100)] {
            let job = |net: &Network| {
                let path = scratch.shared(net)?.join("log");
                net.is_root().then(|| replace(&path, &old));
                let input = Source::file(Lines, &path).open(net, &net.plan(3)?)?;
                net.is_root().then(|| replace(&path, &new));
                barrier(net)?;
                input.for_each(|_, _| Ok(()))
            };
            lab.fails_with(Settings::new(), 3, job, |error| {
                assert_says(error, "log: the file has been replaced")
            });
        }
    });
}

/// How many lines one task reads of `content`, if `change` comes after its first block.
fn lines_despite(content: &[u8], change: fn(&Path)) -> Result<usize, String> {
    let scratch = Scratch::new().with("log", content);
    let path = scratch.own().join("log");
    // A write in the same tick of the clock would not show.
    File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let outcome = try_run(smallest().ranks(1), |net| {
        let mut lines = 0;
        Source::file(Lines, &path).open(net, &net.plan(1)?)?.for_each(|_, line| {
            assert_eq!(line, b"old");
            (lines == 0).then(|| change(&path));
            lines += 1;
            Ok(())
        })?;
        Ok(lines)
    });
    outcome.map(|lines| lines[0]).map_err(|error| error.to_string())
}

#[test]
fn an_open_file_is_read_whole_if_it_is_replaced_and_refused_if_it_is_written_to() {
    let text = "old\n".repeat(10_000);
    for content in [text.as_bytes(), &gzip(&text, 999)] {
        assert_eq!(lines_despite(content, |path| replace(path, "new\n")), Ok(10_000));
        let changes: [(fn(&Path), _); _] = [
            (|path| fs::write(path, "new\n").unwrap(), "shrunk"),
            (|path| fs::write(path, "new\n".repeat(20_000)).unwrap(), "grown"),
            (
                |path| File::options().write(true).open(path).unwrap().write_all(b"new").unwrap(),
                "been written to",
            ),
        ];
        for (change, expected) in changes {
            assert_says(&lines_despite(content, change).unwrap_err(), &format!(": the file has {expected}"));
        }
    }
}
