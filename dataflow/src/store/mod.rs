//! A state for each key, in groups that are taken out whole and in order, as windows are.
//!
//! States are in tables until those fill their share of the budget. Then all go to a sorted run on
//! disk, and each comes back when it is next used.

mod key;
mod lasting;
mod run;
mod runs;
mod saving;
mod table;

use std::collections::BTreeMap;
use std::mem::needs_drop;

use self::key::canonical;
pub(crate) use self::key::{Key, Keys, with_canonical};
use self::run::{Row, RunWriter, Spot};
use self::runs::Runs;
use self::table::{Entries, Entry, Table};
use crate::codec::{decode, field, item};
use crate::keyed::local::Share;
use crate::{Budget, Record, Result};

/// Nanoseconds since the epoch. Groups are numbered by it.
pub(crate) type Time = i64;

/// How many groups are found with no search.
const RECENT: usize = 64;
/// States that are large beside the share may pass it by so many times the largest. A hot key would
/// otherwise go to the disk and back for each of its records.
const LARGE_STATES: usize = 3;
const NO_TABLE: usize = usize::MAX;

type Removed = BTreeMap<Spot, Vec<Vec<u8>>>;

fn is_among(removed: &Removed, spot: Spot, key: &[u8]) -> bool {
    removed.get(&spot).is_some_and(|keys| keys.iter().any(|other| other == key))
}

/// Whether a state stays in the store.
#[derive(PartialEq)]
pub(crate) enum Keep {
    Yes,
    No,
}

pub(crate) struct Store<K, S> {
    /// The index of each group's table.
    groups: BTreeMap<Time, usize>,
    recent: [(Time, usize); RECENT],
    tables: Vec<Table<K, S>>,
    unused: Vec<usize>,
    /// The group that is being taken out, and the memory of its table.
    leaving: Option<(Time, Entries<K, S>, usize)>,
    /// The sizes of the last such groups, which new ones are likely to reach.
    expected: Vec<usize>,
    /// The keys whose states on disk have been removed since the last spill.
    removed: Removed,
    runs: Runs,
    /// The bytes of states that have come back from the disk.
    reloaded: usize,
    /// That of all but the runs, and the most that it may be before the budget is asked.
    memory: usize,
    covered: usize,
    share: Share,
    keys: Keys<K>,
    /// Where it finds the stores that must make room for it, if it outlives jobs.
    neighbours: Option<Budget>,
}

impl<K: Record, S: Record> Store<K, S> {
    const POINTS_AWAY: bool = needs_drop::<K>() || needs_drop::<S>();

    /// It must be given the keys of one like `keys`.
    pub(crate) fn new(budget: &Budget, keys: Keys<K>) -> Self {
        Self {
            groups: BTreeMap::new(),
            recent: [(0, NO_TABLE); RECENT],
            tables: Vec::new(),
            unused: Vec::new(),
            leaving: None,
            expected: Vec::new(),
            removed: BTreeMap::new(),
            runs: Runs::new(budget),
            reloaded: 0,
            memory: 0,
            covered: 0,
            share: Share::new(budget),
            keys,
            neighbours: None,
        }
    }

    /// Its bytes, in memory and on disk.
    pub(crate) fn size(&self) -> usize {
        self.memory + self.runs.bytes()
    }

    /// Whether states keep coming back from the disk, so that their records had better be sorted by key.
    #[inline(always)]
    pub(crate) fn is_thrashing(&self) -> bool {
        !self.runs.is_empty() && self.reloaded > self.share.limit()
    }

    /// Has `change` work on a key's state, which is from `start` if it has none. `input` is the size
    /// of the record that it works with.
    #[inline(always)]
    pub(crate) fn update(
        &mut self,
        (group, key): (Time, Key<'_>),
        input: usize,
        start: impl FnOnce() -> Result<Option<S>>,
        change: impl FnOnce(&K, &mut S) -> Result<Keep>,
    ) -> Result<()> {
        let (recent, table) = self.recent[group as usize % RECENT];
        let table = self.tables.get_mut(table).filter(|_| recent == group);
        let (entry, memory) = match table.and_then(|table| table.get(key)) {
            Some(entry) => (entry, &mut self.memory),
            None => {
                let Some(found) = self.bring_in(group, key, start)? else { return Ok(()) };
                found
            }
        };
        if change(&entry.key, &mut entry.state)? == Keep::No {
            return self.remove(group, key);
        }
        if !Self::POINTS_AWAY {
            return Ok(());
        }
        entry.weigh(input, memory);
        self.stay_in_budget()
    }

    /// Says that a key of group 0 is about to be updated.
    #[inline(always)]
    pub(crate) fn expect(&self, key: Key<'_>) {
        self.tables.get(self.recent[0].1).into_iter().for_each(|table| table.prefetch(key));
    }

    /// An [`update`](Self::update) in one group for each of `items`, whose keys and sizes `key_of` gives.
    /// It is much faster than one at a time, since the loop keeps its table at hand.
    #[inline(always)]
    pub(crate) fn update_each<T>(
        &mut self,
        (group, mut items): (Time, &[T]),
        (keys, key_of): (&mut Keys<K>, impl for<'a> Fn(&'a mut Keys<K>, &'a T) -> Result<(Key<'a>, usize)>),
        start: impl Fn() -> S,
        change: impl Fn(&T, &mut S) -> Result<()>,
    ) -> Result<()> {
        while !items.is_empty() {
            let at = self.table_of(group);
            let mut table = self.tables.get_mut(at).map(std::mem::take).unwrap_or_default();
            let mut room = if self.runs.is_empty() { table.room() } else { 0 };
            let mut fill = || {
                while let [item, rest @ ..] = items
                    && (!Self::POINTS_AWAY || self.memory <= self.covered)
                {
                    let (key, input) = key_of(keys, item)?;
                    let entry = match table.get(key) {
                        Some(entry) => entry,
                        None if room == 0 => break,
                        None => {
                            room -= 1;
                            table.add(key, start(), false)?
                        }
                    };
                    change(item, &mut entry.state)?;
                    if Self::POINTS_AWAY {
                        entry.weigh(input, &mut self.memory);
                    }
                    items = rest;
                }
                Result::<()>::Ok(())
            };
            let filled = fill();
            if let Some(place) = self.tables.get_mut(at) {
                *place = table;
            }
            filled.and_then(|()| self.stay_in_budget())?;
            if let Some(item) = items.split_off_first() {
                let (key, input) = key_of(keys, item)?;
                self.update(
                    (group, key),
                    input,
                    || Ok(Some(start())),
                    |_, state| change(item, state).map(|()| Keep::Yes),
                )?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn table_of(&mut self, group: Time) -> usize {
        let recent = &mut self.recent[group as usize % RECENT];
        if recent.0 != group {
            *recent = (group, self.groups.get(&group).copied().unwrap_or(NO_TABLE));
        }
        recent.1
    }

    /// The entry of a key, and the count of memory. If it has none, its state comes from the disk or from `start`.
    #[inline(never)]
    fn bring_in(
        &mut self,
        group: Time,
        key: Key<'_>,
        start: impl FnOnce() -> Result<Option<S>>,
    ) -> Result<Option<(&mut Entry<K, S>, &mut usize)>> {
        let was_looked_for = self.recent[group as usize % RECENT].0 == group;
        let mut table = self.table_of(group);
        if !was_looked_for && self.tables.get_mut(table).is_some_and(|table| table.get(key).is_some()) {
            return Ok(self.tables[table].get(key).map(|entry| (entry, &mut self.memory)));
        }
        let (found, is_on_disk) = if self.runs.is_empty() || self.runs.is_appending {
            (None, !self.runs.is_empty())
        } else {
            self.reload(group, key)?
        };
        let Some(state) = found.map_or_else(start, |state| Ok(Some(state)))? else { return Ok(None) };
        if self.tables.get(table).is_none_or(|table| table.room() == 0) {
            table = self.make_room(group)?;
        }
        self.tables[table].add(key, state, is_on_disk).map(|entry| Some((entry, &mut self.memory)))
    }

    /// Also says whether a run has a row of it.
    #[inline(never)]
    fn reload(&mut self, group: Time, key: Key<'_>) -> Result<(Option<S>, bool)> {
        let (found, is_on_disk) = self.read_from_disk(group, key)?;
        self.reloaded += found.as_ref().map_or(0, |(_, size)| size + Row::FRAMING);
        Ok((found.map(|found| found.0), is_on_disk))
    }

    /// The same with its size, and it stays there.
    #[inline(never)]
    fn read_from_disk(&self, group: Time, key: Key<'_>) -> Result<(Option<(S, usize)>, bool)> {
        let spot = (group, key.hash);
        if is_among(&self.removed, spot, key.bytes) {
            return Ok((None, true));
        }
        let found = self.runs.find((spot, key.bytes), |state| Ok((decode::<S>(state)?, state.len())))?;
        let is_on_disk = found.is_some();
        Ok((found, is_on_disk))
    }

    /// Gives the table of `group`, with room for one more entry.
    #[cold]
    fn make_room(&mut self, group: Time) -> Result<usize> {
        let table = self.table_of(group);
        let mut expected = if table == NO_TABLE { self.expected.pop().unwrap_or(1).max(1) } else { 1 };
        // What has moved is held twice for a moment.
        let growth =
            Table::<K, S>::memory_for(self.tables.get(table).map_or(expected, |it| it.len() * 3 / 2));
        if !self.cover_or_evict(growth)? {
            if expected == 1 || table != NO_TABLE {
                self.spill(Time::MAX)?;
            }
            expected = 1;
        }
        let at = *self.groups.entry(group).or_insert_with(|| {
            self.memory += Table::<K, S>::default().memory();
            self.unused.pop().unwrap_or_else(|| {
                self.tables.push(Table::default());
                self.tables.len() - 1
            })
        });
        self.recent[group as usize % RECENT] = (group, at);
        let table = &mut self.tables[at];
        self.memory -= table.memory();
        table.reserve(expected, &self.keys);
        self.memory += table.memory();
        Ok(at)
    }

    #[inline(never)]
    fn remove(&mut self, group: Time, key: Key<'_>) -> Result<()> {
        let table = self.table_of(group);
        let entry = self.tables[table].remove(key).expect("it is there");
        self.memory -= entry.weight();
        if entry.is_on_disk {
            let keys = self.removed.entry((group, key.hash)).or_default();
            if !keys.iter().any(|other| other == key.bytes) {
                keys.reserve_exact(1);
                keys.push(key.bytes.to_vec());
                self.memory += Self::memory_of_removed(key.bytes);
            }
        }
        self.stay_in_budget()
    }

    fn memory_of_removed(key: &[u8]) -> usize {
        128 + key.len()
    }

    #[inline(always)]
    fn stay_in_budget(&mut self) -> Result<()> {
        if self.memory <= self.covered || self.cover_or_evict(0)? { Ok(()) } else { self.spill(Time::MAX) }
    }

    /// Reserves its memory and `more`, if it may. The indexes of runs never take the last of it.
    #[cold]
    fn cover(&mut self, more: usize) -> bool {
        let indexes = self.runs.memory().min(self.share.limit() / 2);
        if self.share.held() / 2 > self.memory + indexes + more {
            self.share.hold(self.memory + indexes);
        }
        let is_covered = self.share.cover(self.memory + indexes + more);
        self.covered = self.share.held().saturating_sub(indexes);
        if !is_covered && Self::POINTS_AWAY {
            let largest = self.tables.iter().flat_map(Table::iter).map(Entry::weight).max().unwrap_or(0);
            if largest > self.share.limit() / 8 {
                self.share.hold(self.share.limit());
                self.covered = self.share.held() - indexes + LARGE_STATES * largest;
            }
        }
        self.memory + more <= self.covered
    }

    fn take_table(&mut self, last: Time) -> Option<(Time, Table<K, S>)> {
        let (group, at) = self.groups.first_entry().filter(|first| *first.key() <= last)?.remove_entry();
        self.recent[group as usize % RECENT] = (group, NO_TABLE);
        self.unused.push(at);
        Some((group, std::mem::take(&mut self.tables[at])))
    }

    /// Moves the groups up to `last` to a new run.
    #[cold]
    fn spill(&mut self, last: Time) -> Result<()> {
        let tables = Vec::from_iter(std::iter::from_fn(|| self.take_table(last)));
        let kept = last.checked_add(1).map(|next| self.removed.split_off(&(next, 0))).unwrap_or_default();
        let removed = std::mem::replace(&mut self.removed, kept);
        let entries = || tables.iter().flat_map(|(_, table)| table.iter());
        let freed = tables.iter().map(|(_, table)| table.memory()).sum::<usize>()
            + entries().map(Entry::weight).sum::<usize>()
            + removed.values().flatten().map(|key| Self::memory_of_removed(key)).sum::<usize>();
        let rows = entries().count() + removed.len();
        let keys = (&self.keys, self.runs.is_appending);
        self.runs
            .add([rows, freed / 2], self.share.limit(), |run| Self::write(run, keys, tables, &removed))?;
        self.memory -= freed;
        self.cover(0);
        Ok(())
    }

    fn write(
        run: &mut RunWriter,
        (keys, is_appending): (&Keys<K>, bool),
        tables: Vec<(Time, Table<K, S>)>,
        removed: &Removed,
    ) -> Result<()> {
        let continues = |spot: Spot, key: &[u8]| is_appending && !is_among(removed, spot, key);
        let (mut removed, mut key, mut state) = (removed.iter().peekable(), Vec::new(), Vec::new());
        // The rows of one spot, in the rare case that there are several. A state overrules a removal.
        let mut tied = BTreeMap::<_, Option<Vec<u8>>>::new();
        let mut write_tied = |run: &mut RunWriter, tied: &mut BTreeMap<_, _>, until| {
            while let Some((&spot, keys)) = removed.next_if(|(spot, _)| **spot <= until) {
                keys.iter().for_each(|key| _ = tied.entry((spot, key.clone())).or_insert(None));
            }
            while let Some(((spot, key), state)) = tied.pop_first() {
                let continues = state.is_some() && continues(spot, &key);
                run.push(Row { spot, key: &key, state: state.as_deref(), continues })?;
            }
            Result::<_>::Ok(removed.peek().map(|(spot, _)| **spot))
        };
        let mut next_removed = write_tied(run, &mut tied, (Time::MIN, 0))?;
        for (group, table) in tables {
            let mut entries =
                Vec::from_iter(table.iter().map(|entry| (keys.hash_of_stored(&entry.key), entry)));
            entries.sort_unstable_by_key(|entry| entry.0);
            for same in entries.chunk_by(|left, right| left.0 == right.0) {
                let spot = (group, same[0].0);
                let is_alone = same.len() == 1 && next_removed.is_none_or(|next| next > spot);
                for (_, entry) in same {
                    state.clear();
                    field::append_bare::<S>(&item(&entry.state), &mut state)?;
                    let key = canonical(&entry.key, &mut key)?;
                    if is_alone {
                        run.push(Row { spot, key, state: Some(&state), continues: is_appending })?;
                    } else {
                        tied.insert((spot, key.to_vec()), Some(state.clone()));
                    }
                }
                if !is_alone {
                    next_removed = write_tied(run, &mut tied, spot)?;
                }
            }
        }
        write_tied(run, &mut tied, (Time::MAX, u64::MAX)).map(drop)
    }

    /// Takes out a state of the first group, if that is at most `last`. Nothing may be added to a
    /// group from then on.
    #[inline]
    pub(crate) fn pop(&mut self, last: Time) -> Result<Option<(Time, K, S)>> {
        if let Some((group, entries, _)) = &mut self.leaving
            && let Some(entry) = entries.next()
        {
            self.memory -= entry.weight();
            return Ok(Some((*group, entry.key, entry.state)));
        }
        self.pop_from_next(last)
    }

    fn pop_from_next(&mut self, last: Time) -> Result<Option<(Time, K, S)>> {
        if let Some((_, _, memory)) = self.leaving.take() {
            self.memory -= memory;
            self.cover(0);
        }
        while let Some(group) = self.runs.first_group().filter(|&group| group <= last) {
            let (in_memory, removed) = (self.groups.keys().next(), self.removed.keys().next());
            if in_memory.is_some_and(|&first| first < group) {
                break;
            } else if in_memory == Some(&group) || removed.is_some_and(|first| first.0 <= group) {
                self.spill(group)?;
                continue;
            }
            let read = |row: Row<'_>| {
                row.state.map(|state| Ok((group, decode(row.key)?, decode(state)?))).transpose()
            };
            let found = self.runs.pop(group, read)?.flatten();
            if self.runs.is_empty() {
                self.reloaded = 0;
                self.cover(0);
            }
            if found.is_some() {
                return Ok(found);
            }
        }
        let Some((group, table)) = self.take_table(last) else { return Ok(None) };
        let memory = table.memory();
        self.expected.truncate(RECENT);
        self.expected.push(table.len() + table.len() / 8);
        self.leaving = Some((group, table.into_entries(), memory));
        self.pop(last)
    }
}
