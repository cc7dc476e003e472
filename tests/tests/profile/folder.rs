//! A folder for a job's profile.

use std::path::{Path, PathBuf};

use rankflow::Settings;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Folder {
    path: PathBuf,
    _parent: TempDir,
}

impl Folder {
    /// It does not exist yet.
    pub(crate) fn new() -> Self {
        let parent = tempfile::tempdir().unwrap();
        Self { path: parent.path().join("new/profile"), _parent: parent }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn settings(&self, ranks: usize) -> Settings {
        Settings::new().ranks(ranks).profile(&self.path)
    }

    #[track_caller]
    pub(crate) fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path.join(name)).unwrap()
    }

    #[track_caller]
    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    #[track_caller]
    pub(crate) fn profile(&self) -> Value {
        self.json("profile.json")
    }
}

#[track_caller]
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The operation `name` of a job or of one rank.
#[track_caller]
pub(crate) fn operation<'p>(profile: &'p Value, name: &str) -> &'p Value {
    let found = list(&profile["operations"]).iter().find(|operation| operation["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {}", profile["operations"]))
}
