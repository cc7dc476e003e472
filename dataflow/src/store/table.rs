//! The states of one group in memory.

use hashbrown::hash_table::{HashTable, IntoIter};

use super::Keep;
use super::key::{Key, Keys, with_canonical};
use crate::codec::{decode, heap};
use crate::{Record, Result};

/// What states point to is counted in units of this many bytes.
const UNIT: usize = 16;
/// The memory of a group beside its table, and what sorting an entry for a run takes.
const GROUP_BYTES: usize = 128;
const SORTING_BYTES: usize = 16;

pub(super) struct Entry<K, S> {
    pub(super) key: K,
    pub(super) state: S,
    /// What the key and the state point to, and how much input may pass until that is measured again.
    units: u32,
    grace: u16,
    /// Whether a run has an older state of it.
    pub(super) is_on_disk: bool,
}

impl<K: Record, S: Record> Entry<K, S> {
    #[inline(always)]
    fn is_of(&self, key: Key<'_>) -> bool {
        with_canonical(&self.key, |own| own == key.bytes).unwrap_or(false)
    }

    /// What it points to.
    #[inline(always)]
    pub(super) fn weight(&self) -> usize {
        self.units as usize * UNIT
    }

    /// A large state is measured seldom, so that measuring takes no longer than its records did.
    #[inline(always)]
    pub(super) fn weigh(&mut self, input: usize, total: &mut usize) {
        match usize::from(self.grace).checked_sub(input / UNIT + 1) {
            Some(grace) => self.grace = grace as u16,
            None => {
                let units = (heap(&self.key) + heap(&self.state)).div_ceil(UNIT).min(u32::MAX as usize);
                *total = *total + units * UNIT - self.weight();
                (self.units, self.grace) = (units as u32, (units / 32).min(u16::MAX.into()) as u16);
            }
        }
    }
}

pub(super) type Entries<K, S> = IntoIter<Entry<K, S>>;

pub(super) struct Table<K, S>(HashTable<Entry<K, S>>);

impl<K, S> Default for Table<K, S> {
    fn default() -> Self {
        Self(HashTable::new())
    }
}

impl<K: Record, S: Record> Table<K, S> {
    /// About the memory of one with room for so many.
    pub(super) fn memory_for(entries: usize) -> usize {
        GROUP_BYTES + (entries * 8 / 7).next_power_of_two() * (size_of::<Entry<K, S>>() + 1 + SORTING_BYTES)
    }

    /// Without what its entries point to.
    pub(super) fn memory(&self) -> usize {
        GROUP_BYTES + self.0.allocation_size() + self.0.num_buckets() * SORTING_BYTES
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// How many entries it can take before it has to grow.
    #[inline(always)]
    pub(super) fn room(&self) -> usize {
        self.0.capacity() - self.0.len()
    }

    pub(super) fn reserve(&mut self, more: usize, keys: &Keys<K>) {
        self.0.reserve(more, |entry| keys.hash_of_stored(&entry.key));
    }

    #[inline(always)]
    pub(super) fn get(&mut self, key: Key<'_>) -> Option<&mut Entry<K, S>> {
        self.0.find_mut(key.hash, |entry| entry.is_of(key))
    }

    #[inline(always)]
    pub(super) fn peek(&self, key: Key<'_>) -> Option<&Entry<K, S>> {
        self.0.find(key.hash, |entry| entry.is_of(key))
    }

    /// After an error the rest stay as they are.
    pub(super) fn retain(&mut self, mut change: impl FnMut(&K, &mut S) -> Result<Keep>) -> Result<()> {
        let mut last = Ok(Keep::Yes);
        self.0.retain(|entry| {
            if last.is_ok() {
                last = change(&entry.key, &mut entry.state);
            }
            !matches!(last, Ok(Keep::No))
        });
        last.map(drop)
    }

    /// Starts to load the entry that is likely to be the key's.
    #[inline(always)]
    pub(super) fn prefetch(&self, key: Key<'_>) {
        self.0
            .find(key.hash, |_| true)
            .into_iter()
            .for_each(|entry| branches::prefetch_read_data::<_, 0>(entry));
    }

    /// There must be [room](Self::room).
    #[inline(always)]
    pub(super) fn add(&mut self, key: Key<'_>, state: S, is_on_disk: bool) -> Result<&mut Entry<K, S>> {
        let entry = Entry { key: decode(key.bytes)?, state, units: 0, grace: 0, is_on_disk };
        Ok(self.0.insert_unique(key.hash, entry, |_| unreachable!("there is room")).into_mut())
    }

    pub(super) fn remove(&mut self, key: Key<'_>) -> Option<Entry<K, S>> {
        Some(self.0.find_entry(key.hash, |entry| entry.is_of(key)).ok()?.remove().0)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry<K, S>> {
        self.0.iter()
    }

    pub(super) fn into_entries(self) -> Entries<K, S> {
        self.0.into_iter()
    }
}
