//! The simulated machine. Each rank is a thread with a clock of its own, and one runs at a time:
//! the one whose clock is furthest behind, give or take a lead.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hashbrown::HashMap;

use super::Faults;
use super::chance::Chance;
use super::explorer::{Explorer, Link};
use crate::error::error;
use crate::protocol::segment::{Kind, Segment};
use crate::{MpiBuffer, Rank, Result};

/// What makes the choices.
pub(super) enum Fate {
    Seeded(Chance),
    /// Ranks run until all wait, and then the explorer delivers one buffer. Nothing takes time.
    Explored(Explorer),
}

/// What travels, in order for each pair of ranks and each variant.
pub(super) enum Parcel {
    Data(MpiBuffer),
    Control(Rank, Vec<u8>),
    /// A buffer that has been read, going back to its pool.
    Return(MpiBuffer),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    Data,
    Control,
    Return,
}

impl Parcel {
    /// Marks alone are no choice for the explorer, or even tiny programs would have millions of
    /// schedules.
    fn has_records(&self) -> bool {
        let Self::Data(buffer) = self else { return false };
        let mut bytes = buffer.bytes();
        std::iter::from_fn(|| Segment::read(&mut bytes).ok())
            .any(|segment| !matches!(segment.header.kind, Kind::Mark | Kind::Merge))
    }

    fn lane(&self) -> Lane {
        match self {
            Self::Data(_) => Lane::Data,
            Self::Control(..) => Lane::Control,
            Self::Return(_) => Lane::Return,
        }
    }
}

pub(super) struct World {
    state: Mutex<State>,
    turns: Vec<Condvar>,
}

struct State {
    fate: Fate,
    ranks: Vec<Seat>,
    running: Option<Rank>,
    /// The running rank gives way when its clock passes this.
    turn_ends: Duration,
    /// The other ranks, by when they go on.
    queue: BTreeSet<(Duration, Rank)>,
    /// Buffers that wait for the explorer.
    in_flight: BTreeMap<Link, VecDeque<Parcel>>,
    parcels: u64,
    crash: Option<(Rank, u64)>,
    crashed: bool,
}

#[derive(Default)]
struct Seat {
    clock: Duration,
    slowness: u32,
    /// Its place in the queue, if an arrival should wake it sooner.
    alarm: Option<Duration>,
    steps: u64,
    /// How many pumps in a row have neither sent nor received.
    empty_steps: u32,
    /// For each lane, by time of arrival and then by order of sending.
    arrivals: [BTreeMap<(Duration, u64), Parcel>; 3],
    last_arrival: HashMap<(Rank, Lane), Duration>,
}

impl World {
    pub(super) fn new(ranks: usize, mut fate: Fate, faults: &Faults) -> Self {
        let mut seat = |rank| {
            let slowness = faults.slow.iter().find(|slow| slow.0 == Rank::new(rank)).map_or(1, |slow| slow.1);
            let clock = if let Fate::Seeded(chance) = &mut fate { chance.lead() } else { Duration::ZERO };
            Seat { clock, slowness, ..Seat::default() }
        };
        let seats: Vec<Seat> = (0..ranks).map(&mut seat).collect();
        let mut state = State {
            fate,
            queue: seats.iter().enumerate().map(|(rank, seat)| (seat.clock, Rank::new(rank))).collect(),
            ranks: seats,
            running: None,
            turn_ends: Duration::ZERO,
            in_flight: BTreeMap::new(),
            parcels: 0,
            crash: faults.crash,
            crashed: false,
        };
        state.pick_next(Duration::ZERO);
        Self { state: Mutex::new(state), turns: (0..ranks).map(|_| Condvar::new()).collect() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its fate, and whether the planted crash happened.
    pub(super) fn finish(&self) -> (Fate, bool) {
        let mut state = self.lock();
        (std::mem::replace(&mut state.fate, Fate::Explored(Explorer::default())), state.crashed)
    }

    /// Waits for the rank's first turn.
    pub(super) fn enter(&self, rank: Rank) {
        self.await_turn(self.lock(), rank);
    }

    /// The rank has ended.
    pub(super) fn leave(&self, rank: Rank) {
        let mut state = self.lock();
        if state.running == Some(rank) {
            let now = state.ranks[rank.index()].clock;
            self.wake(state.pick_next(now));
        }
    }

    fn wake(&self, rank: Option<Rank>) {
        rank.inspect(|rank| self.turns[rank.index()].notify_one());
    }

    fn await_turn(&self, state: MutexGuard<'_, State>, rank: Rank) {
        drop(self.turns[rank.index()].wait_while(state, |state| state.running != Some(rank)));
    }

    /// Lets `time` pass for the running rank, or with `alert` only until something arrives.
    fn pass(&self, mut state: MutexGuard<'_, State>, rank: Rank, time: Duration, alert: bool) {
        let turn_ends = state.turn_ends;
        let seat = &mut state.ranks[rank.index()];
        let (now, mut until) = (seat.clock, seat.clock.saturating_add(time));
        if alert {
            let arrivals = seat.arrivals.iter().filter_map(|lane| Some(lane.first_key_value()?.0.0));
            until = arrivals.fold(until, Duration::min).max(now);
        }
        if until <= turn_ends {
            seat.clock = until;
            return;
        }
        seat.alarm = alert.then_some(until);
        state.queue.insert((until, rank));
        let next = state.pick_next(now);
        if next != Some(rank) {
            self.wake(next);
            self.await_turn(state, rank);
        }
    }

    pub(super) fn work(&self, rank: Rank, time: Duration) {
        let state = self.lock();
        let slowness = state.ranks[rank.index()].slowness;
        self.pass(state, rank, time.saturating_mul(slowness), false);
    }

    pub(super) fn idle(&self, rank: Rank, limit: Duration) {
        let mut state = self.lock();
        state.ranks[rank.index()].empty_steps = 0;
        self.pass(state, rank, limit.max(Duration::from_micros(1)), true);
    }

    /// One pump. A rank that keeps pumping for nothing is slowed, so that time gets on.
    pub(super) fn step(&self, rank: Rank) -> Result<()> {
        let mut state = self.lock();
        let State { fate, ranks, crash, crashed, .. } = &mut *state;
        let seat = &mut ranks[rank.index()];
        *crashed |= *crash == Some((rank, seat.steps));
        if *crashed {
            return Err(error!(Transport, "a rank has crashed"));
        }
        seat.steps += 1;
        seat.empty_steps = seat.empty_steps.saturating_add(1);
        let is_spinning = seat.empty_steps > 8;
        let time = match fate {
            _ if is_spinning => Duration::from_micros(u64::from(seat.empty_steps).min(100)),
            Fate::Seeded(chance) => chance.step() * seat.slowness,
            Fate::Explored(_) => return Ok(()),
        };
        self.pass(state, rank, time, is_spinning);
        Ok(())
    }

    pub(super) fn now(&self, rank: Rank) -> Duration {
        self.lock().ranks[rank.index()].clock
    }

    pub(super) fn choose(&self, options: usize) -> usize {
        match &mut self.lock().fate {
            Fate::Seeded(chance) => chance.choose(options),
            Fate::Explored(explorer) => explorer.choose(options),
        }
    }

    pub(super) fn is_eager(&self) -> bool {
        match &mut self.lock().fate {
            Fate::Seeded(chance) => chance.is_eager(),
            Fate::Explored(_) => true,
        }
    }

    pub(super) fn send(&self, from: Rank, to: Rank, parcel: Parcel) {
        let state = &mut *self.lock();
        let seat = &mut state.ranks[from.index()];
        seat.empty_steps = 0;
        let time = match (&mut state.fate, parcel.lane()) {
            (Fate::Explored(_), Lane::Data)
                if parcel.has_records() || state.in_flight.contains_key(&(from, to)) =>
            {
                return state.in_flight.entry((from, to)).or_default().push_back(parcel);
            }
            (Fate::Explored(_), _) | (_, Lane::Return) => seat.clock,
            (Fate::Seeded(chance), _) => seat.clock + chance.latency(),
        };
        state.deliver((from, to), time, parcel);
    }

    pub(super) fn receive(&self, rank: Rank, lane: Lane) -> Option<Parcel> {
        let seat = &mut self.lock().ranks[rank.index()];
        let first = seat.arrivals[lane as usize].first_entry().filter(|first| first.key().0 <= seat.clock)?;
        seat.empty_steps = 0;
        Some(first.remove())
    }
}

impl State {
    fn deliver(&mut self, (from, to): Link, time: Duration, parcel: Parcel) {
        let seat = &mut self.ranks[to.index()];
        let last = seat.last_arrival.entry((from, parcel.lane())).or_default();
        *last = time.max(*last);
        self.parcels += 1;
        seat.arrivals[parcel.lane() as usize].insert((*last, self.parcels), parcel);
        let wakes = seat.clock.max(*last);
        if let Some(alarm) = seat.alarm.filter(|&alarm| wakes < alarm) {
            self.queue.remove(&(alarm, to));
            self.queue.insert((wakes, to));
            seat.alarm = Some(wakes);
            // The running rank must not sleep through the answer.
            self.turn_ends = self.turn_ends.min(wakes);
        }
    }

    /// Gives the turn to the rank that goes on soonest. `now` is the time of the one that had it.
    fn pick_next(&mut self, now: Duration) -> Option<Rank> {
        while let Fate::Explored(explorer) = &mut self.fate
            && !self.in_flight.is_empty()
            && self.queue.first().is_some_and(|&(time, _)| time > now)
        {
            let link = explorer.choose_link(&self.in_flight.keys().copied().collect::<Vec<_>>());
            let mut parcels = self.in_flight.remove(&link)?;
            self.deliver(link, now, parcels.pop_front()?);
            while let Some(marks) = parcels.pop_front_if(|parcel| !parcel.has_records()) {
                self.deliver(link, now, marks);
            }
            self.in_flight.extend((!parcels.is_empty()).then_some((link, parcels)));
        }
        let next = self.queue.pop_first();
        self.running = next.map(|(_, rank)| rank);
        let (time, rank) = next?;
        let seat = &mut self.ranks[rank.index()];
        (seat.clock, seat.alarm) = (time, None);
        self.turn_ends = match &mut self.fate {
            Fate::Seeded(chance) => {
                self.queue.first().map_or(Duration::MAX, |&(next, _)| next.saturating_add(chance.lead()))
            }
            Fate::Explored(_) => time,
        };
        self.running
    }
}
