//! Jobs that stop with a large state. Run again, each gives the time until its first record.

use std::cell::{Cell, OnceCell};
use std::time::{Duration, Instant};

use rankflow::pipeline::{Job, Pipeline, Stream};
use rankflow::{ErrorKind, Result};

use crate::queries::numbers;

/// With its key, a hundred bytes.
pub(crate) type Value = [u32; 23];

pub(crate) fn time_to_first_record(
    pipeline: &Pipeline,
    start: Instant,
    count: u64,
    job: for<'r> fn(Stream<'r, (u64, Value)>) -> Job<'r, u64>,
) -> Result<Duration> {
    let (first, latest) = (OnceCell::new(), Cell::new(0));
    let records = numbers(pipeline, u64::MAX).map(|number| {
        first.get_or_init(|| start.elapsed());
        latest.set(number);
        (number.wrapping_mul(0x9e37_79b9_7f4a_7c15), [number as u32; 23])
    });
    match job(records.boxed()).stop_when(|| latest.get() >= count).run() {
        Err(error) if error.kind() != ErrorKind::Suspended => Err(error),
        _ => Ok(first.get().copied().unwrap_or_default()),
    }
}
