//! What is refused, and damage to the folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;
use std::time::Duration;

use rankflow::files::{Sink, Source, TextLines};
use rankflow::pipeline::{Job, Pipeline, Stream};
use rankflow::{ErrorKind, Network, Result, Settings};
use rankflow_tests::smallest;

use super::{Site, names_in, slowly};

const LINES: u64 = 20_000;

fn two() -> Settings {
    smallest().ranks(2)
}

fn lines<'r>(pipeline: &Pipeline, site: &Site) -> Stream<'r, String> {
    pipeline.read(Source::file(TextLines::new(), site.input())).inspect(slowly).map(str::to_owned).boxed()
}

fn sorting<'r>(lines: Stream<'r, String>, site: &Site) -> Job<'r, ()> {
    lines.sort().inspect(slowly).write(Sink::file(TextLines::new(), site.disk().join("out")))
}

fn sort(net: &Network, site: &Site) -> Result<()> {
    sorting(lines(&site.pipeline(net, 2)?, site), site).run()
}

/// A sort that has been stopped in the middle of its output.
fn stopped() -> Site {
    let (site, written) = (Site::new(), AtomicU64::new(0));
    let text = String::from_iter((0..LINES).map(|line| format!("{:09}\n", line * 7919 % LINES)));
    fs::write(site.input().join("lines"), text).unwrap();
    let error = site.run(two(), |net| {
        let sorted = lines(&site.pipeline(net, 2)?, &site).sort().inspect(|line| {
            written.fetch_add(1, Ordering::Relaxed);
            slowly(line);
        });
        let job = sorted.write(Sink::file(TextLines::new(), site.disk().join("out")));
        job.stop_when(|| written.load(Ordering::Relaxed) > 0).run()
    });
    assert_eq!(error.unwrap_err().first().kind, ErrorKind::Suspended);
    site
}

fn files_under(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let of = |path: PathBuf| {
        if path.is_dir() { files_under(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() }
    };
    names_in(folder).into_iter().flat_map(|name| of(folder.join(name))).collect()
}

#[track_caller]
fn assert_refused(site: &Site, expected: &str, program: impl Fn(&Network) -> Result<()> + Sync) {
    let before = files_under(&site.disk());
    let error = site.run(two(), program).unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
    assert!(files_under(&site.disk()) == before);
}

#[track_caller]
fn assert_sorts(site: &Site) {
    site.run(two().ranks(3), |net| sort(net, site)).unwrap();
    let expected = String::from_iter((0..LINES).map(|line| format!("{line:09}\n")));
    assert!(fs::read_to_string(site.disk().join("out")).unwrap() == expected);
    assert_eq!(files_under(&site.disk()).len(), 1);
}

#[test]
fn a_checkpoint_of_anything_else_is_refused_and_left_as_it_was() {
    let site = &stopped();
    assert_refused(site, "of a run with the parameters a test, and this one has another", |net| {
        Pipeline::new(net).checkpoint_as("another", site.checkpoints(), site.every).map(drop)
    });
    assert_refused(site, "it is of 2 tasks, and this pipeline has 3", |net| site.pipeline(net, 3).map(drop));
    assert_refused(site, "had `[3] sort String` where this one has `[3] filter`", |net| {
        sorting(lines(&site.pipeline(net, 2)?, site).filter(|_| true).boxed(), site).run()
    });
    assert_refused(site, "had `[3] sort String` where this one has `[3] sort usize`", |net| {
        let read = site.pipeline(net, 2)?.read(Source::file(TextLines::new(), site.input()));
        read.inspect(slowly).map(str::len).sort().count().run().map(drop)
    });
    assert_refused(site, "it is of a program that had a job at", |net| {
        site.pipeline(net, 2)?.rounds().map(drop)
    });
    assert_refused(site, "in use by another run", |net| {
        site.pipeline(net, 2).and(site.pipeline(net, 2)).map(drop)
    });
    fs::write(site.input().join("more"), "line\n").unwrap();
    assert_refused(site, "the input has changed", |net| sort(net, site));
    fs::remove_file(site.input().join("more")).unwrap();
    assert_sorts(site);
}

#[test]
fn a_job_that_has_ended_is_not_taken_for_another_or_for_other_input() {
    let site = &Site::new();
    fs::write(site.input().join("lines"), "a\nb\n").unwrap();
    let program = |net: &Network, skips| {
        let pipeline = site.pipeline(net, 2)?;
        assert_eq!(lines(&pipeline, site).take(skips).count().run()?, 2);
        pipeline.generate(|_| 0_u64..).count().stop_when(|| true).run().map(drop)
    };
    assert_eq!(site.run(two(), |net| program(net, 5)).unwrap_err().first().kind, ErrorKind::Suspended);
    assert_refused(site, "had other steps, types or settings", |net| program(net, 6));
    let file = fs::File::options().write(true).open(site.input().join("lines")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_refused(site, "the input has changed", |net| program(net, 5));
}

#[test]
fn input_that_changes_before_a_later_job_writes_beside_it_is_noticed() {
    let site = &Site::new();
    fs::write(site.input().join("lines"), "a\nb\n").unwrap();
    let program = |net: &Network, changes: bool| {
        let pipeline = site.pipeline(net, 2)?;
        lines(&pipeline, site).count().run()?;
        if changes && net.is_root() {
            fs::write(site.input().join("lines"), "a\nb\nc\n")?;
        }
        pipeline
            .iter(["x"])
            .map(str::to_owned)
            .write(Sink::file(TextLines::new(), site.input().join("out")))
            .run()?;
        pipeline.generate(|_| 0_u64..).count().stop_when(|| true).run().map(drop)
    };
    assert_eq!(site.run(two(), |net| program(net, true)).unwrap_err().first().kind, ErrorKind::Suspended);
    assert_refused(site, "the input has changed", |net| program(net, false));
}

#[test]
fn what_cannot_be_saved_is_refused_with_its_line() {
    let site = &Site::new();
    let refused = |job: fn(&Pipeline) -> Result<u64>, line: u32, advice: &str| {
        let error = site.run(two(), |net| job(&site.pipeline(net, 2)?).map(drop)).unwrap_err().to_string();
        assert!(error.contains(&format!("folder.rs:{line} cannot be part of a checkpoint")), "{error}");
        assert!(error.contains(advice), "{error}");
    };
    refused(|it| it.iter(0..9).map_with(|_| 1, |a, b| *a + b).count().run(), line!(), "use `scan`");
    refused(|it| it.blocking(|_| 0..9).count().run(), line!(), "`follow` files");
    refused(|it| it.poll(|_| || Ok(Poll::Ready(Some(1)))).count().run(), line!(), "`follow` files");
    refused(|it| it.read(Source::file(TextLines::new(), "/dev/zero")).count().run(), line!(), "a pipe");
    let mixed = site.run(two(), |net| {
        site.pipeline(net, 2)?.iter(0..9).union(Pipeline::new(net).iter(0..9)).count().run().map(drop)
    });
    assert!(mixed.unwrap_err().to_string().contains("must all start from the pipeline that has them"));
}

#[test]
fn damage_to_any_file_of_the_last_checkpoint_goes_back_to_the_one_before() {
    let site = &stopped();
    let (whole, last) = (files_under(&site.disk()), site.manifests().pop().unwrap());
    let number = last.file_stem().unwrap().to_str().unwrap();
    let own = Vec::from_iter(
        whole.keys().filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(number)),
    );
    assert!(own.len() >= 3 && site.manifests().len() == 2, "{own:?}");
    for (path, damage) in own.into_iter().flat_map(|path| [0, 1, 2].map(|damage| (path, damage))) {
        fs::remove_dir_all(site.disk()).unwrap();
        for (path, bytes) in &whole {
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
        }
        let mut bytes = whole[path].clone();
        match (damage, bytes.len() / 2) {
            (0, middle) => bytes[middle] ^= 1,
            (_, middle) => bytes.truncate(middle),
        }
        if damage == 2 { fs::remove_file(path) } else { fs::write(path, bytes) }.unwrap();
        assert_sorts(site);
    }
}

#[test]
fn damage_that_both_checkpoints_share_is_an_error() {
    let site = &stopped();
    let blocks = names_in(&site.checkpoints()).into_iter().filter(|name| name.ends_with(".blocks"));
    blocks.for_each(|name| fs::write(site.checkpoints().join(name), "torn").unwrap());
    assert_refused(site, "is cut off, and it has no other to go back to", |net| sort(net, site));
}

#[test]
fn a_draft_that_has_changed_is_noticed() {
    let site = &stopped();
    let drafts =
        files_under(&site.disk()).into_iter().filter(|(path, _)| !path.starts_with(site.checkpoints()));
    drafts.for_each(|(path, bytes)| fs::write(path, vec![b'0'; bytes.len()]).unwrap());
    match site.run(two(), |net| sort(net, site)) {
        Err(error) => assert!(error.to_string().contains("has a wrong checksum"), "{error}"),
        Ok(()) => assert!(
            fs::read_to_string(site.disk().join("out")).unwrap().starts_with("000000000\n000000001\n")
        ),
    }
}

#[test]
fn a_job_that_fails_before_its_first_checkpoint_leaves_no_draft() {
    let site = &Site { every: Duration::from_secs(60), ..Site::new() };
    fs::write(site.input().join("lines"), b"\xff\n").unwrap();
    site.run(two(), |net| sort(net, site)).unwrap_err();
    assert_eq!(Vec::from_iter(names_in(&site.disk())), ["checkpoints"]);
}

#[test]
fn a_later_version_of_the_format_is_refused() {
    let (site, title) = (&stopped(), b"rankflow checkpoint 2\n");
    let checksum = xxhash_rust::xxh3::xxh3_64(title).to_le_bytes();
    fs::write(site.manifests().pop().unwrap(), [&title[..], &checksum].concat()).unwrap();
    assert_refused(site, "it has version 2 of the format", |net| sort(net, site));
}

#[test]
fn the_first_two_checkpoints_cannot_both_be_given_up() {
    let site = &Site::new();
    for number in 1..=2 {
        fs::create_dir_all(site.checkpoints()).unwrap();
        fs::write(site.checkpoints().join(format!("0000000{number}.manifest")), "torn").unwrap();
    }
    let error = site.run(two(), |net| site.pipeline(net, 2).map(drop)).unwrap_err();
    assert!(error.to_string().contains("it has no other to go back to"), "{error}");
}

#[test]
fn a_program_that_ignores_its_suspension_is_still_suspended() {
    let site = &Site::new();
    let error = site.run(two(), |net| {
        let job = site.pipeline(net, 2)?.generate(|_| 0_u64..).inspect(slowly).sort().count();
        job.stop_when(|| true).run().map(drop).or(Ok(()))
    });
    assert_eq!(error.unwrap_err().first().kind, ErrorKind::Suspended);
    assert!(!site.manifests().is_empty());
}

#[test]
fn an_output_may_match_the_glob_of_the_input_but_must_not_be_gone() {
    let site = &Site::new();
    let (output, runs) = (site.input().join("out.txt"), AtomicU64::new(0));
    fs::write(site.input().join("in.txt"), "b\na\n").unwrap();
    let run = || {
        let program = |net: &Network| {
            let lines =
                site.pipeline(net, 2)?.read(Source::file(TextLines::new(), site.input().join("*.txt")));
            let lines = lines.inspect(|_| _ = runs.fetch_add(1, Ordering::Relaxed));
            lines.write(Sink::file(TextLines::new(), &output)).run()?;
            Err(rankflow::Error::msg("it is time"))
        };
        site.run(two(), program).unwrap_err().to_string()
    };
    assert!(run().contains("it is time") && run().contains("it is time"));
    assert_eq!(runs.load(Ordering::Relaxed), 2);
    fs::remove_file(&output).unwrap();
    assert!(run().contains("an earlier run has written it, and it is gone"));
}

#[test]
fn checkpoints_among_the_input_or_the_output_are_refused() {
    let site = &Site::new();
    fs::write(site.input().join("lines"), "a\n").unwrap();
    for (inside, expected) in
        [(site.input(), "the job's input"), (site.disk().join("out"), "the job's output")]
    {
        let error = site.run(two(), |net| {
            let pipeline = Pipeline::new(net).checkpoint(inside.join("saved"), site.every)?;
            lines(&pipeline, site).write(Sink::parts(TextLines::new(), site.disk().join("out"))).run()
        });
        assert!(error.as_ref().unwrap_err().to_string().contains(expected), "{error:?}");
        fs::remove_dir_all(inside.join("saved")).unwrap();
    }
}
