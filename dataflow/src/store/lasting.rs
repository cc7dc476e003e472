//! A store of one group that outlives jobs, as a container's does: it is read in place, and shares its memory
//! with others.

use super::run::Row;
use super::{Keep, Key, Keys, Store, Time, is_among};
use crate::codec::{decode, field, item};
use crate::keyed::local::Share;
use crate::{Budget, Record, Result};

/// All such stores together may have this part of the budget whatever else holds that, or their runs would be tiny.
const LEAST_SHARE: usize = 16;

impl<K: Record, S: Record> Store<K, S> {
    /// If it `is_appending`, an [`update`](Self::update) may get only the end of a key's list, and may only
    /// add to it or remove it.
    pub(crate) fn lasting(budget: &Budget, keys: Keys<K>, is_appending: bool) -> Self {
        let share = Share::of(budget, budget.reserve_to_keep());
        let mut store = Self { share, neighbours: Some(budget.clone()), ..Self::new(budget, keys) };
        store.runs.is_appending = is_appending;
        store
    }

    /// Like [`cover`](Self::cover), after stores that are much larger have made room.
    #[cold]
    pub(super) fn cover_or_evict(&mut self, more: usize) -> Result<bool> {
        if let Some(budget) = &self.neighbours {
            self.share.allow(budget.total() / LEAST_SHARE / budget.holders().max(4));
        }
        while !self.cover(more) {
            let Some(budget) = &self.neighbours else { return Ok(false) };
            if !budget.evict(2 * (self.memory + more))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What [`evict`](Self::evict) would free.
    pub(crate) fn evictable(&self) -> usize {
        self.memory
    }

    pub(crate) fn evict(&mut self) -> Result<()> {
        self.spill(Time::MAX)
    }

    /// Gives `read` a key's state, which stays where it is.
    #[inline(always)]
    pub(crate) fn peek(&self, key: Key<'_>, read: impl FnOnce(Option<&S>) -> Result<()>) -> Result<()> {
        match self.tables.get(self.recent[0].1).and_then(|table| table.peek(key)) {
            None if !self.runs.is_empty() => {
                read(self.read_from_disk(0, key)?.0.map(|found| found.0).as_ref())
            }
            Some(end) if self.runs.is_appending && end.is_on_disk => {
                read(Some(&self.whole_list(key, &end.state)?))
            }
            entry => read(entry.map(|entry| &entry.state)),
        }
    }

    /// The encoding of a list is its elements end to end.
    #[cold]
    fn whole_list(&self, key: Key<'_>, end: &S) -> Result<S> {
        let start = if is_among(&self.removed, (0, key.hash), key.bytes) {
            None
        } else {
            self.runs.find(((0, key.hash), key.bytes), |list| Ok(list.to_vec()))?
        };
        let mut list = start.unwrap_or_default();
        field::append_bare::<S>(&item(end), &mut list).and_then(|()| decode(&list))
    }

    /// Readies it for [`for_each`](Self::for_each): all states are then in memory, or all in one run.
    pub(crate) fn consolidate(&mut self) -> Result<()> {
        if !self.runs.is_empty() {
            self.evict()?;
            self.runs.merge_all(self.share.limit())?;
            self.cover(0);
        }
        Ok(())
    }

    pub(crate) fn for_each(&self, mut each: impl FnMut(&K, &S) -> Result<()>) -> Result<()> {
        self.tables
            .iter()
            .flat_map(|table| table.iter())
            .try_for_each(|entry| each(&entry.key, &entry.state))?;
        self.runs.scan(|row| row.state.map_or(Ok(()), |state| each(&decode(row.key)?, &decode(state)?)))
    }

    pub(crate) fn retain(&mut self, mut change: impl FnMut(&K, &mut S) -> Result<Keep>) -> Result<()> {
        if self.runs.is_empty() {
            return self.retain_in_memory(change);
        }
        let mut changed = Vec::new();
        self.evict()?;
        self.runs.rewrite(0, self.share.limit(), |row, run| {
            let Some(mut state) = row.state.map(decode::<S>).transpose()? else { return Ok(()) };
            if change(&decode(row.key)?, &mut state)? == Keep::No {
                return Ok(());
            }
            changed.clear();
            field::append_bare::<S>(&item(&state), &mut changed)?;
            run.push(Row { state: Some(&changed), ..row })
        })
    }

    /// States may grow, so they move to a new table, which spills as ever.
    fn retain_in_memory(&mut self, mut change: impl FnMut(&K, &mut S) -> Result<Keep>) -> Result<()> {
        let mut keys = self.keys.clone();
        if !Self::POINTS_AWAY {
            return self.tables.iter_mut().try_for_each(|table| table.retain(&mut change));
        }
        let Some((_, table)) = self.take_table(Time::MAX) else { return Ok(()) };
        let memory = table.memory();
        self.expected = vec![table.len()];
        for mut entry in table.into_entries() {
            self.memory -= entry.weight();
            if change(&entry.key, &mut entry.state)? == Keep::Yes {
                self.update((0, keys.of(&entry.key)?), 0, || Ok(Some(entry.state)), |_, _| Ok(Keep::Yes))?;
            }
        }
        self.memory -= memory;
        self.cover(0);
        Ok(())
    }
}
