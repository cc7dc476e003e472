//! Which files a source has, and that every rank sees the same.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Source;
use super::decode::Decoding;
use crate::codec::{Record, Serde};
use crate::files::agree::{meet, share};
use crate::files::{Format, Split};
use crate::{Context, Error, ErrorKind, Network, Result};

pub(super) const STDIN: &str = "-";

/// One file of a source.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Listed {
    /// Bytes, because a path need not be text.
    path: Vec<u8>,
    /// `None` for a pipe, which only rank 0 reads: a launcher gives the others no stdin.
    pub(super) size: Option<u64>,
    pub(super) decoding: Decoding,
    pub(super) can_split: bool,
}

impl Record for Listed {
    type Codec = Serde;
}

impl Listed {
    pub(super) fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    pub(super) fn is_stdin(&self) -> bool {
        self.path == STDIN.as_bytes()
    }

    fn inspect<F: Format>(source: &Source<F>, path: &Path, size: Option<u64>) -> Result<Self> {
        let decoding = if source.is_verbatim { Decoding::NONE } else { Decoding::of(F::CONTENT, path) };
        let mut head = Vec::new();
        if size.is_some() {
            File::open(path)
                .and_then(|file| file.take(4).read_to_end(&mut head))
                .with_context(|| cannot_read(path))?;
        }
        // Files such as those of /proc claim to be empty, and have to be read to their end.
        let can_split = size > Some(0) && source.format.split() != Split::Never && !decoding.changes(&head);
        Ok(Self { path: path.as_os_str().as_bytes().to_vec(), size, decoding, can_split })
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_stdin() { f.write_str("stdin") } else { self.path().display().fmt(f) }
    }
}

/// Rank 0's files, once every rank has found the same.
#[track_caller]
pub(super) fn agree_on<F: Format>(net: &Network, source: &Source<F>) -> Result<Vec<Listed>> {
    let files = share(net, if net.is_root() { files_of(source)? } else { Vec::new() })?;
    if !net.is_root() {
        compare(net, &source.paths, &files)?;
    }
    meet(net).map(|()| files)
}

pub(super) fn files_of<F: Format>(source: &Source<F>) -> Result<Vec<Listed>> {
    list(source.paths.iter())?.iter().map(|(path, size)| Listed::inspect(source, path, *size)).collect()
}

fn compare(net: &Network, paths: &[PathBuf], files: &[Listed]) -> Result<()> {
    let pipes: Vec<_> = files.iter().filter(|file| file.size.is_none()).map(Listed::path).collect();
    let ours = list(paths.iter().filter(|path| !pipes.contains(&path.as_path())))?;
    let ours: Vec<_> = ours.iter().map(|(path, size)| (path.as_path(), *size)).collect();
    let roots: Vec<_> =
        files.iter().map(|file| (file.path(), file.size)).filter(|file| file.1.is_some()).collect();
    let Some(at) = (0..ours.len().max(roots.len())).find(|&at| ours.get(at) != roots.get(at)) else {
        return Ok(());
    };
    let show = |file: Option<&(&Path, Option<u64>)>| match file {
        Some((path, Some(size))) => format!("{} with {size} bytes", path.display()),
        Some((path, None)) => format!("the pipe {}", path.display()),
        None => "no more files".to_owned(),
    };
    let (rank, ours, roots) = (net.rank(), show(ours.get(at)), show(roots.get(at)));
    let message = format!(
        "rank {rank} sees {ours} where rank 0 sees {roots}; every rank must see the same input, and \
         nothing may be writing to it"
    );
    Err(Error::new(ErrorKind::Mismatch, message))
}

/// Each file with its size, and each pipe with none.
fn list<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Result<Vec<(PathBuf, Option<u64>)>> {
    let mut found = Vec::new();
    // A stack, with the next path on top, and whether the program named it.
    let mut pending: Vec<_> = paths.map(|path| (path.clone(), true)).collect();
    pending.reverse();
    while let Some((path, is_named)) = pending.pop() {
        if path.as_os_str() == STDIN {
            found.push((path, None));
            continue;
        }
        let metadata = fs::metadata(&path).with_context(|| cannot_read(&path))?;
        if metadata.is_dir() {
            let inside = visible_in(&path).with_context(|| cannot_read(&path))?;
            pending.extend(inside.into_iter().rev().map(|path| (path, false)));
        } else if metadata.is_file() || is_named {
            found.push((path, metadata.is_file().then_some(metadata.len())));
        }
    }
    Ok(found)
}

fn visible_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !name.as_bytes().starts_with(b"."));
    names.sort();
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
