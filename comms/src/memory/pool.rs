//! The pool that a transport lends its buffers from.

use std::collections::VecDeque;

use crate::{MpiBuffer, Rank};

/// A write to memory that another core has in its cache is several times slower than one to memory
/// that it has dropped. So a buffer that it has read rests until this many bytes have followed it.
pub(crate) const RESTING_BYTES: usize = 8 << 20;
/// A buffer with less in it is not worth a rest.
const FEW_BYTES: usize = 4096;

/// Why a buffer is wanted, which decides how low the pool may run for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// To be filled by one target's records over time. The caller can do without.
    Fill,
    /// To be sent soon. The caller waits if it gets none.
    Send,
}

/// Buffers of one size, made on demand up to a limit.
///
/// Half is never lent for filling, and the last quarter goes only to peers that have none, so
/// neither idle operations nor a busy peer can starve the rest.
#[derive(Debug)]
pub struct BufferPool {
    owner: Rank,
    buffer_size: usize,
    limit: usize,
    lent: usize,
    made: usize,
    lent_for: Vec<u32>,
    /// A stack, so that the buffer used next is the likeliest to be in cache.
    free: Vec<MpiBuffer>,
    resting: VecDeque<MpiBuffer>,
}

impl BufferPool {
    /// The pool of rank `owner` in a job of `ranks` ranks, which holds up to `limit` buffers.
    pub fn new(owner: Rank, ranks: usize, buffer_size: usize, limit: usize) -> Self {
        Self {
            owner,
            buffer_size,
            limit,
            lent: 0,
            made: 0,
            lent_for: vec![0; ranks],
            free: Vec::new(),
            resting: VecDeque::new(),
        }
    }

    /// A pool of the given buffers and no others.
    pub(crate) fn of(owner: Rank, ranks: usize, buffers: VecDeque<MpiBuffer>) -> Self {
        let pool = Self::new(owner, ranks, buffers[0].capacity(), buffers.len());
        Self { made: buffers.len(), resting: buffers, ..pool }
    }

    /// An empty buffer for `peer`, if one can be spared.
    #[inline]
    pub fn acquire(&mut self, peer: Rank, claim: Claim) -> Option<MpiBuffer> {
        let kept_back = match claim {
            Claim::Fill => self.limit / 2,
            Claim::Send if self.lent_for[peer.index()] > 0 => self.limit / 4,
            Claim::Send => 0,
        };
        if self.limit - self.lent <= kept_back {
            return None;
        }
        self.lent += 1;
        self.lent_for[peer.index()] += 1;
        let mut buffer = self.free.pop().unwrap_or_else(|| self.rested_or_new());
        buffer.label(Some(self.owner), peer);
        buffer.set_size(0);
        Some(buffer)
    }

    fn rested_or_new(&mut self) -> MpiBuffer {
        self.resting.pop_front().unwrap_or_else(|| {
            self.made += 1;
            MpiBuffer::pooled(self.buffer_size)
        })
    }

    /// Takes back a buffer that [`acquire`](Self::acquire) lent.
    #[inline]
    pub fn release(&mut self, buffer: MpiBuffer) {
        self.lent -= 1;
        self.lent_for[buffer.peer().index()] -= 1;
        self.free.push(buffer);
    }

    /// Like [`release`](Self::release), for a buffer that another core has read.
    pub(crate) fn release_read(&mut self, buffer: MpiBuffer) {
        let needs_rest = buffer.size() >= FEW_BYTES;
        self.release(buffer);
        self.resting.extend(self.free.pop_if(|_| needs_rest));
    }

    /// The bytes of all the buffers that it has made.
    pub fn peak_bytes(&self) -> usize {
        self.made * self.buffer_size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(pool: &mut BufferPool, peer: usize, claim: Claim) -> Vec<MpiBuffer> {
        std::iter::from_fn(|| pool.acquire(Rank::new(peer), claim)).collect()
    }

    #[test]
    fn neither_filling_nor_one_peer_takes_the_whole_pool() {
        let mut pool = BufferPool::new(Rank::ROOT, 3, 256, 8);
        assert_eq!(drain(&mut pool, 1, Claim::Fill).len(), 4);
        assert_eq!(drain(&mut pool, 1, Claim::Send).len(), 2);
        assert_eq!(drain(&mut pool, 2, Claim::Send).len(), 1);
    }

    #[test]
    fn a_released_buffer_is_used_again_and_is_empty() {
        let mut pool = BufferPool::new(Rank::ROOT, 1, 256, 8);
        let mut first = pool.acquire(Rank::ROOT, Claim::Send).unwrap();
        let address = first.start();
        first.set_size(10);
        pool.release(first);
        let second = pool.acquire(Rank::ROOT, Claim::Send).unwrap();
        assert_eq!((second.start(), second.size(), second.capacity()), (address, 0, 256));
        assert_eq!(pool.peak_bytes(), 256);
    }

    #[test]
    fn buffers_that_another_core_has_read_take_turns() {
        let mut pool =
            BufferPool::of(Rank::ROOT, 1, (0..4).map(|_| MpiBuffer::with_capacity(FEW_BYTES)).collect());
        let send = |_| {
            let mut buffer = pool.acquire(Rank::ROOT, Claim::Send).unwrap();
            let address = buffer.start();
            buffer.set_size(FEW_BYTES);
            pool.release_read(buffer);
            address
        };
        let addresses: Vec<_> = (0..8).map(send).collect();
        assert!(addresses[..4] == addresses[4..] && !addresses[1..4].contains(&addresses[0]));
    }
}
