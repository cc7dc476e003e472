//! The files that followed paths stand for at one moment, and the names that rotation gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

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

    pub(super) fn age(self) -> Duration {
        self.modified.elapsed().unwrap_or_default()
    }
}

pub(super) struct Sighting {
    pub(super) file: InputFile,
    pub(super) id: FileId,
    pub(super) version: Version,
    /// The path of which it is a rotation, or else its own.
    pub(super) family: PathBuf,
    /// Whether no path names it, and it is only a rotation of a file that one does.
    pub(super) is_beside: bool,
}

/// `families` are those that have been seen before.
pub(super) fn sight(paths: &[PathBuf], mut families: BTreeSet<PathBuf>) -> Result<Vec<Sighting>> {
    let named = walk_what_is_there(paths)?;
    let listed = BTreeSet::from_iter(named.iter().map(|file| file.path().to_owned()));
    families.extend(listed.iter().chain(paths.iter().filter(|path| !path.is_dir())).cloned());
    let family_of =
        |path: &Path| originals(path).find(|original| families.contains(*original)).map(Path::to_owned);

    let is_in_given_folder =
        |path: &&PathBuf| paths.iter().any(|given| path.starts_with(given) && *path != given);
    let folders = BTreeSet::from_iter(
        families.iter().filter(|path| !is_in_given_folder(path)).filter_map(|path| path.parent()),
    );
    let mut beside = Vec::new();
    for folder in folders {
        let all = names_in(&Path::new(".").join(folder))
            .unwrap_or_default()
            .into_iter()
            .map(|name| folder.join(name));
        beside
            .extend(all.filter(|path| !listed.contains(path) && family_of(path).is_some() && path.is_file()));
    }
    let mut sightings = BTreeMap::new();
    for file in named.into_iter().chain(walk_what_is_there(&beside)?) {
        let Ok(found) = fs::metadata(file.path()) else { continue };
        let (id, version, is_beside) = (id_of(&found), Version::of(&found), !listed.contains(file.path()));
        let (family, order) =
            (family_of(file.path()).unwrap_or_else(|| file.path().to_owned()), sightings.len());
        sightings.entry(id).or_insert((order, Sighting { file, id, version, family, is_beside }));
    }
    Ok(BTreeMap::from_iter(sightings.into_values()).into_values().collect())
}

/// The paths of which `path` may be a rotation, the shortest first: `a.log` for `a.log.1`,
/// `a.log-2031-03-04.gz` and `a.log.gz`.
fn originals(path: &Path) -> impl Iterator<Item = &Path> {
    let bytes = path.as_os_str().as_bytes();
    let name = bytes.len() - path.file_name().map_or(0, OsStr::len);
    let end = Compression::of(path)
        .and_then(|_| bytes.iter().rposition(|&byte| byte == b'.'))
        .unwrap_or(bytes.len());
    let is_mark = |byte: &u8| b".-_".contains(byte);
    let suffix = bytes[..end].iter().rev().take_while(|byte| byte.is_ascii_digit() || is_mark(byte)).count();
    let cuts = ((end - suffix).max(name + 1)..=end).filter(move |&at| bytes.get(at).is_some_and(is_mark));
    cuts.map(|at| Path::new(OsStr::from_bytes(&bytes[..at])))
}
