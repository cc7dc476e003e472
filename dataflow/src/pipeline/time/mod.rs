//! Event time: clocks give records their times, and exchanges carry those along with the watermarks.

mod clocks;
mod event_time;
mod exchange;
mod frontier;
mod lead;

pub(super) use clocks::JobClock;
pub use event_time::EventTime;
pub(super) use event_time::{from_time, to_length, to_time};
pub(super) use exchange::to_key_owner;
pub(super) use frontier::Frontier;
pub(super) use lead::Lead;
