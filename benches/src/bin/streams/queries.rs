//! The queries as pipelines. Each gives its checksum.

use std::hint::black_box;
use std::time::Duration;

use rankflow::pipeline::{Flow, Pipeline, Stream, Window, Windows};
use rankflow::{Record, Result};

use crate::events::{BIDS_PER_AUCTION, Bid, DISORDER, GAP, SLIDE, WINDOW, auction, bid, weight};

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// The tasks take turns, as they would at the partitions of a log.
pub(crate) fn numbers<'r>(pipeline: &Pipeline, count: u64) -> Stream<'r, u64, impl Flow<'r, u64>> {
    let tasks = pipeline.tasks().len();
    pipeline.generate(move |task| (task.index() as u64..count).step_by(tasks))
}

fn bids(pipeline: &Pipeline, count: u64) -> Stream<'static, Bid, impl Flow<'static, Bid>> {
    numbers(pipeline, count).map(bid).event_time(ms(DISORDER), |bid| ms(bid.time))
}

#[allow(clippy::type_complexity, reason = "it is what a window step gives")]
fn checksum<'r, T: 'r, L: Record>(
    (results, late): (Stream<'r, (u64, Window, T), impl Flow<'r, (u64, Window, T)>>, Stream<'r, L>),
    value: impl Fn(T) -> u64 + 'r,
) -> Result<u64> {
    let add = move |sum: &mut u64, (key, window, state): (u64, Window, T)| {
        *sum = sum.wrapping_add(weight(key, window.end.as_millis() as u64, value(state)));
    };
    results.fold(0, add, u64::wrapping_add).and(late.count()).run().map(|(sum, late)| sum.wrapping_add(late))
}

pub(crate) fn sums(pipeline: &Pipeline, count: u64, step: u64) -> Result<u64> {
    let prices = bids(pipeline, count).map(|bid| (bid.auction, bid.price));
    checksum(
        prices.event_windows(Windows::sliding(ms(WINDOW), ms(step))?, 0, |sum, price| *sum += price),
        |sum| sum,
    )
}

/// Each result takes so long that the sources mostly wait.
pub(crate) fn held_back(pipeline: &Pipeline, count: u64) -> Result<u64> {
    let prices = bids(pipeline, count).map(|bid| (bid.auction, bid.price));
    let (sums, late) =
        prices.event_windows(Windows::sliding(ms(WINDOW), ms(SLIDE))?, 0, |sum, price| *sum += price);
    checksum((sums.gather_streaming(), late), |sum| (0..1000).fold(sum, |sum, _| black_box(sum)))
}

pub(crate) fn merged_sums(pipeline: &Pipeline, count: u64, step: u64) -> Result<u64> {
    let (prices, windows) =
        (bids(pipeline, count).map(|bid| (bid.auction, bid.price)), Windows::sliding(ms(WINDOW), ms(step))?);
    checksum(prices.fold_windows(windows, 0, |sum, price| *sum += price, |a, b| a + b), |sum| sum)
}

pub(crate) fn sessions(pipeline: &Pipeline, count: u64) -> Result<u64> {
    let bidders = bids(pipeline, count).map(|bid| (bid.bidder, ()));
    checksum(bidders.event_windows(Windows::session(ms(GAP))?, 0, |count, ()| *count += 1), |count| count)
}

pub(crate) fn hottest(pipeline: &Pipeline, count: u64) -> Result<u64> {
    let auctions = bids(pipeline, count).map(|bid| (bid.auction, ()));
    let (counts, late) =
        auctions.event_windows(Windows::sliding(ms(WINDOW), ms(SLIDE))?, 0_u64, |count, ()| *count += 1);
    let by_window = counts.map(|(auction, window, count)| (window.end.as_secs(), (count, auction)));
    let (hottest, later) =
        by_window.event_windows(Windows::tumbling(ms(SLIDE))?, (0, 0), |most, &own| *most = own.max(*most));
    let hottest = hottest.map(|(_, window, (count, auction))| (auction, window, count));
    checksum((hottest, late.keys().union(later.keys())), |count| count)
}

pub(crate) fn join(pipeline: &Pipeline, count: u64) -> Result<u64> {
    let auctions = numbers(pipeline, count.div_ceil(BIDS_PER_AUCTION))
        .map(auction)
        .event_time(Duration::ZERO, |it| ms(it.time));
    let (sellers, prices) =
        (auctions.map(|it| (it.id, it.seller)), bids(pipeline, count).map(|bid| (bid.auction, bid.price)));
    checksum(sellers.window_join(prices, Windows::tumbling(ms(WINDOW))?), |(seller, price)| seller + price)
}

pub(crate) fn running_maximum(pipeline: &Pipeline, count: u64) -> Result<u64> {
    let highest =
        bids(pipeline, count).map(|bid| (bid.auction, bid.price)).running_reduce(u64::max).in_arrival_order();
    highest.fold(0, |sum: &mut u64, pair| *sum = sum.wrapping_add(black_box(pair).0), u64::wrapping_add).run()
}

/// Each bid is another bidder's, and no session ends before the stream does.
pub(crate) fn open_sessions(pipeline: &Pipeline, count: u64) -> Result<u64> {
    let bidders = numbers(pipeline, count)
        .event_time(Duration::ZERO, |&number| Duration::from_micros(number))
        .map(|it| (it, ()));
    checksum(
        bidders.event_windows(Windows::session(Duration::from_secs(3600))?, 0, |count, ()| *count += 1),
        |count| count,
    )
}
