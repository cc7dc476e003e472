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
