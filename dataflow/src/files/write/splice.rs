//! Copying a task's draft to its place in a file that all tasks share.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::OFlags;

use crate::disk;
use crate::{Network, Result};

/// How much is copied between two pumps.
const STEP: u64 = 16 << 20;
/// The largest page of any host.
const PAGE: u64 = 64 << 10;

/// Fills `place` in the file at `path` with `draft`, and returns the file to be sealed.
pub(super) fn copy(net: &Network, mut draft: &File, path: &Path, place: Range<u64>) -> Result<File> {
    let mut file = File::options().write(true).open(path)?;
    let own = if net.hosts().len() > 1 { own_pages(&place) } else { place.clone() };
    if own != place {
        // NFS widens a write to whole pages, which would zero another host's bytes in the same
        // page. It does not with `O_DSYNC`.
        let exact = File::options().write(true).custom_flags(OFlags::DSYNC.bits() as i32).open(path)?;
        for edge in [place.start..own.start, own.end..place.end] {
            let mut bytes = vec![0; (edge.end - edge.start) as usize];
            draft.read_exact_at(&mut bytes, edge.start - place.start)?;
            exact.write_all_at(&bytes, edge.start)?;
        }
        disk::close(exact)?;
    }
    file.seek(SeekFrom::Start(own.start))?;
    draft.seek(SeekFrom::Start(own.start - place.start))?;
    for start in own.clone().step_by(STEP as usize) {
        let size = STEP.min(own.end - start);
        // The kernel does the copying, and some file systems only share the blocks.
        let copied = io::copy(&mut draft.take(size), &mut file)?;
        if copied != size {
            return Err(disk::wrong_size(start + copied - place.start, place.end - place.start).into());
        }
        disk::start_writing(&file, start..start + size);
        net.progress()?;
    }
    Ok(file)
}

/// The part of `place` whose pages no other task writes to.
fn own_pages(place: &Range<u64>) -> Range<u64> {
    let start = place.start.next_multiple_of(PAGE).min(place.end);
    start..(place.end / PAGE * PAGE).max(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_two_tasks_share_is_neither_ones_own() {
        assert_eq!(own_pages(&(1..3 * PAGE + 1)), PAGE..3 * PAGE);
        assert_eq!(own_pages(&(PAGE..2 * PAGE)), PAGE..2 * PAGE);
        assert!([5..9, PAGE..PAGE + 9, 5..PAGE + 9].iter().all(|place| own_pages(place).is_empty()));
    }
}
