//! One local target: it feeds its receiver, holds what that cannot take yet, and returns credit.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::feeder::{Feeder, Outcome};
use super::held::{Held, Large};
use super::receiver::Sink;
use super::{Edge, Round, Step};
use crate::engine::Engine;
use crate::error::error;
use crate::protocol::mark::Mark;
use crate::protocol::segment::{Kind, Segment};
use crate::{Rank, Result, TaskId};

/// How many rounds a target ends in one pump, and held segments it takes in each, so that the pump returns.
const STEPS_PER_TURN: usize = 64;

/// A sending rank and a source on it.
type Origin = (Rank, TaskId);

/// What a target needs to know of its edge.
pub(super) struct Surroundings<'a> {
    pub(super) engine: &'a Engine,
    pub(super) edge: &'a Rc<Edge>,
    /// How far all senders have come.
    pub(super) mark: Mark,
    /// The last round that the program lets it deliver.
    pub(super) last_round: u64,
    /// Whether receivers may be called, which is only inside the pump.
    pub(super) deliver: bool,
}

/// What a target does next, least urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    Ended,
    /// Nothing, until a segment arrives or the program goes on.
    Starved,
    /// It tries again at the next pump.
    Stalled,
}

pub(super) struct Target {
    pub(super) task: TaskId,
    pub(super) round: u64,
    /// `None` once it has ended.
    feeder: Option<Feeder>,
    held: BTreeMap<Origin, Held>,
    /// The origin that was served last, so that each gets its turn.
    served: Origin,
    /// Credit that is due but too little to send yet, by rising rank.
    owed: Vec<(Rank, usize)>,
}

impl Target {
    pub(super) fn new(task: TaskId, sink: Rc<dyn Sink>) -> Self {
        let feeder = Some(Feeder::new(sink));
        Self { task, round: 0, feeder, held: BTreeMap::new(), served: (Rank::ROOT, task), owed: Vec::new() }
    }

    /// Delivers a segment in place if it can, and holds a copy if not. True if it needs a turn.
    #[inline]
    pub(super) fn arrive(&mut self, at: &Surroundings<'_>, segment: &Segment<'_>) -> Result<bool> {
        let origin = (segment.header.from, segment.header.source);
        let feeder =
            self.feeder.as_mut().ok_or_else(|| error!(Codec, "records came after the end of a stream"))?;
        let is_open = at.deliver
            && segment.header.round == self.round as u32
            && self.round <= at.last_round
            && !feeder.is_in_debt();
        let mut taken = 0;
        if is_open && segment.header.kind == Kind::Records && !self.held.contains_key(&origin) {
            if feeder.feed_records(at, segment, &mut taken)? == Outcome::Consumed {
                self.repay(at, origin.0, segment.cost(), false)?;
                return Ok(!self.held.is_empty());
            }
            let held = self.held.entry(origin).or_insert(Held::new(&at.edge.budget));
            held.taken = taken;
            return held.push(segment).map(|()| true);
        }
        let held = self.held.entry(origin).or_insert_with(|| Held::new(&at.edge.budget));
        if is_open
            && !held.has_backlog()
            && feeder.feed(at, segment, &mut held.taken, &mut held.large)? == Outcome::Consumed
        {
            held.taken = 0;
            if held.is_empty() {
                self.held.remove(&origin);
            }
            self.repay(at, origin.0, segment.cost(), segment.header.kind == Kind::Part)?;
        } else {
            held.push(segment)?;
        }
        Ok(true)
    }

    /// Delivers what it holds, and ends the rounds and the stream that are over.
    pub(super) fn advance(&mut self, at: &Surroundings<'_>) -> Result<Status> {
        for _ in 0..STEPS_PER_TURN {
            if self.feeder.is_none() {
                return Ok(Status::Ended);
            }
            if self.round > at.last_round {
                return self.starve(at);
            }
            if self.deliver_held(at)? == Status::Stalled {
                return Ok(Status::Stalled);
            }
            let round = (self.round < at.mark.progress.rounds)
                .then_some(Round { number: self.round, paced: at.mark.paced });
            if round.is_none() && !at.mark.progress.ended {
                return self.starve(at);
            }
            let is_cut_off = |held: &Held| round.is_none() || !matches!(held.large, Large::None);
            if self.held.values().any(is_cut_off) {
                return Err(error!(Codec, "a round or a stream ended in the middle of a record"));
            }
            let Some(feeder) = &mut self.feeder else { continue };
            if feeder.is_in_debt() {
                return Ok(Status::Stalled);
            }
            match (feeder.end(at, round)?, round) {
                (Step::Done, Some(_)) => self.round += 1,
                (Step::Done, None) => self.feeder = None,
                _ => break,
            }
        }
        Ok(Status::Stalled)
    }

    pub(super) fn lull(&mut self, at: &Surroundings<'_>) -> Result<()> {
        self.feeder.as_mut().map_or(Ok(()), |feeder| feeder.lull(at))
    }

    /// Gives each origin with held segments a turn.
    fn deliver_held(&mut self, at: &Surroundings<'_>) -> Result<Status> {
        let (before, after): (Vec<Origin>, Vec<Origin>) =
            self.held.keys().partition(|&&origin| origin <= self.served);
        let (mut turns, mut declined, mut crowded) = (0, false, false);
        for origin in after.into_iter().chain(before) {
            loop {
                if turns == STEPS_PER_TURN || self.feeder.as_mut().is_some_and(Feeder::is_in_debt) {
                    return Ok(Status::Stalled);
                }
                let Some(outcome) = self.deliver_one(at, origin)? else { break };
                declined |= outcome == Outcome::Declined;
                crowded |= outcome == Outcome::Crowded;
                if !matches!(outcome, Outcome::Consumed | Outcome::PartlyTaken) {
                    break;
                }
                self.served = origin;
                turns += 1;
            }
        }
        Ok(if declined || crowded && turns > 0 { Status::Stalled } else { Status::Starved })
    }

    /// Offers the next thing held for `origin`, if there is any.
    fn deliver_one(&mut self, at: &Surroundings<'_>, origin: Origin) -> Result<Option<Outcome>> {
        let (Some(held), Some(feeder)) = (self.held.get_mut(&origin), &mut self.feeder) else {
            return Ok(None);
        };
        let (mut due, mut is_part) = (0, false);
        let outcome = if matches!(held.large, Large::Whole(_)) {
            feeder.offer_whole(at, origin.1, &mut held.large)?
        } else if held.first_round.is_some_and(|round| round != self.round as u32) {
            Outcome::Early
        } else {
            let Some(bytes) = held.queue.front()? else { return Ok(None) };
            let segment = &Segment::read(&mut &*bytes)?;
            held.first_round = Some(segment.header.round);
            if segment.header.round != self.round as u32 {
                return Ok(Some(Outcome::Early));
            }
            let outcome = feeder.feed(at, segment, &mut held.taken, &mut held.large)?;
            if outcome == Outcome::Consumed {
                is_part = segment.header.kind == Kind::Part;
                due = held.pop(segment.cost())?;
            }
            outcome
        };
        if held.is_empty() {
            self.held.remove(&origin);
        }
        self.repay(at, origin.0, due, is_part).map(|()| Some(outcome))
    }

    /// With nothing to deliver, it must not hold one source back to wait for another: it gives
    /// back the credit of early segments, and keeps or spills whatever that brings.
    fn starve(&mut self, at: &Surroundings<'_>) -> Result<Status> {
        let (round, is_gated) = (self.round as u32, self.round > at.last_round);
        let early = self.held.iter_mut().filter(|(_, held)| is_gated || held.first_round != Some(round));
        for (rank, bytes) in early.map(|(origin, held)| (origin.0, held.prepay())).collect::<Vec<_>>() {
            self.repay(at, rank, bytes, false)?;
        }
        Ok(Status::Starved)
    }

    /// Returns credit in lumps. A sender only stops once a whole window is out, so a lump is
    /// always due by then, unless other segments are held: the rest of a large record that has
    /// begun must not wait for those.
    #[inline(always)]
    fn repay(&mut self, at: &Surroundings<'_>, rank: Rank, bytes: usize, is_part: bool) -> Result<()> {
        let place = self.owed.binary_search_by_key(&rank, |owed| owed.0).unwrap_or_else(|place| {
            self.owed.insert(place, (rank, 0));
            place
        });
        let owed = &mut self.owed[place].1;
        *owed += bytes;
        if *owed >= at.edge.window / 4 || is_part && *owed > 0 && self.held.len() > 1 {
            at.engine.send_credit(at.edge, self.task, rank, std::mem::take(owed))?;
        }
        Ok(())
    }
}
