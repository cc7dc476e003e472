//! Putting a whole stream in the order of its times.

use std::rc::Rc;

use super::holder::{Arrival, Holder};
use crate::keyed::local::{Bytewise, Share, Sorter, Tagged};
use crate::pipeline::agenda::Agenda;
use crate::pipeline::downstream::Downstream;
use crate::pipeline::form::decode;
use crate::pipeline::signal::{Stamp, Time};
use crate::pipeline::{Flow, Sendable, Stream};
use crate::snapshot::{Persist, Snapshot};
use crate::{Bytes, Result};

impl<'r, T: Sendable + ?Sized, S: Flow<'r, T>> Stream<'r, T, S> {
    #[track_caller]
    pub(in crate::pipeline) fn gather_in_time_order(self, name: &'static str) -> Stream<'r, T> {
        let sorted = self.encoded_exchange(name, |_, _| Ok(0..1)).holding::<T, _>(false, |site| {
            let share = Share::new(&site.budget);
            let due = Sorter::new(&share, Rc::new(Bytewise));
            ByTime { waiting: Agenda::unsorted(&share), due, is_giving: false, entry: Vec::new() }
        });
        sorted.boxed()
    }
}

/// Records of one time are ordered by their bytes, so on every run alike.
struct ByTime {
    /// Each with the watermark of its split after it, so that it is still late for later steps.
    waiting: Agenda<Bytes>,
    due: Sorter<'static>,
    is_giving: bool,
    entry: Vec<u8>,
}

impl<T: Sendable + ?Sized> Holder<[u8], T> for ByTime {
    fn take(
        &mut self,
        record: &[u8],
        stamp: Stamp,
        watermark: Time,
        next: &mut impl Downstream<T>,
    ) -> Result<Arrival> {
        if stamp.time < watermark {
            return next.push(decode::<T>(record)?, stamp).map(|()| Arrival::Late);
        }
        record.clone_into(&mut self.entry);
        self.entry.extend(stamp.watermark.max(stamp.time).to_ne_bytes());
        self.waiting.push(stamp.time, &self.entry).map(|()| Arrival::Held)
    }

    fn advance(&mut self, watermark: Time, next: &mut impl Downstream<T>) -> Result<bool> {
        while !self.is_giving
            && let Some((time, record)) = self.waiting.pop(watermark.saturating_sub(1))?
        {
            self.entry.clear();
            self.entry.extend((time ^ Time::MIN).to_be_bytes());
            self.entry.extend_from_slice(record);
            self.due.push(Tagged { tag: 0, record: &self.entry })?;
        }
        let first = self.due.peek()?.and_then(|entry| entry.record.split_first_chunk());
        self.is_giving = first.is_some();
        if let Some((&time, rest)) = first
            && let Some((record, &watermark)) = rest.split_last_chunk()
        {
            let stamp = Stamp::at(Time::from_be_bytes(time) ^ Time::MIN);
            next.push(decode::<T>(record)?, Stamp { watermark: Time::from_ne_bytes(watermark), ..stamp })?;
            self.due.advance();
        }
        Ok(self.is_giving)
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.is_giving)?;
        self.waiting.persist(state).and_then(|()| self.due.persist(state))
    }

    fn size(&self) -> usize {
        self.waiting.size()
    }
}
