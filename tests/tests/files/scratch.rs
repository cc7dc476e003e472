//! Files for a test's jobs, and reading them whole.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use rankflow::files::{Format, Source};
use rankflow::{Network, Result, allgather};
use rankflow_tests::placed;

/// A temporary folder. Under MPI each process has one, and a job uses that of rank 0.
pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.own().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub(crate) fn own(&self) -> &Path {
        self.0.path()
    }

    /// Every rank calls it.
    pub(crate) fn shared(&self, net: &Network) -> Result<PathBuf> {
        let plan = net.plan(1)?;
        let path = plan.local().map(|task| (task, self.own().to_str().unwrap().to_owned()));
        Ok(allgather(net, &plan, path)?.remove(0).into())
    }
}

pub(crate) fn names_in(folder: &Path) -> Vec<String> {
    let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().map(name).collect();
    names.sort();
    names
}

/// What `show` makes of the records of `tasks` tasks, in the order of the tasks.
pub(crate) fn read_all<F: Format>(
    net: &Network,
    tasks: usize,
    source: &Source<F>,
    show: impl Fn(F::Record<'_>) -> String,
) -> Result<Vec<String>> {
    let plan = placed(net, tasks, tasks as u64 % 2)?;
    let mut records = Vec::new();
    source.open(net, &plan)?.for_each(|task, record| {
        records.push((task, show(record)));
        Ok(())
    })?;
    allgather(net, &plan, records)
}

pub(crate) fn escaped(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

/// With a member for every `member` bytes.
pub(crate) fn gzip(bytes: impl AsRef<[u8]>, member: usize) -> Vec<u8> {
    let pack = |bytes| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    bytes.as_ref().chunks(member).flat_map(pack).collect()
}

pub(crate) fn utf_16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
}

#[track_caller]
pub(crate) fn assert_says(error: &dyn std::fmt::Display, expected: &str) {
    assert!(error.to_string().contains(expected), "expected {expected:?} in: {error}");
}
