//! What one task has written.

use std::cell::Cell;
use std::io::{self, Write};
use std::rc::Rc;

use super::destination::Destination;
use super::disk;
use super::draft::Draft;
use super::naming::Arrangement;
use crate::files::{Compression, Section};
use crate::{Error, Result, TaskId};

/// How many of a file's first bytes its format gets to check.
pub(super) const HEAD: usize = 64;
/// How many bytes are handed to the disk at a time.
const DISK_STEP: u64 = 8 << 20;

pub(super) struct TaskOutput {
    pub(super) task: TaskId,
    pub(super) destination: Rc<Destination>,
    pub(super) draft: Draft,
    /// Whether the draft is the start of a file, and so holds the header.
    pub(super) starts_file: bool,
    /// The format's header and layout, from the first record on.
    pub(super) header: Option<(Vec<u8>, String)>,
    pub(super) compression: Option<Compression>,
    pub(super) has_records: bool,
    /// What the format gave at its end.
    pub(super) summary: Vec<u8>,
    /// The bytes in the draft.
    pub(super) size: u64,
    /// The first that it was given.
    pub(super) head: Vec<u8>,
    /// Why the draft may hold only some of its bytes. The program may have ignored that error.
    pub(super) damage: Option<String>,
    /// Where the output finds it once the writer has finished.
    pub(super) finished: Finished,
}

pub(super) type Finished = Rc<Cell<Option<Box<TaskOutput>>>>;

impl TaskOutput {
    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if let Some(damage) = &self.damage {
            return self
                .destination
                .explain(Err(Error::msg(format_args!("an earlier write failed: {damage}"))));
        }
        let written = self.write(bytes);
        self.unless_failed(written)
    }

    /// Adds the last bytes of a file, which is `is_empty` so far.
    pub(super) fn end_file(&mut self, footer: &[u8], is_empty: bool) -> Result<()> {
        self.append(footer)?;
        let mut end = Vec::new();
        let ended = self.compression.map_or(Ok(()), |it| it.end(is_empty && footer.is_empty(), &mut end));
        self.destination.clone().explain(ended.and_then(|()| self.store(&end)))
    }

    /// Ends the draft of a rolling sink, and gives it its name. What follows goes to a new one.
    pub(super) fn publish_as(&mut self, name: &str) -> Result<()> {
        let (destination, summary) = (self.destination.clone(), std::mem::take(&mut self.summary));
        let start = self.header.take().map_or(0, |header| header.0.len() as u64);
        let footer = destination.explain((destination.footer)(&[Section { start, summary }]))?;
        self.end_file(&footer, false)?;
        let (folder, size) = (destination.folder(), std::mem::take(&mut self.size));
        (self.has_records, self.head) = (false, Vec::new());
        let mut publish = || {
            let draft = std::mem::replace(&mut self.draft, Draft::in_folder(folder)?);
            // A reader must never find the name before the bytes.
            disk::sync(&draft.file)?;
            disk::close(draft.name_if_free(&folder.join(name))?)?;
            disk::check_size(&folder.join(name), size).and_then(|()| disk::sync_folder(folder))
        };
        let published = publish();
        self.unless_failed(published.map_err(Error::from))
    }

    /// After an error that has lost records, nothing more is written.
    pub(super) fn unless_failed(&mut self, result: Result<()>) -> Result<()> {
        self.destination.explain(result.inspect_err(|error| self.damage = Some(error.to_string())))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.head.len() < HEAD {
            self.head.extend(bytes.iter().take(HEAD - self.head.len()));
            if self.starts_file {
                (self.destination.check_start)(&self.head)?;
            }
        }
        let Some(compression) = self.compression.filter(|_| !bytes.is_empty()) else {
            return Ok(self.store(bytes)?);
        };
        let mut packed = Vec::new();
        compression.pack(bytes, &mut packed)?;
        Ok(self.store(&packed)?)
    }

    fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.draft.file.write_all(bytes)?;
        let handed_over = self.size / DISK_STEP * DISK_STEP;
        self.size += bytes.len() as u64;
        // The other drafts are copied and dropped, and need never reach the disk.
        if self.starts_file
            && matches!(self.destination.shape, Arrangement::File | Arrangement::Parts | Arrangement::Rolling)
        {
            disk::start_writing(&self.draft.file, handed_over..self.size / DISK_STEP * DISK_STEP);
        }
        Ok(())
    }
}
