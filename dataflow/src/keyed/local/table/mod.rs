//! The table in which a keyed reduce combines.
//!
//! A short key and a small value lie in their slot, so a look-up is one cache miss, and a batch
//! of look-ups has its misses together. Its hash is fixed, so that the simulator replays.

mod key;
mod slots;
mod value;

use self::key::{Keys, Words};
use self::slots::Slots;
use self::value::Values;
use super::Share;
use super::prefetch::prefetch;
use crate::codec::{Encoded, decode, field, size_of_record};
use crate::snapshot::Snapshot;
use crate::{Record, Result};

/// How many look-ups are prepared together, and how many of records that need no probe kept.
const GROUP: usize = 128;
const FLAT_GROUP: usize = 704;
/// A key that finds no slot within this many finds the table full, so collisions cost little.
const MOST_PROBES: usize = 256;
/// How many slots ahead a long key is fetched while they are drained.
const AHEAD: usize = 16;
/// A larger table would be slower than another pass.
const KEPT: usize = 32 << 20;
const FIRST_HOMES: usize = 64;

/// Holds one value for each key, as long as its share allows.
pub(crate) struct Table<K, V> {
    /// A slot for the key whose words mark an empty one, the home slots, and room to probe on.
    slots: Slots,
    homes: usize,
    len: usize,
    keys: Keys<K>,
    values: Values<V>,
    share: Share,
    has_partitions: bool,
    /// The next slot to drain, once the full ones have been moved to the front.
    drained: Option<usize>,
}

/// A record that is about to be looked up.
#[derive(Clone, Copy, Default)]
struct Probe<'a> {
    words: Words,
    key: &'a [u8],
    value: &'a [u8],
}

impl<K: Record, V: Record> Table<K, V> {
    const STRIDE: usize = Keys::<K>::WORDS + Values::<V>::WORDS;

    /// The size of all records, if their keys are short. To read one again is faster than to keep its probe.
    const FLAT_SIZE: Option<usize> =
        if matches!(size_of_record::<K>(), Some(1..16)) { size_of_record::<(K, V)>() } else { None };

    /// A table that is filled from another needs another `multiplier`, or keys come in clumps.
    pub(crate) fn new(share: &Share, multiplier: u64) -> Self {
        let (keys, values) = (Keys::new(multiplier), Values::new());
        Self {
            slots: Slots::zeroed(0),
            homes: 0,
            len: 0,
            keys,
            values,
            share: share.part(),
            has_partitions: false,
            drained: None,
        }
    }

    /// How many keys it holds.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The hash that a table with `multiplier` has for the key that `pair` starts with.
    #[inline(always)]
    pub(super) fn first_hash(multiplier: u64, pair: &[u8]) -> Result<u64> {
        Ok(Keys::<K>::new(multiplier).hash(Keys::<K>::words(field::take::<K>(&mut &*pair)?, pair)))
    }

    /// The hash of an encoded pair's key, less the bits that all keys of its partition share.
    #[inline(always)]
    pub(super) fn hash_of(&self, pair: &[u8], onwards: &[u8]) -> Result<u64> {
        Self::probe(pair, onwards).map(|probe| self.keys.hash(probe.words))
    }

    /// Whether its share has ample room for so many keys.
    pub(super) fn could_hold(&self, keys: usize, bytes_each: usize) -> bool {
        keys.saturating_mul(6 * Self::STRIDE * size_of::<u64>() + 2 * bytes_each) <= self.limit()
    }

    pub(super) fn shared_bits(&self) -> u32 {
        self.keys.shared_bits
    }

    /// Readies an empty table for about so many keys, whose hashes share so many leading bits.
    pub(super) fn start_partition(&mut self, shared_bits: u32, keys: usize) {
        self.keys.share_bits(shared_bits);
        self.resize(keys.saturating_mul(3));
    }

    /// Combines records until it is full, and returns how many. An empty table takes at least one.
    pub(crate) fn add(
        &mut self,
        records: Encoded<'_, (K, V)>,
        combine: &impl Fn(V, V) -> V,
    ) -> Result<usize> {
        let Some(mut bytes) = records.joined() else {
            let probe = Self::probe(records.iter().next().unwrap_or_default(), &[])?;
            return self.put(&probe, combine).map(usize::from);
        };
        let (mut group, mut homes) = ([Probe::default(); GROUP], [0; FLAT_GROUP]);
        let most = if Self::FLAT_SIZE.is_some() { FLAT_GROUP } else { GROUP };
        for first in (0..records.len()).step_by(most) {
            let (slots, homes) = (&*self.slots, &mut homes[..most.min(records.len() - first)]);
            let taken = if let Some(size) = Self::FLAT_SIZE {
                let own = bytes.split_off(..homes.len() * size).expect("they have been counted");
                for (record, home) in own.chunks_exact(size).zip(&mut *homes) {
                    *home = self.fetch_home(slots, Self::probe(record, &[])?.words);
                }
                let probes =
                    |from: usize| own[from * size..].chunks_exact(size).map(|it| Self::probe(it, &[]));
                self.add_group(probes, homes, combine)?
            } else {
                for (probe, home) in group.iter_mut().zip(&mut *homes) {
                    let onwards = bytes;
                    *probe = Self::probe(field::take::<(K, V)>(&mut bytes)?, onwards)?;
                    *home = self.fetch_home(slots, probe.words);
                }
                if self.keys.size() > 0 {
                    let long =
                        group.iter().zip(&*homes).filter(|(probe, _)| Keys::<K>::is_long(&probe.words));
                    long.for_each(|(_, &home)| self.keys.prefetch(slots.get(home..)));
                }
                self.add_group(|from| group[from..homes.len()].iter().copied().map(Ok), homes, combine)?
            };
            if taken < homes.len() {
                return Ok(first + taken);
            }
        }
        Ok(records.len())
    }

    /// Where a key's home starts, which it begins to load with the next slot.
    #[inline(always)]
    fn fetch_home(&self, slots: &[u64], words: Words) -> usize {
        let home = self.home(self.keys.hash(words)) * Self::STRIDE;
        prefetch(slots, home);
        prefetch(slots, home + 2 * Self::STRIDE - 1);
        home
    }

    /// Combines records until it is full, and returns how many. `probes` gives them from any one on.
    #[inline(always)]
    fn add_group<'a, P: Iterator<Item = Result<Probe<'a>>>>(
        &mut self,
        probes: impl Fn(usize) -> P,
        homes: &[usize],
        combine: &impl Fn(V, V) -> V,
    ) -> Result<usize> {
        let mut done = 0;
        loop {
            done += self.combine_at_homes(probes(done), &homes[done..], combine)?;
            match probes(done).next().transpose()? {
                Some(probe) if self.put(&probe, combine)? => done += 1,
                _ => return Ok(done),
            }
        }
    }

    /// The common case: combines records as long as their keys are short and at home or next to
    /// it, and returns how many. A home from before the table grew only makes it stop.
    #[inline(always)]
    fn combine_at_homes<'a>(
        &mut self,
        probes: impl Iterator<Item = Result<Probe<'a>>>,
        homes: &[usize],
        combine: &impl Fn(V, V) -> V,
    ) -> Result<usize> {
        if !Values::<V>::IS_INLINE {
            return Ok(0);
        }
        let slots = &mut *self.slots;
        for (done, (probe, &home)) in probes.zip(homes).enumerate() {
            let probe = probe?;
            let Some(pair) = slots.get_mut(home..home + 2 * Self::STRIDE) else { return Ok(done) };
            let start = usize::from(pair[0] != probe.words[0]) * Self::STRIDE;
            let slot = &mut pair[start..start + Self::STRIDE];
            if !Keys::<K>::holds_short(slot, probe.words) {
                return Ok(done);
            }
            let value = decode(probe.value)?;
            self.values.combine(&mut slot[Keys::<K>::WORDS..], value, probe.value.len(), combine)?;
        }
        Ok(homes.len())
    }

    /// Takes out the next key, and encodes it with its value in `record`. False once it is empty.
    /// Nothing may be added until then.
    #[inline]
    pub(crate) fn drain_into(&mut self, record: &mut Vec<u8>) -> Result<bool> {
        let at = self.drained.unwrap_or_else(|| self.compact());
        if self.len == 0 {
            (self.slots, self.homes, self.values, self.drained) = (Slots::zeroed(0), 0, Values::new(), None);
            self.keys.clear();
            self.share.hold(0);
            return Ok(false);
        }
        (self.drained, self.len) = (Some(at + 1), self.len - 1);
        self.keys.prefetch(self.slots.get((at + AHEAD) * Self::STRIDE..));
        let (key, value) = self.slots[at * Self::STRIDE..][..Self::STRIDE].split_at(Keys::<K>::WORDS);
        record.clear();
        self.keys.append(if at == 0 { &[0; 2] } else { key }, record);
        self.values.take(value, record).map(|()| true)
    }

    /// Saves the pairs that it has, as chunks of records. They stay.
    pub(crate) fn save(&self, state: &mut Snapshot) -> Result<()> {
        let slots = self.slots.chunks_exact(Self::STRIDE).enumerate().skip(self.drained.unwrap_or(0));
        let (full, mut record) =
            (slots.filter(|(_, slot)| !Keys::<K>::is_empty(slot)).take(self.len), Vec::new());
        state.put_entries(full, |(at, slot), chunk| {
            let (key, value) = slot.split_at(Keys::<K>::WORDS);
            record.clear();
            self.keys.append(if at == 0 { &[0; 2] } else { key }, &mut record);
            self.values.append(value, &mut record).map(|()| Encoded::<(K, V)>::one(&record).append_to(chunk))
        })
    }

    /// Moves the full slots up to the first, and returns the first that is full.
    #[cold]
    fn compact(&mut self) -> usize {
        let (slots, mut end) = (&mut *self.slots, Self::STRIDE);
        for start in (Self::STRIDE..slots.len()).step_by(Self::STRIDE) {
            slots.copy_within(start..start + Self::STRIDE, end);
            end += usize::from(!Keys::<K>::is_empty(&slots[start..])) * Self::STRIDE;
        }
        *self.drained.insert(usize::from(slots.is_empty() || Keys::<K>::is_empty(slots)))
    }

    /// Has it drain in the order of the hashes. The slots are nearly in that order already.
    pub(super) fn sort(&mut self) {
        let (end, slots, keys) = (self.compact() + self.len, &mut *self.slots, &self.keys);
        let mut greatest = 0;
        for next in 1..end {
            let hash = keys.hash(Keys::<K>::load(&slots[next * Self::STRIDE..]));
            for at in (2..=next).rev().take_while(|_| hash <= greatest) {
                let (before, own) =
                    slots[(at - 1) * Self::STRIDE..][..2 * Self::STRIDE].split_at_mut(Self::STRIDE);
                if keys.rank(before) < keys.rank(own) {
                    break;
                }
                before.swap_with_slice(own);
            }
            greatest = greatest.max(hash);
        }
    }

    #[inline(always)]
    fn probe<'a>(mut record: &'a [u8], onwards: &[u8]) -> Result<Probe<'a>> {
        let key = field::take::<K>(&mut record)?;
        let words = Keys::<K>::words(key, onwards);
        Ok(Probe { words, key, value: record })
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        1 + ((u128::from(hash) * self.homes as u128) >> 64) as usize
    }

    /// The slot that has the key (`Ok`), or else the empty one where it belongs, if there is any.
    #[inline(always)]
    fn find(&self, probe: &Probe<'_>) -> Result<usize, Option<usize>> {
        let is_odd_one = Keys::<K>::is_empty(&probe.words);
        let home = if is_odd_one { 0 } else { self.home(self.keys.hash(probe.words)) };
        let slots = &*self.slots;
        for index in home..home + MOST_PROBES {
            let Some(key) = slots.get(index * Self::STRIDE..index * Self::STRIDE + Keys::<K>::WORDS) else {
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
        if self.len >= self.homes / 2 && !self.resize(2 * self.homes) && self.len >= self.homes / 8 * 6 {
            return Ok(false);
        }
        let Err(Some(index)) = self.find(probe) else { return Ok(false) };
        let size = self.size() + probe.key.len() + probe.value.len();
        if size > self.share.held() && !(size <= self.limit() && self.share.cover(size)) && self.len > 0 {
            return Ok(false);
        }
        let (key, value) = self.slots[index * Self::STRIDE..][..Self::STRIDE].split_at_mut(Keys::<K>::WORDS);
        self.keys.store(key, probe.words, probe.key);
        self.values.store(value, probe.value)?;
        self.len += 1;
        Ok(true)
    }

    #[cold]
    fn measure_values(&mut self) -> Result<bool> {
        self.values.measure()?;
        // To partition one key would gain nothing.
        Ok(self.len == 1 || self.size() <= self.limit() && self.share.cover(self.size()))
    }

    /// Keeps room for the partitions that it will combine, whose blocks have been set aside.
    pub(super) fn keep_room(&mut self) {
        self.has_partitions = true;
        self.share.keep_half(KEPT);
    }

    /// It leaves room for the blocks of partitions.
    fn limit(&self) -> usize {
        self.share.limit().saturating_sub(if self.has_partitions { 0 } else { self.share.for_many() })
    }

    fn size(&self) -> usize {
        size_of_val(&self.slots[..]) + self.keys.size() + self.values.size()
    }

    /// Grows to `wanted` homes, or takes what the share has left if that is worth the move. The keys are
    /// packed meanwhile, so the old slots and the new are never held together.
    fn resize(&mut self, wanted: usize) -> bool {
        let slot_size = Self::STRIDE * size_of::<u64>();
        let beside = self.keys.size() + self.values.size() + (self.len + 2) * slot_size;
        let room = self.limit().saturating_sub(beside) / slot_size;
        let homes = wanted.min(room.saturating_sub(MOST_PROBES + 1)).max(FIRST_HOMES);
        if homes <= self.homes + self.homes / 4 {
            return false;
        }
        self.share.hold(beside + Self::slots_for(homes) * slot_size);
        let (old_homes, packed) = (self.homes, self.pack());
        let has_grown = self.unpack(&packed, homes);
        if !has_grown {
            self.unpack(&packed, old_homes);
        }
        self.share.hold(self.size());
        has_grown
    }

    fn slots_for(homes: usize) -> usize {
        1 + homes + MOST_PROBES.min(homes)
    }

    /// The first slot, and then the full ones.
    fn pack(&self) -> Slots {
        let mut packed = Slots::zeroed((self.len + 2) * Self::STRIDE);
        let (words, mut end) = (&mut *packed, 0);
        for slot in self.slots.chunks_exact(Self::STRIDE) {
            words[end..end + Self::STRIDE].copy_from_slice(slot);
            end += usize::from((end == 0) | !Keys::<K>::is_empty(slot)) * Self::STRIDE;
        }
        packed
    }

    /// False if a key would lie too far from its home to be found. With the homes that they were
    /// packed from, all go back to their places.
    fn unpack(&mut self, packed: &[u64], homes: usize) -> bool {
        self.slots = Slots::zeroed(0);
        self.homes = homes;
        let mut slots = Slots::zeroed(Self::slots_for(homes) * Self::STRIDE);
        for (at, slot) in packed.chunks_exact(Self::STRIDE).enumerate() {
            if !Keys::<K>::is_empty(slot) {
                let home = if at == 0 { 0 } else { self.home(self.keys.hash(Keys::<K>::load(slot))) };
                let mut near = slots[home * Self::STRIDE..].chunks_exact_mut(Self::STRIDE).take(MOST_PROBES);
                let Some(free) = near.find(|slot| Keys::<K>::is_empty(slot)) else { return false };
                free.copy_from_slice(slot);
            }
        }
        self.slots = slots;
        true
    }
}
