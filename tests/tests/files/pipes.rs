//! Input that may wait for ever.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use rankflow::files::{CsvRows, Lines, Source, TextLines};
use rankflow::{Network, Result, Step, barrier};
use rankflow_tests::on_every_transport;

use crate::scratch::{Scratch, assert_says, gzip, read_all};

fn make_pipe(net: &Network, scratch: &Scratch, name: &str) -> Result<PathBuf> {
    let path = scratch.shared(net)?.join(name);
    if net.is_root() && !path.exists() {
        assert!(Command::new("mkfifo").arg(&path).status()?.success());
    }
    barrier(net).map(|()| path)
}

#[test]
fn a_silent_pipe_holds_up_neither_its_rank_nor_another_pipe() {
    let scratch = Scratch::new();
    on_every_transport(|lab| {
        // There a pipe is read without a thread.
        if lab.is_simulated() {
            return;
        }
        lab.run(2, |net| {
            let pipes = [make_pipe(net, &scratch, "silent")?, make_pipe(net, &scratch, "busy")?];
            let input = Source::new(TextLines::new(), &pipes).open(net, &net.plan(2)?)?;
            assert!(input.needs_spreading());
            let mut reader = input.into_iter().next().unwrap();
            let step = reader.read(|line| panic!("nothing was written, but it read {line}"))?;
            assert_eq!(step, if net.is_root() { Step::Waiting } else { Step::Done });
            barrier(net)?;
            if net.is_root() {
                let (mut busy, mut lines) = (File::create(&pipes[1])?, Vec::new());
                let mut keep = |line: &str| {
                    lines.push(line.to_owned());
                    Ok(())
                };
                busy.write_all(b"a\nb")?;
                let mut has_first = false;
                while !has_first {
                    net.wait_until(|| reader.is_ready())?;
                    reader.read(|line| keep(line).map(|()| has_first = true))?;
                }
                busy.write_all(b"c")?;
                drop((busy, File::create(&pipes[0])?));
                reader.for_each(keep)?;
                assert_eq!(lines, ["a", "bc"]);
            }
            Ok(())
        });
    });
}

#[test]
fn a_pipe_is_unpacked_and_loses_no_row_to_a_look_at_its_header() {
    let scratch = Scratch::new();
    let rows: Vec<_> = (0..5000).map(|row| format!("{row};x")).collect();
    let packed = gzip(format!("n;name\n{}", rows.join("\n")), 10_000);
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let pipe = make_pipe(net, &scratch, "table")?;
            let (path, packed) = (pipe.clone(), packed.clone());
            let feeder = net.is_root().then(|| std::thread::spawn(|| std::fs::write(path, packed)));
            let mut source = Source::new(CsvRows::new(), [pipe]);
            assert_eq!(source.columns(net)?, ["n", "name"]);
            assert_eq!(read_all(net, 3, &source, |row| format!("{};{}", &row[0], &row[1]))?, rows);
            Ok(feeder.map_or(Ok(()), |feeder| feeder.join().unwrap())?)
        });
        let elsewhere = |net: &Network| Source::stdin(Lines).open(net, &net.plan(2)?.split_at(1).1).map(drop);
        lab.fails(2, elsewhere, |error| assert_says(error, "only rank 0 can read stdin"));
    });
}
