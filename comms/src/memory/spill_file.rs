//! The file that a rank's queues spill to.
//!
//! Each queue is a linked list of blocks in it, so a queue costs no file handle and no memory per
//! block. The file has no name, so it vanishes with the process however that ends.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytemuck::{Pod, Zeroable};

use super::free_space::FreeSpace;
use crate::error::error;
use crate::{Error, Result};

/// The file is cut back once this much at its end is free.
const SLACK: u64 = 16 << 20;

/// Where a block is. On disk each block starts with the address of the next.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Address {
    offset: u64,
    length: u64,
}

impl Address {
    pub(super) fn size(self) -> usize {
        self.length as usize
    }
}

const LINK: u64 = size_of::<Address>() as u64;

pub(super) struct SpillFile {
    pub(super) folder: PathBuf,
    file: OnceCell<File>,
    space: RefCell<FreeSpace>,
    length: Cell<u64>,
    written: Cell<u64>,
}

impl SpillFile {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            file: OnceCell::new(),
            space: RefCell::default(),
            length: Cell::new(0),
            written: Cell::new(0),
        }
    }

    pub(super) fn written(&self) -> u64 {
        self.written.get()
    }

    /// Writes a block, as the next after `previous`.
    pub(super) fn append(&self, previous: Option<Address>, bytes: &[u8]) -> Result<Address> {
        let length = bytes.len() as u64;
        let block = Address { offset: self.space.borrow_mut().take(LINK + length), length };
        self.length.update(|known| known.max(self.space.borrow().end()));
        if let Err(cause) = self.write(block, previous, bytes) {
            self.free(block);
            return Err(self.explain("write to", &cause));
        }
        self.written.update(|written| written + length);
        Ok(block)
    }

    fn write(&self, block: Address, previous: Option<Address>, bytes: &[u8]) -> io::Result<()> {
        let file = self.file()?;
        file.write_all_at(bytes, block.offset + LINK)?;
        previous.map_or(Ok(()), |previous| file.write_all_at(bytemuck::bytes_of(&block), previous.offset))
    }

    pub(super) fn read(&self, block: Address) -> Result<Vec<u8>> {
        let mut bytes = vec![0; block.size()];
        self.read_part(block, 0, &mut bytes).map(|()| bytes)
    }

    pub(super) fn read_part(&self, block: Address, start: usize, into: &mut [u8]) -> Result<()> {
        self.read_at(block.offset + LINK + start as u64, into)
    }

    /// The block that was appended after `block`. There must be one.
    pub(super) fn next(&self, block: Address) -> Result<Address> {
        let mut next = Address::default();
        self.read_at(block.offset, bytemuck::bytes_of_mut(&mut next))?;
        Ok(next)
    }

    /// Gives up a block, whose place a later one can take.
    pub(super) fn free(&self, block: Address) {
        let space = &mut *self.space.borrow_mut();
        space.give_back(block.offset, LINK + block.length);
        if self.length.get() - space.end() >= SLACK
            && self.file().and_then(|file| file.set_len(space.end())).is_ok()
        {
            self.length.set(space.end());
        }
    }

    fn file(&self) -> io::Result<&File> {
        match self.file.get() {
            Some(file) => Ok(file),
            None => tempfile::tempfile_in(&self.folder).map(|file| self.file.get_or_init(|| file)),
        }
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.file()
            .and_then(|file| file.read_exact_at(into, offset))
            .map_err(|cause| self.explain("read from", &cause))
    }

    fn explain(&self, action: &str, cause: &io::Error) -> Error {
        error!(
            Spill,
            "cannot {action} a spill file in {}: {cause}; set RANKFLOW_SPILL_DIR to a folder with \
             more room, or raise RANKFLOW_MEMORY",
            self.folder.display()
        )
    }
}
