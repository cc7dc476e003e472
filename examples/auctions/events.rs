//! The events of an auction site. Each follows from its number, so any task can make any of them.

use std::time::Duration;

use rankflow::Record;

/// Of every fifty events, one is a person, three are auctions, and the others are bids.
const CYCLE: u64 = 50;
const AUCTIONS_PER_CYCLE: u64 = 3;
const BETWEEN_EVENTS: Duration = Duration::from_micros(100);
/// A bid reaches the site up to this late.
pub(crate) const DISORDER: Duration = Duration::from_millis(500);
const RECENT_AUCTIONS: u64 = 1000;
const RECENT_PEOPLE: u64 = 20_000;
const PLACES: [(&str, &str); 6] = [
    ("Portland", "OR"),
    ("Boise", "ID"),
    ("Fresno", "CA"),
    ("Tucson", "AZ"),
    ("Spokane", "WA"),
    ("Casper", "WY"),
];

#[derive(Clone, Record)]
pub(crate) struct Person {
    pub(crate) id: u64,
    pub(crate) name: String,
    pub(crate) city: String,
    pub(crate) state: String,
    pub(crate) time: Duration,
}

#[derive(Clone, Copy, Record)]
pub(crate) struct Auction {
    pub(crate) id: u64,
    pub(crate) seller: u64,
    pub(crate) category: u64,
    /// The least that the seller takes.
    pub(crate) reserve: u64,
    pub(crate) time: Duration,
    pub(crate) expires: Duration,
}

#[derive(Clone, Copy, Record)]
pub(crate) struct Bid {
    pub(crate) auction: u64,
    pub(crate) bidder: u64,
    /// In cents.
    pub(crate) price: u64,
    pub(crate) time: Duration,
}

#[derive(Clone, Record)]
pub(crate) enum Event {
    Person(Person),
    Auction(Auction),
    Bid(Bid),
}

impl Event {
    pub(crate) fn numbered(number: u64) -> Self {
        let (cycle, mut random) = (number / CYCLE, fastrand::Rng::with_seed(number));
        let time = DISORDER + Duration::from_nanos(number * BETWEEN_EVENTS.as_nanos() as u64);
        let mut recent = |count: u64, most: u64| random.u64(count.saturating_sub(most)..count);
        match number % CYCLE {
            0 => {
                let (city, state) = PLACES[random.usize(..PLACES.len())];
                let name = format!("member-{cycle}");
                Self::Person(Person { id: cycle, name, city: city.into(), state: state.into(), time })
            }
            nth @ ..=AUCTIONS_PER_CYCLE => {
                let (id, seller) = (cycle * AUCTIONS_PER_CYCLE + nth - 1, recent(cycle + 1, RECENT_PEOPLE));
                // No two end at the same instant.
                let expires =
                    time + BETWEEN_EVENTS * random.u32(5_000..20_000) + Duration::from_nanos(id % 100_000);
                Self::Auction(Auction {
                    id,
                    seller,
                    category: random.u64(10..15),
                    reserve: random.u64(..90_000),
                    time,
                    expires,
                })
            }
            _ => {
                let auction = recent((cycle + 1) * AUCTIONS_PER_CYCLE, RECENT_AUCTIONS);
                let (bidder, price) = (recent(cycle + 1, RECENT_PEOPLE), random.u64(100..100_000));
                Self::Bid(Bid {
                    auction,
                    bidder,
                    price,
                    time: time - Duration::from_micros(random.u64(..DISORDER.as_micros() as u64)),
                })
            }
        }
    }

    pub(crate) fn time(&self) -> Duration {
        match self {
            Self::Person(Person { time, .. })
            | Self::Auction(Auction { time, .. })
            | Self::Bid(Bid { time, .. }) => *time,
        }
    }

    pub(crate) fn person(self) -> Option<Person> {
        if let Self::Person(person) = self { Some(person) } else { None }
    }

    pub(crate) fn auction(self) -> Option<Auction> {
        if let Self::Auction(auction) = self { Some(auction) } else { None }
    }

    pub(crate) fn bid(self) -> Option<Bid> {
        if let Self::Bid(bid) = self { Some(bid) } else { None }
    }
}
