//! Memory that the ranks of one host share: a file in memory, with a piece for each.
//!
//! It is not an MPI window, since a rank that fails to make one of those leaves the others waiting.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use memmap2::MmapRaw;
use rustix::fs::{FallocateFlags, fallocate, statvfs};

use super::abi::Handle;
use super::comm::Comm;
use crate::settings::show_size;
use crate::transport::shared::{Dimensions, Pieces};
use crate::{Result, Settings};

/// Pieces start on a page, and this is the largest in use.
const PAGE: usize = 64 << 10;
const SHARED_FOLDER: &str = "/dev/shm";

/// Collective over `host`, whose ranks all get a piece of at most `allowance` bytes, or why not.
pub(super) fn open<H: Handle>(
    host: &Comm<H>,
    settings: &Settings,
    allowance: usize,
) -> Result<Result<Pieces, String>> {
    let piece = Dimensions::nearest(host.size()?, settings.buffer_bytes(), allowance);
    let wish = if settings.shared_memory {
        (settings.buffer_bytes() as u64) << 32 | piece.buffers as u64
    } else {
        0
    };
    let refusal = match host.all_gather(wish)? {
        wishes if wishes.contains(&0) => "RANKFLOW_SHARED_MEMORY is off",
        wishes if wishes.iter().any(|&other| other != wish) => "the ranks' settings differ",
        _ if !host.all(piece.bytes() <= allowance)? => "RANKFLOW_MEMORY is too small for it",
        _ => return share(host, piece),
    };
    Ok(Err(refusal.to_owned()))
}

fn share<H: Handle>(host: &Comm<H>, piece: Dimensions) -> Result<Result<Pieces, String>> {
    let (stride, ranks, own) = (piece.bytes().next_multiple_of(PAGE), host.size()?, host.rank()?);
    // MPI needs some room there too.
    let free = statvfs(SHARED_FOLDER).map_or(u64::MAX, |disk| disk.f_bavail * disk.f_frsize);
    if !host.all((stride * ranks) as u64 <= free / 2)? {
        let (need, free) = (show_size(stride * ranks), show_size(free as usize));
        return Ok(Err(format!("it takes {need}, which is over half of the {free} free in {SHARED_FOLDER}")));
    }
    let number = host.all_gather(fastrand::Rng::new().u64(..) ^ u64::from(std::process::id()))?[0];
    let path = Path::new(SHARED_FOLDER).join(format!("rankflow-{number:016x}"));
    let open = || File::options().read(true).write(true).create_new(own == 0).mode(0o600).open(&path);
    let made =
        (own == 0).then(|| open().and_then(|file| file.set_len((stride * ranks) as u64).map(|()| file)));
    let is_made = host.all(made.as_ref().is_none_or(Result::is_ok));
    let file = made.unwrap_or_else(open);
    // It loses its name before the slow part, so that a kill leaves nothing behind.
    let is_open = is_made.and_then(|is_made| host.all(is_made && file.is_ok()));
    if own == 0 {
        let _ = std::fs::remove_file(&path);
    }
    let is_open = is_open?;
    let mapping =
        file.and_then(|file| if is_open { claim(&file, own * stride, stride).map(Some) } else { Ok(None) });
    let codes = host
        .all_gather(mapping.as_ref().map_or_else(|error| error.raw_os_error().unwrap_or(-1) as u64, |_| 0))?;
    Ok(match (codes.iter().position(|&code| code != 0), mapping) {
        (None, Ok(Some(mapping))) => Ok(Pieces::in_file(mapping, stride, piece, own)),
        (place, _) => {
            let cause = io::Error::from_raw_os_error(codes[place.unwrap_or(0)] as i32);
            Err(format!("one of them cannot use {SHARED_FOLDER}: {cause}"))
        }
    })
}

/// Maps the file, and takes this rank's pages now, while a shortage is an error and not a `SIGBUS`.
fn claim(file: &File, start: usize, length: usize) -> io::Result<MmapRaw> {
    fallocate(file, FallocateFlags::empty(), start as u64, length as u64)?;
    let mapping = MmapRaw::map_raw(file)?;
    // Old kernels lack this, and then map each page when it is first used.
    let _ = mapping.advise_range(memmap2::Advice::PopulateWrite, start, length);
    Ok(mapping)
}
