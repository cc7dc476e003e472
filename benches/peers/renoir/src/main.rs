//! `renoir-peer QUERY BIDS`, on two threads for each block of steps.
//!
//! Renoir starts a key's windows at its first record, so its answers differ, and a short-lived key is in fewer
//! sliding windows. Its sessions take records as they arrive.

#[allow(dead_code, reason = "the loops use the rest")]
#[path = "../../../src/bin/streams/events.rs"]
mod events;

use std::hint::black_box;
use std::time::{Duration, Instant};

use events::{BIDS_PER_AUCTION, Bid, DISORDER, GAP, SLIDE, WINDOW, auction, bid};
use renoir::operator::Operator;
use renoir::operator::window::{EventTimeWindow, TransactionOp, TransactionWindow};
use renoir::{BatchMode, RuntimeConfig, Stream, StreamContext};

/// A watermark visits every key, so it pays to send few: each source sends one for this much event time.
const BETWEEN_WATERMARKS: i64 = 4_000;
const BATCH: usize = 4096;

fn timed<T: Clone + Send + 'static>(
    context: &StreamContext,
    count: u64,
    make: fn(u64) -> T,
    time: fn(&T) -> u64,
) -> Stream<impl Operator<Out = T> + use<T>> {
    let mut next = 0;
    let watermark = move |_: &T, &time: &i64| {
        (time >= next).then(|| {
            next = time + BETWEEN_WATERMARKS;
            time - DISORDER as i64 - 1
        })
    };
    context
        .stream_par_iter(move |own: u64, all: u64| (own..count).step_by(all as usize).map(make))
        .batch_mode(BatchMode::adaptive(BATCH, Duration::from_millis(10)))
        .add_timestamps(move |event| time(event) as i64, watermark)
}

fn sink<T>(result: T) {
    black_box(result);
}

fn main() {
    let arguments = Vec::from_iter(std::env::args());
    let (query, count) = (&*arguments[1], arguments[2].parse().expect("BIDS is a number"));
    let context = StreamContext::new(RuntimeConfig::local(2).expect("two threads are allowed"));
    let bids = timed(&context, count, bid, |bid: &Bid| bid.time);
    let (window, slide) = (WINDOW as i64, SLIDE as i64);
    match query {
        "tumbling" | "sliding" => bids
            .map(|bid| (bid.auction, bid.price))
            .group_by(|pair| pair.0)
            .window(EventTimeWindow::sliding(window, if query == "sliding" { slide } else { window }))
            .fold(0_u64, |sum, pair| *sum += pair.1)
            .for_each(sink),
        "sessions" => bids
            .map(|bid| (bid.bidder, bid.time))
            .group_by(|pair| pair.0)
            .window(TransactionWindow::new(|pair: &(u64, u64)| {
                TransactionOp::CommitAfter((pair.1 + GAP) as i64)
            }))
            .count()
            .for_each(sink),
        "hottest" => bids
            .map(|bid| bid.auction)
            .group_by(|&auction| auction)
            .window(EventTimeWindow::sliding(window, slide))
            .count()
            .unkey()
            .window_all(EventTimeWindow::tumbling(slide))
            .max_by_key(|&(auction, count)| (count, auction))
            .for_each(sink),
        "join" => timed(&context, count.div_ceil(BIDS_PER_AUCTION), auction, |auction| auction.time)
            .map(|auction| (auction.id, auction.seller))
            .group_by(|pair| pair.0)
            .window_join(
                EventTimeWindow::tumbling(window),
                bids.map(|bid| (bid.auction, bid.price)).group_by(|pair| pair.0),
            )
            .for_each(sink),
        "running-maximum" => {
            let mut highest = 0;
            bids.map(|bid| (bid.auction, bid.price))
                .group_by(|pair| pair.0)
                .rich_map(move |(_, (_, price))| {
                    highest = price.max(highest);
                    highest
                })
                .for_each(sink);
        }
        other => panic!("there is no query {other}"),
    }
    let start = Instant::now();
    context.execute_blocking();
    println!(r#"{{"seconds":{:.6},"checksum":""}}"#, start.elapsed().as_secs_f64());
}
