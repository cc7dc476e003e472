//! The simulated machine. Each rank is a thread with a clock of its own, and one runs at a time:
//! the one whose clock is furthest behind, give or take a lead.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hashbrown::HashMap;

use super::Faults;
use super::chance::Chance;
use super::disk::Disk;
use super::explorer::{Explorer, Pair};
use crate::error::error;
use crate::protocol::segment::{Kind, Segment};
use crate::{MpiBuffer, Rank, Result};

/// What makes the choices.
pub(super) enum Choices {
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
            .filter_map(|Segment { header, payload }| match header.kind {
                Kind::Envelope => Kind::of_first(payload),
                kind => Some(kind),
            })
            .any(|kind| !matches!(kind, Kind::Mark | Kind::Credit | Kind::Passed))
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
    choices: Choices,
    ranks: Vec<RankState>,
    running: Option<Rank>,
    /// The running rank gives way when its clock passes this.
    turn_ends: Duration,
    /// The other ranks, by when they go on.
    queue: BTreeSet<(Duration, Rank)>,
    /// Buffers that wait for the explorer.
    in_flight: BTreeMap<Pair, VecDeque<Parcel>>,
    parcels: u64,
    crash: Option<(Rank, u64)>,
    crashed: bool,
    disk: Option<Disk>,
}

#[derive(Default)]
struct RankState {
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
    pub(super) fn new(ranks: usize, mut choices: Choices, faults: &Faults, disk: Option<Disk>) -> Self {
        let mut own = |rank| {
            let slowness = faults.slow.iter().find(|slow| slow.0 == Rank::new(rank)).map_or(1, |slow| slow.1);
            let clock =
                if let Choices::Seeded(chance) = &mut choices { chance.lead() } else { Duration::ZERO };
            RankState { clock, slowness, ..RankState::default() }
        };
        let states: Vec<RankState> = (0..ranks).map(&mut own).collect();
        let mut state = State {
            choices,
            queue: states.iter().enumerate().map(|(rank, own)| (own.clock, Rank::new(rank))).collect(),
            ranks: states,
            running: None,
            turn_ends: Duration::ZERO,
            in_flight: BTreeMap::new(),
            parcels: 0,
            crash: faults.crash,
            crashed: false,
            disk,
        };
        state.pick_next(Duration::ZERO);
        Self { state: Mutex::new(state), turns: (0..ranks).map(|_| Condvar::new()).collect() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its choices, whether the planted crash happened, and its disk.
    pub(super) fn finish(&self) -> (Choices, bool, Option<Disk>) {
        let mut state = self.lock();
        (
            std::mem::replace(&mut state.choices, Choices::Explored(Explorer::default())),
            state.crashed,
            state.disk.take(),
        )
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
        let own = &mut state.ranks[rank.index()];
        let (now, mut until) = (own.clock, own.clock.saturating_add(time));
        if alert {
            let arrivals = own.arrivals.iter().filter_map(|lane| Some(lane.first_key_value()?.0.0));
            until = arrivals.fold(until, Duration::min).max(now);
        }
        if until <= turn_ends {
            own.clock = until;
            return;
        }
        own.alarm = alert.then_some(until);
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
        let State { choices, ranks, crash, crashed, disk, .. } = &mut *state;
        let own = &mut ranks[rank.index()];
        *crashed |= *crash == Some((rank, own.steps));
        if *crashed {
            if let (Some(disk), Choices::Seeded(chance)) = (disk, choices) {
                disk.crash(|options| chance.choose(options));
            }
            return Err(error!(Transport, "a rank has crashed"));
        }
        own.steps += 1;
        own.empty_steps = own.empty_steps.saturating_add(1);
        let is_spinning = own.empty_steps > 8;
        let time = match choices {
            _ if is_spinning => Duration::from_micros(u64::from(own.empty_steps).min(100)),
            Choices::Seeded(chance) => chance.step() * own.slowness,
            Choices::Explored(_) => return Ok(()),
        };
        self.pass(state, rank, time, is_spinning);
        Ok(())
    }

    /// A step that does `work`, if there is a disk.
    pub(super) fn on_disk(
        &self,
        rank: Rank,
        work: impl FnOnce(&mut Disk) -> io::Result<()>,
    ) -> Option<io::Result<()>> {
        self.lock().disk.as_ref()?;
        match self.step(rank) {
            Ok(()) => self.lock().disk.as_mut().map(work),
            Err(crash) => Some(Err(io::Error::other(crash))),
        }
    }

    pub(super) fn now(&self, rank: Rank) -> Duration {
        self.lock().ranks[rank.index()].clock
    }

    pub(super) fn choose(&self, options: usize) -> usize {
        match &mut self.lock().choices {
            Choices::Seeded(chance) => chance.choose(options),
            Choices::Explored(explorer) => explorer.choose(options),
        }
    }

    pub(super) fn is_eager(&self) -> bool {
        match &mut self.lock().choices {
            Choices::Seeded(chance) => chance.is_eager(),
            Choices::Explored(_) => true,
        }
    }

    pub(super) fn send(&self, from: Rank, to: Rank, parcel: Parcel) {
        let state = &mut *self.lock();
        let own = &mut state.ranks[from.index()];
        own.empty_steps = 0;
        let time = match (&mut state.choices, parcel.lane()) {
            (Choices::Explored(_), Lane::Data)
                if parcel.has_records() || state.in_flight.contains_key(&(from, to)) =>
            {
                return state.in_flight.entry((from, to)).or_default().push_back(parcel);
            }
            (Choices::Explored(_), _) | (_, Lane::Return) => own.clock,
            (Choices::Seeded(chance), _) => own.clock + chance.latency(),
        };
        state.deliver((from, to), time, parcel);
    }

    pub(super) fn receive(&self, rank: Rank, lane: Lane) -> Option<Parcel> {
        let own = &mut self.lock().ranks[rank.index()];
        let first = own.arrivals[lane as usize].first_entry().filter(|first| first.key().0 <= own.clock)?;
        own.empty_steps = 0;
        Some(first.remove())
    }
}

impl State {
    fn deliver(&mut self, (from, to): Pair, time: Duration, parcel: Parcel) {
        let own = &mut self.ranks[to.index()];
        let last = own.last_arrival.entry((from, parcel.lane())).or_default();
        *last = time.max(*last);
        self.parcels += 1;
        own.arrivals[parcel.lane() as usize].insert((*last, self.parcels), parcel);
        let wakes = own.clock.max(*last);
        if let Some(alarm) = own.alarm.filter(|&alarm| wakes < alarm) {
            self.queue.remove(&(alarm, to));
            self.queue.insert((wakes, to));
            own.alarm = Some(wakes);
            // The running rank must not sleep through the answer.
            self.turn_ends = self.turn_ends.min(wakes);
        }
    }

    /// Gives the turn to the rank that goes on soonest. `now` is the time of the one that had it.
    fn pick_next(&mut self, now: Duration) -> Option<Rank> {
        while let Choices::Explored(explorer) = &mut self.choices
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
        let own = &mut self.ranks[rank.index()];
        (own.clock, own.alarm) = (time, None);
        self.turn_ends = match &mut self.choices {
            Choices::Seeded(chance) => {
                self.queue.first().map_or(Duration::MAX, |&(next, _)| next.saturating_add(chance.lead()))
            }
            Choices::Explored(_) => time,
        };
        self.running
    }
}
