//! The folder of a program's checkpoints: its names, its locks, and the work on it that goes on beside the job.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, path};

use crate::files::{HIDDEN, names_in};
use crate::snapshot::PartPaths;
use crate::{Context, Error, ErrorKind, Network, Result, disk};

/// The first rank has this one to itself, and all ranks share the other. So a run is not let in
/// while any rank of an earlier one lives.
const LOCKS: [&str; 2] = ["run.lock", "ranks.lock"];
/// How long those may take to die.
const PATIENCE: Duration = Duration::from_secs(2);
const MANIFEST: &str = "manifest";
const DRAFT: &str = "draft";
const KINDS: [&str; 4] = [MANIFEST, DRAFT, "state", "blocks"];

pub(super) struct Folder {
    /// As the program gave it.
    name: PathBuf,
    pub(super) path: PathBuf,
    _locks: Vec<File>,
    work: RefCell<Option<JoinHandle<Result<()>>>>,
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.display().fmt(f)
    }
}

impl Folder {
    /// Makes it if need be. Every rank calls it.
    #[track_caller]
    pub(super) fn lock(net: &Network, name: &Path) -> Result<Self> {
        let cannot_use = || format!("cannot keep checkpoints in {}", name.display());
        let (path, mut locks) = (path::absolute(name).with_context(cannot_use)?, Vec::new());
        if net.is_root() {
            fs::create_dir_all(&path)
                .and_then(|()| disk::sync_folder(path.parent().unwrap_or(&path)))
                .with_context(cannot_use)?;
            locks.push(take_lock(net, &path.join(LOCKS[0])).with_context(cannot_use)?);
            drop(take_lock(net, &path.join(LOCKS[1])).with_context(cannot_use)?);
        }
        net.barrier()?;
        let shared = File::open(path.join(LOCKS[1])).map_err(|error| {
            let rank = net.rank();
            Error::msg(format_args!("rank {rank} does not see it ({error}); name one that all ranks share"))
        });
        locks.push(shared.with_context(cannot_use).inspect(|file| drop(file.try_lock_shared()))?);
        Ok(Self { name: name.to_owned(), path, _locks: locks, work: RefCell::default() })
    }

    pub(super) fn part(&self, number: u64, position: usize) -> PartPaths {
        let name = |kind| format!("{number:08}-{position:05}.{kind}");
        PartPaths { folder: self.path.clone(), state: name("state"), blocks: name("blocks") }
    }

    pub(super) fn manifest(&self, number: u64) -> PathBuf {
        self.path.join(manifest_name(number))
    }

    /// The numbers of its manifests, in order.
    pub(super) fn numbers(&self) -> Result<BTreeSet<u64>> {
        let all = own_files(&self.path).with_context(|| format!("cannot read {self}"))?;
        Ok(all.into_iter().filter(|file| file.is_manifest).map(|file| file.number).collect())
    }

    /// Removes what later checkpoints than that have left.
    pub(super) fn remove_after(&self, number: u64) -> io::Result<()> {
        remove(&self.path, |file| file.number > number)
    }

    /// Starts to sync files, and the names that they have.
    pub(super) fn start_syncing(&self, net: &Network, files: Vec<PathBuf>) -> Result<()> {
        let own = self.path.clone();
        self.start(net, move || {
            for file in &files {
                let seal = if file.parent() == Some(&own) { disk::seal_and_evict } else { disk::seal };
                let synced = File::options().append(true).open(file).and_then(seal);
                synced.with_context(|| format!("cannot write {}", file.display()))?;
            }
            let folders = BTreeSet::from_iter(files.iter().filter_map(|file| file.parent()));
            Ok(folders.into_iter().try_for_each(disk::sync_folder)?)
        })
    }

    /// Starts to put a manifest in place, and then to remove all but it, the one before, and what they `need`.
    pub(super) fn start_naming(
        &self,
        net: &Network,
        number: u64,
        bytes: Vec<u8>,
        need: BTreeSet<String>,
    ) -> Result<()> {
        let (folder, manifest) = (self.path.clone(), self.manifest(number));
        self.start(net, move || {
            let draft = manifest.with_extension(DRAFT);
            let mut file = File::create(&draft)?;
            file.write_all(&bytes).and_then(|()| disk::seal(file))?;
            fs::rename(draft, manifest).and_then(|()| disk::sync_folder(&folder))?;
            Ok(remove(&folder, |file| {
                if file.is_manifest { file.number + 1 < number } else { !need.contains(&file.name) }
            })?)
        })
    }

    fn start(&self, net: &Network, work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        // The timing of a thread would not replay.
        if net.is_simulated() {
            return work();
        }
        self.work.replace(Some(thread::Builder::new().name("rankflow checkpoint".to_owned()).spawn(work)?));
        Ok(())
    }

    pub(super) fn is_busy(&self) -> bool {
        self.work.borrow().as_ref().is_some_and(|work| !work.is_finished())
    }

    /// Waits for the work that has been started.
    pub(super) fn join(&self) -> Result<()> {
        self.work
            .take()
            .map_or(Ok(()), |work| work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    /// Removes all that is rankflow's.
    pub(super) fn empty(&self) -> io::Result<()> {
        drop(self.join());
        remove(&self.path, |_| true)?;
        for name in names_in(&self.path)? {
            if name.to_string_lossy().starts_with(&format!("{HIDDEN}kept-")) {
                fs::remove_dir_all(self.path.join(name))?;
            }
        }
        LOCKS.iter().rev().try_for_each(|lock| fs::remove_file(self.path.join(lock)))
    }
}

/// No other run may come in while a thread still works here.
impl Drop for Folder {
    fn drop(&mut self) {
        drop(self.join());
    }
}

fn manifest_name(number: u64) -> String {
    format!("{number:08}.{MANIFEST}")
}

fn take_lock(net: &Network, path: &Path) -> Result<File> {
    let deadline = net.now() + PATIENCE;
    loop {
        let file = File::options().append(true).create(true).open(path)?;
        // Some cluster file systems have no locks, which is no reason to refuse them.
        let is_taken = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        if !is_taken && fs::metadata(path).map(|named| named.ino()).ok() == Some(file.metadata()?.ino()) {
            return Ok(file);
        } else if net.now() >= deadline {
            return Err(Error::new(
                ErrorKind::Checkpoint,
                "it is in use by another run, or by another pipeline of this one",
            ));
        }
        net.sleep(PATIENCE / 100)?;
    }
}

struct OwnFile {
    number: u64,
    name: String,
    is_manifest: bool,
}

fn own_files(folder: &Path) -> io::Result<Vec<OwnFile>> {
    let own = |name: String| {
        let (stem, kind) = name.split_once('.').filter(|(_, kind)| KINDS.contains(kind))?;
        let digits = stem.split('-').next().filter(|digits| digits.len() >= 8)?;
        let number = digits.parse::<u64>().ok().filter(|&number| number < u64::MAX / 2)?;
        let is_manifest = name == manifest_name(number);
        (is_manifest || kind != MANIFEST).then_some(OwnFile { number, name, is_manifest })
    };
    Ok(names_in(folder)?.into_iter().filter_map(|name| own(name.into_string().ok()?)).collect())
}

/// Manifests go first and for good, the oldest first, so that none is ever left without its parts.
fn remove(folder: &Path, is_unwanted: impl FnMut(&OwnFile) -> bool) -> io::Result<()> {
    let (mut manifests, parts): (Vec<_>, Vec<_>) =
        own_files(folder)?.into_iter().filter(is_unwanted).partition(|file| file.is_manifest);
    manifests.sort_by_key(|file| file.number);
    manifests.iter().try_for_each(|file| fs::remove_file(folder.join(&file.name)))?;
    if !manifests.is_empty() {
        disk::sync_folder(folder)?;
    }
    parts.iter().try_for_each(|file| fs::remove_file(folder.join(&file.name)))
}
