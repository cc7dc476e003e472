//! The files that a rank's queues spill to.
//!
//! All queues share a few files, and each queue is a linked list of blocks in them, so a queue
//! costs no file handle and no memory per block. The files have no name, so they vanish with the
//! process however it ends.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytemuck::{Pod, Zeroable};
use hashbrown::HashMap;

use crate::error::error;
use crate::{Error, Result};

/// A file takes no more blocks past this size, so that its space is freed once they are read.
const FILE_SIZE: u64 = 1 << 30;

/// Where a block is. On disk each block starts with the address of the next.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Address {
    file: u64,
    offset: u64,
    length: u64,
}

const LINK: u64 = size_of::<Address>() as u64;

struct OpenFile {
    file: File,
    end: u64,
    live_blocks: u64,
}

pub(super) struct SpillFiles {
    folder: PathBuf,
    files: RefCell<HashMap<u64, OpenFile>>,
    newest: Cell<u64>,
    written: Cell<u64>,
}

impl SpillFiles {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, files: RefCell::default(), newest: Cell::new(0), written: Cell::new(0) }
    }

    pub(super) fn written(&self) -> u64 {
        self.written.get()
    }

    /// Writes a block, as the next after `previous`.
    pub(super) fn append(&self, previous: Option<Address>, parts: &[&[u8]]) -> Result<Address> {
        self.write(previous, parts).map_err(|cause| self.explain("write to", &cause))
    }

    fn write(&self, previous: Option<Address>, parts: &[&[u8]]) -> io::Result<Address> {
        let mut files = self.files.borrow_mut();
        if files.get(&self.newest.get()).is_none_or(|open| open.end >= FILE_SIZE) {
            let file = tempfile::tempfile_in(&self.folder)?;
            self.newest.update(|newest| newest + 1);
            files.insert(self.newest.get(), OpenFile { file, end: 0, live_blocks: 0 });
        }
        let open = files.get_mut(&self.newest.get()).expect("it was just opened");
        let mut address = Address { file: self.newest.get(), offset: open.end, length: 0 };
        for part in parts {
            open.file.write_all_at(part, address.offset + LINK + address.length)?;
            address.length += part.len() as u64;
        }
        open.end += LINK + address.length;
        open.live_blocks += 1;
        self.written.update(|written| written + address.length);
        if let Some(previous) = previous {
            files[&previous.file].file.write_all_at(bytemuck::bytes_of(&address), previous.offset)?;
        }
        Ok(address)
    }

    pub(super) fn read(&self, block: Address) -> Result<Vec<u8>> {
        let mut bytes = vec![0; block.length as usize];
        self.read_at(block.file, block.offset + LINK, &mut bytes)?;
        Ok(bytes)
    }

    /// The block that was appended after `block`. There must be one.
    pub(super) fn next(&self, block: Address) -> Result<Address> {
        let mut next = Address::default();
        self.read_at(block.file, block.offset, bytemuck::bytes_of_mut(&mut next))?;
        Ok(next)
    }

    /// Gives up a block, and closes its file if it was the last.
    pub(super) fn free(&self, block: Address) {
        let mut files = self.files.borrow_mut();
        let open = files.get_mut(&block.file).expect("a live block keeps its file open");
        open.live_blocks -= 1;
        if open.live_blocks == 0 {
            files.remove(&block.file);
        }
    }

    fn read_at(&self, file: u64, offset: u64, into: &mut [u8]) -> Result<()> {
        let read = self.files.borrow()[&file].file.read_exact_at(into, offset);
        read.map_err(|cause| self.explain("read from", &cause))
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
