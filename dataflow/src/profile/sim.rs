//! The deterministic simulator: it runs an unchanged program, one rank at a time, in virtual time.
//!
//! A seed decides which rank runs next, how long each buffer takes, whether a send is eager, which
//! sender a wildcard receive matches, and the clock.

use std::ops::Deref;

use rankflow_comms::sim as bare;
pub use rankflow_comms::sim::{Coverage, work};

use super::reporter::observed;
use crate::{Rank, Settings};

/// A job in the simulator, and the faults to plant in it. If it is profiled, each run replaces the
/// profile of the one before.
///
/// ```
/// use rankflow::{Rank, Settings, sim::Simulation};
///
/// let simulation = Simulation::new(Settings::new().ranks(3)).slow_down(Rank::new(1), 10);
/// simulation.check(0..20, rankflow::barrier).unwrap();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Simulation(bare::Simulation);

impl Simulation {
    /// A simulation with these settings. The environment overrides them, as always.
    pub fn new(settings: Settings) -> Self {
        Self(bare::Simulation::new(observed(settings)))
    }

    /// Makes all that `rank` does, [`work`] included, take `factor` times as long.
    pub fn slow_down(self, rank: Rank, factor: u32) -> Self {
        Self(self.0.slow_down(rank, factor))
    }

    /// Kills `rank` at its `step`-th pump, counted from 0. That ends the job, as a launcher would.
    pub fn crash(self, rank: Rank, step: u64) -> Self {
        Self(self.0.crash(rank, step))
    }

    /// Puts each `ranks` ranks on a host of their own. By default all share one.
    pub fn ranks_per_host(self, ranks: usize) -> Self {
        Self(self.0.ranks_per_host(ranks))
    }
}

/// It is run with `run`, `check` or `explore`.
impl Deref for Simulation {
    type Target = bare::Simulation;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
