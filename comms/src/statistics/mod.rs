//! Counting what a rank does, and showing it to an [`Observer`].

pub(crate) mod calls;
mod counters;
mod gauge;
mod meter;
mod stopwatch;

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

pub use counters::both_streams;
pub(crate) use counters::{Counters, Ledger};
pub use gauge::Gauge;
pub use meter::{Meter, Unit};
pub(crate) use meter::{Meters, WorkReports};
pub use rankflow_proto::{
    CallStatistics, OperationStatistics, PeerStatistics, RankStatistics, StreamStatistics, Times, WorkDone,
};
pub(crate) use stopwatch::{Activity, Doing, Stopwatch};

pub use crate::ids::name_ranks;
use crate::{JobError, Result};

/// What the ranks of a job did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The name of the transport.
    pub transport: &'static str,
    /// How many ranks the job had.
    pub ranks: usize,
    /// By rising rank. Ranks that were too busy to answer a failure are missing.
    pub statistics: Vec<RankStatistics>,
    /// Why the job failed, if it did.
    pub error: Option<JobError>,
    /// Whether the job goes on. Ranks that have not reported yet are then missing too.
    pub is_running: bool,
}

/// Shows people what a job does. The `rankflow` crate has one that writes the profile and draws
/// the progress bar.
pub trait Observer: Debug + Send + Sync {
    /// Called on rank 0 before a profiled job starts.
    ///
    /// # Errors
    /// If the folder cannot be written. The job then does not start.
    fn prepare(&self, folder: &Path) -> Result<()>;

    /// Called on one rank when a profiled job has ended, well or badly, and now and then while it runs.
    ///
    /// # Errors
    /// If the profile cannot be written.
    fn report(&self, folder: &Path, profile: &Profile) -> Result<()>;

    /// Called on rank 0 a few times a second while the program shows progress, with the sums over
    /// all ranks of each piece of work under way, if there is any.
    fn progress(&self, now: Duration, work: &[WorkDone]);

    /// Called when rank 0 is through with a piece of work or the job ends, since the program may
    /// print next.
    fn clear_progress(&self);
}

#[inline]
pub(crate) fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}
