//! Only the root touches a journal, so these need no other transport. The example's test kills a
//! real run under `mpirun`.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rankflow::cluster::Cluster;
use rankflow::{Error, Network, Result, Settings, try_run};
use tempfile::TempDir;

/// Jobs 1 to 4 as version 1 stored them. Every later release must open it.
const VERSION_1: &[u8] = include_bytes!("version-1.journal");
const TITLE: usize = "rankflow journal 1 u64 -> String\n".len();
const ENTRY: usize = 32 + "result 1".len();

fn journal_of(bytes: &[u8]) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sweep.journal");
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

fn result_of(number: u64) -> String {
    format!("result {number}")
}

/// Runs a sweep in which the jobs `failing` fail, checks its results, and says how many jobs ran.
fn sweep(ranks: usize, path: &Path, inputs: Range<u64>, failing: &[u64]) -> Result<u64, String> {
    let program = |net: &Network| {
        let mut cluster = Cluster::new(net)?;
        let job = cluster.job(|number| {
            if failing.contains(&number) { Err(Error::msg("no")) } else { Ok(result_of(number)) }
        });
        let Some(mut root) = cluster.listen()? else { return Ok(0) };
        let queue = root.queue(job).journal(path);
        let results: Vec<_> = match ranks {
            3 => queue.in_flight(16).in_order(inputs.clone())?.map(Result::ok).collect(),
            _ => queue.map_all(inputs.clone())?.into_iter().map(Result::ok).collect(),
        };
        let expected = inputs.clone().map(|number| (!failing.contains(&number)).then(|| result_of(number)));
        assert!(results.into_iter().eq(expected));
        Ok(root.jobs_per_rank().iter().sum())
    };
    try_run(Settings::new().ranks(ranks), program).map(|ran| ran[0]).map_err(|error| error.to_string())
}

#[test]
fn a_later_run_on_other_ranks_does_only_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new.journal");
    assert_eq!(sweep(4, &path, 0..2000, &[0, 700, 701, 1999]), Ok(2000));
    assert_eq!(sweep(3, &path, 0..2000, &[701]), Ok(4));
    assert_eq!(sweep(1, &path, 0..2500, &[]), Ok(501));
    assert_eq!(sweep(2, &path, 0..2500, &[]), Ok(0));
}

#[test]
fn a_journal_cut_at_any_byte_keeps_its_whole_entries() {
    for length in 0..=VERSION_1.len() {
        let (_folder, path) = journal_of(&VERSION_1[..length]);
        let kept = length.saturating_sub(TITLE) / ENTRY;
        assert_eq!(sweep(1, &path, 1..5, &[]), Ok(4 - kept as u64), "cut at {length}");
        assert_eq!(sweep(1, &path, 1..5, &[]), Ok(0), "cut at {length}");
    }
    let (_folder, path) = journal_of(b"");
    sweep(1, &path, 1..5, &[]).unwrap();
    let current = fs::read(&path).unwrap();
    assert!(current.starts_with(b"rankflow journal 2 {") && current.ends_with(&VERSION_1[TITLE..]));
    for length in 0..=current.len() {
        fs::write(&path, &current[..length]).unwrap();
        let kept = length.saturating_sub(current.len() - 4 * ENTRY) / ENTRY;
        assert_eq!(sweep(1, &path, 1..5, &[]), Ok(4 - kept as u64), "cut at {length}");
        assert_eq!(fs::read(&path).unwrap(), current);
    }
}

#[test]
fn damage_never_becomes_a_result() {
    for place in TITLE + ENTRY..TITLE + 2 * ENTRY {
        let mut damaged = VERSION_1.to_vec();
        damaged[place] ^= 0x10;
        let (_folder, path) = journal_of(&damaged);
        if place >= TITLE + ENTRY + 32 {
            assert_eq!([sweep(1, &path, 1..5, &[]), sweep(1, &path, 1..5, &[])], [Ok(1), Ok(0)]);
        } else {
            let error = sweep(1, &path, 1..5, &[]).unwrap_err();
            assert!(error.contains(&format!("is damaged; cut it to {} bytes", TITLE + ENTRY)), "{error}");
            assert_eq!(fs::read(&path).unwrap(), damaged);
        }
    }
    let (_folder, path) = journal_of(&[&VERSION_1[..TITLE + ENTRY + 9], &[0; 4096]].concat());
    assert_eq!(sweep(1, &path, 1..5, &[]), Ok(3));
}

#[test]
fn a_wrong_file_is_refused_and_left_alone() {
    let with_a_gap = [&VERSION_1[..TITLE], &VERSION_1[TITLE + 3 * ENTRY..]].concat();
    for (bytes, inputs, problem) in [
        (VERSION_1, 2..6, "from other inputs: its job 0 had another input"),
        (&with_a_gap, 2..6, "from other inputs: its job 3 had another input"),
        (VERSION_1, 1..4, "from other inputs: it holds job 3, and these are only 3 jobs"),
        (b"rankflow journal 1 u64 -> f64\n", 1..5, "from other inputs: its jobs were u64 -> f64"),
        (b"rankflow journal 3 u64 -> String\n", 1..5, "has version 3"),
        (b"my thesis", 1..5, "is some other kind of file"),
    ] {
        let (_folder, path) = journal_of(bytes);
        let error = sweep(2, &path, inputs, &[]).unwrap_err();
        assert!(error.contains(problem) && error.contains("sweep.journal"), "{error}");
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }

    let (_folder, path) = journal_of(VERSION_1);
    let other_run = fs::File::open(&path).unwrap();
    other_run.lock().unwrap();
    assert!(sweep(1, &path, 1..5, &[]).unwrap_err().contains("is in use by another run"));
}
