//! A folder on a disk that loses power at the crash. Bytes and names that were not synced may be
//! there afterwards, or not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// The files of one folder. Their handles keep those that are removed, and their inodes, in being.
type Listing = BTreeMap<PathBuf, (u64, File)>;

/// The folders, and the bytes of each file.
type Image = (BTreeSet<PathBuf>, BTreeMap<PathBuf, Vec<u8>>);

pub(super) struct Disk {
    root: PathBuf,
    /// By the inode of each folder, what it had when it was last synced. Folders themselves always last.
    names: BTreeMap<u64, (File, Listing)>,
    /// By the inode of each file, how many of its bytes have been synced.
    sizes: BTreeMap<u64, (File, u64)>,
    /// What the crash has left. Ranks go on for a moment after it, and tidy up as no killed one would.
    left: Option<io::Result<Image>>,
}

impl Disk {
    /// All that `root` has so far is safe.
    pub(super) fn of(root: &Path) -> io::Result<Self> {
        let (names, sizes) = Default::default();
        let mut disk = Self { root: root.to_owned(), names, sizes, left: None };
        for folder in folders_in(root)? {
            disk.sync_folder(&folder)?;
            files_in(&folder)?.values().try_for_each(|(_, file)| disk.sync(file))?;
        }
        Ok(disk)
    }

    pub(super) fn sync(&mut self, file: &File) -> io::Result<()> {
        let found = file.metadata()?;
        self.sizes.insert(found.ino(), (file.try_clone()?, found.len()));
        Ok(())
    }

    pub(super) fn sync_folder(&mut self, folder: &Path) -> io::Result<()> {
        let handle = File::open(folder)?;
        self.names.insert(handle.metadata()?.ino(), (handle, files_in(folder)?));
        // So that a long run does not run out of handles.
        self.sizes.retain(|inode, (file, _)| {
            file.metadata().is_ok_and(|found| found.nlink() > 0)
                || self.names.values().any(|(_, listing)| listing.values().any(|own| own.0 == *inode))
        });
        Ok(())
    }

    /// `choose` picks one of so many outcomes.
    pub(super) fn crash(&mut self, choose: impl FnMut(usize) -> usize) {
        if self.left.is_none() {
            self.left = Some(self.image(choose));
        }
    }

    fn image(&self, mut choose: impl FnMut(usize) -> usize) -> io::Result<Image> {
        let (folders, mut files) = (folders_in(&self.root)?, BTreeMap::new());
        // A file has all of its new names or all of its old ones, since a rename is one step.
        let mut is_undone = BTreeMap::new();
        for folder in &folders {
            let (now, none) = (files_in(folder)?, Listing::new());
            let synced = self.names.get(&fs::metadata(folder)?.ino()).map_or(&none, |(_, listing)| listing);
            for (listing, is_old) in [(synced, true), (&now, false)] {
                for (name, (inode, file)) in listing {
                    if *is_undone.entry(*inode).or_insert_with(|| choose(2) == 0) == is_old {
                        files.insert(folder.join(name), self.content(*inode, file, &mut choose)?);
                    }
                }
            }
        }
        Ok((folders, files))
    }

    fn content(
        &self,
        inode: u64,
        file: &File,
        mut choose: impl FnMut(usize) -> usize,
    ) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; file.metadata()?.len() as usize];
        file.read_exact_at(&mut bytes, 0)?;
        let safe = bytes.len().min(self.sizes.get(&inode).map_or(0, |own| own.1 as usize));
        let end = safe + choose(bytes.len() - safe + 1);
        match choose(3) {
            0 => bytes.truncate(end),
            1 => bytes[end..].fill(0),
            _ => {}
        }
        Ok(bytes)
    }

    /// Makes the folder what the crash has left, if there was one.
    pub(super) fn reboot(self) -> io::Result<()> {
        let Some((folders, mut files)) = self.left.transpose()? else { return Ok(()) };
        for folder in folders_in(&self.root)?.iter().rev() {
            for path in files_in(folder)?.keys().map(|name| folder.join(name)) {
                // One that is as it should be keeps its time, as an input must.
                if files.get(&path) == Some(&fs::read(&path)?) {
                    files.remove(&path);
                } else {
                    fs::remove_file(path)?;
                }
            }
            if !folders.contains(folder) {
                fs::remove_dir(folder)?;
            }
        }
        folders.iter().try_for_each(fs::create_dir_all)?;
        files.iter().try_for_each(|(path, bytes)| fs::write(path, bytes))
    }
}

/// `root`, and all folders under it.
fn folders_in(root: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut folders = BTreeSet::from([root.to_owned()]);
    for entry in fs::read_dir(root)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            folders.extend(folders_in(&entry.path())?);
        }
    }
    Ok(folders)
}

fn files_in(folder: &Path) -> io::Result<Listing> {
    let mut files = Listing::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            files.insert(entry.file_name().into(), (entry.metadata()?.ino(), File::open(entry.path())?));
        }
    }
    Ok(files)
}
