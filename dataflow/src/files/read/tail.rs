//! The end of a file that grows, and telling whether it is still the file that has been read so far.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

/// A file is known by this many of its first bytes, and by as many before the place that has been read to.
pub(super) const MARK: usize = 512;
/// A folder's many files are all read a little before any is read far.
const FIRST_READ: usize = 4 << 10;

/// A device and an inode, which a file keeps when it is renamed.
pub(super) type FileId = (u64, u64);

pub(super) fn id_of(file: &Metadata) -> FileId {
    (file.dev(), file.ino())
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Growing,
    /// It has been truncated or written over. A copy may have the rest.
    Cut,
    /// What it has now is all.
    Closing,
    Lost,
}

pub(super) struct Tail {
    pub(super) path: PathBuf,
    pub(super) id: FileId,
    /// `None` while there are too many.
    pub(super) file: Option<File>,
    pub(super) offset: u64,
    pub(super) head: Vec<u8>,
    last: Vec<u8>,
    next_read: usize,
    pub(super) phase: Phase,
}

impl Tail {
    pub(super) fn new(path: PathBuf, id: FileId) -> Self {
        let (head, last) = Default::default();
        Self { path, id, file: None, offset: 0, head, last, next_read: FIRST_READ, phase: Phase::Growing }
    }

    /// `None` if it has left its path, where the next listing will find it.
    pub(super) fn open(&mut self) -> io::Result<Option<&File>> {
        if self.file.is_none() {
            self.file = open_as(&self.path, self.id)?;
        }
        Ok(self.file.as_ref())
    }

    /// Adds up to `most` bytes to `buffer`, and says whether there will be no more.
    pub(super) fn read(&mut self, most: usize, buffer: &mut Vec<u8>) -> io::Result<bool> {
        let (known, start, size) =
            (self.last.len(), self.offset - self.last.len() as u64, most.min(self.next_read));
        let is_closing = match self.phase {
            Phase::Cut | Phase::Lost => return Ok(self.phase == Phase::Lost),
            phase => phase == Phase::Closing,
        };
        let Some(file) = self.open()? else { return Ok(is_closing) };
        // In one read, so that no truncation can come between the check and the new bytes.
        let bytes = bytes_at(file, start, known + size)?;
        let Some(new) = bytes.strip_prefix(&self.last[..]) else {
            self.phase = if is_closing { Phase::Lost } else { Phase::Cut };
            return Ok(is_closing);
        };
        buffer.extend_from_slice(new);
        self.head.extend(new.iter().take(MARK - self.head.len()));
        self.offset += new.len() as u64;
        self.next_read = (2 * new.len()).max(FIRST_READ);
        bytes[bytes.len().saturating_sub(MARK)..].clone_into(&mut self.last);
        Ok(is_closing && new.is_empty())
    }

    /// Whether `file` has all that has been read.
    pub(super) fn is_in(&self, file: &File) -> io::Result<bool> {
        Ok(bytes_at(file, 0, self.head.len())? == self.head
            && bytes_at(file, self.offset - self.last.len() as u64, self.last.len())? == self.last)
    }

    /// Notes if it has been cut.
    pub(super) fn check(&mut self) -> io::Result<()> {
        self.open()?;
        if let Some(file) = self.file.as_ref().filter(|_| self.phase == Phase::Growing)
            && !self.is_in(file)?
        {
            self.phase = Phase::Cut;
        }
        Ok(())
    }
}

/// The file at `path`, if that is the one with `id`.
pub(super) fn open_as(path: &std::path::Path, id: FileId) -> io::Result<Option<File>> {
    match File::open(path) {
        Ok(file) => Ok((id_of(&file.metadata()?) == id).then_some(file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Fewer if the file ends.
pub(super) fn bytes_at(file: &File, offset: u64, size: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size];
    let read = file.read_at(&mut bytes, offset)?;
    bytes.truncate(read);
    Ok(bytes)
}
