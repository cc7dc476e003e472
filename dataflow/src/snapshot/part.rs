//! The files of one task's part of a checkpoint. `docs/checkpoint-format.md` describes them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rankflow_comms::{Archive, ArchiveFile, Extent};

use crate::codec::{decode, encode};
use crate::{Context, Error, ErrorKind, Record, Result};

/// What is left of a file of blocks is moved out once that is under this part of it, if such files are large together.
const SPARSE: u64 = 8;
const LARGE: u64 = 16 << 20;
const LENGTH: u64 = size_of::<u64>() as u64;

pub(crate) fn damaged(how: impl Display) -> Error {
    Error::new(ErrorKind::Checkpoint, how)
}

pub(crate) struct PartPaths {
    pub(crate) folder: PathBuf,
    pub(crate) state: String,
    pub(crate) blocks: String,
}

/// What a manifest says of a part: the length and the checksum of its items, and of the table after them.
#[derive(Clone, Copy, Record)]
pub(crate) struct Part {
    items: [u64; 2],
    table: [u64; 2],
}

/// The bytes in other files that a part needs.
#[derive(Default, Record)]
struct Table {
    /// Each with whether it may be gone. One in the checkpoint's folder has only its name.
    files: Vec<(PathBuf, bool)>,
    /// The number of a file, a start, a length and a checksum.
    extents: Vec<[u64; 4]>,
}

/// A part that has been written, but not synced.
pub(crate) struct Written {
    pub(crate) part: Part,
    pub(crate) unsynced: Vec<PathBuf>,
    /// The names in the folder that it needs.
    pub(crate) needs: Vec<String>,
    /// The files that the next part should move its blocks out of.
    pub(crate) sparse: BTreeSet<PathBuf>,
    pub(crate) bytes: u64,
}

pub struct Saving {
    paths: PartPaths,
    items: Archive,
    pub(super) blocks: Archive,
    table: Table,
    /// The number of each file, and how many of its bytes are needed.
    files: BTreeMap<PathBuf, [u64; 2]>,
    sparse: BTreeSet<PathBuf>,
    unsynced: Vec<PathBuf>,
}

impl Saving {
    pub(crate) fn new(paths: PartPaths, sparse: BTreeSet<PathBuf>) -> Box<Self> {
        let [items, blocks] = [&paths.state, &paths.blocks].map(|name| Archive::new(paths.folder.join(name)));
        let (table, files, unsynced) = Default::default();
        Box::new(Self { paths, items, blocks, table, files, sparse, unsynced })
    }

    pub(super) fn put(&mut self, item: &[u8]) -> Result<()> {
        self.items.write(&(item.len() as u64).to_le_bytes()).and_then(|()| self.items.write(item))
    }

    /// Its number in the table.
    pub(super) fn refer_to(&mut self, extent: &mut Extent) -> Result<u64> {
        if self.sparse.contains(extent.file.path()) {
            self.blocks.adopt(extent)?;
        }
        Ok(self.list(extent))
    }

    pub(super) fn list(&mut self, Extent { file, start, length, checksum }: &Extent) -> u64 {
        let [number, needed] = self.entry_of(file.path());
        *needed += length;
        let row = [*number, *start, *length, *checksum];
        self.table.extents.push(row);
        self.table.extents.len() as u64 - 1
    }

    fn entry_of(&mut self, path: &Path) -> &mut [u64; 2] {
        if !self.files.contains_key(path) {
            self.files.insert(path.to_owned(), [self.table.files.len() as u64, 0]);
            self.table.files.push((path.strip_prefix(&self.paths.folder).unwrap_or(path).to_owned(), false));
        }
        self.files.get_mut(path).expect("it is there")
    }

    pub(super) fn sync_too(&mut self, file: &ArchiveFile, may_be_gone: bool) {
        let number = self.entry_of(file.path())[0];
        self.table.files[number as usize].1 = may_be_gone;
        if !may_be_gone || file.path().exists() {
            self.unsynced.push(file.path().to_owned());
        }
    }

    pub(crate) fn finish(mut self) -> Result<Written> {
        let items = self.items.end_extent();
        self.items.write(&encode::<Table>(&self.table)?)?;
        let table = self.items.end_extent();
        let (mut needs, mut sparse, mut bytes) = (vec![self.paths.state], Vec::new(), 0);
        for (file, size) in [self.items.finish()?, self.blocks.finish()?].into_iter().flatten() {
            self.unsynced.push(file.path().to_owned());
            bytes += size;
        }
        for (path, [_, needed]) in
            self.files.into_iter().filter(|(path, _)| path.parent() == Some(&self.paths.folder))
        {
            needs.extend(path.file_name().map(|name| name.to_string_lossy().into_owned()));
            let size = fs::metadata(&path).with_context(|| format!("cannot read {}", path.display()))?.len();
            sparse.extend((needed < size / SPARSE).then_some((path, size)));
        }
        let is_worthwhile = sparse.iter().map(|file| file.1).sum::<u64>() >= LARGE;
        let sparse = sparse.into_iter().filter(|_| is_worthwhile).map(|file| file.0).collect();
        let part = Part { items: [items.length, items.checksum], table: [table.length, table.checksum] };
        Ok(Written { part, unsynced: self.unsynced, needs, sparse, bytes })
    }
}

pub struct Loading {
    path: PathBuf,
    /// `None` while it rests, since a rank may have more tasks than handles.
    file: Option<BufReader<File>>,
    offset: u64,
    end: u64,
    extents: Vec<Extent>,
}

impl Loading {
    /// Reads every byte that the part needs. An error of the kind `Checkpoint` says that it is damaged.
    pub(crate) fn checked(
        paths: &PartPaths,
        part: Part,
        mut pump: impl FnMut() -> Result<()>,
    ) -> Result<Box<Self>> {
        let (path, mut buffer) = (paths.folder.join(&paths.state), Vec::new());
        let mut check = |extent: &Extent, may_be_gone| {
            let name = extent.file.path().display();
            match extent.is_whole(&mut buffer) {
                Ok(true) => pump(),
                Ok(false) => Err(damaged(format_args!("{name} has a wrong checksum"))),
                Err(error) => match error.kind() {
                    io::ErrorKind::NotFound if may_be_gone => Ok(()),
                    io::ErrorKind::NotFound => Err(damaged(format_args!("{name} is missing"))),
                    io::ErrorKind::UnexpectedEof => Err(damaged(format_args!("{name} is cut off"))),
                    _ => Err(error).with_context(|| format!("cannot read {name}")),
                },
            }
        };
        let (file, end) = (ArchiveFile::at(path.clone()), part.items[0]);
        for (start, [length, checksum]) in [(0, part.items), (end, part.table)] {
            check(&Extent { file: file.clone(), start, length, checksum }, false)?;
        }
        let mut own = Self { path, file: None, offset: end, end: end + part.table[0], extents: Vec::new() };
        let table: Table = decode(&own.read(part.table[0])?).map_err(damaged)?;
        let files =
            Vec::from_iter(table.files.iter().map(|file| ArchiveFile::at(paths.folder.join(&file.0))));
        for [number, start, length, checksum] in table.extents {
            let file: &Rc<_> = files.get(number as usize).ok_or_else(|| damaged("its table is wrong"))?;
            let extent = Extent { file: file.clone(), start, length, checksum };
            check(&extent, table.files[number as usize].1).map(|()| own.extents.push(extent))?;
        }
        Ok(Box::new(Self { file: None, offset: 0, end, ..own }))
    }

    pub(super) fn take(&mut self) -> Result<Vec<u8>> {
        let length = self.read(LENGTH)?.first_chunk().map_or(0, |&length| u64::from_le_bytes(length));
        self.read(length)
    }

    fn read(&mut self, length: u64) -> Result<Vec<u8>> {
        if length > self.end - self.offset {
            return Err(damaged(format_args!("{} ends too soon", self.path.display())));
        }
        let mut bytes = vec![0; length as usize];
        let mut read = || {
            let file = match &mut self.file {
                Some(file) => file,
                none => {
                    let file = none.insert(BufReader::new(File::open(&self.path)?));
                    file.seek(SeekFrom::Start(self.offset)).map(|_| file)?
                }
            };
            file.read_exact(&mut bytes)
        };
        read().with_context(|| format!("cannot read {}", self.path.display()))?;
        self.offset += length;
        Ok(bytes)
    }

    pub(super) fn extent(&self, number: u64) -> Result<Extent> {
        self.extents
            .get(number as usize)
            .cloned()
            .ok_or_else(|| damaged("it names bytes that its table lacks"))
    }

    pub(crate) fn rest(&mut self) {
        self.file = None;
    }

    pub(crate) fn is_at_end(&self) -> bool {
        self.offset == self.end
    }
}
