//! The counters of each operation. They are added to once a segment, never once a record.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use hashbrown::HashMap;

use super::{OperationStatistics, StreamStatistics};

/// Operations with further names are counted together, so that the counters stay small.
const MOST_NAMES: usize = 1000;

#[derive(Default)]
pub(crate) struct Counters {
    statistics: RefCell<OperationStatistics>,
    memory: Cell<u64>,
    /// Which of the rank's received buffers last brought records.
    last_buffer: Cell<u64>,
}

impl Counters {
    #[inline]
    pub(crate) fn edit(&self) -> RefMut<'_, OperationStatistics> {
        self.statistics.borrow_mut()
    }

    #[inline]
    pub(crate) fn sent(&self, records: u64, bytes: usize) {
        let counts = &mut *self.edit();
        counts.records_sent += records;
        counts.bytes_sent += bytes as u64;
    }

    #[inline]
    pub(crate) fn filled(&self, capacity: usize) {
        let counts = &mut *self.edit();
        counts.buffers_sent += 1;
        counts.buffer_capacity += capacity as u64;
    }

    /// `buffer` numbers the buffer that the bytes came in.
    #[inline]
    pub(crate) fn arrived(&self, buffer: u64, bytes: usize, is_routed: bool) {
        let counts = &mut *self.edit();
        counts.buffers_received += u64::from(self.last_buffer.replace(buffer) != buffer);
        counts.bytes_received += bytes as u64;
        counts.bytes_routed += if is_routed { bytes as u64 } else { 0 };
    }

    /// A handler has had so many records of its mail.
    pub(crate) fn handled(&self, records: u64, bytes: usize) {
        let counts = &mut *self.edit();
        counts.records_received += records;
        counts.bytes_received += bytes as u64;
        counts.bytes_routed += bytes as u64;
    }

    /// An operation's last routed edge opens first, and has the targets that the user gave.
    pub(crate) fn routes_to(&self, local: usize, all: usize) {
        let counts = &mut *self.edit();
        if counts.targets == 0 {
            (counts.local_targets, counts.targets) = (local as u32, all as u32);
        }
    }

    pub(crate) fn reserved(&self, bytes: usize) {
        self.memory.update(|memory| memory + bytes as u64);
        let peak = &mut self.edit().peak_memory;
        *peak = self.memory.get().max(*peak);
    }

    pub(crate) fn released(&self, bytes: usize) {
        self.memory.update(|memory| memory - bytes as u64);
    }
}

/// The counters of all operations, by name.
#[derive(Default)]
pub(crate) struct Ledger {
    by_name: HashMap<String, Rc<Counters>>,
    in_order: Vec<Rc<Counters>>,
}

impl Ledger {
    pub(crate) fn counters(&mut self, name: &str, kind: &str, now: u64) -> Rc<Counters> {
        let is_full = self.in_order.len() >= MOST_NAMES && !self.by_name.contains_key(name);
        let (name, kind) = if is_full { ("all further operations", "other") } else { (name, kind) };
        let create = || {
            let counters = Rc::<Counters>::default();
            let (name, times) = (name.to_owned(), Some(super::Times::default()));
            *counters.edit() = OperationStatistics { name, times, opened_at: now, ..Default::default() };
            self.in_order.push(counters.clone());
            counters
        };
        let counters = self.by_name.entry_ref(name).or_insert_with(create).clone();
        // The edge that records enter by opens last, and says best what kind of operation it is.
        kind.clone_into(&mut counters.edit().kind);
        counters
    }

    pub(crate) fn statistics(&self) -> Vec<OperationStatistics> {
        self.in_order.iter().map(|counters| counters.edit().clone()).collect()
    }
}

/// The figures of two ranks as one.
pub fn both_streams(one: StreamStatistics, other: StreamStatistics) -> StreamStatistics {
    StreamStatistics {
        records: one.records.saturating_add(other.records),
        late_records: one.late_records.saturating_add(other.late_records),
        state_bytes: one.state_bytes.saturating_add(other.state_bytes),
        peak_state_bytes: one.peak_state_bytes.saturating_add(other.peak_state_bytes),
        watermark: one.watermark.into_iter().chain(other.watermark).min(),
        newest: one.newest.max(other.newest),
    }
}
