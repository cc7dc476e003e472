//! Calling a receiver: with whole records, and only while it has overdrawn no edge.

use std::rc::Rc;

use super::held::Large;
use super::receiver::Sink;
use super::target::Surroundings;
use super::{Outbox, Round, Step};
use crate::error::error;
use crate::protocol::segment::{Kind, Segment};
use crate::{Result, TaskId};

/// How many large records a target puts together at a time.
const LARGE_AT_ONCE: usize = 4;

/// What became of a segment that was offered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Consumed,
    PartlyTaken,
    Declined,
    /// It belongs to a later round.
    Early,
    /// It starts a large record, and too many are under way.
    Crowded,
}

pub(super) struct Feeder {
    sink: Rc<dyn Sink>,
    /// Edges downstream that the receiver has overdrawn.
    debts: Vec<Rc<Outbox>>,
    large_records: usize,
}

impl Feeder {
    pub(super) fn new(sink: Rc<dyn Sink>) -> Self {
        Self { sink, debts: Vec::new(), large_records: 0 }
    }

    /// Polls the hook for the end of `round`, or of the stream.
    pub(super) fn end(&mut self, at: &Surroundings<'_>, round: Option<Round>) -> Result<Step> {
        let step = self.call(at, |sink| sink.end(round))?;
        if step == Step::Waiting {
            self.note_waiting(at);
        } else {
            at.engine.note_work();
        }
        Ok(step)
    }

    pub(super) fn lull(&mut self, at: &Surroundings<'_>) -> Result<()> {
        if self.is_in_debt() { Ok(()) } else { self.call(at, |sink| sink.lull()) }
    }

    #[inline]
    pub(super) fn is_in_debt(&mut self) -> bool {
        if !self.debts.is_empty() {
            self.debts.retain(|outbox| outbox.is_overdrawn());
        }
        !self.debts.is_empty()
    }

    #[inline(always)]
    fn call<R>(&mut self, at: &Surroundings<'_>, call: impl FnOnce(&dyn Sink) -> Result<R>) -> Result<R> {
        at.engine.in_receiver(at.edge, &mut self.debts, || call(&*self.sink))
    }

    fn offer_one(&mut self, at: &Surroundings<'_>, source: TaskId, record: &[u8]) -> Result<bool> {
        let is_taken = self.call(at, |sink| sink.offer_one(source, record))?;
        at.edge.counters.edit().records_received += u64::from(is_taken);
        Ok(is_taken)
    }

    fn note_waiting(&self, at: &Surroundings<'_>) -> Outcome {
        if self.sink.may_wait_outside() {
            at.engine.note_outside_wait();
        }
        Outcome::Declined
    }

    /// Offers a segment of the current round, of which `taken` bytes have been taken before.
    pub(super) fn feed(
        &mut self,
        at: &Surroundings<'_>,
        segment: &Segment<'_>,
        taken: &mut usize,
        large: &mut Large,
    ) -> Result<Outcome> {
        let (source, rest) = (segment.header.source, &segment.payload[*taken..]);
        let outcome = match (segment.header.kind, &*large) {
            (Kind::Records, Large::None) => return self.feed_records(at, segment, taken),
            (Kind::LastPart, Large::None) if self.offer_one(at, source, rest)? => Outcome::Consumed,
            (Kind::LastPart, Large::None) => return Ok(self.note_waiting(at)),
            (Kind::Part, Large::None) if self.large_records == LARGE_AT_ONCE => return Ok(Outcome::Crowded),
            (Kind::Part | Kind::LastPart, _) => self.add_part(at, segment, large)?,
            _ => return Err(error!(Codec, "records came in the middle of a large one")),
        };
        at.engine.note_work();
        Ok(outcome)
    }

    /// Like [`feed`](Self::feed), for a segment of whole records.
    #[inline(always)]
    pub(super) fn feed_records(
        &mut self,
        at: &Surroundings<'_>,
        segment: &Segment<'_>,
        taken: &mut usize,
    ) -> Result<Outcome> {
        let rest = &segment.payload[*taken..];
        let (records, bytes) = self.call(at, |sink| sink.offer(segment.header.source, rest))?;
        if bytes == 0 && !rest.is_empty() {
            return Ok(self.note_waiting(at));
        }
        at.edge.counters.edit().records_received += records as u64;
        at.engine.note_work();
        *taken += bytes;
        Ok(if bytes == rest.len() { Outcome::Consumed } else { Outcome::PartlyTaken })
    }

    fn add_part(&mut self, at: &Surroundings<'_>, part: &Segment<'_>, large: &mut Large) -> Result<Outcome> {
        let mut record = match std::mem::replace(large, Large::None) {
            Large::Growing(record) => record,
            _ => {
                self.large_records += 1;
                at.engine.spare_record.take()
            }
        };
        if record.len() + part.payload.len() > at.engine.settings.max_message {
            return Err(error!(Codec, "a record is larger than RANKFLOW_MAX_MESSAGE"));
        }
        record.extend_from_slice(part.payload);
        if part.header.kind == Kind::Part {
            *large = Large::Growing(record);
        } else {
            *large = Large::Whole(record);
            self.offer_whole(at, part.header.source, large)?;
        }
        Ok(Outcome::Consumed)
    }

    pub(super) fn offer_whole(
        &mut self,
        at: &Surroundings<'_>,
        source: TaskId,
        large: &mut Large,
    ) -> Result<Outcome> {
        let Large::Whole(record) = large else { return Ok(Outcome::Consumed) };
        if !self.offer_one(at, source, record)? {
            return Ok(self.note_waiting(at));
        }
        // Memory that is already mapped is much faster to fill again.
        if record.capacity() <= at.engine.settings.memory / 16 {
            record.clear();
            at.engine.spare_record.set(std::mem::take(record));
        }
        *large = Large::None;
        self.large_records -= 1;
        at.engine.note_work();
        Ok(Outcome::Consumed)
    }
}
