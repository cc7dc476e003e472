//! The built-in profile, and live progress.

#[cfg(feature = "mpi")]
pub use rankflow_comms::try_run_on;
pub use rankflow_comms::{run, run_with, try_run, try_run_over};
