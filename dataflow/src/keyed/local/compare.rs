//! Orders of encoded records, in a form that sorts without touching most of them twice.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::Rc;

use crate::Record;
use crate::codec::{size_of_record, split_key};

/// What is known of two records whose digits are equal so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tie {
    /// Their bytes are the same, so their order cannot be seen.
    Identical,
    Equal,
    /// The next digits say more.
    Deeper,
    /// Only `compare` can say more.
    Open,
}

/// A total order. Where the digits of two records first differ, they are in that order too.
pub(crate) trait Compare {
    fn compare<'a>(&self, left: &'a [u8], right: &'a [u8]) -> Ordering;

    fn digit(&self, _record: &[u8], _depth: usize) -> u64 {
        0
    }

    fn tie(&self, _digit: u64, _depth: usize) -> Tie {
        Tie::Open
    }

    /// Whether it is known that the first digit says all.
    fn is_one_digit(&self) -> bool {
        false
    }
}

/// Byte order. A digit is seven bytes, and then how many were left, up to eight.
pub(crate) struct Bytewise;

impl Compare for Bytewise {
    #[inline]
    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        left.cmp(right)
    }

    #[inline]
    fn digit(&self, record: &[u8], depth: usize) -> u64 {
        let rest = record.get(7 * depth..).unwrap_or_default();
        let bytes = match (rest.first_chunk(), record.last_chunk()) {
            (Some(&first), _) => u64::from_be_bytes(first),
            (None, Some(&last)) => u64::from_be_bytes(last).unbounded_shl(64 - 8 * rest.len() as u32),
            (None, None) => rest.iter().rev().fold(0, |bytes, &byte| bytes >> 8 | u64::from(byte) << 56),
        };
        bytes & !0xff | rest.len().min(8) as u64
    }

    #[inline]
    fn tie(&self, digit: u64, _: usize) -> Tie {
        if digit as u8 == 8 { Tie::Deeper } else { Tie::Identical }
    }
}

/// Encodings of one size, up to eight bytes, as the numbers that they would be.
struct Word;

impl Compare for Word {
    #[inline]
    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        self.digit(left, 0).cmp(&self.digit(right, 0))
    }

    #[inline]
    fn digit(&self, record: &[u8], _: usize) -> u64 {
        let mut word = [0; 8];
        word[..record.len()].copy_from_slice(record);
        u64::from_le_bytes(word)
    }

    fn tie(&self, _: u64, _: usize) -> Tie {
        Tie::Equal
    }
}

/// Orders records of `(K, _)` by their keys.
pub(crate) struct OfKeys<K, P>(P, PhantomData<fn(K)>);

impl<K: Record, P> OfKeys<K, P> {
    pub(crate) fn new(order: P) -> Self {
        Self(order, PhantomData)
    }

    /// A damaged record is reported when it is decoded.
    #[inline]
    fn key(record: &[u8]) -> &[u8] {
        split_key::<K>(record).map_or(&[], |(key, _)| key)
    }
}

impl<K: Record, P: Deref<Target: Compare>> Compare for OfKeys<K, P> {
    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        self.0.compare(Self::key(left), Self::key(right))
    }

    fn digit(&self, record: &[u8], depth: usize) -> u64 {
        self.0.digit(Self::key(record), depth)
    }

    fn tie(&self, digit: u64, depth: usize) -> Tie {
        match self.0.tie(digit, depth) {
            Tie::Identical => Tie::Equal,
            tie => tie,
        }
    }
}

/// The cheapest order of `(K, _)` that brings equal keys together.
pub(crate) fn by_key_encoding<K: Record>() -> Rc<dyn Compare> {
    match size_of_record::<K>() {
        Some(..=8) => Rc::new(OfKeys::<K, _>::new(&Word)),
        _ => Rc::new(OfKeys::<K, _>::new(&Bytewise)),
    }
}
