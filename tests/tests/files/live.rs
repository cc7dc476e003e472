//! Following files as they change, and publishing files while a job runs.

use std::cell::{Cell, RefCell};
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use rankflow::files::{Compression, Csv, Sink, Source, TextLines};
use rankflow::pipeline::Pipeline;
use rankflow::sim::Simulation;
use rankflow::{ErrorKind, Network, Settings};
use rankflow_tests::{on_every_transport, seeds, sorted};

use crate::scratch::{Scratch, assert_says, gzip, names_in};

fn append(path: impl AsRef<Path>, text: &str) {
    OpenOptions::new().append(true).create(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

/// The lines of following `path` until `end`, in order. `react` gets each while the reader is held up.
fn followed(path: &Path, react: impl Fn(&str) + Sync) -> Vec<String> {
    let program = |net: &Network| {
        let (lines, start, ended) = (RefCell::new(Vec::new()), Instant::now(), Cell::new(None));
        let keep = Pipeline::new(net).follow(Source::file(TextLines::new(), path)).for_each(|line| {
            react(line);
            lines.borrow_mut().push(line.to_owned());
            ended.set(ended.get().or((line == "end").then(Instant::now)));
        });
        // It waits a little, for lines that would come twice.
        let is_over = || ended.get().is_some_and(|at| at.elapsed() > Duration::from_millis(100));
        let stopped = keep.stop_when(|| is_over() || start.elapsed().as_secs() > 30).run().unwrap_err();
        assert_eq!(stopped.kind(), ErrorKind::Interrupted, "{stopped}");
        Ok(lines.take())
    };
    rankflow::try_run(Settings::new().ranks(1), program).unwrap().remove(0)
}

/// As a file, a glob and a folder, after the lines `1` and `2` of `app.log`.
#[track_caller]
fn assert_follows(expected: &str, react: impl Fn(&str, &dyn Fn(&str) -> std::path::PathBuf) + Sync) {
    for given in ["app.log", "*.log", ""] {
        let scratch = Scratch::new().with("app.log", "1\n2\n");
        let path = |name: &str| scratch.own().join(name);
        let mut lines = followed(&path(given), |line| react(line, &path));
        lines.sort();
        assert_eq!(lines.join(" "), expected, "following {given:?}");
    }
}

fn write_packed(path: &Path, content: &[u8]) {
    fs::write(path, gzip(content, usize::MAX)).unwrap();
}

#[test]
fn a_line_is_given_only_once_it_is_whole() {
    assert_follows("1 2 3 45 end", |line, path| match line {
        "2" => append(path("app.log"), "3\n4"),
        "3" => append(path("app.log"), "5\r\nend\n"),
        _ => {}
    });
}

#[test]
fn rotation_by_renaming_loses_nothing_even_twice_between_two_looks() {
    assert_follows("1 2 3 4 5 6 end", |line, path| match line {
        "2" => {
            append(path("app.log"), "3\n");
            fs::rename(path("app.log"), path("app.log.2")).unwrap();
            append(path("app.log.1"), "4\n");
            append(path("app.log"), "5\n");
        }
        "5" => append(path("app.log.2"), "6\nend\n"),
        _ => {}
    });
}

#[test]
fn a_writer_is_followed_after_its_file_has_been_removed() {
    let writer = std::sync::Mutex::new(None);
    assert_follows("1 2 3 end", |line, path| match line {
        "2" => {
            *writer.lock().unwrap() = Some(OpenOptions::new().append(true).open(path("app.log")).unwrap());
            fs::remove_file(path("app.log")).unwrap();
            append(path("app.log"), "3\n");
        }
        "3" => writer.lock().unwrap().take().unwrap().write_all(b"end\n").unwrap(),
        _ => {}
    });
}

#[test]
fn what_was_truncated_unread_is_found_in_the_copy() {
    assert_follows("1 2 3 4 5 6 7 8 end", |line, path| match line {
        "2" => {
            append(path("app.log"), "3\n");
            fs::copy(path("app.log"), path("app.log.1")).unwrap();
            fs::write(path("app.log"), "4\n5\n6\n7\n").unwrap();
        }
        "7" => {
            fs::rename(path("app.log.1"), path("app.log.2")).unwrap();
            fs::copy(path("app.log"), path("app.log.1")).unwrap();
            append(path("app.log"), "8\n");
        }
        "8" => fs::write(path("app.log"), "end\n").unwrap(),
        _ => {}
    });
}

#[test]
fn of_a_packed_rotation_only_what_is_new_is_read() {
    assert_follows("1 2 3 4 5 6 end", |line, path| match line {
        "2" => fs::write(path("app.log"), "4\n").unwrap(),
        "4" => write_packed(&path("app.log.1.gz"), b"1\n2\n3\n"),
        "3" => {
            write_packed(&path("app.log.0.gz"), b"4\n");
            fs::remove_file(path("app.log")).unwrap();
            append(path("app.log"), "5\n");
        }
        "5" => write_packed(&path("app.log.3.gz"), b"6\nend\n"),
        _ => {}
    });
}

#[test]
fn a_rotation_from_before_the_job_is_not_read_when_it_is_packed() {
    let scratch = Scratch::new().with("app.log", "1\n").with("app.log.1", "yesterday\n");
    let path = |name: &str| scratch.own().join(name);
    let rotate = |_: &str| {
        if fs::remove_file(path("app.log.1")).is_ok() {
            write_packed(&path("app.log.2.gz"), b"yesterday\n");
            append(path("app.log"), "end\n");
        }
    };
    assert_eq!(followed(&path("app.log"), rotate), ["1", "end"]);
}

/// As logrotate does, but with no pause, in each of its ways, and while lines are half written.
fn rotate_at_random(log: &Path, seed: u64, lines: u32) {
    let (mut random, numbered) =
        (fastrand::Rng::with_seed(seed), |at: u32, end| log.with_extension(format!("log.{at}{end}")));
    for (round, first) in (0..lines).step_by(500).enumerate() {
        let text = String::from_iter((first..first + 500).map(|at| format!("{at}\n")));
        let (start, rest) = text.split_at(random.usize(..text.len()));
        append(log, start);
        std::thread::sleep(Duration::from_millis([0, 0, 2, 12][random.usize(..4)]));
        append(log, rest);
        for (at, end) in (1..=round as u32).rev().flat_map(|at| [(at, ""), (at, ".gz")]) {
            drop(fs::rename(numbered(at, end), numbered(at + 1, end)));
        }
        if random.bool() {
            fs::rename(log, numbered(1, "")).unwrap();
        } else {
            fs::copy(log, numbered(1, "")).and_then(|_| File::create(log)).unwrap();
        }
        let at = random.u32(1..4);
        if let Ok(content) = fs::read(numbered(at, "")) {
            write_packed(&numbered(at, ".gz"), &content);
            fs::remove_file(numbered(at, "")).unwrap();
        }
    }
}

#[test]
fn a_busy_log_that_rotates_gives_each_line_once() {
    for seed in seeds(3) {
        let (scratch, count) = (Scratch::new().with("app.log", "start\n"), 12_000);
        let (log, seen) = (scratch.own().join("app.log"), AtomicU32::new(0));
        let lines = std::thread::scope(|scope| {
            followed(&scratch.own().join(["app.log", "*.log", ""][seed as usize % 3]), |_| {
                match seen.fetch_add(1, Relaxed) {
                    0 => drop(scope.spawn(|| rotate_at_random(&log, seed, count))),
                    last if last == count => append(scratch.own().join("app.log.999"), "end\n"),
                    _ => {}
                }
            })
        });
        let numbers = Vec::from_iter(lines.iter().filter_map(|line| line.parse::<u32>().ok()));
        assert!(sorted(numbers) == Vec::from_iter(0..count), "seed {seed}: {} lines", lines.len());
    }
}

#[test]
fn a_followed_folder_of_more_files_than_can_be_open_is_read_in_the_order_of_time() {
    let file = |at: u64| {
        String::from_iter(
            ["key,second\n".to_owned()]
                .into_iter()
                .chain((0..50).map(|row| format!("1,{}\n", 50 * at + row))),
        )
    };
    let scratch =
        (0..60).fold(Scratch::new(), |scratch, at| scratch.with(&format!("{}.csv", at * 7 % 60), file(at)));
    let program = |net: &Network| {
        let closed = RefCell::new(Vec::new());
        let pipeline = Pipeline::new(net).idle_after(Duration::from_millis(200));
        let events = pipeline.follow(Source::file(Csv::<(u64, u64)>::new(), scratch.own()));
        let windows = rankflow::pipeline::Windows::tumbling(Duration::from_secs(1000))?;
        let timed = events.event_time(Duration::ZERO, |event| Duration::from_secs(event.1));
        let (counts, late) = timed.event_windows(windows, 0_u64, |count, _| *count += 1);
        let note = counts.gather_streaming().for_each(|(_, _, count)| {
            closed.borrow_mut().push(count);
            if closed.borrow().len() == 2 {
                append(scratch.own().join("new.csv"), &file(60));
            }
        });
        let job = note.and(late.for_each(|late| panic!("{late:?} is late")));
        let stopped =
            job.stop_when(|| closed.borrow().len() == 3 || net.now().as_secs() > 60).run().unwrap_err();
        assert!(
            stopped.kind() == ErrorKind::Interrupted && (!net.is_root() || closed.take() == [1000; 3]),
            "{stopped}"
        );
        Ok(())
    };
    rankflow::try_run(Settings::new().ranks(2).memory(1 << 20), program).unwrap();
}

#[test]
fn what_cannot_be_followed_is_refused() {
    let report = |source: &(dyn Fn() -> Source<TextLines> + Sync)| {
        let program = |net: &Network| Pipeline::new(net).follow(source()).count().run();
        rankflow::try_run(Settings::new().ranks(2), program).unwrap_err()
    };
    assert_says(&report(&|| Source::file(TextLines::new(), "/no/such.log")), "cannot read /no/such.log");
    assert_says(&report(&|| Source::stdin(TextLines::new())), "is a pipe");
    assert_says(&report(&|| Source::file(TextLines::new(), ".").encoding("latin2")), "convert it to UTF-8");
}

#[test]
fn a_rolling_sink_publishes_whole_files_by_size() {
    on_every_transport(|lab| {
        let scratch = Scratch::new();
        lab.run_with(Settings::new(), 2, |net| {
            let folder = scratch.shared(net)?.join("out");
            let rows = |first: u64| {
                Pipeline::new(net).iter(first..first + 3000_u64).map(|at| (at, "a,\nb".to_owned()))
            };
            let sink = Sink::rolling(Csv::new(), &folder).roll_at(4000);
            rows(0).write(sink.clone().overwrite(true)).run()?;
            let sizes =
                names_in(&folder).into_iter().map(|name| fs::metadata(folder.join(name)).unwrap().len());
            let sizes = sorted(sizes.collect());
            assert!(
                sizes.len() > 8 && sizes[2..].iter().all(|size| (4000..4030).contains(size)),
                "{sizes:?}"
            );
            net.barrier()?;
            rows(3000).write(sink.append(true).compression(Compression::Gzip).roll_at(500)).run()?;
            let read = Pipeline::new(net).read(Source::file(Csv::<(u64, String)>::new(), &folder));
            assert_eq!(read.keys().distinct().count().run()?, 6000);
            assert_eq!(names_in(&folder)[..2], ["part-00000000-00000.csv", "part-00000000-00001.csv"]);
            net.barrier()
        });
    });
}

#[test]
fn a_rolling_sink_publishes_in_time_although_no_record_follows() {
    let scratch = Scratch::new();
    let program = |net: &Network| {
        let mut seen = Vec::new();
        let source = Pipeline::new(net).poll(|_| {
            let mut has_given = false;
            move || {
                Ok(if std::mem::replace(&mut has_given, true) {
                    Poll::Pending
                } else {
                    Poll::Ready(Some("a".to_owned()))
                })
            }
        });
        let job = source
            .rebalance()
            .write(Sink::rolling(TextLines::new(), scratch.own()).roll_after(Duration::from_secs(5)));
        let look = || {
            seen.push((net.now().as_secs(), names_in(scratch.own()).len()));
            net.now().as_secs() > 12
        };
        assert_eq!(job.stop_when(look).run().unwrap_err().kind(), ErrorKind::Interrupted);
        assert!(
            seen.contains(&(4, 0))
                && seen.contains(&(5, 1))
                && !seen.contains(&(6, 0))
                && seen.contains(&(12, 1))
        );
        Ok(())
    };
    Simulation::new(Settings::new().ranks(1)).run(0, program).unwrap();
    assert_says(
        &Simulation::new(Settings::new().ranks(1))
            .run(0, |net| {
                Pipeline::new(net)
                    .iter([String::new()])
                    .write(Sink::rolling(TextLines::new(), scratch.own()))
                    .run()
            })
            .unwrap_err(),
        "it already has files",
    );
}
