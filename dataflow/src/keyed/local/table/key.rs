//! How a key lies in a slot.
//!
//! A key with a fixed size of up to eight bytes is one word. Any other is two: up to 15 bytes and
//! their number, or the place of a longer key and its hash.

use std::marker::PhantomData;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Record;
use crate::codec::{field, size_of_record};
use crate::keyed::local::prefetch::prefetch;
use crate::keyed::local::tagged::framed_at;

/// A key as a slot would hold it, with 0 for the place of a long one.
pub(super) type Words = [u64; 2];

/// The top byte of the second word is this, or a short key's length plus one.
const LONG: u64 = 0xff << 56;
/// Tasks are picked by the unseeded hash, so the keys of one task are alike in that.
const SEED: u64 = 1;
/// The bits of a hash that partitions go by, and an even number that makes one multiplier another.
const USED_BITS: u32 = 48;
const ANOTHER_MULTIPLIER: u64 = 0xbb67_ae85_84ca_a73a;

/// The keys that are too long for their slots.
pub(super) struct Keys<K> {
    multiplier: u64,
    /// How many leading bits of their hashes all keys share.
    pub(super) shared_bits: u32,
    shift: u32,
    long: Vec<u8>,
    key: PhantomData<fn(K)>,
}

impl<K: Record> Keys<K> {
    pub(super) const WORDS: usize = if matches!(size_of_record::<K>(), Some(1..=8)) { 1 } else { 2 };

    pub(super) fn new(multiplier: u64) -> Self {
        Self { multiplier, shared_bits: 0, shift: 0, long: Vec::new(), key: PhantomData }
    }

    /// Keys whose hashes are nearly the same get another hash, which tells them apart.
    pub(super) fn share_bits(&mut self, bits: u32) {
        let steps = u64::from(bits / USED_BITS).wrapping_sub((self.shared_bits / USED_BITS).into());
        self.multiplier = self.multiplier.wrapping_add(steps.wrapping_mul(ANOTHER_MULTIPLIER));
        (self.shared_bits, self.shift) = (bits, bits % USED_BITS);
    }

    pub(super) fn clear(&mut self) {
        self.long = Vec::new();
    }

    pub(super) fn size(&self) -> usize {
        self.long.len()
    }

    /// `onwards` is any memory around `key`. If there is enough, no branch depends on the length.
    #[inline(always)]
    pub(super) fn words(key: &[u8], onwards: &[u8]) -> Words {
        if key.len() >= 16 {
            return [0, LONG | xxh3_64_with_seed(key, SEED)];
        }
        let offset = key.as_ptr().addr().wrapping_sub(onwards.as_ptr().addr());
        let bytes = match onwards.get(offset..).and_then(<[u8]>::first_chunk) {
            Some(&bytes) if size_of_record::<K>().is_none() => {
                u128::from_le_bytes(bytes) & ((1 << (8 * key.len())) - 1)
            }
            // A copy of unknown length, read back at once, would stall.
            _ if size_of_record::<K>().is_none() && key.len() >= 8 => {
                let word = |at: usize| u64::from_le_bytes(key[at..at + 8].try_into().expect("it is a word"));
                u128::from(word(0)) | u128::from(word(key.len() - 8)) << (8 * (key.len() - 8))
            }
            _ => {
                let mut bytes = [0; 16];
                bytes[..key.len()].copy_from_slice(key);
                u128::from_le_bytes(bytes)
            }
        };
        [bytes as u64, if Self::WORDS == 1 { 0 } else { (bytes >> 64) as u64 | (key.len() as u64 + 1) << 56 }]
    }

    /// What tells it from the other keys of its partition, in the top bits.
    #[inline(always)]
    pub(super) fn hash(&self, [first, second]: Words) -> u64 {
        let fold = |word: u64| {
            let product = u128::from(word) * u128::from(self.multiplier);
            product as u64 ^ (product >> 64) as u64
        };
        let hash = if Self::WORDS == 1 { fold(first) } else { fold(fold(second) ^ first) };
        hash << self.shift
    }

    /// An order of the keys that is the same in every table.
    #[inline]
    pub(super) fn rank(&self, slot: &[u64]) -> impl Ord {
        let (words, long) =
            (Self::load(slot), Self::is_long(slot).then(|| framed_at(&self.long, slot[0] as usize)));
        (self.hash(words), words, long)
    }

    #[inline(always)]
    pub(super) fn is_empty(slot: &[u64]) -> bool {
        slot[Self::WORDS - 1] == 0
    }

    #[inline(always)]
    pub(super) fn is_long(slot: &[u64]) -> bool {
        Self::WORDS == 2 && slot[1] >= LONG
    }

    /// Whether `slot`, which is not the first, is known by its words alone to hold this key.
    #[inline(always)]
    pub(super) fn holds_short(slot: &[u64], words: Words) -> bool {
        let is_same = (slot[0] == words[0]) & (slot[Self::WORDS - 1] == words[Self::WORDS - 1]);
        is_same & !Self::is_long(&words) & !Self::is_empty(&words)
    }

    #[inline(always)]
    pub(super) fn matches(&self, slot: &[u64], words: Words, key: &[u8]) -> bool {
        if Self::is_long(&words) {
            slot[1] == words[1] && framed_at(&self.long, slot[0] as usize) == key
        } else {
            Self::holds_short(slot, words)
        }
    }

    /// Starts to load the key of `slot`, if that is long.
    #[inline(always)]
    pub(super) fn prefetch(&self, slot: Option<&[u64]>) {
        if let (2, Some(slot @ [place, _, ..])) = (Self::WORDS, slot) {
            prefetch(&self.long, usize::from(Self::is_long(slot)) * *place as usize);
        }
    }

    /// The words that were stored in `slot`.
    #[inline]
    pub(super) fn load(slot: &[u64]) -> Words {
        [if Self::is_long(slot) { 0 } else { slot[0] }, if Self::WORDS == 1 { 0 } else { slot[1] }]
    }

    #[inline]
    pub(super) fn store(&mut self, slot: &mut [u64], words: Words, key: &[u8]) {
        slot.copy_from_slice(&words[..Self::WORDS]);
        if Self::is_empty(slot) {
            // This key has a slot to itself, which only has to look full.
            slot.fill(1);
        } else if Self::is_long(slot) {
            slot[0] = self.long.len() as u64;
            field::append_bytes(key, &mut self.long);
        }
    }

    /// Adds the key in `slot` to `record`, as its first field.
    #[inline]
    pub(super) fn append(&self, slot: &[u64], record: &mut Vec<u8>) {
        let [first, second] = Self::load(slot);
        let short = (u128::from(second) << 64 | u128::from(first)).to_le_bytes();
        let key = match size_of_record::<K>() {
            _ if Self::is_long(slot) => framed_at(&self.long, slot[0] as usize),
            Some(size) => &short[..size],
            None => &short[..usize::from(short[15]) - 1],
        };
        if matches!(size_of_record::<K>(), Some(1..)) {
            record.extend_from_slice(key)
        } else {
            field::append_bytes(key, record)
        }
    }
}
