//! The built-in profile, and live progress.

mod charts;
mod digest;
mod entry;
mod findings;
mod progress;
mod report;
mod reporter;
pub mod sim;
mod summary;
mod trace;
mod wording;

pub use entry::*;
