//! The files that a program has read, so that it is not resumed on others. Only the first rank knows them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{self, Path, PathBuf};

use crate::files::{root_of, version_of};
use crate::{Record, Result};

#[derive(Clone, Default, Record)]
pub(super) struct Inputs {
    /// By the absolute paths of each source.
    versions: BTreeMap<Vec<PathBuf>, u64>,
    outputs: BTreeSet<PathBuf>,
}

impl Inputs {
    pub(super) fn add(&mut self, paths: &[PathBuf]) -> Result<()> {
        let mut paths: Vec<_> = paths.iter().map(path::absolute).collect::<Result<_, _>>()?;
        paths.retain(|path| !self.is_written(path));
        if !paths.is_empty() {
            let version = self.version_of(&paths)?;
            self.versions.insert(paths, version);
        }
        Ok(())
    }

    fn is_written(&self, path: &Path) -> bool {
        path.ancestors().any(|it| self.outputs.contains(it))
    }

    fn version_of(&self, paths: &[PathBuf]) -> Result<u64> {
        version_of(paths, |path| !self.is_written(path))
    }

    /// A job with these `outputs` has ended, and is about to publish them. What the program writes, it may
    /// replace or remove.
    pub(super) fn end_job(&mut self, mut outputs: Vec<PathBuf>) {
        outputs.retain(|output| !self.is_written(output));
        let is_near = |path: &PathBuf| {
            let folder = root_of(path);
            outputs.iter().any(|output| output.starts_with(&folder) || path.starts_with(output))
        };
        // One that has changed meanwhile keeps its version, so that a restart is refused.
        let is_stale = |(paths, version): &(&Vec<PathBuf>, &u64)| {
            let is_replaced = |path: &PathBuf| outputs.iter().any(|output| path.starts_with(output));
            paths.iter().all(is_replaced)
                || paths.iter().any(is_near) && self.version_of(paths).is_ok_and(|now| now == **version)
        };
        let stale = Vec::from_iter(self.versions.iter().filter(is_stale).map(|(paths, _)| paths.clone()));
        self.outputs.extend(outputs);
        for paths in stale {
            self.versions.remove(&paths);
            // It may have no files but the program's own.
            let _ = self.add(&paths);
        }
    }

    /// Says which has changed, if any has.
    pub(super) fn change(&self) -> Option<String> {
        self.versions.iter().find_map(|(paths, &version)| {
            let names =
                Vec::from_iter(paths.iter().take(3).map(|path| path.display().to_string())).join(", ");
            let more = if paths.len() > 3 { " and more" } else { "" };
            match self.version_of(paths) {
                Ok(now) if now == version => None,
                Ok(_) => Some(format!(
                    "the input has changed: the files, sizes or times of {names}{more} are others"
                )),
                Err(error) => Some(format!("the input has changed: {error}")),
            }
        })
    }
}
