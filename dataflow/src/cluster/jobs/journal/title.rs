//! The first line of a journal, which says whose results it holds.

use std::fs;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::codec::{Shape, without_modules};
use crate::{Context, Record, Result};

const MAGIC: &str = "rankflow journal ";

/// What must be the same in every run that uses a journal.
#[derive(Serialize, Deserialize)]
pub(super) struct Title {
    /// The shapes of the two types.
    job: String,
    result: String,
    /// The program's own word for what it computes, or else its build.
    version: String,
    /// All that version 1 of the format kept.
    #[serde(skip)]
    type_names: String,
    /// Whether other builds, whose types may differ, can have written under it.
    #[serde(skip)]
    pub(super) spans_builds: bool,
}

/// What a file's first line makes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Found {
    /// A journal that was cut off before it held anything.
    Nothing,
    Version1,
    Version2,
}

impl Title {
    /// `function` tells the program's job functions apart.
    pub(super) fn new<J: Record, R: Record>(version: Option<String>, function: usize) -> Result<Self> {
        static BUILD: LazyLock<Result<u64, std::io::ErrorKind>> = LazyLock::new(|| {
            fs::read("/proc/self/exe").map(|program| xxh3_64(&program)).map_err(|error| error.kind())
        });
        let of_build = || {
            let build = BUILD.map_err(std::io::Error::from);
            let build =
                build.context("cannot read the program's own file; give the journal a `journal_version`");
            build.map(|build| format!("build {build:016x}, function {function}"))
        };
        let [job, result] = [std::any::type_name::<J>(), std::any::type_name::<R>()].map(without_modules);
        Ok(Self {
            job: Shape::of::<J>().to_string(),
            result: Shape::of::<R>().to_string(),
            spans_builds: version.is_some(),
            version: version.map_or_else(of_build, Ok)?,
            type_names: format!("{job} -> {result}"),
        })
    }

    pub(super) fn line(&self) -> String {
        format!("{MAGIC}2 {}\n", serde_json::to_string(self).expect("text is JSON"))
    }

    /// An error is why the file is refused.
    pub(super) fn compare(&self, line: &[u8]) -> Result<Found, String> {
        let line = String::from_utf8_lossy(line);
        let could_start = |start: &str| start.starts_with(&*line) || line.starts_with(start);
        if !line.ends_with('\n')
            && ["1 ", "2 {"].iter().any(|version| could_start(&format!("{MAGIC}{version}")))
        {
            return Ok(Found::Nothing);
        }
        let other_kind = || "is some other kind of file; name a new one".to_owned();
        match line
            .strip_prefix(MAGIC)
            .and_then(|rest| rest.trim_end().split_once(' '))
            .ok_or_else(other_kind)?
        {
            ("1", names) if names == self.type_names => Ok(Found::Version1),
            ("1", names) => Err(from_other_inputs(&format!("its jobs were {names}"))),
            ("2", title) => self.accept(&serde_json::from_str(title).map_err(|_| other_kind())?),
            (version, _) => Err(format!("has version {version}, which needs a newer rankflow")),
        }
    }

    fn accept(&self, stored: &Self) -> Result<Found, String> {
        if (&stored.job, &stored.result) != (&self.job, &self.result) {
            let [theirs, ours] = [stored, self].map(|title| format!("{} -> {}", title.job, title.result));
            return Err(from_other_inputs(&format!("its jobs were {theirs}, and these are {ours}")));
        }
        if stored.version != self.version {
            return Err(format!(
                "was written by another program: {:?}, where this is {:?}. If its jobs computed the same as \
                 these, add `.journal_version({0:?})` to the queue; if not, name a new file, or delete it",
                stored.version, self.version
            ));
        }
        Ok(Found::Version2)
    }
}

pub(super) fn from_other_inputs(evidence: &str) -> String {
    format!("is from other inputs: {evidence}; name a new file, or delete it")
}
