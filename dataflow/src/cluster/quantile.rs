//! Exact quantiles of numbers that stay on their ranks.
//!
//! Numbers are read as integers that sort the same way. The root knows the leading bits of each
//! number that it looks for. In a round it proposes every value of the next few bits, and the ranks
//! count how many of their numbers start so.

use super::{Cluster, Command, Root};
use crate::{Error, ErrorKind, Rank, Result};

/// With more prefixes than this, a round settles four bits and not eight, to keep the counts small.
const MANY_PREFIXES: usize = 256;

/// How many leading bits are known, how many more to count by, and the known bits, sorted.
type Proposal = (u32, u32, Vec<u64>);
/// The first rank that holds a NaN, and the counts of each prefix in turn.
type Counts = (Option<Rank>, Vec<u64>);

/// Numbers that are spread over the ranks' states, for [`Root::quantiles`].
#[derive(Clone, Copy)]
#[must_use = "only its handle can ask for quantiles"]
pub struct Numbers(Command<Proposal, Counts>);

impl<'a, S> Cluster<'a, S> {
    /// Registers the numbers that `select` finds in each rank's state. They are never copied or
    /// reordered, and commands may change them.
    pub fn numbers(&mut self, select: impl Fn(&S) -> &[f64] + 'a) -> Numbers {
        let here = self.letters.net.rank();
        Numbers(self.reducing_command(move |state, proposal| Ok(count(select(state), &proposal, here)), add))
    }
}

impl Root<'_> {
    /// One of the [`quantiles`](Self::quantiles).
    ///
    /// # Errors
    /// As [`quantiles`](Self::quantiles).
    #[track_caller]
    pub fn quantile(&mut self, numbers: Numbers, probability: f64) -> Result<f64> {
        Ok(self.quantiles(numbers, &[probability])?[0])
    }

    /// The exact quantiles, interpolated linearly as R and NumPy do by default. It takes 8 rounds
    /// for up to 128 probabilities, and never more than 16. Between -∞ and ∞ lies NaN, as in R.
    ///
    /// # Errors
    /// If a probability is outside `[0, 1]`, a number is NaN, or there are no numbers. The cluster
    /// stays usable.
    #[track_caller]
    pub fn quantiles(&mut self, numbers: Numbers, probabilities: &[f64]) -> Result<Vec<f64>> {
        let refuse = |problem: String| Err(Error::new(ErrorKind::Usage, problem));
        if let Some(bad) = probabilities.iter().find(|&probability| !(0.0..=1.0).contains(probability)) {
            return refuse(format!("a probability is from 0 to 1, not {bad}"));
        }
        let mut proposal = (0, 8, vec![0]);
        let (with_nan, mut counts) = self.call(numbers.0, &proposal)?;
        if let Some(rank) = with_nan {
            return refuse(format!("rank {rank} holds a NaN, so the numbers have no quantiles"));
        }
        let Some(last) = counts.iter().sum::<u64>().checked_sub(1) else {
            return refuse("no rank holds a number, so there are no quantiles".to_owned());
        };
        let places = probabilities.iter().map(|probability| probability * last as f64);
        let neighbours = places.clone().flat_map(|place| [place.floor(), place.ceil()]);
        let mut searches: Vec<_> =
            neighbours.map(|place| Search { prefix: 0, below: place as u64 }).collect();
        loop {
            searches.iter_mut().for_each(|search| search.narrow(&proposal, &counts));
            let known = proposal.0 + proposal.1;
            if known == u64::BITS {
                break;
            }
            let mut prefixes: Vec<_> = searches.iter().map(|search| search.prefix).collect();
            prefixes.sort_unstable();
            prefixes.dedup();
            proposal = (known, if prefixes.len() > MANY_PREFIXES { 4 } else { 8 }, prefixes);
            counts = self.call(numbers.0, &proposal)?.1;
        }
        let between = |(place, pair): (f64, &[Search])| {
            interpolate(number_of(pair[0].prefix), number_of(pair[1].prefix), place.fract())
        };
        Ok(places.zip(searches.chunks(2)).map(between).collect())
    }
}

/// The search for the number that has `below` smaller ones among those that start with `prefix`.
struct Search {
    prefix: u64,
    below: u64,
}

impl Search {
    fn narrow(&mut self, (_, bits, prefixes): &Proposal, counts: &[u64]) {
        let first = prefixes.partition_point(|&prefix| prefix < self.prefix) << bits;
        self.prefix <<= bits;
        for &count in &counts[first..first + (1 << bits)] {
            let Some(below) = self.below.checked_sub(count) else { break };
            (self.prefix, self.below) = (self.prefix + 1, below);
        }
    }
}

fn count(numbers: &[f64], &(known, bits, ref prefixes): &Proposal, here: Rank) -> Counts {
    let mut counts = vec![0; prefixes.len() << bits];
    for &number in numbers {
        let leading = key_of(number) >> (u64::BITS - known - bits);
        if let Ok(position) = prefixes.binary_search(&(leading >> bits)) {
            counts[position << bits | (leading % (1 << bits)) as usize] += 1;
        }
    }
    ((known == 0 && numbers.iter().any(|number| number.is_nan())).then_some(here), counts)
}

fn add((with_nan, mut counts): Counts, more: Counts) -> Counts {
    counts.iter_mut().zip(more.1).for_each(|(count, more)| *count += more);
    (with_nan.or(more.0), counts)
}

const SIGN: u64 = 1 << 63;

fn key_of(number: f64) -> u64 {
    if number.is_sign_negative() { !number.to_bits() } else { number.to_bits() | SIGN }
}

fn number_of(key: u64) -> f64 {
    f64::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN })
}

/// Rounds as NumPy does. Where the gap is infinite that would give NaN, so there it follows R.
fn interpolate(low: f64, high: f64, share: f64) -> f64 {
    match high - low {
        _ if low == high => low,
        gap if gap.is_infinite() => (1.0 - share) * low + share * high,
        gap if share < 0.5 => low + gap * share,
        gap => high - gap * (1.0 - share),
    }
}
