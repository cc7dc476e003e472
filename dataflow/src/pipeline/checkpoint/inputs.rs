//! The files that a program has read, so that it is not resumed on others. Only the first rank knows them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{self, PathBuf};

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
        version_of(&paths).map(|version| _ = self.versions.insert(paths, version))
    }

    /// A job with these `outputs` has ended. What the program writes, it may replace or remove.
    pub(super) fn end_job(&mut self, outputs: impl IntoIterator<Item = PathBuf>) {
        self.outputs.extend(outputs);
        let is_written = |path: &PathBuf| {
            let inside =
                self.outputs.range::<PathBuf, _>(path..).next().is_some_and(|next| next.starts_with(path));
            inside || path.ancestors().any(|folder| self.outputs.contains(folder))
        };
        self.versions.retain(|paths, _| !paths.iter().any(is_written));
    }

    /// Says which has changed, if any has.
    pub(super) fn change(&self) -> Option<String> {
        self.versions.iter().find_map(|(paths, &version)| {
            let names =
                Vec::from_iter(paths.iter().take(3).map(|path| path.display().to_string())).join(", ");
            let more = if paths.len() > 3 { " and more" } else { "" };
            match version_of(paths) {
                Ok(now) if now == version => None,
                Ok(_) => Some(format!(
                    "the input has changed: the files, sizes or times of {names}{more} are others"
                )),
                Err(error) => Some(format!("the input has changed: {error}")),
            }
        })
    }
}
