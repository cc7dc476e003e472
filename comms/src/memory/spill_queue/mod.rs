//! The queue that goes on past the budget, on disk.

mod copies;

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use copies::Copies;
pub use copies::QueueImage;

use super::spill_file::Address;
use super::{Account, Budget, Reservation};
use crate::Result;
use crate::codec::{Encoded, Record};

const SMALLEST_BLOCK: usize = 128;
/// The most memory that an emptied block keeps for the next, if it is counted.
const KEPT: usize = 4096;
/// Larger ones are kept for the next entries while they are under this part of the budget, since new
/// memory costs several times as much as the copy into it.
const SPARE_SHARE: usize = 32;

/// A first-in, first-out queue of entries: in memory while the budget allows, then on disk.
///
/// It packs entries end to end into blocks, and never splits one. Their framing is the caller's.
pub struct SpillQueue {
    /// The block being read, and how much of it has been.
    front: Vec<u8>,
    taken: usize,
    /// Whether the budget had no room for that block, so that it stays on disk between two reads.
    is_front_on_disk: bool,
    /// The blocks that follow. Those on disk all come after those in memory.
    in_memory: VecDeque<Vec<u8>>,
    on_disk: Option<Chain>,
    /// The block being written.
    back: Vec<u8>,
    /// Emptied blocks, and their bytes.
    spares: (Vec<Vec<u8>>, usize),
    block_size: usize,
    /// For the blocks in memory.
    allowance: Option<Rc<RefCell<Reservation>>>,
    /// For the front and the back, unless the owner has set memory aside for them.
    ends: Option<Reservation>,
    copies: Option<Box<Copies>>,
    budget: Budget,
}

/// How far a reader of a [`SpillQueue`] has come, who leaves it as it is.
#[derive(Default)]
pub struct Bookmark {
    blocks: usize,
    last_on_disk: Option<Address>,
    /// An extent of a restored queue, and a place in it.
    archived: (usize, u64),
}

#[derive(Clone, Copy)]
struct Chain {
    first: Address,
    last: Address,
    blocks: usize,
}

impl SpillQueue {
    /// An empty queue, all of whose memory is counted. A rank may have thousands.
    pub fn new(budget: &Budget) -> Self {
        let allowance = Rc::new(RefCell::new(budget.open(Account::Queues)));
        let mut queue = Self::within(budget, Some(allowance), Self::usual_block(budget));
        queue.ends = Some(budget.open(Account::Queues));
        queue
    }

    /// The size of the blocks of a [`new`](Self::new) one.
    pub fn usual_block(budget: &Budget) -> usize {
        (budget.total() / 512).clamp(1 << 10, 64 << 10)
    }

    /// An empty queue that keeps blocks in memory as far as `allowance` grows, or with none keeps
    /// them all on disk. The one being read and the one being written are not counted.
    pub fn within(budget: &Budget, allowance: Option<Rc<RefCell<Reservation>>>, block_size: usize) -> Self {
        Self {
            front: Vec::new(),
            taken: 0,
            is_front_on_disk: false,
            in_memory: VecDeque::new(),
            on_disk: None,
            back: Vec::new(),
            spares: (Vec::new(), 0),
            block_size,
            allowance,
            ends: None,
            copies: None,
            budget: budget.clone(),
        }
    }

    /// Whether it holds nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.front.is_empty() && self.back.is_empty() && !self.has_middle()
    }

    #[inline]
    fn has_middle(&self) -> bool {
        !self.in_memory.is_empty() || self.on_disk.is_some() || self.restored(0).is_some()
    }

    /// Its copies, if the extent with that number has blocks that are nowhere else.
    #[inline]
    fn restored(&self, extent: usize) -> Option<&Copies> {
        self.copies.as_deref().filter(|copies| extent < copies.only_there)
    }

    fn note_first_gone(&mut self, size: usize) {
        self.copies.iter_mut().for_each(|copies| copies.drop_first(size, self.in_memory.len()));
    }

    /// Has `write` append one entry of at most `size` bytes to a block.
    ///
    /// # Errors
    /// If `write` fails, or it has to spill and cannot.
    #[inline(always)]
    pub fn push(&mut self, size: usize, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        let may_stay = size <= self.back.capacity() - self.back.len() || self.make_room(size)?;
        write(&mut self.back)?;
        // Hundreds of queues are written in turn, which is more than a processor follows by itself.
        branches::prefetch_write_data::<u8, 0>(self.back.as_ptr().wrapping_add(self.back.len() + 128));
        if may_stay { Ok(()) } else { self.close() }
    }

    /// Adds records as one entry, in which they are fields.
    ///
    /// # Errors
    /// If it has to spill and cannot.
    #[inline(always)]
    pub fn push_encoded<T: Record>(&mut self, records: Encoded<'_, T>) -> Result<()> {
        /// The most bytes that a record's length takes.
        const LENGTH: usize = 10;
        self.push(records.size() + LENGTH, |block| {
            records.append_to(block);
            Ok(())
        })
    }

    /// Adds a copy of one entry.
    ///
    /// # Errors
    /// If it has to spill and cannot.
    pub fn push_bytes(&mut self, entry: &[u8]) -> Result<()> {
        self.push(entry.len(), |block| {
            block.extend_from_slice(entry);
            Ok(())
        })
    }

    /// False if the entry must not stay in the back block.
    #[cold]
    fn make_room(&mut self, size: usize) -> Result<bool> {
        if self.back.len() + size > self.block_size {
            self.seal()?;
        }
        if self.back.is_empty()
            && let Some(spare) = self.spares.0.pop()
        {
            self.spares.1 -= spare.capacity();
            self.back = spare;
            self.count_ends();
        }
        let (length, capacity) = (self.back.len(), self.back.capacity());
        let grown = if self.has_middle() { self.block_size } else { (2 * capacity).max(SMALLEST_BLOCK) };
        let wanted = grown.min(self.block_size).max(length + size).max(capacity);
        let may_stay =
            size <= self.block_size && self.ends.as_mut().is_none_or(|ends| ends.try_grow(wanted - capacity));
        self.back.reserve_exact(if may_stay { wanted - length } else { size });
        Ok(may_stay)
    }

    /// Lets go of the block being written, when no entry will follow soon.
    ///
    /// # Errors
    /// If it has to spill and cannot.
    pub fn close(&mut self) -> Result<()> {
        self.seal()?;
        self.back = Vec::new();
        self.count_ends();
        Ok(())
    }

    fn seal(&mut self) -> Result<()> {
        let size = self.back.len();
        if size == 0 {
            return Ok(());
        }
        // Queues that have spilled still need blocks to write to, or each entry would be a system call.
        let margin = if self.ends.is_some() { self.budget.total() / 32 } else { 0 };
        let allowance = self.allowance.as_ref().filter(|_| self.on_disk.is_none());
        if let Some(allowance) = allowance.filter(|it| it.borrow().available() >= size + margin) {
            allowance.borrow_mut().grow(size);
            self.back.shrink_to_fit();
            self.in_memory.push_back(std::mem::take(&mut self.back));
            self.count_ends();
            return Ok(());
        }
        let last = self.budget.file().append(self.on_disk.map(|chain| chain.last), &self.back)?;
        self.budget.count_spill(size);
        let Chain { first, blocks, .. } = self.on_disk.unwrap_or(Chain { first: last, last, blocks: 0 });
        self.on_disk = Some(Chain { first, last, blocks: blocks + 1 });
        self.back.clear();
        Ok(())
    }

    /// The oldest entries, which stay in the queue. There are none only if it is empty.
    ///
    /// # Errors
    /// If they have spilled and cannot be read.
    #[inline]
    pub fn front(&mut self) -> Result<&[u8]> {
        if self.front.is_empty() {
            self.load()?;
        }
        Ok(self.loaded())
    }

    /// Takes out what [`front`](Self::front) gives, into `entries`.
    pub(crate) fn take_front(&mut self, entries: &mut Vec<u8>) -> Result<()> {
        self.front()?;
        entries.clear();
        std::mem::swap(entries, &mut self.front);
        entries.drain(..self.taken);
        self.unload()
    }

    /// What the last call of [`front`](Self::front) gave.
    #[inline]
    pub fn loaded(&self) -> &[u8] {
        &self.front[self.taken..]
    }

    fn load(&mut self) -> Result<()> {
        if let Some(copies) = self.restored(0) {
            self.front = copies.read(&mut (0, 0))?;
            self.note_first_gone(self.front.len());
        } else if let (Some(block), Some(allowance)) = (self.in_memory.pop_front(), &self.allowance) {
            allowance.borrow_mut().shrink(block.len());
            self.note_first_gone(block.len());
            self.front = block;
        } else if let Some(chain) = self.on_disk {
            self.front = self.budget.file().read(chain.first)?;
            self.is_front_on_disk =
                self.ends.as_ref().is_some_and(|ends| ends.available() < self.front.len());
            if !self.is_front_on_disk {
                self.free_first()?;
            }
        } else {
            std::mem::swap(&mut self.front, &mut self.back);
            return Ok(());
        }
        self.count_ends();
        Ok(())
    }

    /// Drops the first `size` bytes of what [`front`](Self::front) gave.
    ///
    /// # Errors
    /// If it has spilled and its file cannot be read.
    #[inline]
    pub fn consume(&mut self, size: usize) -> Result<()> {
        self.taken += size;
        if self.taken < self.front.len() && !self.is_front_on_disk { Ok(()) } else { self.unload() }
    }

    fn unload(&mut self) -> Result<()> {
        let was_on_disk = std::mem::take(&mut self.is_front_on_disk);
        if self.taken >= self.front.len() {
            self.taken = 0;
            if was_on_disk {
                self.free_first()?;
            }
        }
        self.front.clear();
        let kept = if self.ends.is_some() { KEPT } else { self.block_size };
        if was_on_disk || self.front.capacity() > kept {
            let block = std::mem::take(&mut self.front);
            let is_roomy = |ends: &Reservation| ends.available() >= self.budget.total() / 4;
            if block.capacity() <= 2 * self.block_size
                && self.spares.1 + block.capacity() <= self.budget.total() / SPARE_SHARE
                && self.ends.as_ref().is_some_and(is_roomy)
            {
                self.spares.1 += block.capacity();
                self.spares.0.push(block);
            }
            self.count_ends();
        }
        Ok(())
    }

    /// Every block of a queue from which nothing has been consumed, oldest first.
    pub fn blocks(&self) -> impl Iterator<Item = Result<Cow<'_, [u8]>>> {
        let mut next = Bookmark::default();
        std::iter::from_fn(move || self.block(&mut next).transpose())
    }

    /// One of those [`blocks`](Self::blocks), and moves `next` past it.
    ///
    /// # Errors
    /// If it has spilled and cannot be read.
    pub fn block(&self, next: &mut Bookmark) -> Result<Option<Cow<'_, [u8]>>> {
        match self.restored(next.archived.0) {
            Some(copies) => copies.read(&mut next.archived).map(|block| Some(block.into())),
            None => self.own_block(next),
        }
    }

    fn own_block(&self, next: &mut Bookmark) -> Result<Option<Cow<'_, [u8]>>> {
        let (at, file) = (next.blocks, self.budget.file());
        next.blocks += 1;
        let Some(at) = at.checked_sub(self.in_memory.len()) else {
            return Ok(Some(self.in_memory[at][..].into()));
        };
        let Some(chain) = self.on_disk.filter(|chain| at < chain.blocks) else {
            return Ok((at == self.on_disk.map_or(0, |chain| chain.blocks)).then(|| self.back[..].into()));
        };
        let block = next.last_on_disk.map_or(Ok(chain.first), |previous| file.next(previous))?;
        next.last_on_disk = Some(block);
        file.read(block).map(|bytes| Some(bytes.into()))
    }

    fn count_ends(&mut self) {
        if let Some(ends) = &mut self.ends {
            ends.shrink(usize::MAX);
            ends.grow(
                if self.is_front_on_disk { 0 } else { self.front.capacity() }
                    + self.back.capacity()
                    + self.spares.1,
            );
        }
    }

    fn free_first(&mut self) -> Result<()> {
        let (Some(chain), file) = (self.on_disk, self.budget.file()) else { return Ok(()) };
        self.on_disk = match chain.blocks - 1 {
            0 => None,
            blocks => Some(Chain { first: file.next(chain.first)?, blocks, ..chain }),
        };
        file.free(chain.first);
        self.note_first_gone(chain.first.size());
        Ok(())
    }
}

impl Drop for SpillQueue {
    fn drop(&mut self) {
        if let Some(allowance) = &self.allowance {
            allowance.borrow_mut().shrink(self.in_memory.iter().map(Vec::len).sum());
        }
        // After a read error the blocks stay until the rank ends and closes their file.
        while self.on_disk.is_some() && self.free_first().is_ok() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ErrorKind, Settings};

    #[test]
    fn interleaved_queues_agree_with_plain_deques_within_the_budget() {
        let budget = Budget::new(&Settings::new().memory(16_000));
        let mut random = fastrand::Rng::with_seed(1);
        let mut pairs = [(); 20].map(|()| (SpillQueue::new(&budget), VecDeque::<Vec<u8>>::new()));
        for step in 0..30_000 {
            let (queue, plain) = &mut pairs[random.usize(..20)];
            if random.u32(..10) < if step % 10_000 < 4000 { 8 } else { 2 } {
                let largest = [20, 300, 3000][random.usize(..3)];
                plain.push_back(vec![random.u8(..); random.usize(1..largest)]);
                queue.push_bytes(plain.back().unwrap()).unwrap();
            } else if let Some(entry) = plain.pop_front() {
                assert!(queue.front().unwrap().starts_with(&entry));
                queue.consume(entry.len()).unwrap();
            }
            assert_eq!(queue.is_empty(), plain.is_empty());
        }
        assert!(budget.spilled() > 100_000 && budget.peak() <= 10_000, "{}", budget.peak());
        drop(pairs);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn small_entries_reach_the_disk_in_whole_blocks() {
        let mut queue = SpillQueue::new(&Budget::new(&Settings::new().memory(1 << 20)));
        (0..200_000).for_each(|_| queue.push_bytes(&[7; 16]).unwrap());
        assert!(queue.on_disk.is_some_and(|chain| chain.blocks <= 200_000 * 16 / queue.block_size));
        assert_eq!(queue.blocks().map(|block| block.unwrap().len()).sum::<usize>(), 200_000 * 16);
    }

    #[test]
    fn a_folder_that_cannot_be_written_is_named() {
        let budget = Budget::new(&Settings::new().spill_dir("/no/such/folder"));
        let error = SpillQueue::within(&budget, None, 4).push_bytes(b"block").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Spill);
        assert!(error.to_string().contains("/no/such/folder"));
        assert!(error.to_string().contains("RANKFLOW_SPILL_DIR"));
    }
}
