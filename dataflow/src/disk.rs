//! Getting bytes onto the disk, and knowing that they are there.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;

use rankflow_comms::sim;

/// Syncs and closes. On NFS only those report a full disk or quota.
pub(crate) fn seal(file: File) -> io::Result<()> {
    sync(&file)?;
    close(file)
}

/// The same for a file that only a later run reads, so that it pushes nothing else out of the cache.
pub(crate) fn seal_and_evict(file: File) -> io::Result<()> {
    sync(&file)?;
    start_writing(&file, 0..file.metadata()?.len());
    close(file)
}

pub(crate) fn sync(file: &File) -> io::Result<()> {
    sim::sync(file).unwrap_or_else(|| unless_unsupported(file.sync_data()))
}

/// Dropping a `File` ignores the outcome.
pub(crate) fn close(file: File) -> io::Result<()> {
    Ok(nix::unistd::close(file)?)
}

/// NFS caches a size until the file is opened, so this opens it.
pub(crate) fn check_size(path: &Path, written: u64) -> io::Result<()> {
    match File::open(path)?.metadata()?.len() {
        size if size == written => Ok(()),
        size => Err(wrong_size(size, written)),
    }
}

pub(crate) fn wrong_size(size: u64, written: u64) -> io::Error {
    io::Error::other(format!(
        "{written} bytes were written, but the file system has {size}; look for a full disk or quota"
    ))
}

/// Makes the names in a folder last. A folder that may only be written to cannot be synced.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    let real = || File::open(folder).map_or(Ok(()), |folder| unless_unsupported(folder.sync_all()));
    sim::sync_folder(folder).unwrap_or_else(real)
}

fn unless_unsupported(synced: io::Result<()>) -> io::Result<()> {
    match synced {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        synced => synced,
    }
}

/// Has the disk start on bytes that were just written, so that the sync finds little left to do.
#[cfg(target_os = "linux")]
pub(crate) fn start_writing(file: &File, bytes: Range<u64>) {
    use rustix::fs::{Advice, fadvise};
    if let Some(size) = std::num::NonZero::new(bytes.end - bytes.start) {
        // Linux starts to write dirty pages at this advice, and drops only clean ones.
        let _advice_only = fadvise(file, bytes.start, Some(size), Advice::DontNeed);
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn start_writing(_file: &File, _bytes: Range<u64>) {}
