//! Parts in a folder that no rename can replace, such as a container's volume.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Access, access};

use super::draft::HIDDEN;
use super::stage::Stage;
use crate::disk::sync_folder;
use crate::files::{LOST_AND_FOUND, UNFINISHED, names_in};

/// A stage has this name once the old parts are out.
const MOVING_IN: &str = "moving-in";

/// Whether a run has been killed while it moved the parts of `stage` in.
pub(super) fn has_begun(stage: &Stage) -> bool {
    stage.folder.join(MOVING_IN).exists()
}

pub(super) fn is_needed_for(folder: &Path) -> bool {
    let is_writable = |parent| access(parent, Access::WRITE_OK).is_ok();
    folder.is_dir() && (is_mount_point(folder) || !folder.parent().is_some_and(is_writable))
}

pub(super) fn is_mount_point(path: &Path) -> bool {
    // A bind mount has its parent's device.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
        let found = statx(CWD, path, AtFlags::empty(), StatxFlags::empty());
        if found.is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)) {
            return true;
        }
    }
    // On an overlay, a plain file may have another device than its folder.
    let device = |path: &Path| fs::metadata(path).ok().map(|found| found.dev());
    path.is_dir() && path.parent().is_none_or(|parent| device(parent) != device(path))
}

/// The names in `folder`, but for those of drafts and of the file system itself.
pub(super) fn content(folder: &Path) -> io::Result<Vec<OsString>> {
    let mut names = names_in(folder)?;
    names.retain(|name| !name.as_bytes().starts_with(HIDDEN.as_bytes()) && name != LOST_AND_FOUND);
    Ok(names)
}

/// Moves the old parts out and the staged ones in. That takes many renames, so meanwhile the
/// folder has a mark for which sources refuse it.
pub(super) fn publish(stage: &mut Stage, folder: &Path) -> io::Result<()> {
    let (new, aside, mark) = (stage.output(), stage.aside(), folder.join(UNFINISHED));
    fs::create_dir_all(&aside)?;
    // A job with checkpoints tries again after a kill, and must not take its own parts for old ones.
    let (mut moves, begun) = (Vec::new(), stage.folder.join(MOVING_IN));
    for (from, to) in
        [(folder, aside.as_path()), (new.as_path(), folder)].into_iter().skip(begun.exists().into())
    {
        moves.extend(content(from)?.iter().map(|name| (from.join(name), to.join(name))));
    }
    let was_marked = mark.exists();
    File::create(&mark)?;
    sync_folder(folder)?;
    for (done, (from, to)) in moves.iter().enumerate() {
        if from.starts_with(&new) && !begun.exists() {
            [&aside, folder].into_iter().try_for_each(sync_folder)?;
            File::create(&begun).and_then(|_| sync_folder(&stage.folder))?;
        }
        if let Err(error) = fs::rename(from, to) {
            let is_undone = moves[..done].iter().rev().all(|(from, to)| fs::rename(to, from).is_ok());
            stage.is_owned &= is_undone;
            if is_undone && !was_marked {
                drop(fs::remove_file(&begun));
                fs::remove_file(&mark)?;
            }
            return Err(error);
        }
    }
    sync_folder(folder)?;
    fs::remove_file(mark).and_then(|()| sync_folder(folder))?;
    // It must go before `begun` does.
    fs::remove_dir_all(new).and_then(|()| sync_folder(&stage.folder))
}
