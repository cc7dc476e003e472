//! A time limit that is cheap enough to check after every job.

use std::time::Duration;

use rustix::time::{ClockId, Timespec, clock_gettime};

use crate::Network;

/// A clock that moves only every few milliseconds, and takes a tenth as long to read.
#[cfg(target_os = "linux")]
const COARSE: ClockId = ClockId::MonotonicCoarse;
#[cfg(not(target_os = "linux"))]
const COARSE: ClockId = ClockId::Monotonic;

/// The exact clock is read at least once in this many checks.
const STRIDE: usize = 64;

/// It may be noticed late, but never by more than a tick of the coarse clock.
pub(super) struct Deadline<'n> {
    net: &'n Network,
    end: Duration,
    /// `None` in the simulator, whose time the coarse clock does not follow.
    tick: Option<Timespec>,
    checks: usize,
}

impl<'n> Deadline<'n> {
    pub(super) fn at(net: &'n Network, end: Duration) -> Self {
        Self { net, end, tick: (!net.is_simulated()).then(|| clock_gettime(COARSE)), checks: 0 }
    }

    #[inline]
    pub(super) fn has_passed(&mut self) -> bool {
        self.checks += 1;
        let is_unlikely = self.checks > STRIDE && !self.checks.is_multiple_of(STRIDE);
        let has_ticked = |tick: &mut Timespec| std::mem::replace(tick, clock_gettime(COARSE)) != *tick;
        (!is_unlikely || self.tick.as_mut().is_none_or(has_ticked)) && self.net.now() >= self.end
    }
}
