//! A store in a checkpoint: its runs as they are, and the states in memory one by one.

use std::collections::BTreeMap;

use super::Time;
use super::key::canonical;
use super::{Entry, Store};
use crate::codec::{decode, field, item};
use crate::snapshot::{Persist, Snapshot};
use crate::{Bytes, Record, Result};

impl<K: Record, S: Record> Persist for Store<K, S> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.runs.persist(state)?;
        state.value(&mut self.removed)?;
        let leaving = self.leaving.iter().map(|(group, entries, _)| (*group, (entries.len(), None)));
        let tables = self.groups.iter().map(|(&group, &at)| (group, (self.tables[at].len(), Some(at))));
        let groups: BTreeMap<Time, (usize, Option<usize>)> = state.echo(tables.chain(leaving).collect())?;
        if state.is_loading() {
            self.memory +=
                self.removed.values().flatten().map(|key| Self::memory_of_removed(key)).sum::<usize>();
            self.cover(0);
            return groups.into_iter().try_for_each(|(group, (count, _))| self.load(state, group, count));
        }
        let mut key = Vec::new();
        let mut write = |entry: &Entry<K, S>, chunk: &mut Vec<u8>| {
            chunk.push(entry.is_on_disk.into());
            field::append_bytes(canonical(&entry.key, &mut key)?, chunk);
            field::append::<S>(item(&entry.state), chunk)
        };
        groups.into_values().try_for_each(|(_, table)| match table {
            Some(at) => state.put_entries(self.tables[at].iter(), &mut write),
            None => state.put_entries(self.leaving.iter().flat_map(|leaving| leaving.1.iter()), &mut write),
        })
    }
}

impl<K: Record, S: Record> Store<K, S> {
    /// They spill again if the budget is smaller now.
    fn load(&mut self, state: &mut Snapshot, group: Time, count: usize) -> Result<()> {
        let mut keys = self.keys.clone();
        self.expected = vec![count];
        state.take_chunks(|mut chunk| {
            while let Some(&is_on_disk) = chunk.split_off_first() {
                let key = keys.of_encoding(field::take::<Bytes>(&mut chunk)?)?;
                let own = decode(field::take::<S>(&mut chunk)?)?;
                let mut at = self.table_of(group);
                if self.tables.get(at).is_none_or(|table| table.room() == 0) {
                    at = self.make_room(group)?;
                }
                let entry = self.tables[at].add(key, own, is_on_disk == 1)?;
                if Self::POINTS_AWAY {
                    entry.weigh(0, &mut self.memory);
                    self.stay_in_budget()?;
                }
            }
            Ok(())
        })
    }
}
