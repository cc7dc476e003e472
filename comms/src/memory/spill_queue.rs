//! A queue of blocks that goes on past the budget, on disk.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::spill_file::Address;
use super::{Account, Budget, Reservation};
use crate::Result;

/// What a block in memory costs beside its bytes: its place in the deque and the allocator's header.
const BLOCK_OVERHEAD: usize = 64;

/// A first-in, first-out queue of byte blocks: in memory while the budget allows, then on disk.
///
/// A spilled block costs three system calls, so push blocks of some kilobytes where speed matters.
pub struct SpillQueue {
    budget: Budget,
    /// `None` in a queue that always spills.
    reservation: Option<Reservation>,
    /// The oldest blocks. Those on disk all come after them.
    in_memory: VecDeque<Vec<u8>>,
    on_disk: Option<Chain>,
}

#[derive(Clone, Copy)]
struct Chain {
    first: Address,
    last: Address,
    blocks: usize,
}

impl SpillQueue {
    /// An empty queue.
    pub fn new(budget: &Budget) -> Self {
        let mut queue = Self::on_disk(budget);
        queue.reservation = Some(budget.open(Account::Queues));
        queue
    }

    /// An empty queue that keeps nothing in memory.
    pub fn on_disk(budget: &Budget) -> Self {
        Self { budget: budget.clone(), reservation: None, in_memory: VecDeque::new(), on_disk: None }
    }

    /// How many blocks it holds.
    pub fn len(&self) -> usize {
        self.in_memory.len() + self.on_disk.map_or(0, |chain| chain.blocks)
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds one block, made of `parts` end to end.
    ///
    /// # Errors
    /// If it has to spill and cannot.
    pub fn push(&mut self, parts: &[&[u8]]) -> Result<()> {
        let cost = parts.iter().map(|part| part.len()).sum::<usize>() + BLOCK_OVERHEAD;
        if self.on_disk.is_none() && self.reservation.as_mut().is_some_and(|held| held.try_grow(cost)) {
            self.in_memory.push_back(parts.concat());
            return Ok(());
        }
        let last = self.budget.file().append(self.on_disk.map(|chain| chain.last), parts)?;
        self.budget.count_spill(cost - BLOCK_OVERHEAD);
        let chain = self.on_disk.get_or_insert(Chain { first: last, last, blocks: 0 });
        chain.last = last;
        chain.blocks += 1;
        Ok(())
    }

    /// The oldest block, which stays in the queue.
    ///
    /// # Errors
    /// If it has spilled and cannot be read.
    pub fn front(&self) -> Result<Option<Cow<'_, [u8]>>> {
        self.iter().next().transpose()
    }

    /// Every block, oldest first. They stay in the queue.
    pub fn iter(&self) -> impl Iterator<Item = Result<Cow<'_, [u8]>>> {
        let file = self.budget.file();
        let mut previous = None;
        let spilled = self.on_disk.into_iter().flat_map(move |chain| {
            (0..chain.blocks).map(move |_| {
                let block = previous.map_or(Ok(chain.first), |previous| file.next(previous))?;
                previous = Some(block);
                file.read(block).map(Cow::Owned)
            })
        });
        self.in_memory.iter().map(|block| Ok(Cow::Borrowed(&block[..]))).chain(spilled)
    }

    /// Takes out the oldest block.
    ///
    /// # Errors
    /// If it has spilled and cannot be read.
    pub fn pop(&mut self) -> Result<Option<Vec<u8>>> {
        if let Some(block) = self.pop_from_memory() {
            return Ok(Some(block));
        }
        let block = self.front()?.map(Cow::into_owned);
        self.discard()?;
        Ok(block)
    }

    /// Drops the oldest block unread.
    ///
    /// # Errors
    /// If it has spilled and its file cannot be read.
    pub fn discard(&mut self) -> Result<()> {
        if self.pop_from_memory().is_some() {
            return Ok(());
        }
        let Some(chain) = self.on_disk else { return Ok(()) };
        let file = self.budget.file();
        self.on_disk = match chain.blocks - 1 {
            0 => None,
            blocks => Some(Chain { first: file.next(chain.first)?, blocks, ..chain }),
        };
        file.free(chain.first);
        Ok(())
    }

    fn pop_from_memory(&mut self) -> Option<Vec<u8>> {
        let block = self.in_memory.pop_front()?;
        self.reservation.as_mut()?.shrink(block.len() + BLOCK_OVERHEAD);
        if self.in_memory.capacity() > 64 + 4 * self.in_memory.len() {
            self.in_memory.shrink_to(2 * self.in_memory.len());
        }
        Some(block)
    }
}

impl Drop for SpillQueue {
    fn drop(&mut self) {
        // After a read error the blocks stay until the rank ends and closes their file.
        while self.on_disk.is_some() && self.discard().is_ok() {}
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
        let mut pairs = [(); 3].map(|()| (SpillQueue::new(&budget), VecDeque::new()));
        for step in 0..6000 {
            let (queue, plain) = &mut pairs[random.usize(..3)];
            if random.u32(..10) < if step % 2000 < 800 { 8 } else { 2 } {
                let block = vec![random.u8(..); random.usize(..300)];
                queue.push(&[&block, &[1]]).unwrap();
                plain.push_back([&block[..], &[1]].concat());
            } else {
                assert_eq!(queue.pop().unwrap(), plain.pop_front());
            }
            if step % 500 == 0 {
                assert!(queue.iter().map(|block| block.unwrap().into_owned()).eq(plain.clone()));
            }
        }
        assert!(budget.spilled() > 100_000 && budget.peak() <= 10_000);
    }

    #[test]
    fn a_folder_that_cannot_be_written_is_named() {
        let budget = Budget::new(&Settings::new().spill_dir("/no/such/folder"));
        let error = SpillQueue::on_disk(&budget).push(&[b"block"]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Spill);
        assert!(error.to_string().contains("/no/such/folder"));
        assert!(error.to_string().contains("RANKFLOW_SPILL_DIR"));
    }
}
