//! The file that keeps a sweep's results. `docs/journal.md` describes its format.

mod title;
mod types;

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;

use self::title::{Found, Title, from_other_inputs};
use self::types::Types;
use super::entry::{JobEntry, JobState};
use crate::{Context, Error, ErrorKind, Record, Result};

const LONGEST_TITLE: u64 = 16 << 20;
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
    title: Title,
    types: Types,
    is_version_1: bool,
    /// The hash of the input of each job that is out.
    expected: HashMap<usize, u64>,
    last_sync: Duration,
}

impl Journal {
    /// Opens or creates the journal of the program's `function`-th job function, and locks it.
    pub(super) fn open<J: Record, R: Record>(
        path: &Path,
        version: Option<String>,
        function: usize,
        now: Duration,
    ) -> Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path);
        let file = file.with_context(|| format!("cannot open the journal {}", path.display()))?;
        // Some cluster file systems have no locks, which is no reason to refuse them.
        let is_locked = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        let is_replaced = file.metadata()?.ino() != fs::metadata(path)?.ino();
        let journal = Self {
            path: path.to_owned(),
            file: BufReader::new(file),
            position: None,
            title: Title::new::<J, R>(version, function)?,
            types: Types::of::<J, R>(),
            is_version_1: false,
            expected: HashMap::new(),
            last_sync: now,
        };
        if is_locked || is_replaced { Err(journal.refusal("is in use by another run")) } else { Ok(journal) }
    }

    /// The stored results by index. It cuts off what a kill left half-written.
    pub(super) fn recover(&mut self) -> Result<Vec<Stored>> {
        let mut line = Vec::new();
        let read = (&mut self.file).take(LONGEST_TITLE).read_until(b'\n', &mut line);
        read.with_context(|| self.cannot("read"))?;
        let found = self.title.compare(&line).map_err(|reason| self.refusal(&reason))?;
        if found == Found::Nothing {
            self.file.get_ref().set_len(0).with_context(|| self.cannot("write"))?;
            return self.append(self.title.line().as_bytes()).map(|()| Vec::new());
        }
        self.is_version_1 = found == Found::Version1;
        let (mut stored, end) = self.scan(line.len() as u64).with_context(|| self.cannot("read"))?;
        self.file.get_ref().set_len(end).with_context(|| self.cannot("write"))?;
        stored.sort_by_key(|stored| stored.index);
        Ok(stored)
    }

    /// The sound entries after the title, and where the last whole one ends.
    fn scan(&mut self, mut end: u64) -> Result<(Vec<Stored>, u64)> {
        let length = self.file.get_ref().metadata()?.len();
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
            if of_result != checksum(&result) {
                log::warn!("the result of job {index} in {} is damaged", self.path.display());
            } else if self.is_version_1 || !self.title.spans_builds || (self.types.fits_result)(&result) {
                stored.push(Stored { index: index as usize, input_hash, offset, size });
            } else {
                let problem =
                    format!("the result of its job {index} has another shape; name a new file, or delete it");
                return Err(Error::new(ErrorKind::Usage, problem));
            }
            end = offset + size;
        }
        Ok((stored, end))
    }

    /// Checks that a stored result is that of `input`.
    pub(super) fn compare(&self, stored: &mut Stored, input: &[u8]) -> Result<()> {
        let hash = (self.types.hash_input)(input)?;
        let as_stored = if self.is_version_1 { (self.types.hash_input_as_version_1)(input)? } else { hash };
        if std::mem::replace(&mut stored.input_hash, hash) == as_stored {
            return Ok(());
        }
        Err(self.foreign(&format!("its job {} had another input", stored.index)))
    }

    /// Makes a file of version 1 into one of version 2, once all its results have been compared. The
    /// old file stays until the new one is whole.
    pub(super) fn upgrade<'a>(&mut self, stored: impl Iterator<Item = &'a mut Stored>) -> Result<()> {
        if self.is_version_1 {
            let file = self.rewrite(stored).with_context(|| self.cannot("upgrade"))?;
            (self.file, self.position, self.is_version_1) = (BufReader::new(file), None, false);
        }
        Ok(())
    }

    fn rewrite<'a>(&mut self, all: impl Iterator<Item = &'a mut Stored>) -> Result<File> {
        let (path, title) = (fs::canonicalize(&self.path)?, self.title.line());
        let new = tempfile::Builder::new()
            .prefix(".rankflow-")
            .append(true)
            .tempfile_in(path.with_file_name(""))?;
        new.as_file().set_permissions(self.file.get_ref().metadata()?.permissions())?;
        drop(new.as_file().try_lock());
        let (mut out, mut entry, mut end) = (BufWriter::new(new.as_file()), Vec::new(), title.len() as u64);
        out.write_all(title.as_bytes())?;
        for stored in all {
            let result = (self.types.result_from_version_1)(&self.read(stored)?)?;
            entry.clear();
            append_entry(stored.index, stored.input_hash, &result, &mut entry);
            out.write_all(&entry)?;
            (stored.offset, stored.size) = (end + HEAD as u64, result.len() as u64);
            end += entry.len() as u64;
        }
        out.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        Ok(new.persist(path)?)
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
    pub(super) fn expect(&mut self, index: usize, input: &[u8]) -> Result<()> {
        self.expected.insert(index, (self.types.hash_input)(input)?);
        Ok(())
    }

    /// A job has failed for good.
    pub(super) fn forget(&mut self, index: usize) {
        self.expected.remove(&index);
    }

    /// Appends the results in a worker's report.
    pub(super) fn record(&mut self, mut report: &[u8], now: Duration) -> Result<()> {
        let mut entries = Vec::new();
        while let Some(JobEntry { index, state, bytes }) = JobEntry::take(&mut report)? {
            if state == JobState::Done
                && let Some(input_hash) = self.expected.remove(&index)
            {
                append_entry(index, input_hash, bytes, &mut entries);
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

    pub(super) fn foreign(&self, evidence: &str) -> Error {
        self.refusal(&from_other_inputs(evidence))
    }

    fn refusal(&self, reason: &str) -> Error {
        Error::new(ErrorKind::Usage, format_args!("the journal {} {reason}", self.path.display()))
    }

    fn cannot(&self, verb: &str) -> String {
        format!("cannot {verb} the journal {}", self.path.display())
    }
}

fn append_entry(index: usize, input_hash: u64, result: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([index as u64, input_hash, result.len() as u64].map(u64::to_le_bytes).as_flattened());
    out.put_u32_le(checksum(result));
    out.put_u32_le(checksum(&out[start..]));
    out.put_slice(result);
}

fn checksum(bytes: &[u8]) -> u32 {
    xxh3_64(bytes) as u32
}
