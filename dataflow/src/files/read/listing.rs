//! Which files a source has, and that every rank sees the same.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Source;
use super::decode::Decoding;
use super::stamp::{Stamp, Stored};
use crate::codec::{Record, Serde};
use crate::files::agree::share;
use crate::files::{Format, LOST_AND_FOUND, Split, UNFINISHED};
use crate::{Context, Error, ErrorKind, Network, Rank, Result};

pub(super) const STDIN: &str = "-";

/// One file of a source.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Listed {
    /// Bytes, because a path need not be text.
    path: Vec<u8>,
    /// `None` for a pipe, which only rank 0 reads: a launcher gives the others no stdin.
    pub(super) size: Option<u64>,
    /// The version that this rank found.
    stamp: Stamp,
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

    /// Opens a file, unless it has changed since it was listed.
    pub(super) fn open(&self) -> io::Result<Stored> {
        Stored::open(self.path(), self.stamp)
    }

    fn inspect<F: Format>(source: &Source<F>, path: &Path, is_file: bool) -> Result<Self> {
        let decoding = if source.is_verbatim { Decoding::NONE } else { Decoding::of(F::CONTENT, path) };
        let mut head = Vec::new();
        let look = || {
            let file = File::open(path)?;
            let stamp = Stamp::of(&file.metadata()?);
            file.take(4).read_to_end(&mut head).map(|_| stamp)
        };
        let stamp = is_file.then(look).transpose().with_context(|| cannot_read(path))?;
        let (size, stamp) = (stamp.map(|stamp| stamp.size), stamp.unwrap_or_default());
        // Files such as those of /proc claim to be empty, and have to be read to their end.
        let can_split = size > Some(0) && source.format.split() != Split::Never && !decoding.changes(&head);
        Ok(Self { path: path.as_os_str().as_bytes().to_vec(), size, stamp, decoding, can_split })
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
    let mut files = share(net, if net.is_root() { files_of(source)? } else { Vec::new() })?;
    if net.has_own_process() && files.iter().any(Listed::is_stdin) {
        leave_stdin_to_root(net)?;
    }
    if !net.is_root() {
        let stamps = compare(net, &source.paths, &files)?;
        files
            .iter_mut()
            .filter(|file| file.size.is_some())
            .zip(stamps)
            .for_each(|(file, own)| file.stamp = own);
    }
    net.barrier()?;
    // The others looked between rank 0's two looks, so if those agree, all saw the same version.
    if net.is_root() && net.ranks() > 1 {
        for file in files.iter().filter(|file| file.size.is_some()) {
            file.open().with_context(|| cannot_read(file.path()))?;
        }
    }
    Ok(files)
}

/// `srun` sends stdin to every rank, and stalls unless all read it. Other launchers send it to the first.
fn leave_stdin_to_root(net: &Network) -> Result<()> {
    if net.world_rank(Rank::ROOT) != Rank::ROOT || net.ranks() < net.world().ranks() {
        return Err(Error::new(
            ErrorKind::Usage,
            "under a launcher only the whole job can read stdin, and not a group",
        ));
    }
    if !net.is_root() && !io::stdin().is_terminal() {
        std::thread::Builder::new().spawn(|| io::copy(&mut io::stdin(), &mut io::sink()))?;
    }
    Ok(())
}

pub(super) fn files_of<F: Format>(source: &Source<F>) -> Result<Vec<Listed>> {
    let found = list(source.paths.iter(), false)?;
    found.iter().map(|(path, stamp)| Listed::inspect(source, path, stamp.is_some())).collect()
}

/// This rank's stamps of the files, if they are those of rank 0.
fn compare(net: &Network, paths: &[PathBuf], files: &[Listed]) -> Result<Vec<Stamp>> {
    let pipes: Vec<_> = files.iter().filter(|file| file.size.is_none()).map(Listed::path).collect();
    let found = list(paths.iter().filter(|path| !pipes.contains(&path.as_path())), net.hosts().len() > 1)?;
    let ours: Vec<_> = found.iter().map(|(path, stamp)| (path.as_path(), stamp.map(|it| it.size))).collect();
    let roots: Vec<_> =
        files.iter().map(|file| (file.path(), file.size)).filter(|file| file.1.is_some()).collect();
    let Some(at) = (0..ours.len().max(roots.len())).find(|&at| ours.get(at) != roots.get(at)) else {
        return Ok(found.iter().filter_map(|file| file.1).collect());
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

/// Each file with its stamp, and each pipe with none. Until it `opens` a file, NFS may give a stamp
/// from before another host wrote to it.
fn list<'a>(paths: impl Iterator<Item = &'a PathBuf>, opens: bool) -> Result<Vec<(PathBuf, Option<Stamp>)>> {
    let mut found = Vec::new();
    // A stack, with the next path on top, and whether the program named it.
    let mut pending: Vec<_> = paths.map(|path| (path.clone(), true)).collect();
    pending.reverse();
    while let Some((path, is_named)) = pending.pop() {
        if path.as_os_str() == STDIN {
            found.push((path, None));
            continue;
        }
        let fresh = |found: fs::Metadata| {
            if opens && found.is_file() { File::open(&path)?.metadata() } else { Ok(found) }
        };
        let metadata = fs::metadata(&path).and_then(fresh).with_context(|| cannot_read(&path))?;
        if metadata.is_dir() {
            let inside = visible_in(&path).with_context(|| cannot_read(&path))?;
            pending.extend(inside.into_iter().rev().map(|path| (path, false)));
        } else if metadata.is_file() || is_named {
            found.push((path, metadata.is_file().then(|| Stamp::of(&metadata))));
        }
    }
    Ok(found)
}

fn visible_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    if names.iter().any(|name| name == UNFINISHED) {
        return Err(io::Error::other(format!(
            "it holds {UNFINISHED}, so a job is moving parts into it, or was killed while it did; write it again"
        )));
    }
    names.retain(|name| !name.as_bytes().starts_with(b".") && name != LOST_AND_FOUND);
    names.sort();
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
