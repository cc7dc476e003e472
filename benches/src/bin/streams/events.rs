//! Bids and auctions like Nexmark's, and the checksums of results. Times are milliseconds.

/// A bid is at most this much before the latest so far.
pub(crate) const DISORDER: u64 = 500;
pub(crate) const WINDOW: u64 = 10_000;
pub(crate) const SLIDE: u64 = 2_000;
pub(crate) const GAP: u64 = 5_000;
const START: u64 = 1_900_000_000_000;
const BIDS_PER_MILLISECOND: u64 = 10;
/// An auction opens for every so many bids, and a bidder comes for every so many.
pub(crate) const BIDS_PER_AUCTION: u64 = 16;
const BIDS_PER_BIDDER: u64 = 48;
const LIVE_AUCTIONS: u64 = 1_000;
const LIVE_BIDDERS: u64 = 20_000;

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Bid {
    pub(crate) auction: u64,
    pub(crate) bidder: u64,
    pub(crate) price: u64,
    pub(crate) time: u64,
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Auction {
    pub(crate) id: u64,
    pub(crate) seller: u64,
    pub(crate) time: u64,
}

#[inline]
fn mix(number: u64) -> u64 {
    let number = (number ^ number >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let number = (number ^ number >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    number ^ number >> 31
}

/// The time that no bid from this one on is before.
#[inline]
pub(crate) fn watermark_at(number: u64) -> u64 {
    START + number / BIDS_PER_MILLISECOND - DISORDER
}

#[inline]
pub(crate) fn bid(number: u64) -> Bid {
    let bits = mix(number);
    let below = |limit: u64, field: u32| ((bits >> (16 * field) & 0xffff) * limit) >> 16;
    Bid {
        auction: number / BIDS_PER_AUCTION + below(LIVE_AUCTIONS, 0),
        bidder: number / BIDS_PER_BIDDER + below(LIVE_BIDDERS, 1),
        price: below(10_000, 2),
        time: watermark_at(number) + below(DISORDER, 3),
    }
}

/// The one that opens before the bid `number * BIDS_PER_AUCTION`.
#[inline]
pub(crate) fn auction(number: u64) -> Auction {
    let time = watermark_at(number * BIDS_PER_AUCTION) + DISORDER;
    Auction { id: number + LIVE_AUCTIONS, seller: mix(!number) % LIVE_BIDDERS, time }
}

/// A result's part of the checksum, which is their sum.
#[inline]
pub(crate) fn weight(key: u64, end: u64, value: u64) -> u64 {
    (key ^ end << 20).wrapping_mul(2 * value + 1)
}
