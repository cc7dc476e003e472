//! One task's state on its way into a checkpoint, or back. A structure lists what it holds once, in
//! [`Persist::persist`], and that serves both ways.

mod part;
mod ripening;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::path::Path;
use std::rc::Rc;

use rankflow_comms::{ArchiveFile, Extent, QueueImage};

pub(crate) use self::part::{Loading, Part, PartPaths, Saving, Written, damaged};
pub(crate) use self::ripening::Ripening;
use crate::codec::{decode, encode, item};
use crate::{Budget, Record, Result, SpillBlock, SpillQueue};

/// How many bytes of small entries are one item.
const CHUNK: usize = 64 << 10;

/// What has state that a checkpoint must hold.
pub(crate) trait Persist {
    /// Saves it. Or restores it, to a value that is new.
    fn persist(&mut self, state: &mut Snapshot) -> Result<()>;

    /// Stands for restoring one that had done its work and was gone.
    fn note_gone(&mut self) {}
}

impl<T: Record> Persist for T {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(self)
    }
}

/// A sequence of items that is being written, or read.
pub enum Snapshot {
    Saving(Box<Saving>),
    Loading(Box<Loading>),
}

impl Snapshot {
    pub(crate) fn is_loading(&self) -> bool {
        matches!(self, Self::Loading(_))
    }

    /// Lets go of its file for now.
    pub(crate) fn rest(&mut self) {
        if let Self::Loading(input) = self {
            input.rest();
        }
    }

    /// After the last item has been saved.
    pub(crate) fn finish(self) -> Result<Written> {
        let Self::Saving(out) = self else { unreachable!("it has been saved to") };
        out.finish()
    }

    /// After the last item has been restored.
    pub(crate) fn check_end(self) -> Result<()> {
        let has_more = matches!(self, Self::Loading(input) if !input.is_at_end());
        if has_more { Err(damaged("it has a step that this job lacks")) } else { Ok(()) }
    }

    pub(crate) fn value<T: Record>(&mut self, value: &mut T) -> Result<()> {
        self.lent(value).map(|loaded| loaded.into_iter().for_each(|loaded| *value = loaded))
    }

    /// Saves `value`, or gives the one that was saved.
    pub(crate) fn echo<T: Record>(&mut self, value: T) -> Result<T> {
        Ok(self.lent(&value)?.unwrap_or(value))
    }

    fn lent<T: Record>(&mut self, value: &T) -> Result<Option<T>> {
        match self {
            Self::Saving(out) => out.put(&encode::<T>(item(value))?).map(|()| None),
            Self::Loading(input) => decode(&input.take()?).map(Some),
        }
    }

    pub(crate) fn bytes(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Saving(out) => out.put(bytes),
            Self::Loading(input) => input.take().map(|loaded| *bytes = loaded),
        }
    }

    /// One that is there only if it was when it was saved. `make` gives a new one.
    pub(crate) fn option<T>(
        &mut self,
        own: &mut Option<T>,
        make: impl FnOnce() -> T,
        persist: impl FnOnce(&mut T, &mut Self) -> Result<()>,
    ) -> Result<()> {
        if !self.echo(own.is_some())? {
            *own = None;
            return Ok(());
        }
        persist(own.get_or_insert_with(make), self)
    }

    /// The same for any number.
    pub(crate) fn list<T>(
        &mut self,
        own: &mut Vec<T>,
        mut make: impl FnMut() -> T,
        mut persist: impl FnMut(&mut T, &mut Self) -> Result<()>,
    ) -> Result<()> {
        (0..self.echo(own.len())?).try_for_each(|at| {
            own.extend((at == own.len()).then(&mut make));
            persist(&mut own[at], self)
        })
    }

    /// One that others have a part in, and that may be gone.
    pub(crate) fn shared<P: Persist + ?Sized>(&mut self, part: Option<Rc<RefCell<P>>>) -> Result<()> {
        match (self.echo(part.is_some())?, part) {
            (true, Some(part)) => part.borrow_mut().persist(self),
            (true, None) => Err(damaged("it has a step that this job lacks")),
            (false, part) => {
                part.inspect(|part| part.borrow_mut().note_gone());
                Ok(())
            }
        }
    }

    /// Saves many small entries, each of which `write` adds to the end of a chunk.
    pub(crate) fn put_entries<E>(
        &mut self,
        entries: impl IntoIterator<Item = E>,
        mut write: impl FnMut(E, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let mut chunk = Vec::new();
        for entry in entries {
            write(entry, &mut chunk)?;
            if chunk.len() >= CHUNK {
                self.bytes(&mut chunk).map(|()| chunk.clear())?;
            }
        }
        if !chunk.is_empty() {
            self.bytes(&mut chunk)?;
        }
        self.bytes(&mut Vec::new())
    }

    /// Gives `take` each of those chunks.
    pub(crate) fn take_chunks(&mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut chunk = Vec::new();
        while self.bytes(&mut chunk).map(|()| !chunk.is_empty())? {
            take(&chunk)?;
        }
        Ok(())
    }

    /// Of its blocks, only those are written that no earlier checkpoint has.
    pub(crate) fn queue(&mut self, queue: &mut SpillQueue) -> Result<()> {
        match self {
            Self::Saving(out) => {
                let QueueImage { front, extents, skipped, back } = queue.image(&mut out.blocks)?;
                let mut list = Vec::from(skipped.to_le_bytes());
                for extent in extents {
                    list.extend(out.refer_to(extent)?.to_le_bytes());
                }
                [front, &list, back].into_iter().try_for_each(|bytes| out.put(bytes))
            }
            Self::Loading(input) => {
                let (front, list, back) = (input.take()?, input.take()?, input.take()?);
                let mut numbers = list.as_chunks().0.iter().map(|&number| u64::from_le_bytes(number));
                let skipped = numbers.next().unwrap_or_default();
                let mut extents: Vec<_> =
                    numbers.map(|number| input.extent(number)).collect::<Result<_>>()?;
                queue.restore(QueueImage { front: &front, extents: &mut extents, skipped, back: &back })
            }
        }
    }

    /// The same for blocks of their own.
    pub(crate) fn blocks(&mut self, blocks: &mut VecDeque<SpillBlock>, budget: &Budget) -> Result<()> {
        let mut numbers = Vec::new();
        if let Self::Saving(out) = self {
            for block in blocks.iter_mut() {
                let extent = block.image(&mut out.blocks)?;
                numbers.push(out.refer_to(extent)?);
            }
        }
        self.value(&mut numbers)?;
        if let Self::Loading(input) = self {
            for number in numbers {
                blocks.push_back(SpillBlock::restored(budget, input.extent(number)?));
            }
        }
        Ok(())
    }

    /// Makes a file elsewhere a part of the checkpoint, which is checked before that is used. It starts
    /// with `pieces`, each a length and a checksum.
    pub(crate) fn vouch_for(&mut self, path: &Path, pieces: &[[u64; 2]], may_be_gone: bool) {
        let Self::Saving(out) = self else { return };
        let (file, mut start) = (ArchiveFile::at(path.to_owned()), 0);
        out.sync_too(&file, may_be_gone);
        for &[length, checksum] in pieces {
            out.list(&Extent { file: file.clone(), start, length, checksum });
            start += length;
        }
    }
}
