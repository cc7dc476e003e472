//! One local target: it feeds its receiver, holds what that cannot take yet, and returns credit.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::held::{Held, Reading};
use super::{Edge, Label};
use crate::error::error;
use crate::protocol::credit::Owed;
use crate::protocol::order::Order;
use crate::protocol::rounds::{Next, Round, TargetRounds};
use crate::protocol::segment::{Kind, Segment};
use crate::{Rank, Result, TaskId};

/// How many rounds a target ends in one pump, and held segments it takes in each, so that the pump returns.
const STEPS_PER_TURN: usize = 64;
/// How many large records a target puts together at a time.
const LARGE_AT_ONCE: usize = 4;

/// How far a receiver's hook, or a chore, has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It has finished.
    Done,
    /// It did some work, and has more.
    Working,
    /// It can do nothing yet.
    Waiting,
}

/// A receiver with its types erased.
pub(crate) trait AnyReceiver {
    /// Offers records, and returns how many were taken, and their bytes.
    fn offer(&self, source: TaskId, records: &[u8]) -> Result<(usize, usize)>;
    /// Offers one large record, and returns whether it was taken.
    fn offer_one(&self, source: TaskId, record: &[u8]) -> Result<bool>;
    /// Polls the hook for the end of `round`, or of the stream.
    fn end(&self, round: Option<Round>) -> Result<Step>;
    fn lull(&self) -> Result<()>;
    fn may_wait_outside(&self) -> bool;
}

/// The edges that a receiver or a chore has overdrawn. It is not called until they have drained.
#[derive(Default)]
pub(crate) struct Debts(pub(crate) Vec<Rc<Edge>>);

impl Debts {
    #[inline]
    pub(crate) fn are_open(&mut self) -> bool {
        if !self.0.is_empty() {
            self.0.retain(|edge| edge.is_overdrawn.get());
        }
        !self.0.is_empty()
    }
}

/// What targets ask of their rank.
pub(crate) trait Dispatcher {
    /// Runs the program's code, and adds the edges that it overdraws to `debts`.
    fn call<R>(&self, label: &Rc<Label>, debts: &mut Debts, code: impl FnOnce() -> Result<R>) -> Result<R>;
    fn note_work(&self);
    /// A receiver may be waiting for something outside the job.
    fn note_outside_wait(&self);
    fn send_credit(&self, edge: &Edge, target: TaskId, to: Rank, bytes: usize) -> Result<()>;
}

/// What the targets of an edge go by.
pub(super) struct Delivery<'a, D> {
    pub(super) rank: &'a D,
    pub(super) edge: &'a Edge,
    pub(super) rounds: &'a TargetRounds,
    /// The round that the program has come to, or `None` if no receiver may be called now.
    pub(super) reached: Option<u64>,
}

/// What a target does next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Ended,
    /// Nothing, until a segment arrives or the program goes on.
    Starved,
    /// It tries again at the next pump.
    Stalled,
}

/// What became of a segment that was offered.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Consumed,
    PartlyTaken,
    Declined,
    /// It belongs to this later round.
    Early(u32),
    /// It starts a large record, and too many are under way.
    Crowded,
}

/// A sending rank and a source on it.
type Origin = (Rank, TaskId);

pub(super) struct Target {
    pub(super) task: TaskId,
    /// `None` once it has ended.
    feeder: Option<Feeder>,
    held: BTreeMap<Origin, Held>,
    /// It has each origin with a backlog.
    order: Order<Origin>,
    owed: BTreeMap<Rank, Owed>,
}

impl Target {
    pub(super) fn new(task: TaskId, receiver: Rc<dyn AnyReceiver>) -> Self {
        let feeder = Some(Feeder { receiver, debts: Debts::default(), large_records: 0 });
        Self { task, feeder, held: BTreeMap::new(), order: Order::new(), owed: BTreeMap::new() }
    }

    pub(super) fn round(&self) -> u64 {
        self.order.round()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.feeder.is_none()
    }

    /// Delivers a segment in place if it can, and holds a copy if not. True if it needs a turn.
    #[inline]
    pub(super) fn arrive(
        &mut self,
        at: &Delivery<'_, impl Dispatcher>,
        segment: Segment<'_>,
    ) -> Result<bool> {
        let (origin, round) = ((segment.header.from, segment.header.source), segment.header.round);
        let feeder =
            self.feeder.as_mut().ok_or_else(|| error!(Codec, "records came after the end of a stream"))?;
        let mut held = self.held.get_mut(&origin);
        if let Some(held) = held.as_mut().filter(|held| held.has_backlog()) {
            return held.push(segment).map(|()| true);
        }
        let mut reading = held.as_mut().map(|held| std::mem::take(&mut held.reading)).unwrap_or_default();
        let is_open =
            self.order.is_current(round) && at.is_open(self.order.round()) && !feeder.debts.are_open();
        let is_consumed = is_open && feeder.feed(at, segment, &mut reading)? == Outcome::Consumed;
        if !is_consumed || !matches!(reading, Reading::BetweenSegments) {
            let held = self.held.entry(origin).or_insert_with(|| Held::new(&at.edge.budget));
            held.reading = reading;
            if !is_consumed {
                held.push(segment)?;
            }
            if held.has_backlog() {
                self.order.enqueue(origin, round);
            }
        } else if held.is_some() {
            self.held.remove(&origin);
        }
        if is_consumed {
            self.repay(at, origin.0, segment.cost(), segment.header.kind == Kind::Part)?;
        }
        Ok(!self.held.is_empty())
    }

    /// Delivers what it holds, and ends the rounds and the stream that are over.
    pub(super) fn advance(&mut self, at: &Delivery<'_, impl Dispatcher>) -> Result<Status> {
        for _ in 0..STEPS_PER_TURN {
            if self.has_ended() {
                return Ok(Status::Ended);
            }
            if !at.is_open(self.round()) {
                return self.starve(at, self.held.keys().copied().collect());
            }
            if self.deliver_held(at)? == Status::Stalled {
                return Ok(Status::Stalled);
            }
            let round = match at.rounds.after(self.round()) {
                Next::Wait => return self.starve(at, self.order.early().collect()),
                Next::EndRound(round) => Some(round),
                Next::EndStream => None,
            };
            if self.held.values().any(|held| round.is_none() || held.is_in_record()) {
                return Err(error!(Codec, "a round or a stream ended in the middle of a record"));
            }
            let Some(feeder) = &mut self.feeder else { continue };
            match (feeder.end(at, round)?, round) {
                (Step::Done, Some(_)) => self.order.end_round(),
                (Step::Done, None) => self.feeder = None,
                _ => break,
            }
        }
        Ok(if self.has_ended() { Status::Ended } else { Status::Stalled })
    }

    pub(super) fn lull(&mut self, at: &Delivery<'_, impl Dispatcher>) -> Result<()> {
        let Some(feeder) = &mut self.feeder else { return Ok(()) };
        if feeder.debts.are_open() { Ok(()) } else { feeder.call(at, |receiver| receiver.lull()) }
    }

    /// Gives each origin with a backlog a turn.
    fn deliver_held(&mut self, at: &Delivery<'_, impl Dispatcher>) -> Result<Status> {
        let (mut steps, mut is_declined, mut is_crowded) = (0, false, false);
        for _ in 0..self.order.due() {
            let mut may_go_on = self.may_step(steps);
            let Some(origin) = may_go_on.then(|| self.order.serve()).flatten() else {
                return Ok(Status::Stalled);
            };
            let mut round = self.round() as u32;
            while may_go_on && let Some(outcome) = self.deliver_one(at, origin)? {
                match outcome {
                    Outcome::Consumed | Outcome::PartlyTaken => steps += 1,
                    Outcome::Declined => is_declined = true,
                    Outcome::Crowded => is_crowded = true,
                    Outcome::Early(later) => round = later,
                }
                may_go_on =
                    matches!(outcome, Outcome::Consumed | Outcome::PartlyTaken) && self.may_step(steps);
            }
            match self.held.get(&origin) {
                Some(held) if held.has_backlog() => self.order.enqueue(origin, round),
                Some(held) if held.is_empty() => drop(self.held.remove(&origin)),
                _ => {}
            }
        }
        let is_stalled = is_declined || steps > 0 && (is_crowded || self.order.due() > 0);
        Ok(if is_stalled { Status::Stalled } else { Status::Starved })
    }

    fn may_step(&mut self, steps: usize) -> bool {
        steps < STEPS_PER_TURN && self.feeder.as_mut().is_some_and(|feeder| !feeder.debts.are_open())
    }

    /// Offers the next thing held for `origin`, if there is any.
    fn deliver_one(&mut self, at: &Delivery<'_, impl Dispatcher>, origin: Origin) -> Result<Option<Outcome>> {
        let (Some(Held { segments, credit, reading }), Some(feeder)) =
            (self.held.get_mut(&origin), &mut self.feeder)
        else {
            return Ok(None);
        };
        if matches!(reading, Reading::Whole(_)) {
            return feeder.offer_whole(at, origin.1, reading).map(Some);
        }
        let (mut due, mut is_part) = (0, false);
        let outcome = segments.offer(|segment| {
            let outcome = match segment.header.round {
                round if self.order.is_current(round) => feeder.feed(at, segment, reading)?,
                round => Outcome::Early(round),
            };
            if outcome == Outcome::Consumed {
                (due, is_part) = (credit.deliver(segment.cost()), segment.header.kind == Kind::Part);
            }
            Ok((outcome == Outcome::Consumed, outcome))
        })?;
        self.repay(at, origin.0, due, is_part).map(|()| outcome)
    }

    /// With nothing to deliver, it must not hold one source back to wait for another: it gives
    /// back the credit of the `early` origins, and keeps or spills whatever that brings.
    fn starve(&mut self, at: &Delivery<'_, impl Dispatcher>, early: Vec<Origin>) -> Result<Status> {
        for origin in early {
            let bytes = self.held.get_mut(&origin).map_or(0, |held| held.credit.prepay());
            self.repay(at, origin.0, bytes, false)?;
        }
        Ok(Status::Starved)
    }

    /// The rest of a large record that has begun must not wait for the credit of other held segments.
    #[inline(always)]
    fn repay(
        &mut self,
        at: &Delivery<'_, impl Dispatcher>,
        to: Rank,
        bytes: usize,
        is_part: bool,
    ) -> Result<()> {
        let due = self.owed.entry(to).or_default().add(bytes, at.edge.window, is_part && self.held.len() > 1);
        due.map_or(Ok(()), |bytes| at.rank.send_credit(at.edge, self.task, to, bytes))
    }
}

impl<D> Delivery<'_, D> {
    #[inline]
    fn is_open(&self, round: u64) -> bool {
        self.reached.is_some_and(|reached| self.rounds.is_open(round, reached))
    }
}

/// Calls a receiver, with whole records.
struct Feeder {
    receiver: Rc<dyn AnyReceiver>,
    debts: Debts,
    large_records: usize,
}

impl Feeder {
    #[inline(always)]
    fn call<R>(
        &mut self,
        at: &Delivery<'_, impl Dispatcher>,
        call: impl FnOnce(&dyn AnyReceiver) -> Result<R>,
    ) -> Result<R> {
        at.rank.call(&at.edge.label, &mut self.debts, || call(&*self.receiver))
    }

    /// Offers a segment of the current round.
    #[inline(always)]
    fn feed(
        &mut self,
        at: &Delivery<'_, impl Dispatcher>,
        segment: Segment<'_>,
        reading: &mut Reading,
    ) -> Result<Outcome> {
        let taken = match (segment.header.kind, &*reading) {
            (Kind::Records, Reading::BetweenSegments) => 0,
            (Kind::Records, &Reading::Taken(taken)) => taken,
            _ => return self.feed_part(at, segment, reading),
        };
        let rest = &segment.payload[taken..];
        let (records, bytes) = self.call(at, |receiver| receiver.offer(segment.header.source, rest))?;
        if bytes == 0 && !rest.is_empty() {
            return Ok(self.decline(at));
        }
        at.edge.count_taken(records as u64);
        at.rank.note_work();
        let is_consumed = bytes == rest.len();
        *reading = if is_consumed { Reading::BetweenSegments } else { Reading::Taken(taken + bytes) };
        Ok(if is_consumed { Outcome::Consumed } else { Outcome::PartlyTaken })
    }

    fn feed_part(
        &mut self,
        at: &Delivery<'_, impl Dispatcher>,
        part: Segment<'_>,
        reading: &mut Reading,
    ) -> Result<Outcome> {
        let mut record = match (part.header.kind, std::mem::take(reading)) {
            (Kind::LastPart, Reading::BetweenSegments) => {
                return self.offer_one(at, part.header.source, part.payload);
            }
            (Kind::Part, Reading::BetweenSegments) if self.large_records == LARGE_AT_ONCE => {
                return Ok(Outcome::Crowded);
            }
            (Kind::Part, Reading::BetweenSegments) => {
                self.large_records += 1;
                at.edge.budget.take_spare()
            }
            (Kind::Part | Kind::LastPart, Reading::Growing(record)) => record,
            _ => return Err(error!(Codec, "records came in the middle of a large one")),
        };
        if record.len() + part.payload.len() > at.edge.max_record {
            return Err(error!(Codec, "a record is larger than RANKFLOW_MAX_MESSAGE"));
        }
        record.extend_from_slice(part.payload);
        at.rank.note_work();
        *reading =
            if part.header.kind == Kind::Part { Reading::Growing(record) } else { Reading::Whole(record) };
        self.offer_whole(at, part.header.source, reading).map(|_| Outcome::Consumed)
    }

    fn offer_whole(
        &mut self,
        at: &Delivery<'_, impl Dispatcher>,
        source: TaskId,
        reading: &mut Reading,
    ) -> Result<Outcome> {
        let Reading::Whole(record) = reading else { return Ok(Outcome::Consumed) };
        let outcome = self.offer_one(at, source, record)?;
        if outcome == Outcome::Consumed {
            at.edge.budget.keep_spare(std::mem::take(record));
            *reading = Reading::BetweenSegments;
            self.large_records -= 1;
        }
        Ok(outcome)
    }

    fn offer_one(
        &mut self,
        at: &Delivery<'_, impl Dispatcher>,
        source: TaskId,
        record: &[u8],
    ) -> Result<Outcome> {
        if !self.call(at, |receiver| receiver.offer_one(source, record))? {
            return Ok(self.decline(at));
        }
        at.edge.count_taken(1);
        at.rank.note_work();
        Ok(Outcome::Consumed)
    }

    /// Polls the hook for the end of `round`, or of the stream.
    fn end(&mut self, at: &Delivery<'_, impl Dispatcher>, round: Option<Round>) -> Result<Step> {
        if self.debts.are_open() {
            return Ok(Step::Waiting);
        }
        let step = self.call(at, |receiver| receiver.end(round))?;
        if step == Step::Waiting {
            self.decline(at);
        } else {
            at.rank.note_work();
        }
        Ok(step)
    }

    fn decline(&self, at: &Delivery<'_, impl Dispatcher>) -> Outcome {
        if self.receiver.may_wait_outside() {
            at.rank.note_outside_wait();
        }
        Outcome::Declined
    }
}
