//! The deterministic simulator: it runs an unchanged program, one rank at a time, in virtual time.
//!
//! A seed decides which rank runs next, how long each buffer takes, whether a send is eager, which
//! sender a wildcard receive matches, and the clock.

pub use rankflow_comms::sim::{Coverage, work};

/// A job in the simulator, and the faults to plant in it. If it is profiled, each run replaces the
/// profile of the one before.
///
/// ```
/// use rankflow::{Rank, Settings, sim::Simulation};
///
/// let simulation = Simulation::new(Settings::new().ranks(3)).slow_down(Rank::new(1), 10);
/// simulation.check(0..20, rankflow::barrier).unwrap();
/// ```
pub type Simulation = rankflow_comms::sim::Simulation<crate::profile::Reporter>;
