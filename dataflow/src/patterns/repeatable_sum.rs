//! A floating-point sum whose bits do not depend on the order of its terms.
//!
//! All binary places are cut into bins at fixed points. The sum keeps three neighbouring bins as
//! integers, from the highest that any term reaches, and never carries between them. So each bin
//! holds exactly the sum of the terms' digits in it, whenever the lower ones were let go.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use bytemuck::{Pod, Zeroable};

use crate::Record;

/// The places of a bin. Three hold any one number whole, and each has room for 2^36 terms.
const WIDTH: u32 = 27;
const DIGITS: u32 = f64::MANTISSA_DIGITS;

const PLUS_INFINITY: u32 = 1;
const MINUS_INFINITY: u32 = 2;

/// A sum of `f64` that has the same bits in whatever order and grouping its terms are added.
///
/// It drops less than 2^-54 of the largest term from each term, so it is about as exact as a plain sum.
///
/// ```
/// use rankflow::combine::RepeatableSum;
///
/// let terms = [0.1, 1e9, 0.7, -1e9];
/// let forwards: RepeatableSum = terms.into_iter().sum();
/// let backwards: RepeatableSum = terms.into_iter().rev().sum();
/// assert_eq!(forwards.value(), backwards.value());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Record)]
#[record(plain)]
#[repr(C)]
pub struct RepeatableSum {
    /// The highest first.
    bins: [i64; 3],
    /// The number of the lowest.
    lowest: u32,
    /// Which have been added. A NaN counts as both.
    infinities: u32,
}

impl RepeatableSum {
    /// The sum of one term.
    #[inline]
    pub fn new(term: f64) -> Self {
        if !term.is_finite() {
            let infinities =
                if term < 0.0 { 0 } else { PLUS_INFINITY } | if term > 0.0 { 0 } else { MINUS_INFINITY };
            return Self { infinities, ..Self::default() };
        }
        let (exponent, fraction) =
            (term.abs().to_bits() >> (DIGITS - 1), term.to_bits() % (1 << (DIGITS - 1)));
        let (mantissa, place) =
            (fraction | u64::from(exponent > 0) << (DIGITS - 1), (exponent as u32).max(1) - 1);
        // Its leading digit lies in the highest bin.
        let lowest = ((place + DIGITS - 1) / WIDTH).saturating_sub(2);
        let (digits, sign) =
            (u128::from(mantissa) << (place - lowest * WIDTH), if term < 0.0 { -1 } else { 1 });
        Self {
            bins: [2, 1, 0].map(|bin| sign * ((digits >> (bin * WIDTH)) as i64 & ((1 << WIDTH) - 1))),
            lowest,
            infinities: 0,
        }
    }

    /// The sum as a number.
    pub fn value(self) -> f64 {
        match self.infinities {
            0 => {}
            PLUS_INFINITY => return f64::INFINITY,
            MINUS_INFINITY => return f64::NEG_INFINITY,
            _ => return f64::NAN,
        }
        let digits = self.bins.iter().fold(0, |digits, &bin| (digits << WIDTH) + i128::from(bin));
        // The lowest place is 2^-1074, and each half of the way from there is a normal number.
        let exponent = i64::from(self.lowest * WIDTH) - 1074;
        let power = |exponent: i64| f64::from_bits(((exponent + 1023) as u64) << (DIGITS - 1));
        digits as f64 * power(exponent / 2) * power(exponent - exponent / 2)
    }

    #[inline]
    fn bins_from(self, lowest: u32) -> [i64; 3] {
        let [first, second, _] = self.bins;
        match lowest - self.lowest {
            0 => self.bins,
            1 => [0, first, second],
            2 => [0, 0, first],
            _ => [0; 3],
        }
    }
}

impl Add for RepeatableSum {
    type Output = Self;

    /// # Panics
    /// Perhaps from 2^36 terms on.
    #[inline]
    #[allow(clippy::suspicious_arithmetic_impl, reason = "the infinities are flags")]
    fn add(self, other: Self) -> Self {
        let lowest = self.lowest.max(other.lowest);
        let (ours, theirs) = (self.bins_from(lowest), other.bins_from(lowest));
        let bins = [0, 1, 2].map(|bin| ours[bin].checked_add(theirs[bin]).expect("a sum has too many terms"));
        Self { bins, lowest, infinities: self.infinities | other.infinities }
    }
}

impl AddAssign for RepeatableSum {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl AddAssign<f64> for RepeatableSum {
    #[inline]
    fn add_assign(&mut self, term: f64) {
        *self += Self::new(term);
    }
}

impl Sum<f64> for RepeatableSum {
    fn sum<I: Iterator<Item = f64>>(terms: I) -> Self {
        terms.map(Self::new).fold(Self::default(), Add::add)
    }
}
