//! A folder in which each task publishes one whole file after another.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::naming::rolled_number;
use crate::{Error, Result};

/// When a file is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limits {
    pub(super) age: Duration,
    pub(super) bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { age: Duration::from_secs(60), bytes: 128 << 20 }
    }
}

/// What to do with the files of an earlier run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Earlier {
    Refuse,
    Remove,
    Keep,
}

/// Makes the folder, and gives the number that files start with.
pub(super) fn prepare(folder: &Path, earlier: Earlier) -> Result<u64> {
    fs::create_dir_all(folder)?;
    let names = super::in_place::content(folder)?;
    let numbers = Vec::from_iter(names.iter().map(|name| name.to_str().and_then(rolled_number)));
    match (earlier, numbers.iter().position(Option::is_none)) {
        (Earlier::Refuse, _) if !names.is_empty() => {
            Err(Error::msg("it already has files; remove them, or ask to append to it or to overwrite it"))
        }
        (Earlier::Remove, Some(other)) => Err(Error::msg(format_args!(
            "it holds {}, and only a folder of nothing but parts is replaced",
            names[other].display()
        ))),
        (Earlier::Remove, None) => {
            names.iter().try_for_each(|name| fs::remove_file(folder.join(name)))?;
            Ok(0)
        }
        _ => Ok(numbers.into_iter().flatten().max().map_or(0, |last| last + 1)),
    }
}
