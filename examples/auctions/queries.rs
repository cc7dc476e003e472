//! Nexmark's queries. Each gives rows of text, with times in nanoseconds.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::time::Duration;

use rankflow::Result;
use rankflow::pipeline::{Flow, Side, Stream, Windows};

use crate::events::{Auction, Bid, Event, Person};

pub(crate) type Events = Stream<'static, Event>;
pub(crate) type Rows = Stream<'static, String>;

const TEN_SECONDS: Duration = Duration::from_secs(10);

/// No event is later than the disorder allows, so a late record is a fault.
fn strictly<T: 'static, L: 'static>(
    (results, late): (Stream<'static, T, impl Flow<'static, T>>, Stream<'static, L>),
) -> Stream<'static, T> {
    results.union(late.try_map(|_| Err(rankflow::Error::msg("a record was late"))))
}

fn row(Bid { auction, bidder, price, time }: Bid) -> String {
    format!("{auction} {bidder} {price} {}", time.as_nanos())
}

/// The input itself.
pub(crate) fn all(events: Events) -> Rows {
    let show = |event| match event {
        Event::Person(it) => {
            format!("person {} {} {} {} {}", it.id, it.name, it.city, it.state, it.time.as_nanos())
        }
        Event::Auction(Auction { id, seller, category, reserve, time, expires }) => {
            format!("auction {id} {seller} {category} {reserve} {} {}", time.as_nanos(), expires.as_nanos())
        }
        Event::Bid(bid) => format!("bid {}", row(bid)),
    };
    events.map(show).boxed()
}

/// Queries 0 to 2: the bids, each changed or dropped.
pub(crate) fn bids(events: Events, change: fn(Bid) -> Option<Bid>) -> Rows {
    events.filter_map(Event::bid).filter_map(change).map(row).boxed()
}

/// Query 3: who sells in category 10 from Oregon, Idaho or California. A person comes before their auctions.
pub(crate) fn local_sellers(events: Events) -> Rows {
    let (people, auctions) = events.fork();
    let people =
        people.filter_map(Event::person).filter(|person| ["OR", "ID", "CA"].contains(&&*person.state));
    let auctions = auctions.filter_map(Event::auction).filter(|auction| auction.category == 10);
    let joined =
        auctions.map(|auction| (auction.seller, auction.id)).latest_join(people.key_by(|person| person.id));
    let show = |(_, (auction, seller)): (_, (_, Option<Person>))| {
        seller.map(|seller| format!("{} {} {} {auction}", seller.name, seller.city, seller.state))
    };
    strictly(joined).filter_map(show).boxed()
}

/// Each auction that has found a buyer, with its highest bid, at the time when it expires.
fn sales(events: Events) -> Stream<'static, (Auction, u64), impl Flow<'static, (Auction, u64)>> {
    let by_auction = events.filter_map(|event| match event {
        Event::Person(_) => None,
        Event::Auction(auction) => Some((auction.id, Side::Left(auction))),
        Event::Bid(bid) => Some((bid.auction, Side::Right(bid))),
    });
    let sales = by_auction
        .process((None::<Auction>, 0), |_id, (open, highest), event, context| match (event, *open) {
            (Side::Left(auction), _) => {
                *open = Some(auction);
                context.set_timer(auction.expires);
            }
            (Side::Right(bid), Some(auction)) if bid.time > auction.time => {
                *highest = bid.price.max(*highest)
            }
            (Side::Right(_), Some(_)) => {}
            (Side::Right(_), None) => context.forget(),
        })
        .on_timer(|_id, &mut (open, highest), context| {
            open.filter(|auction| highest > auction.reserve)
                .into_iter()
                .for_each(|auction| context.emit((auction, highest)));
            context.forget();
        });
    strictly(sales.in_event_order())
}

/// Query 4: the mean selling price in each category, after each sale.
pub(crate) fn mean_by_category(events: Events) -> Rows {
    let prices = sales(events).map(|(auction, price)| (auction.category, price));
    let totals =
        prices.running_fold((0, 0_u64), |(sum, count), price| (*sum, *count) = (*sum + price, *count + 1));
    strictly(totals.in_event_order())
        .map(|(category, (sum, count)): (_, (u64, _))| format!("{category} {}", sum / count))
        .boxed()
}

/// Keeps the values that have the highest score.
fn keep_best<T: Clone>((best, values): &mut (u64, Vec<T>), (score, value): &(u64, T)) {
    match score.cmp(best) {
        Ordering::Less => {}
        Ordering::Equal => values.push(value.clone()),
        Ordering::Greater => (*best, *values) = (*score, vec![value.clone()]),
    }
}

fn both_best<T: Clone>(mut one: (u64, Vec<T>), (score, values): (u64, Vec<T>)) -> (u64, Vec<T>) {
    values.into_iter().for_each(|value| keep_best(&mut one, &(score, value)));
    one
}

/// Query 5: every two seconds, the auctions with the most bids in the last ten.
pub(crate) fn hot_items(events: Events) -> Result<Rows> {
    let step = Duration::from_secs(2);
    let bids = events.filter_map(Event::bid).map(|bid| (bid.auction, ()));
    let counts =
        bids.fold_windows(Windows::sliding(TEN_SECONDS, step)?, 0, |count, ()| *count += 1, |a, b| a + b);
    let counts = strictly(counts).map(|(auction, _window, count)| ((), (count, auction)));
    let hottest =
        strictly(counts.fold_windows(Windows::tumbling(step)?, (0, Vec::new()), keep_best, both_best));
    let rows = hottest.flat_map(|((), window, (count, auctions))| {
        auctions.into_iter().map(move |auction| format!("{} {auction} {count}", window.end.as_nanos()))
    });
    Ok(rows.boxed())
}

/// Query 6: the mean price of each seller's last ten sales, after each.
pub(crate) fn mean_by_seller(events: Events) -> Rows {
    let prices = sales(events).map(|(auction, price)| (auction.seller, price));
    let means = prices.process(VecDeque::new(), |seller, last, price: u64, context| {
        last.truncate(9);
        last.push_front(price);
        context.emit(format!("{seller} {}", last.iter().sum::<u64>() / last.len() as u64));
    });
    strictly(means.in_event_order())
}

/// Query 7: the highest bids of each ten seconds.
pub(crate) fn highest_bids(events: Events) -> Result<Rows> {
    let bids = events.filter_map(Event::bid).map(|bid| ((), (bid.price, bid)));
    let highest = bids.fold_windows(Windows::tumbling(TEN_SECONDS)?, (0, Vec::new()), keep_best, both_best);
    Ok(strictly(highest).flat_map(|((), _window, (_price, bids))| bids).map(row).boxed())
}

/// Query 8: the people who have opened an auction in the ten seconds in which they joined.
pub(crate) fn new_sellers(events: Events) -> Result<Rows> {
    let (people, auctions) = events.fork();
    let people = people.filter_map(Event::person).map(|person| (person.id, person.name));
    let auctions = auctions.filter_map(Event::auction).map(|auction| (auction.seller, auction.reserve));
    let joined = strictly(people.window_join(auctions, Windows::tumbling(TEN_SECONDS)?));
    Ok(joined
        .map(|(id, window, (name, reserve))| format!("{id} {name} {reserve} {}", window.start.as_nanos()))
        .boxed())
}

/// Query 11: how many bids each person made in each visit, which a pause of ten seconds ends.
pub(crate) fn visits(events: Events) -> Result<Rows> {
    let bids = events.filter_map(Event::bid).map(|bid| (bid.bidder, ()));
    let visits = strictly(bids.event_windows(Windows::session(TEN_SECONDS)?, 0_u64, |count, ()| *count += 1));
    Ok(visits
        .map(|(bidder, visit, count)| {
            format!("{bidder} {count} {} {}", visit.start.as_nanos(), visit.end.as_nanos())
        })
        .boxed())
}
