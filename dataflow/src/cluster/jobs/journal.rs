//! The file that keeps a sweep's results. `docs/journal.md` describes its format.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;

use super::entry::{Entry, Fate};
use crate::{Context, Error, ErrorKind, Result};

const MAGIC: &str = "rankflow journal ";
const VERSION: &str = "1";
const LONGEST_TITLE: u64 = 64 << 10;
/// The size of an entry's head, and of the part that the head's checksum covers.
const HEAD: usize = 32;
const CHECKED: usize = 28;
/// A kill loses nothing that was written. This bounds what a power cut loses.
const SYNC_INTERVAL: Duration = Duration::from_secs(5);

/// Where the result of a job lies in the file.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub(super) index: usize,
    input_hash: u64,
    offset: u64,
    size: u64,
}

pub(super) struct Journal {
    path: PathBuf,
    file: BufReader<File>,
    /// The reader's place, unless a write has moved it.
    position: Option<u64>,
    title: String,
    /// The hash of the input of each job that is out.
    expected: HashMap<usize, u64>,
    last_sync: Duration,
}

impl Journal {
    /// Opens or creates the journal of a job function with these `types`, and locks it.
    pub(super) fn open(path: &Path, types: &str, now: Duration) -> Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path);
        let file = file.with_context(|| format!("cannot open the journal {}", path.display()))?;
        // Some cluster file systems have no locks, which is no reason to refuse them.
        let is_taken = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        let journal = Self {
            path: path.to_owned(),
            file: BufReader::new(file),
            position: None,
            title: format!("{MAGIC}{VERSION} {types}\n"),
            expected: HashMap::new(),
            last_sync: now,
        };
        if is_taken { Err(journal.refusal("is in use by another run")) } else { Ok(journal) }
    }

    /// The stored results by index. It cuts off what a kill left half-written.
    pub(super) fn recover(&mut self) -> Result<Vec<Stored>> {
        let mut title = Vec::new();
        let read = (&mut self.file).take(LONGEST_TITLE).read_until(b'\n', &mut title);
        read.with_context(|| self.cannot("read"))?;
        if !self.title.as_bytes().starts_with(&title) {
            return Err(self.wrong_title(&String::from_utf8_lossy(&title)));
        }
        self.append(&self.title.as_bytes()[title.len()..])?;
        let (mut stored, end) = self.scan().with_context(|| self.cannot("read"))?;
        self.file.get_ref().set_len(end).with_context(|| self.cannot("write"))?;
        stored.sort_by_key(|stored| stored.index);
        Ok(stored)
    }

    /// The sound entries, and where the last whole one ends.
    fn scan(&mut self) -> Result<(Vec<Stored>, u64)> {
        let (length, mut end) = (self.file.get_ref().metadata()?.len(), self.title.len() as u64);
        let (mut stored, mut head, mut result) = (Vec::new(), [0; HEAD], Vec::new());
        while length.saturating_sub(end) >= HEAD as u64 {
            self.file.read_exact(&mut head)?;
            let mut fields = &head[..];
            let [index, input_hash, size] = [(); 3].map(|()| fields.get_u64_le());
            let [of_result, of_head] = [(); 2].map(|()| fields.get_u32_le());
            if of_head != checksum(&head[..CHECKED]) {
                // A power cut can leave zeros where the last writes should be.
                if (&mut self.file).bytes().all(|byte| matches!(byte, Ok(0))) {
                    break;
                }
                return Err(Error::new(
                    ErrorKind::Codec,
                    format_args!(
                        "it is damaged; cut it to {end} bytes to keep the results before the damage"
                    ),
                ));
            }
            let offset = end + HEAD as u64;
            if size > length - offset {
                break;
            }
            result.resize(size as usize, 0);
            self.file.read_exact(&mut result)?;
            if of_result == checksum(&result) {
                stored.push(Stored { index: index as usize, input_hash, offset, size });
            } else {
                log::warn!("the result of job {index} in {} is damaged", self.path.display());
            }
            end = offset + size;
        }
        Ok((stored, end))
    }

    pub(super) fn compare(&self, stored: &Stored, input: &[u8]) -> Result<()> {
        if stored.input_hash == xxh3_64(input) {
            return Ok(());
        }
        Err(self.foreign(&format!("its job {} had another input", stored.index)))
    }

    pub(super) fn read(&mut self, stored: &Stored) -> Result<Vec<u8>> {
        let mut result = vec![0; stored.size as usize];
        let moved = match self.position {
            None => self.file.seek(SeekFrom::Start(stored.offset)).map(drop),
            Some(position) => self.file.seek_relative(stored.offset as i64 - position as i64),
        };
        moved.and_then(|()| self.file.read_exact(&mut result)).with_context(|| self.cannot("read"))?;
        self.position = Some(stored.offset + stored.size);
        Ok(result)
    }

    /// A job is about to go out.
    pub(super) fn expect(&mut self, index: usize, input: &[u8]) {
        self.expected.insert(index, xxh3_64(input));
    }

    /// A job has failed for good.
    pub(super) fn forget(&mut self, index: usize) {
        self.expected.remove(&index);
    }

    /// Appends the results in a worker's report.
    pub(super) fn record(&mut self, mut report: &[u8], now: Duration) -> Result<()> {
        let mut entries = Vec::new();
        while let Some(Entry { index, fate, bytes }) = Entry::take(&mut report)? {
            if fate == Fate::Done
                && let Some(input_hash) = self.expected.remove(&index)
            {
                let start = entries.len();
                entries.extend(
                    [index as u64, input_hash, bytes.len() as u64].map(u64::to_le_bytes).as_flattened(),
                );
                entries.put_u32_le(checksum(bytes));
                entries.put_u32_le(checksum(&entries[start..]));
                entries.put_slice(bytes);
            }
        }
        self.append(&entries)?;
        self.position = None;
        if now >= self.last_sync + SYNC_INTERVAL {
            self.last_sync = now;
            self.sync()?;
        }
        Ok(())
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.file.get_ref().sync_data().with_context(|| self.cannot("write"))
    }

    fn append(&self, bytes: &[u8]) -> Result<()> {
        self.file.get_ref().write_all(bytes).with_context(|| self.cannot("write"))
    }

    fn wrong_title(&self, title: &str) -> Error {
        match title.strip_prefix(MAGIC).and_then(|rest| rest.trim_end().split_once(' ')) {
            Some((VERSION, types)) => self.foreign(&format!("its jobs were {types}")),
            Some((version, _)) => {
                self.refusal(&format!("has version {version}, which needs a newer rankflow"))
            }
            None => self.refusal("is some other kind of file; name a new one"),
        }
    }

    pub(super) fn foreign(&self, evidence: &str) -> Error {
        self.refusal(&format!("is from other inputs: {evidence}; name a new file, or delete it"))
    }

    fn refusal(&self, reason: &str) -> Error {
        Error::new(ErrorKind::Usage, format_args!("the journal {} {reason}", self.path.display()))
    }

    fn cannot(&self, verb: &str) -> String {
        format!("cannot {verb} the journal {}", self.path.display())
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    xxh3_64(bytes) as u32
}
