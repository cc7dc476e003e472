//! The end of a log that grows. It is known by its bytes, and may move from one file to another.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::Record;

/// A log is known by this many of its first bytes, and by as many before the place that has been read to.
pub(super) const MARK: usize = 2 << 10;
/// A folder's many files are all read a little before any is read far.
const FIRST_READ: usize = 4 << 10;

/// A device and an inode, which a file keeps when it is renamed.
pub(super) type FileId = (u64, u64);

pub(super) fn id_of(file: &Metadata) -> FileId {
    (file.dev(), file.ino())
}

/// The file at `path`, if that is the one with `id`.
pub(super) fn open_as(path: &Path, id: FileId) -> io::Result<Option<File>> {
    match File::open(path) {
        Ok(file) => Ok((id_of(&file.metadata()?) == id).then_some(file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) type Decoder = Rc<dyn Fn(File) -> io::Result<Box<dyn Read + Send>>>;

/// A file that has a log's bytes.
pub(super) struct Carrier {
    pub(super) path: PathBuf,
    pub(super) id: FileId,
    /// `None` while there are too many.
    pub(super) file: Option<File>,
    /// For one that is not read as it is stored, and whether it has an end mark.
    pub(super) decoder: Option<(Decoder, bool)>,
    stream: Option<(u64, Box<dyn Read + Send>)>,
    /// How the last read of its stream ended, if it did. An error may mean that it is still being written.
    pub(super) end: Option<io::Result<()>>,
}

impl Carrier {
    pub(super) fn new(path: PathBuf, id: FileId, file: File, decoder: Option<(Decoder, bool)>) -> Self {
        Self { path, id, file: Some(file), decoder, stream: None, end: None }
    }

    pub(super) fn close(&mut self) {
        (self.file, self.stream) = (None, None);
    }

    /// Fewer if it ends. `None` if it has left its path, where the next listing will find it.
    pub(super) fn bytes_at(&mut self, offset: u64, size: usize) -> io::Result<Option<Vec<u8>>> {
        if self.file.is_none() {
            self.file = open_as(&self.path, self.id)?;
        }
        let Some(file) = &mut self.file else { return Ok(None) };
        let Some((decode, _)) = &self.decoder else {
            let mut bytes = vec![0; size];
            let read = file.read_at(&mut bytes, offset)?;
            bytes.truncate(read);
            return Ok(Some(bytes));
        };
        let mut bytes = Vec::new();
        let mut read = || {
            let (at, mut stream) = match self.stream.take().filter(|stream| stream.0 <= offset) {
                Some(stream) => stream,
                None => (0, decode(file.rewind().and_then(|()| file.try_clone())?)?),
            };
            io::copy(&mut stream.by_ref().take(offset - at), &mut io::sink())?;
            if stream.by_ref().take(size as u64).read_to_end(&mut bytes)? == size {
                self.stream = Some((offset + size as u64, stream));
            }
            Ok(())
        };
        let outcome = read();
        self.end = self.stream.is_none().then_some(outcome);
        Ok(Some(bytes))
    }

    /// Whether the last read has come to its end mark.
    pub(super) fn is_complete(&self) -> bool {
        matches!((&self.decoder, &self.end), (Some((_, true)), Some(Ok(()))))
    }
}

/// What has been read of a log.
#[derive(Clone, Default, Record)]
pub(super) struct Marks {
    pub(super) offset: u64,
    pub(super) head: Vec<u8>,
    pub(super) last: Vec<u8>,
}

/// How much of that a file has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overlap {
    None,
    Start,
    All,
}

impl Marks {
    pub(super) fn overlap(&self, carrier: &mut Carrier) -> io::Result<Overlap> {
        for (offset, known) in [(0, &self.head), (self.offset - self.last.len() as u64, &self.last)] {
            let found = carrier.bytes_at(offset, known.len())?.unwrap_or_default();
            if found != *known {
                return Ok(if known.starts_with(&found) { Overlap::Start } else { Overlap::None });
            }
        }
        Ok(Overlap::All)
    }

    fn add(&mut self, new: &[u8]) {
        self.offset += new.len() as u64;
        self.head.extend(new.iter().take(MARK - self.head.len()));
        self.last.extend(&new[new.len().saturating_sub(MARK)..]);
        self.last.drain(..self.last.len().saturating_sub(MARK));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Growing,
    /// Its file has been truncated or written over. A copy may have the rest.
    Cut,
    /// What its file has now is all.
    Closing,
    /// The rest is nowhere.
    Lost,
}

pub(super) struct Tail {
    pub(super) carrier: Carrier,
    pub(super) marks: Marks,
    pub(super) phase: Phase,
    next_read: usize,
}

impl Tail {
    pub(super) fn new(carrier: Carrier) -> Self {
        Self { carrier, marks: Marks::default(), phase: Phase::Growing, next_read: FIRST_READ }
    }

    /// Adds up to `most` bytes to `buffer`, and says whether there will be no more.
    pub(super) fn read(&mut self, most: usize, buffer: &mut Vec<u8>) -> io::Result<bool> {
        let is_closing = match self.phase {
            Phase::Cut | Phase::Lost => return Ok(self.phase == Phase::Lost),
            phase => phase == Phase::Closing,
        };
        // In one read, so that no truncation can come between the check and the new bytes.
        let known = if self.carrier.decoder.is_some() { &[] } else { &self.marks.last[..] };
        let bytes = self
            .carrier
            .bytes_at(self.marks.offset - known.len() as u64, known.len() + most.min(self.next_read))?;
        let Some(new) = bytes.as_ref().and_then(|bytes| bytes.strip_prefix(known)) else {
            if is_closing || bytes.is_some() {
                self.phase = if is_closing { Phase::Lost } else { Phase::Cut };
            }
            return Ok(is_closing);
        };
        buffer.extend_from_slice(new);
        self.marks.add(new);
        self.next_read = (2 * new.len()).max(FIRST_READ);
        match self.carrier.end.take_if(|_| is_closing && new.is_empty()) {
            Some(end) => end.map(|()| true),
            None => Ok(self.carrier.is_complete() || is_closing && new.is_empty()),
        }
    }

    /// Notes if it has been cut.
    pub(super) fn check(&mut self) -> io::Result<()> {
        let can_tell =
            self.phase == Phase::Growing && self.carrier.decoder.is_none() && self.carrier.file.is_some();
        if can_tell && self.marks.overlap(&mut self.carrier)? != Overlap::All {
            self.phase = Phase::Cut;
        }
        Ok(())
    }
}
