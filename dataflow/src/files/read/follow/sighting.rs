//! The files that followed paths stand for at one moment, and the names that rotation gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::Result;
use crate::files::read::tail::{FileId, id_of};
use crate::files::read::walk::walk_what_is_there;
use crate::files::{Compression, InputFile, names_in};

/// What tells that a file has been written to.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Version {
    pub(super) size: u64,
    pub(super) modified: SystemTime,
}

impl Version {
    pub(super) fn of(file: &Metadata) -> Self {
        Self { size: file.len(), modified: file.modified().unwrap_or(SystemTime::UNIX_EPOCH) }
    }
}

pub(super) struct Sighting {
    pub(super) file: InputFile,
    pub(super) id: FileId,
    pub(super) version: Version,
    /// Whether no path names it, and it is only a rotation of a file that one does.
    pub(super) is_beside: bool,
}

/// The oldest first, as rotated logs were written. `earlier` are the paths that files have had.
pub(super) fn sight(paths: &[PathBuf], earlier: impl Iterator<Item = PathBuf>) -> Result<Vec<Sighting>> {
    let named = walk_what_is_there(paths)?;
    let mut folders = BTreeMap::<PathBuf, BTreeSet<PathBuf>>::new();
    for path in named.iter().map(|file| file.path().to_owned()).chain(earlier) {
        if !paths.iter().any(|given| path.starts_with(given) && path != *given) {
            folders.entry(path.parent().unwrap_or(&path).to_owned()).or_default().insert(path);
        }
    }
    let mut beside = Vec::new();
    for (folder, known) in folders {
        let names = names_in(&Path::new(".").join(&folder))
            .unwrap_or_default()
            .into_iter()
            .map(|name| folder.join(name));
        beside.extend(
            names.filter(|path| !known.contains(path) && originals(path).any(|it| known.contains(it))),
        );
    }
    beside.sort();
    let all = named
        .into_iter()
        .map(|file| (file, false))
        .chain(walk_what_is_there(&beside)?.into_iter().map(|it| (it, true)));
    let look = |(file, is_beside): (InputFile, bool)| {
        let found = fs::metadata(file.path()).ok()?;
        Some(Sighting { id: id_of(&found), version: Version::of(&found), file, is_beside })
    };
    let mut seen = BTreeSet::new();
    let mut sightings = Vec::from_iter(all.filter_map(look).filter(|it| seen.insert(it.id)));
    sightings.sort_by_key(|it| it.version.modified);
    Ok(sightings)
}

/// The paths of which `path` may be a rotation: `a.log` for `a.log.1`, `a.log-20310304.gz` and `a.log.gz`.
pub(super) fn originals(path: &Path) -> impl Iterator<Item = &Path> {
    let bytes = path.as_os_str().as_bytes();
    let name = bytes.len() - path.file_name().map_or(0, OsStr::len);
    let packed = Compression::of(path).and_then(|_| bytes.iter().rposition(|&byte| byte == b'.'));
    let is_suffix = move |&at: &usize| {
        b".-_".contains(&bytes[at])
            && (bytes.get(at + 1).is_some_and(u8::is_ascii_digit) || Some(at) == packed)
    };
    (name + 1..bytes.len()).filter(is_suffix).map(|at| Path::new(OsStr::from_bytes(&bytes[..at])))
}
