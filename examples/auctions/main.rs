//! The queries of the Nexmark benchmark, on the events of a made-up auction site.

mod events;
mod queries;

use std::process::ExitCode;

use events::{Bid, DISORDER, Event};
use rankflow::pipeline::Pipeline;

/// Runs a query on people, auctions and bids, and prints its rows. Times are in nanoseconds.
#[derive(clap::Parser)]
struct Args {
    query: Query,
    /// How many events, at 10,000 a second of event time
    #[arg(long, default_value_t = 1_000_000)]
    events: u64,
    /// Print only how many rows there are, and how fast the events went
    #[arg(long)]
    count: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Query {
    /// All events
    Input,
    /// The bids: AUCTION BIDDER PRICE TIME
    #[value(alias = "0")]
    Q0,
    /// The bids in euros
    #[value(alias = "1")]
    Q1,
    /// The bids on every 123rd auction
    #[value(alias = "2")]
    Q2,
    /// Sellers of category 10 in three states: NAME CITY STATE AUCTION
    #[value(alias = "3")]
    Q3,
    /// The mean selling price so far: CATEGORY PRICE
    #[value(alias = "4")]
    Q4,
    /// The auctions with the most bids in a sliding window: END AUCTION BIDS
    #[value(alias = "5")]
    Q5,
    /// The mean price of the last ten sales: SELLER PRICE
    #[value(alias = "6")]
    Q6,
    /// The highest bids of each window
    #[value(alias = "7")]
    Q7,
    /// New members who sell at once: PERSON NAME RESERVE START
    #[value(alias = "8")]
    Q8,
    /// Sessions of bids: BIDDER BIDS START END
    #[value(alias = "11")]
    Q11,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { query, events: count_of_events, count }| {
        let (tasks, start) = (net.ranks(), net.now());
        let events = Pipeline::new(net)
            .generate(move |task| (task.index() as u64..count_of_events).step_by(tasks).map(Event::numbered))
            .event_time(DISORDER, Event::time)
            .boxed();
        let rows = match query {
            Query::Input => queries::all(events),
            Query::Q0 => queries::bids(events, Some),
            Query::Q1 => queries::bids(events, |bid| Some(Bid { price: bid.price * 908 / 1000, ..bid })),
            Query::Q2 => queries::bids(events, |bid| bid.auction.is_multiple_of(123).then_some(bid)),
            Query::Q3 => queries::local_sellers(events),
            Query::Q4 => queries::mean_by_category(events),
            Query::Q5 => queries::hot_items(events)?,
            Query::Q6 => queries::mean_by_seller(events),
            Query::Q7 => queries::highest_bids(events)?,
            Query::Q8 => queries::new_sellers(events)?,
            Query::Q11 => queries::visits(events)?,
        };
        if !count {
            let net = net.clone();
            return rows.try_for_each(move |row| net.println(row)).run();
        }
        let rows = rows.count().run()?;
        let rate = count_of_events as f64 / (net.now() - start).as_secs_f64();
        if net.is_root() {
            net.println(format_args!("{rows} rows, at {rate:.0} events a second"))
        } else {
            Ok(())
        }
    })
}
