//! Where a rank's bytes live: pooled buffers, the budget, and spill files beyond it.

mod archive;
mod budget;
mod buffer;
mod cursor;
mod cursors;
mod free_space;
mod pool;
mod spill_block;
mod spill_file;
mod spill_queue;

pub use archive::{Archive, ArchiveFile, Extent};
pub(crate) use budget::{Account, Shares};
pub use budget::{Budget, Evictable, Pinned, Reservation};
pub use buffer::{MpiBuffer, huge_pages, with_huge_pages};
pub(crate) use cursor::Cursor;
pub(crate) use cursors::Cursors;
pub(crate) use pool::RESTING_BYTES;
pub use pool::{BufferPool, Claim};
pub use spill_block::SpillBlock;
pub use spill_queue::{Bookmark, QueueImage, SpillQueue};
