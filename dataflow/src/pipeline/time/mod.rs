//! Streams without an end: event time, watermarks and windows.

mod by_count;
mod by_time;
mod clocks;
mod exchange;
mod frontier;
mod in_order;
mod open_windows;
mod queue;
mod windows;

use std::time::Duration;

pub(super) use frontier::Frontier;
pub use windows::{Window, Windows};

use super::job::usage;
use crate::Result;

/// Times and lengths are nanoseconds up to this, about 292 years, so that a sum of two fits.
const LATEST: u64 = i64::MAX as u64;

fn nanoseconds(time: Duration) -> Result<u64> {
    let too_long =
        || usage(format!("{} s is past the limit of 292 years for event times and windows", time.as_secs()));
    u64::try_from(time.as_nanos()).ok().filter(|&time| time <= LATEST).ok_or_else(too_long)
}
