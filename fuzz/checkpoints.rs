//! Damages the files of a stopped job, and resumes it. It must give the right answer or refuse. When the
//! checksums of its manifest and tables are made right again it may give another, but must not panic, hang or take much memory.
//!
//! ```sh
//! TMPDIR=/dev/shm cargo fuzz run --sanitizer none checkpoints -- -max_total_time=600 -timeout=10 -malloc_limit_mb=64 -close_fd_mask=2
//! ```
#![no_main]

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use rankflow::files::{Sink, TextLines};
use rankflow::pipeline::Pipeline;
use rankflow::sim::{self, Simulation};
use rankflow::{ErrorKind, JobError, Network, Result, Settings};
use xxhash_rust::xxh3::xxh3_64;

const COUNT: u64 = 600;

type Files = Vec<(PathBuf, Vec<u8>)>;

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
static STOPPED: LazyLock<Files> = LazyLock::new(|| {
    assert_eq!(run(Duration::from_micros(100), COUNT / 4).unwrap_err().first().kind, ErrorKind::Suspended);
    files_under(FOLDER.path())
});

fn program(net: &Network, every: Duration, stops_at: u64) -> Result<(Option<u64>, u64)> {
    let pipeline = Pipeline::new(net).checkpoint_as("", FOLDER.path().join("saved"), every)?;
    let (numbers, seen) = (pipeline.iter(0..COUNT).cache().run()?, Cell::new(0));
    let mut rounds = pipeline.rounds()?;
    for round in rounds.saved("round")?.unwrap_or(0)..2_u32 {
        net.sleep(every.min(Duration::from_millis(1)))?;
        rounds.end(|state| state.save("round", &(round + 1)))?;
    }
    let slowly = || numbers.stream().inspect(|_| sim::work(Duration::from_micros(10)));
    let sum = slowly().inspect(|_| seen.update(|seen| seen + 1)).sort().reduce(|a, b| a + b);
    let lines = slowly()
        .map(|number| number.to_string())
        .write(Sink::parts(TextLines::new(), FOLDER.path().join("out")));
    let job = sum.and(slowly().map(|number| number % 50).counts().count()).and(lines);
    job.stop_when(|| seen.get() > stops_at).run().map(|results| results.0)
}

fn run(every: Duration, stops_at: u64) -> Result<Vec<(Option<u64>, u64)>, JobError> {
    Simulation::new(Settings::new().ranks(2).memory(2 << 20)).run(1, |net| program(net, every, stops_at))
}

fn files_under(folder: &Path) -> Files {
    let of = |path: PathBuf| {
        if path.is_dir() { files_under(&path) } else { vec![(path.clone(), fs::read(path).unwrap())] }
    };
    let mut files = Vec::from_iter(fs::read_dir(folder).unwrap().flat_map(|entry| of(entry.unwrap().path())));
    files.sort();
    files
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    xxh3_64(bytes).to_le_bytes()
}

/// Puts the checksum of each table into the manifest that had its old one, and then makes that manifest's own right.
fn reseal(files: &mut Files) {
    for (manifest, (_, original)) in
        STOPPED.iter().enumerate().filter(|(_, file)| file.0.extension() == Some("manifest".as_ref()))
    {
        let mut bytes = std::mem::take(&mut files[manifest].1);
        for ((_, old), (_, new)) in
            STOPPED.iter().zip(&*files).filter(|(file, _)| file.0.extension() == Some("state".as_ref()))
        {
            let found = |start| Some((start, memchr::memmem::find(original, &checksum(&old[start..]))?));
            if let Some((start, at)) = (0..old.len()).rev().take(400).find_map(found)
                && let (Some(table), Some(place)) = (new.get(start..), bytes.get_mut(at..at + 8))
            {
                place.copy_from_slice(&checksum(table));
            }
        }
        if let Some((rest, end)) = bytes.split_last_chunk_mut() {
            *end = checksum(rest);
        }
        files[manifest].1 = bytes;
    }
}

fuzz_target!(|input: (bool, Vec<(u8, u16, Option<u8>)>)| {
    let ((reseals, changes), mut files) = (input, STOPPED.clone());
    for (file, at, byte) in changes {
        let bytes = &mut files[usize::from(file) % STOPPED.len()].1;
        match (byte, usize::from(at).checked_rem(bytes.len())) {
            (Some(byte), Some(at)) => bytes[at] = byte,
            (_, at) => bytes.truncate(at.unwrap_or(0)),
        }
    }
    if reseals {
        reseal(&mut files);
    }
    fs::remove_dir_all(FOLDER.path()).unwrap();
    for (path, bytes) in files {
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    }
    match run(Duration::from_secs(3600), u64::MAX) {
        _ if reseals => {}
        Err(error) => assert_eq!(error.first().kind, ErrorKind::Checkpoint, "{error}"),
        Ok(results) => {
            assert_eq!(results[0], (Some((0..COUNT).sum()), 50));
            let text = files_under(&FOLDER.path().join("out")).into_iter().flat_map(|file| file.1).collect();
            let mut numbers: Vec<u64> =
                String::from_utf8(text).unwrap().lines().map(|line| line.parse().unwrap()).collect();
            numbers.sort_unstable();
            assert!(numbers.into_iter().eq(0..COUNT));
        }
    }
});
