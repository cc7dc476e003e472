//! What moves buffers between ranks. Implement [`Transport`] to run on something else.

pub(crate) mod mpi;
mod shared;
pub(crate) mod threads;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::memory::Shares;
pub use crate::memory::{BufferPool, Claim};
use crate::statistics::CallStatistics;
use crate::{MpiBuffer, Rank, Result, Settings};

/// The ranks of a job, as one of them sees it.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The transport's name.
    pub transport: &'static str,
    /// This rank.
    pub here: Rank,
    /// The host of every rank, numbered from 0.
    pub hosts: Arc<[usize]>,
    /// The name of this rank's host.
    pub host_name: String,
}

impl Layout {
    /// How many ranks there are.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.hosts.len()
    }

    /// A pool of all the buffers that `settings` allow this rank's transport.
    pub fn pool(&self, settings: &Settings) -> BufferPool {
        let size = settings.message_bytes();
        BufferPool::new(self.here, self.ranks(), size, Shares::of(settings.memory).transport / size)
    }
}

/// Moves whole buffers and control messages between ranks, never to the rank itself.
///
/// Each of the two lanes is in order between two ranks, and control never waits behind data. Only
/// [`idle`](Self::idle) and [`close`](Self::close) may block. Any error fails the job.
#[allow(clippy::missing_errors_doc, reason = "an error always means that the transport is broken")]
pub trait Transport {
    /// The ranks of the job.
    fn layout(&self) -> Layout;

    /// Lends an empty buffer to fill for `peer`, if one can be spared.
    fn acquire(&mut self, peer: Rank, claim: Claim) -> Option<MpiBuffer>;

    /// Sends a buffer that was acquired for `peer`.
    fn send(&mut self, peer: Rank, buffer: MpiBuffer) -> Result<()>;

    /// Sends what would be a buffer of the four little-endian words `head` and then `bytes`, if it
    /// has a quicker way for so few. If it returns false, the caller fills a buffer.
    fn send_small(&mut self, _peer: Rank, _head: &[u64; 4], _bytes: &[u8]) -> bool {
        false
    }

    /// Lends a buffer that has arrived.
    fn receive(&mut self) -> Result<Option<MpiBuffer>>;

    /// Takes back a buffer that was received, or acquired and not sent.
    fn release(&mut self, buffer: MpiBuffer) -> Result<()>;

    /// Sends a control message.
    fn send_control(&mut self, peer: Rank, message: Vec<u8>) -> Result<()>;

    /// Advances what is in flight. Every pump calls it once, before it receives anything.
    fn poll(&mut self) -> Result<()> {
        Ok(())
    }

    /// The next control message and its sender.
    fn receive_control(&mut self) -> Result<Option<(Rank, Vec<u8>)>>;

    /// Whether buffers go to `peer` as messages on a network. Each of those has a cost of its own,
    /// and may move only while this rank pumps.
    fn is_far(&self, _peer: Rank) -> bool {
        false
    }

    /// The rank has had nothing to do for `waited`. Returns when something may have arrived, and
    /// after `limit` at the latest.
    fn idle(&mut self, waited: Duration, limit: Duration);

    /// The time since some moment before the job.
    fn now(&self) -> Duration;

    /// Whether that time is virtual, so that no other clock or thread may decide what a rank does.
    fn is_simulated(&self) -> bool {
        false
    }

    /// Whether the rank is a process that a launcher has started, and gives its stdin and stdout.
    fn has_own_process(&self) -> bool {
        false
    }

    /// The name and version of the library that it runs on.
    fn library(&self) -> Option<String> {
        None
    }

    /// The most bytes of buffers that it has had in use.
    fn peak_bytes(&self) -> usize;

    /// Counting its sends from 0: from the oldest that still needs this rank to pump, to the next.
    fn sending(&self) -> Range<u64> {
        0..0
    }

    /// Whether any of those may be for `peer`.
    fn is_sending_to(&self, _peer: Rank) -> bool {
        true
    }

    /// The count and time of its calls into a library, if the job is profiled.
    fn calls(&self) -> Vec<CallStatistics> {
        Vec::new()
    }

    /// Picks one of several valid outcomes of a race.
    fn choose(&mut self, _options: usize) -> usize {
        0
    }

    /// The job is over. Every rank calls this.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }

    /// Ends the whole job now, with a failure status.
    fn abort(&mut self) -> ! {
        std::process::exit(1)
    }
}

const SPIN_FOR: Duration = Duration::from_micros(10);

/// The idling of a real transport: spin, then yield, then `sleep`. It spins only briefly, since
/// with more ranks than cores that starves the rank that it waits for.
#[inline]
pub(crate) fn back_off(
    waited: Duration,
    limit: Duration,
    has_arrived: impl Fn() -> bool,
    sleep: impl FnOnce(Duration),
) {
    const YIELD_FOR: Duration = Duration::from_millis(2);
    const USUAL_SLEEP: Duration = Duration::from_millis(1);
    const LONGEST_SLEEP: Duration = Duration::from_millis(4);
    const SPINS: usize = 64;

    if waited < SPIN_FOR {
        (0..SPINS).take_while(|_| !has_arrived()).for_each(|_| std::hint::spin_loop());
    } else if waited < YIELD_FOR {
        std::thread::yield_now();
    } else {
        sleep((waited / 32).min(USUAL_SLEEP).max(waited / 128).min(LONGEST_SLEEP).min(limit));
    }
}
