//! What one task has written.

use std::cell::Cell;
use std::io::{self, Write};
use std::rc::Rc;

use super::destination::Destination;
use super::draft::Draft;
use super::kept::{self, KeptDraft};
use super::naming::Arrangement;
use crate::disk;
use crate::files::{Compression, Section};
use crate::snapshot::{Persist, Ripening, Snapshot};
use crate::{Error, Result, TaskId};

/// How many of a file's first bytes its format gets to check.
pub(super) const HEAD: usize = 64;
/// How many bytes are handed to the disk at a time.
const DISK_STEP: u64 = 8 << 20;

pub(super) struct TaskOutput {
    pub(super) task: TaskId,
    pub(super) destination: Rc<Destination>,
    pub(super) draft: Draft,
    /// In a job with checkpoints: the draft's name, and the whole files of a rolling sink that wait.
    pub(super) kept: Option<Box<KeptDraft>>,
    pub(super) rolled: Ripening<KeptDraft>,
    /// That of its task, and for a rolling sink the number of the file in hand.
    pub(super) position: usize,
    pub(super) number: u64,
    /// Whether the draft is the start of a file, and so holds the header.
    pub(super) starts_file: bool,
    /// The format's header and layout, from the first record on.
    pub(super) header: Option<(Vec<u8>, String)>,
    pub(super) compression: Option<Compression>,
    pub(super) has_records: bool,
    /// One for each format that has written to it, since a checkpoint needs a new one. The first starts at 0.
    pub(super) sections: Vec<Section>,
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

    /// Whether its bytes are dealt to other files, which get the joints and the footers.
    pub(super) fn is_log(&self) -> bool {
        self.destination.shape == Arrangement::Partitions
    }

    /// Adds the last bytes of a file, which is `is_empty` so far.
    pub(super) fn end_file(&mut self, footer: &[u8], is_empty: bool) -> Result<()> {
        self.append(footer)?;
        let mut end = Vec::new();
        let ended = self.compression.map_or(Ok(()), |it| it.end(is_empty && footer.is_empty(), &mut end));
        self.destination.clone().explain(ended.and_then(|()| self.store(&end)))
    }

    /// Its sections in a file in which it is at `start`, and has a header of that size.
    pub(super) fn take_sections(&mut self, start: u64, header: u64) -> Vec<Section> {
        let mut sections = std::mem::take(&mut self.sections);
        sections.iter_mut().for_each(|section| section.start = start + section.start.max(header));
        sections
    }

    /// Ends the draft of a rolling sink, and publishes it or has it wait. What follows goes to a new one.
    pub(super) fn roll(&mut self) -> Result<()> {
        let (destination, header) = (self.destination.clone(), self.header.take().unwrap_or_default());
        let footer =
            destination.explain((destination.footer)(&self.take_sections(0, header.0.len() as u64)))?;
        self.end_file(&footer, false)?;
        let [name, next] = &[0, 1].map(|later| destination.naming.rolled(self.number + later, self.position));
        let (folder, size) = (destination.folder(), std::mem::take(&mut self.size));
        (self.has_records, self.head, self.number) = (false, Vec::new(), self.number + 1);
        let mut publish = || {
            if let Some(kept) = &mut self.kept {
                let whole = std::mem::replace(kept, KeptDraft::at(kept.path.with_file_name(next)));
                disk::close(std::mem::replace(&mut self.draft, kept.open(0)?).file)?;
                return disk::check_size(&whole.path, size).map(|()| self.rolled.push(*whole));
            }
            let draft = std::mem::replace(&mut self.draft, Draft::in_folder(folder)?);
            // A reader must never find the name before the bytes.
            disk::sync(&draft.file)?;
            disk::close(draft.name_if_free(&folder.join(name))?)?;
            disk::check_size(&folder.join(name), size).and_then(|()| disk::sync_folder(folder))
        };
        let published = publish();
        self.unless_failed(published.map_err(Error::from))
    }

    /// Publishes the files that have waited long enough, now that another checkpoint is whole.
    pub(super) fn publish_ripe(&mut self) -> Result<()> {
        self.destination.explain(kept::publish(&self.rolled.harvest(), self.destination.folder()))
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
        self.kept.iter_mut().for_each(|kept| kept.note(bytes));
        let handed_over = self.size / DISK_STEP * DISK_STEP;
        self.size += bytes.len() as u64;
        // The other drafts are copied and dropped, and need never reach the disk.
        if self.kept.is_some()
            || self.starts_file
                && matches!(
                    self.destination.shape,
                    Arrangement::File | Arrangement::Parts | Arrangement::Rolling
                )
        {
            disk::start_writing(&self.draft.file, handed_over..self.size / DISK_STEP * DISK_STEP);
        }
        Ok(())
    }
}

impl Persist for TaskOutput {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        (self.number, self.has_records, self.size) =
            state.echo((self.number, self.has_records, self.size))?;
        state.value(&mut self.header)?;
        state.value(&mut self.sections).and_then(|()| state.bytes(&mut self.head))?;
        let kept = self.kept.as_mut().expect("its job has checkpoints");
        kept.persist(state, false)?;
        if state.is_loading() {
            self.draft = self.destination.explain(kept.open(self.size))?;
        }
        self.rolled.persist(state, |file, state| {
            let mut file = file.unwrap_or_default();
            file.persist(state, true).map(|()| file)
        })
    }
}
