//! The pool that a transport lends its buffers from.

use crate::{MpiBuffer, Rank};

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
    most_lent: usize,
    lent_for: Vec<u32>,
    /// A stack, so that the buffer used next is the likeliest to be in cache.
    free: Vec<MpiBuffer>,
}

impl BufferPool {
    /// The pool of rank `owner` in a job of `ranks` ranks, which holds up to `limit` buffers.
    pub fn new(owner: Rank, ranks: usize, buffer_size: usize, limit: usize) -> Self {
        let lent_for = vec![0; ranks];
        Self { owner, buffer_size, limit, lent: 0, most_lent: 0, lent_for, free: Vec::new() }
    }

    /// A pool of the given buffers and no others.
    #[cfg(feature = "mpi")]
    pub(crate) fn of(owner: Rank, ranks: usize, free: Vec<MpiBuffer>) -> Self {
        let pool = Self::new(owner, ranks, free[0].capacity(), free.len());
        Self { free, ..pool }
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
        self.most_lent = self.most_lent.max(self.lent);
        self.lent_for[peer.index()] += 1;
        let mut buffer = self.free.pop().unwrap_or_else(|| MpiBuffer::with_capacity(self.buffer_size));
        buffer.owner = Some(self.owner);
        buffer.peer = peer;
        buffer.set_size(0);
        Some(buffer)
    }

    /// Takes back a buffer that [`acquire`](Self::acquire) lent.
    #[inline]
    pub fn release(&mut self, buffer: MpiBuffer) {
        self.lent -= 1;
        self.lent_for[buffer.peer.index()] -= 1;
        self.free.push(buffer);
    }

    /// The bytes of the buffers that it has ever had in use at once.
    pub fn peak_bytes(&self) -> usize {
        self.most_lent * self.buffer_size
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
}
