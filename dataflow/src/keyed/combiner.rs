//! Combining a rank's pairs before they are sent, for as long as that pays.

use std::rc::Rc;

use super::local::{Share, Table};
use super::routes::owner_of;
use super::stage::{Outlet, Stage};
use crate::codec::Encoded;
use crate::snapshot::Snapshot;
use crate::{Record, Result, SpillQueue, Step, TaskId};

/// The fraction of the golden ratio, which spreads runs of numbers evenly.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
/// A full table that saved less than this part of its records rests for so many times as long.
const WORTHWHILE: usize = 5;
const REST: usize = 16;
/// A table that has so many keys, and has saved less than one record in so many, is not filled any further.
const TRIAL: usize = 1 << 16;
const HOPELESS: usize = 64;

/// It never spills: a full table is sent on.
pub(crate) struct Combiner<K, V, F> {
    combine: Rc<F>,
    table: Table<K, V>,
    record: Vec<u8>,
    mode: Mode,
    /// Each rest in a row is twice as long.
    rests: u32,
}

#[derive(Clone, Copy)]
enum Mode {
    Combining { records: usize },
    Draining { then_rest: usize },
    Resting { records: usize },
}

impl<K: Record, V: Record, F> Combiner<K, V, F> {
    pub(crate) fn new(share: &Share, combine: Rc<F>) -> Self {
        let (table, mode) = (Table::new(share, MULTIPLIER), Mode::Combining { records: 0 });
        Self { combine, table, record: Vec::new(), mode, rests: 0 }
    }

    /// How many pairs the caller should send by itself, from now on.
    pub(crate) fn take_rest(&mut self) -> usize {
        match &mut self.mode {
            Mode::Resting { records } => std::mem::take(records),
            _ => 0,
        }
    }

    /// Saves the pairs that it has, which stay. Or restores them to `unsent`.
    pub(crate) fn persist(&self, state: &mut Snapshot, unsent: &mut SpillQueue) -> Result<()> {
        if !state.is_loading() {
            return self.table.save(state);
        }
        state.take_chunks(|chunk| unsent.push_encoded(Encoded::<(K, V)>::new(chunk)?))
    }

    fn next_mode(&mut self, records: usize, is_full: bool) -> Mode {
        let (keys, saved) = (self.table.len(), records - self.table.len());
        if is_full && saved < records / WORTHWHILE || keys >= TRIAL && saved < records / HOPELESS {
            self.rests += 1;
            return Mode::Draining { then_rest: (REST * records) << (self.rests - 1).min(4) };
        }
        if is_full {
            self.rests = 0;
            return Mode::Draining { then_rest: 0 };
        }
        Mode::Combining { records }
    }
}

impl<K: Record, V: Record, F: Fn(V, V) -> V> Stage<(K, V), (K, V)> for Combiner<K, V, F> {
    fn take(&mut self, _: TaskId, pairs: Encoded<'_, (K, V)>, out: &mut Outlet<(K, V)>) -> Result<usize> {
        loop {
            match self.mode {
                Mode::Combining { records } => {
                    let taken = self.table.add(pairs, &*self.combine)?;
                    self.mode = self.next_mode(records + taken, taken < pairs.len());
                    if taken > 0 || pairs.is_empty() {
                        return Ok(taken);
                    }
                }
                Mode::Draining { then_rest } => match self.give(out)? {
                    Step::Done => self.mode = Mode::Resting { records: then_rest },
                    _ => return Ok(0),
                },
                Mode::Resting { records: 0 } => self.mode = Mode::Combining { records: 0 },
                Mode::Resting { records } => {
                    for pair in pairs.iter() {
                        out.send_to(owner_of::<K>(pair, out.edge.lanes())?, pair)?;
                    }
                    self.mode = Mode::Resting { records: records.saturating_sub(pairs.len()) };
                    return Ok(pairs.len());
                }
            }
        }
    }

    fn give(&mut self, out: &mut Outlet<(K, V)>) -> Result<Step> {
        while out.has_room() {
            if !self.table.drain_into(&mut self.record)? {
                self.mode = Mode::Combining { records: 0 };
                return Ok(Step::Done);
            }
            out.send_to(owner_of::<K>(&self.record, out.edge.lanes())?, &self.record)?;
        }
        Ok(Step::Working)
    }
}
