//! What a seed decides.

use std::time::Duration;

use fastrand::Rng;

/// Each seed draws a climate first, so that some runs have a fast network and slow ranks, some
/// the reverse, and some rare long delays.
pub(super) struct Chance {
    random: Rng,
    /// Nanoseconds.
    latency: u64,
    step: u64,
    lead: u64,
    /// One delay in this many is a long one.
    rarity: u32,
    /// Of four sends, how many are eager.
    eager: u32,
}

impl Chance {
    pub(super) fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        Self {
            latency: 1000 << random.u32(..8),
            step: 200 << random.u32(..6),
            lead: 1000 << random.u32(..8),
            rarity: 4 << random.u32(..8),
            eager: random.u32(..=4),
            random,
        }
    }

    fn around(&mut self, usual: u64) -> Duration {
        let most = if self.random.u32(..self.rarity) == 0 { 32 * usual } else { usual };
        Duration::from_nanos(usual / 2 + self.random.u64(..most))
    }

    /// How long a buffer or a control message takes.
    pub(super) fn latency(&mut self) -> Duration {
        self.around(self.latency)
    }

    /// How long a pump takes.
    pub(super) fn step(&mut self) -> Duration {
        self.around(self.step)
    }

    /// How far a rank's clock may run ahead of the others' before one of them runs.
    pub(super) fn lead(&mut self) -> Duration {
        self.around(self.lead)
    }

    /// Whether a sender gets its buffer back at once, or only when it has been read.
    pub(super) fn is_eager(&mut self) -> bool {
        self.random.u32(..4) < self.eager
    }

    pub(super) fn choose(&mut self, options: usize) -> usize {
        self.random.usize(..options)
    }
}
