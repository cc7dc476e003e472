//! The table in which a keyed reduce combines.
//!
//! A short key and a small value lie in their slot, so a look-up is one cache miss, and a batch
//! of look-ups has its misses together. Its hash is fixed, so that the simulator replays.

mod key;
mod value;

use std::hint::black_box;

use self::key::{Keys, Words};
use self::value::Values;
use super::Share;
use crate::codec::{Encoded, decode, field};
use crate::{Record, Result};

/// How many look-ups are prepared together.
const GROUP: usize = 64;
/// A key that finds no slot within this many finds the table full, so collisions cost little.
const MOST_PROBES: usize = 256;
const FIRST_HOMES: usize = 64;

/// Holds one value for each key, as long as its share allows.
pub(crate) struct Table<K, V> {
    /// A slot for the key whose words mark an empty one, the home slots, and room to probe on.
    slots: Vec<u64>,
    homes: usize,
    len: usize,
    keys: Keys<K>,
    values: Values<V>,
    share: Share,
    /// The next slot to drain, or 0.
    drained: usize,
}

/// A record that is about to be looked up.
#[derive(Clone, Copy, Default)]
struct Probe<'a> {
    words: Words,
    hash: u64,
    key: &'a [u8],
    value: &'a [u8],
}

impl<K: Record, V: Record> Table<K, V> {
    const STRIDE: usize = Keys::<K>::WORDS + Values::<V>::WORDS;

    /// A table that is filled from another needs another `multiplier`, or keys come in clumps.
    pub(crate) fn new(share: &Share, multiplier: u64) -> Self {
        let (keys, values) = (Keys::new(multiplier), Values::new());
        Self { slots: Vec::new(), homes: 0, len: 0, keys, values, share: share.part(), drained: 0 }
    }

    /// How many keys it holds.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Combines records until it is full, and returns how many. An empty table takes at least one.
    pub(crate) fn add(
        &mut self,
        records: Encoded<'_, (K, V)>,
        combine: &impl Fn(V, V) -> V,
    ) -> Result<usize> {
        let Some(mut bytes) = records.joined() else {
            let probe = self.probe(records.iter().next().unwrap_or_default(), &[])?;
            return self.put(&probe, combine).map(usize::from);
        };
        let mut group = [Probe::default(); GROUP];
        for first in (0..records.len()).step_by(GROUP) {
            let group = &mut group[..GROUP.min(records.len() - first)];
            for probe in &mut *group {
                let onwards = bytes;
                *probe = self.probe(field::take::<(K, V)>(&mut bytes)?, onwards)?;
            }
            // With no branch between them, these loads all wait for memory at the same time.
            let word = |probe: &Probe| self.slots.get(self.home(probe.hash) * Self::STRIDE).copied();
            black_box(group.iter().fold(0, |all, probe| all ^ word(probe).unwrap_or(0)));
            for (probe, taken) in group.iter().zip(first..) {
                if !self.put(probe, combine)? {
                    return Ok(taken);
                }
            }
        }
        Ok(records.len())
    }

    /// Takes out the next key, and encodes it with its value in `record`. False once it is empty.
    /// Nothing may be added until then.
    #[inline]
    pub(crate) fn drain_into(&mut self, record: &mut Vec<u8>) -> Result<bool> {
        while let Some(slot) = self.slots.get(self.drained * Self::STRIDE..(self.drained + 1) * Self::STRIDE)
        {
            self.drained += 1;
            let (key, value) = slot.split_at(Keys::<K>::WORDS);
            if !Keys::<K>::is_empty(key) {
                record.clear();
                self.keys.append(if self.drained == 1 { &[0; 2] } else { key }, record)?;
                return self.values.take(value, record).map(|()| true);
            }
        }
        *self = Self::new(&self.share, self.keys.multiplier);
        Ok(false)
    }

    #[inline(always)]
    fn probe<'a>(&self, mut record: &'a [u8], onwards: &[u8]) -> Result<Probe<'a>> {
        let key = field::take::<K>(&mut record)?;
        let words = Keys::<K>::words(key, onwards);
        Ok(Probe { words, hash: self.keys.hash(words), key, value: record })
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        1 + ((u128::from(hash) * self.homes as u128) >> 64) as usize
    }

    /// The slot that has the key (`Ok`), or else the empty one where it belongs, if there is any.
    #[inline(always)]
    fn find(&self, probe: &Probe<'_>) -> Result<usize, Option<usize>> {
        let is_odd_one = Keys::<K>::is_empty(&probe.words);
        let home = if is_odd_one { 0 } else { self.home(probe.hash) };
        for index in home..home + MOST_PROBES {
            let Some(key) = self.slots.get(index * Self::STRIDE..index * Self::STRIDE + Keys::<K>::WORDS)
            else {
                break;
            };
            if Keys::<K>::is_empty(key) {
                return Err(Some(index));
            }
            if self.keys.matches(key, probe.words, probe.key) || is_odd_one {
                return Ok(index);
            }
        }
        Err(None)
    }

    #[inline(always)]
    fn put(&mut self, probe: &Probe<'_>, combine: &impl Fn(V, V) -> V) -> Result<bool> {
        let Ok(index) = self.find(probe) else { return self.insert(probe) };
        if !Values::<V>::IS_INLINE && self.values.is_overdue() && !self.measure_values()? {
            return Ok(false);
        }
        let value = &mut self.slots[index * Self::STRIDE..][Keys::<K>::WORDS..Self::STRIDE];
        self.values.combine(value, decode(probe.value)?, probe.value.len(), combine).map(|()| true)
    }

    #[inline(never)]
    fn insert(&mut self, probe: &Probe<'_>) -> Result<bool> {
        if self.len >= self.homes / 2 && !self.grow() && self.len >= self.homes / 8 * 6 {
            return Ok(false);
        }
        let Err(Some(index)) = self.find(probe) else { return Ok(false) };
        if !self.share.cover(self.size() + probe.key.len() + probe.value.len()) && self.len > 0 {
            return Ok(false);
        }
        let (key, value) = self.slots[index * Self::STRIDE..][..Self::STRIDE].split_at_mut(Keys::<K>::WORDS);
        self.keys.store(key, probe.words, probe.key)?;
        self.values.store(value, probe.value)?;
        self.len += 1;
        Ok(true)
    }

    #[cold]
    fn measure_values(&mut self) -> Result<bool> {
        self.values.measure()?;
        Ok(self.share.cover(self.size()))
    }

    fn size(&self) -> usize {
        size_of_val(&self.slots[..]) + self.keys.size() + self.values.size()
    }

    /// Doubles the slots, or takes what the share has left if that is worth the move.
    fn grow(&mut self) -> bool {
        let room = self.share.limit().saturating_sub(self.size()) / (Self::STRIDE * size_of::<u64>());
        let homes = (2 * self.homes).min(room.saturating_sub(MOST_PROBES + 1)).max(FIRST_HOMES);
        if homes <= self.homes + self.homes / 4 {
            return false;
        }
        let words = (1 + homes + MOST_PROBES.min(homes)) * Self::STRIDE;
        self.share.hold(self.size() + words * size_of::<u64>());
        let old_homes = std::mem::replace(&mut self.homes, homes);
        match self.rehash(words) {
            Some(slots) => self.slots = slots,
            None => self.homes = old_homes,
        }
        self.share.hold(self.size());
        self.homes == homes
    }

    /// `None` if a key would lie too far from its home to be found.
    fn rehash(&self, words: usize) -> Option<Vec<u64>> {
        let mut slots = vec![0; words];
        for (old, slot) in self.slots.chunks_exact(Self::STRIDE).enumerate() {
            if !Keys::<K>::is_empty(slot) {
                let home = if old == 0 { 0 } else { self.home(self.keys.hash(Keys::<K>::load(slot))) };
                let mut near = slots[home * Self::STRIDE..].chunks_exact_mut(Self::STRIDE).take(MOST_PROBES);
                near.find(|slot| Keys::<K>::is_empty(slot))?.copy_from_slice(slot);
            }
        }
        Some(slots)
    }
}
