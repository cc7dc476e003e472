//! How long after the event that closes a window its results come.

use std::task::Poll;
use std::time::{Duration, SystemTime};

use rankflow::pipeline::{Pipeline, Windows};
use rankflow::{Network, Rank, Result};

use crate::events::{DISORDER, WINDOW, bid, watermark_at};

/// Bids that are due together, so that the clock is not read for each.
const BURST: u64 = 256;

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Offers `rate` bids a second to tumbling sums, and gives the 99th percentile over all results.
///
/// A result's delay counts from when the first bid that could close its window was due, not from when it was read.
pub(crate) fn percentile_99(net: &Network, count: u64, rate: u64) -> Result<Duration> {
    let start = net.broadcast(Rank::ROOT, net.is_root().then(|| now() + Duration::from_millis(20)))?;
    let due = move |number: u64| start + Duration::from_secs_f64(number as f64 / rate as f64);
    let (tasks, mut delays) = (net.ranks() as u64, Vec::new());
    let offer = |task: rankflow::TaskId| {
        let (mut number, mut offered) = (task.index() as u64, 0);
        move || {
            if number >= offered {
                if now() < due(offered + BURST) {
                    return Ok(Poll::Pending);
                }
                offered += BURST;
            }
            number += tasks;
            Ok(Poll::Ready((number - tasks < count).then(|| bid(number - tasks))))
        }
    };
    let bids = Pipeline::new(net)
        .poll(offer)
        .event_time(Duration::from_millis(DISORDER), |bid| Duration::from_millis(bid.time));
    let windows = Windows::tumbling(Duration::from_millis(WINDOW))?;
    let (sums, late) =
        bids.map(|bid| (bid.auction, bid.price)).event_windows(windows, 0, |sum, price| *sum += price);
    let per_millisecond = 1000 / (watermark_at(1000) - watermark_at(0));
    let note = sums.for_each(|(_, window, _): (_, _, u64)| {
        let closing = (window.end.as_millis() as u64 - watermark_at(0)) * per_millisecond;
        delays.extend((closing < count).then(|| now().saturating_sub(due(closing))));
    });
    note.and(late.count()).run()?;
    let mut delays = net.allgather(delays)?.concat();
    delays.sort_unstable();
    Ok(delays.get(delays.len() * 99 / 100).copied().unwrap_or_default())
}
