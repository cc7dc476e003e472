//! The files that a program has read, so that it is not resumed on others. Only the first rank knows them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{self, Path, PathBuf};

use crate::files::version_of;
use crate::{Record, Result};

#[derive(Clone, Default, Record)]
pub(super) struct Inputs {
    /// By the absolute paths of each source.
    versions: BTreeMap<Vec<PathBuf>, u64>,
    outputs: BTreeSet<PathBuf>,
}

impl Inputs {
    pub(super) fn add(&mut self, paths: &[PathBuf]) -> Result<()> {
        let paths: Vec<_> = paths.iter().map(path::absolute).collect::<Result<_, _>>()?;
        if !paths.iter().any(|path| self.is_written(path)) {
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

    /// A job with these `outputs` has ended. What the program writes, it may replace or remove.
    pub(super) fn end_job(&mut self, outputs: Vec<PathBuf>) {
        if outputs.is_empty() {
            return;
        }
        self.outputs.extend(outputs);
        let sources = std::mem::take(&mut self.versions)
            .into_keys()
            .filter(|paths| !paths.iter().any(|path| self.is_written(path)));
        self.versions =
            sources.filter_map(|paths| self.version_of(&paths).ok().map(|now| (paths, now))).collect();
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
