//! The output of a job with checkpoints. Its drafts lie in its stage from the start, under names
//! that a later run finds again.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

use super::draft::Draft;
use crate::snapshot::Snapshot;
use crate::{Result, disk};

/// What a sink is told by the job's checkpoints.
#[derive(Clone)]
pub(crate) struct Keeping {
    /// The same on every run, and for no other output.
    pub(crate) name: String,
    /// Where what is meant for stdout waits.
    pub(crate) folder: PathBuf,
    pub(crate) progress: Progress,
    /// Whether a later job had begun, after which the program may have removed the output.
    pub(crate) is_past: bool,
}

/// How far an earlier run has come with an output.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Nowhere,
    Writing,
    Staged,
}

/// A draft that has a name, and the checksums of what has been written to it.
#[derive(Default)]
pub(super) struct KeptDraft {
    pub(super) path: PathBuf,
    /// The length and the checksum of each piece that a checkpoint has, and of the one in hand.
    pieces: Vec<[u64; 2]>,
    in_hand: (u64, Xxh3),
}

impl KeptDraft {
    pub(super) fn at(path: PathBuf) -> Box<Self> {
        Box::new(Self { path, ..Self::default() })
    }

    /// Opens it with its first `size` bytes, and nothing after them.
    pub(super) fn open(&self, size: u64) -> io::Result<Draft> {
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(&self.path)?;
        file.set_len(size).and_then(|()| file.seek(io::SeekFrom::End(0)))?;
        Ok(Draft::of(file))
    }

    pub(super) fn note(&mut self, bytes: &[u8]) {
        self.in_hand.0 += bytes.len() as u64;
        self.in_hand.1.update(bytes);
    }

    /// It `may_be_gone` once it can have been published.
    pub(super) fn persist(&mut self, state: &mut Snapshot, may_be_gone: bool) -> Result<()> {
        if let (length @ 1.., hasher) = std::mem::take(&mut self.in_hand) {
            self.pieces.push([length, hasher.digest()]);
        }
        state.value(&mut self.path).and_then(|()| state.value(&mut self.pieces))?;
        state.vouch_for(&self.path, &self.pieces, may_be_gone);
        Ok(())
    }
}

/// Moves whole files of a rolling sink from its stage to its folder, unless an earlier run has.
pub(super) fn publish(files: &[KeptDraft], folder: &Path) -> io::Result<()> {
    for file in files {
        match fs::rename(&file.path, folder.join(file.path.file_name().unwrap_or_default())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && folder.is_dir() => {}
            moved => moved?,
        }
    }
    let Some(stage) = files.first().and_then(|file| file.path.parent()) else { return Ok(()) };
    disk::sync_folder(folder).and_then(|()| disk::sync_folder(stage))
}
