//! The built-in profile, and live progress.

mod charts;
mod digest;
mod findings;
mod progress;
mod report;
mod reporter;
mod streams;
mod summary;
mod trace;
mod wording;

pub(crate) use reporter::Reporter;

/// The name and the kind of the row that counts the writing of checkpoints.
pub(crate) const CHECKPOINTS: &str = "checkpoints";
