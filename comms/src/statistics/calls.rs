//! The count and time of each kind of MPI call on this thread.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Instant;

use super::{CallStatistics, nanos};

thread_local! {
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static CALLS: RefCell<BTreeMap<&'static str, (u64, u64)>> = const { RefCell::new(BTreeMap::new()) };
}

/// Starts again from nothing, counting or not.
pub(crate) fn reset(is_on: bool) {
    IS_ON.set(is_on);
    CALLS.take();
}

#[inline]
pub(crate) fn timed<R>(name: &'static str, call: impl FnOnce() -> R) -> R {
    let start = IS_ON.get().then(Instant::now);
    let result = call();
    start.inspect(|start| add(name, nanos(start.elapsed())));
    result
}

fn add(name: &'static str, time: u64) {
    CALLS.with_borrow_mut(|calls| {
        let (count, total) = calls.entry(name).or_default();
        *count += 1;
        *total += time;
    });
}

pub(crate) fn statistics() -> Vec<CallStatistics> {
    let row = |(name, &(count, time)): (&&str, &(u64, u64))| CallStatistics {
        name: (*name).to_owned(),
        count,
        time,
    };
    CALLS.with_borrow(|calls| calls.iter().map(row).collect())
}
