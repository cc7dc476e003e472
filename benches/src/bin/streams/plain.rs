//! The queries as loops on one thread, with no framework. Each gives its checksum.

use std::collections::VecDeque;

use hashbrown::HashMap;

use crate::events::{BIDS_PER_AUCTION, Bid, GAP, SLIDE, WINDOW, auction, bid, watermark_at, weight};

/// Keeps a map for each open stretch of `STEP`. `add` puts a bid into those from its own on, of which
/// there are `SPAN`, and `close` gets each when the watermark has passed, with its end.
#[inline(always)]
fn by_steps<const STEP: u64, const SPAN: usize, S>(
    bids: u64,
    mut add: impl FnMut(&mut VecDeque<HashMap<u64, S>>, u64, u64),
    mut close: impl FnMut(u64, &mut HashMap<u64, S>),
) {
    let mut first = watermark_at(0) / STEP;
    let mut open = VecDeque::from_iter((0..=SPAN).map(|_| HashMap::new()));
    let mut close_first = |open: &mut VecDeque<HashMap<u64, S>>, first: &mut u64| {
        *first += 1;
        close(*first * STEP, &mut open[0]);
        open[0].clear();
        open.rotate_left(1);
    };
    for number in 0..bids {
        if watermark_at(number) >= (first + 1) * STEP {
            close_first(&mut open, &mut first);
        }
        add(&mut open, first, number);
    }
    (0..=SPAN).for_each(|_| close_first(&mut open, &mut first));
}

#[inline(always)]
fn sums<const STEP: u64, const SPAN: usize>(
    bids: u64,
    value: impl Fn(Bid) -> u64,
    close: impl FnMut(u64, &mut HashMap<u64, u64>),
) {
    let add = |open: &mut VecDeque<HashMap<u64, u64>>, first, number| {
        let bid = bid(number);
        let own = (bid.time / STEP - first) as usize;
        (own..own + SPAN).for_each(|window| *open[window].entry(bid.auction).or_default() += value(bid));
    };
    by_steps::<STEP, SPAN, _>(bids, add, close);
}

fn total(end: u64, sums: &HashMap<u64, u64>) -> u64 {
    sums.iter().fold(0, |total, (&auction, &sum)| total.wrapping_add(weight(auction, end, sum)))
}

const SLIDES: usize = (WINDOW / SLIDE) as usize;

pub(crate) fn tumbling(bids: u64) -> u64 {
    let mut sum = 0_u64;
    sums::<WINDOW, 1>(bids, |bid| bid.price, |end, sums| sum = sum.wrapping_add(total(end, sums)));
    sum
}

pub(crate) fn sliding(bids: u64) -> u64 {
    let mut sum = 0_u64;
    sums::<SLIDE, SLIDES>(bids, |bid| bid.price, |end, sums| sum = sum.wrapping_add(total(end, sums)));
    sum
}

/// The same by panes, which are added up when a window closes.
pub(crate) fn sliding_by_panes(bids: u64) -> u64 {
    let (mut sum, mut last_end) = (0_u64, 0);
    let mut windows = VecDeque::from_iter((0..SLIDES).map(|_| HashMap::<u64, u64>::new()));
    let mut close = |end, pane: &HashMap<u64, u64>| {
        for window in &mut windows {
            pane.iter().for_each(|(&auction, &part)| *window.entry(auction).or_default() += part);
        }
        sum = sum.wrapping_add(total(end, &windows[0]));
        windows[0].clear();
        windows.rotate_left(1);
        end
    };
    sums::<SLIDE, 1>(bids, |bid| bid.price, |end, pane| last_end = close(end, pane));
    (1..SLIDES as u64).for_each(|later| _ = close(last_end + later * SLIDE, &HashMap::new()));
    sum
}

pub(crate) fn hottest(bids: u64) -> u64 {
    let mut sum = 0_u64;
    let close = |end, counts: &mut HashMap<u64, u64>| {
        let most = counts.iter().map(|(&auction, &count)| (count, auction)).max();
        sum = sum.wrapping_add(most.map_or(0, |(count, auction)| weight(auction, end, count)));
    };
    sums::<SLIDE, SLIDES>(bids, |_| 1, close);
    sum
}

pub(crate) fn join(bids: u64) -> u64 {
    let mut sum = 0_u64;
    let add = |open: &mut VecDeque<HashMap<u64, [Vec<u64>; 2]>>, first, number: u64| {
        if number.is_multiple_of(BIDS_PER_AUCTION) {
            let auction = auction(number / BIDS_PER_AUCTION);
            open[(auction.time / WINDOW - first) as usize].entry(auction.id).or_default()[0]
                .push(auction.seller);
        }
        let bid = bid(number);
        open[(bid.time / WINDOW - first) as usize].entry(bid.auction).or_default()[1].push(bid.price);
    };
    by_steps::<WINDOW, 1, _>(bids, add, |end, sides| {
        for (&auction, [sellers, prices]) in &*sides {
            for (seller, price) in
                sellers.iter().flat_map(|seller| prices.iter().map(move |price| (seller, price)))
            {
                sum = sum.wrapping_add(weight(auction, end, seller + price));
            }
        }
    });
    sum
}

/// The maxima depend on the order of arrival, so the checksum is of the keys that are emitted.
pub(crate) fn running_maximum(bids: u64) -> u64 {
    let (mut highest, mut sum) = (HashMap::<u64, u64>::new(), 0_u64);
    for bid in (0..bids).map(bid) {
        let highest = highest.entry(bid.auction).or_default();
        *highest = bid.price.max(*highest);
        sum = sum.wrapping_add(std::hint::black_box((bid.auction, *highest)).0);
    }
    sum
}

#[derive(Clone, Copy)]
struct Session {
    start: u64,
    end: u64,
    count: u64,
}

/// The disorder is less than the gap, so a bid can reach only its bidder's last two sessions.
pub(crate) fn sessions(bids: u64) -> u64 {
    const BIDS_BETWEEN_SWEEPS: u64 = 10_000;
    let (mut open, mut sum) = (HashMap::<u64, (Session, Option<Session>)>::new(), 0_u64);
    let mut close =
        |bidder, session: Session| sum = sum.wrapping_add(weight(bidder, session.end, session.count));
    for number in 0..bids {
        let Bid { bidder, time, .. } = bid(number);
        let fresh = Session { start: time, end: time + GAP, count: 0 };
        let (last, earlier) = open.entry(bidder).or_insert((fresh, None));
        if time >= last.end {
            earlier.replace(std::mem::replace(last, fresh)).into_iter().for_each(|old| close(bidder, old));
        }
        *last = Session { start: last.start.min(time), end: last.end.max(time + GAP), count: last.count + 1 };
        if let Some(bridged) = earlier.take_if(|earlier| earlier.end > last.start) {
            (last.start, last.count) = (bridged.start, last.count + bridged.count);
        }
        if number.is_multiple_of(BIDS_BETWEEN_SWEEPS) {
            let watermark = watermark_at(number);
            open.retain(|&bidder, (last, earlier)| {
                earlier.take_if(|it| it.end <= watermark).into_iter().for_each(|old| close(bidder, old));
                last.end > watermark || (close(bidder, *last), false).1
            });
        }
    }
    for (bidder, (last, earlier)) in open {
        [Some(last), earlier].into_iter().flatten().for_each(|session| close(bidder, session));
    }
    sum
}
