//! One task's part of a `process` step: it calls the functions, and keeps states, timers and expiries.
//!
//! Only the order within a key matters. So a key's timers lie in its state, and fire from there before
//! a later record. The agendas only say when to look at a key that gets no record.

use std::marker::PhantomData;
use std::rc::Rc;

use super::context::{Clock, KeyContext, Timers, pass_on, remove};
use super::holder::{Arrival, END, Holder, Site};
use crate::codec::{Shape, decode};
use crate::keyed::local::Share;
use crate::pipeline::agenda::Agenda;
use crate::pipeline::downstream::Downstream;
use crate::pipeline::signal::{DAWN, Stamp, Time};
use crate::pipeline::time::JobClock;
use crate::snapshot::{Persist, Snapshot};
use crate::store::{Keep, Keys, Store};
use crate::{Record, Result};

pub(super) type OnTimer<'r, K, A, U> = Box<dyn Fn(&K, &mut A, &mut KeyContext<'_, U>) + 'r>;

/// What the program has said of the step.
pub(super) struct Rules<'r, K, A, U, F> {
    pub(super) start: A,
    pub(super) on_record: F,
    /// For event time, and for processing time.
    pub(super) on_timer: [Option<OnTimer<'r, K, A, U>>; 2],
    pub(super) lifetime: Option<Time>,
    pub(super) has_event_time: bool,
    pub(super) is_in_event_order: bool,
}

#[derive(Record)]
struct Kept<A> {
    /// When it was last used: in event time, if the stream has that.
    used: Time,
    /// When the agenda of expiries has it, or [`DAWN`] if it has not.
    expiry: Time,
    timers: Option<Box<Timers>>,
    state: A,
}

impl<A> Kept<A> {
    #[inline(always)]
    fn has_timers(&self) -> bool {
        self.timers.as_ref().is_some_and(|timers| timers.is_any_set())
    }
}

pub(super) struct Machine<'r, K, V, A, U, F> {
    keys: Keys<K>,
    states: Store<K, Kept<A>>,
    key: Vec<u8>,
    caller: Caller<'r, K, A, U, F>,
    values: PhantomData<fn(V)>,
}

/// All that works on one state at a time.
struct Caller<'r, K, A, U, F> {
    rules: Rc<Rules<'r, K, A, U, F>>,
    /// For event time and for processing time.
    timers: [Agenda<K>; 2],
    expiries: Agenda<K>,
    out: Vec<U>,
    clock: JobClock,
    /// The last watermark before the end, and the rank's clock at the last turn.
    watermark: Time,
    now: Time,
    has_ended: bool,
}

impl<'r, K: Record, V, A: Record, U, F> Machine<'r, K, V, A, U, F> {
    pub(super) fn new(site: &Site, share: &Share, rules: Rc<Rules<'r, K, A, U, F>>) -> Self {
        let caller = Caller {
            rules,
            timers: [(); 2].map(|()| Agenda::unsorted(share)),
            expiries: Agenda::unsorted(share),
            out: Vec::new(),
            clock: site.clock.clone(),
            watermark: DAWN,
            now: 0,
            has_ended: false,
        };
        Self { keys: site.keys(), states: site.store(), key: Vec::new(), caller, values: PhantomData }
    }
}

impl<K: Record, A: Clone, U, F> Caller<'_, K, A, U, F> {
    /// Calls a function, and passes on what it emits. If it has the state forgotten, that is fresh again.
    #[inline(always)]
    fn call(
        &mut self,
        kept: &mut Kept<A>,
        (stamp, fired, is_last): (Stamp, Option<Clock>, bool),
        function: impl FnOnce(&Rules<'_, K, A, U, F>, &mut A, &mut KeyContext<'_, U>),
        next: &mut impl Downstream<U>,
    ) -> Result<()> {
        let rules = &*self.rules;
        let time = if rules.has_event_time { stamp.time } else { DAWN };
        let mut context = KeyContext {
            now: self.now,
            fired,
            has_functions: [rules.on_timer[0].is_some(), rules.on_timer[1].is_some()],
            is_last,
            ..KeyContext::new(&mut self.out, &mut kept.timers, time, kept.used == DAWN)
        };
        function(rules, &mut kept.state, &mut context);
        let keep = context.outcome()?;
        kept.used = kept.used.max(if rules.has_event_time { stamp.time } else { self.now });
        if keep == Keep::No {
            self.refresh(kept);
        }
        pass_on(&mut self.out, stamp, next)
    }

    fn refresh(&self, kept: &mut Kept<A>) {
        *kept = Kept { expiry: kept.expiry, ..self.rules.fresh() };
    }

    /// Fires the key's first timer on `clock`, if that is due at `until`.
    fn fire(
        &mut self,
        (key, kept): (&K, &mut Kept<A>),
        (clock, until, is_last): (Clock, Time, bool),
        next: &mut impl Downstream<U>,
    ) -> Result<bool> {
        let first =
            kept.timers.as_mut().and_then(|timers| timers.on(clock).set.pop_front_if(|time| *time <= until));
        let Some(time) = first else { return Ok(false) };
        let is_last = is_last && (clock == Clock::Processing || time > self.watermark);
        let time = match clock {
            Clock::Event => time,
            Clock::Processing if self.rules.has_event_time => self.watermark.max(kept.used),
            Clock::Processing => DAWN,
        };
        let function = |rules: &Rules<'_, K, A, U, F>, state: &mut A, context: &mut KeyContext<'_, U>| {
            rules.on_timer[clock as usize].iter().for_each(|on_timer| on_timer(key, state, context));
        };
        self.call(kept, (Stamp::at(time), Some(clock), is_last), function, next).map(|()| true)
    }

    #[inline(always)]
    fn has_expired(&self, kept: &Kept<A>, time: Time) -> bool {
        self.rules
            .lifetime
            .is_some_and(|lifetime| kept.used != DAWN && kept.used.saturating_add(lifetime) <= time)
            && !kept.has_timers()
    }

    /// Makes sure that the key is looked at in time.
    #[inline(always)]
    fn settle(&mut self, key: &[u8], kept: &mut Kept<A>) -> Result<Keep> {
        if kept.used == DAWN {
            return Ok(Keep::No);
        }
        if kept.timers.is_some() {
            self.arm(key, kept)?;
        }
        if let Some(lifetime) = self.rules.lifetime.filter(|_| kept.expiry == DAWN && !kept.has_timers()) {
            kept.expiry = kept.used.saturating_add(lifetime);
            self.expiries.push(kept.expiry, key)?;
        }
        Ok(Keep::Yes)
    }

    fn arm(&mut self, key: &[u8], kept: &mut Kept<A>) -> Result<()> {
        let mut is_armed = false;
        for clock in [Clock::Event, Clock::Processing] {
            let Some(alarms) = kept.timers.as_mut().map(|timers| timers.on(clock)) else { break };
            if let Some(&first) =
                alarms.set.front().filter(|&first| alarms.armed.front().is_none_or(|it| first < it))
            {
                alarms.armed.push_front(first);
                self.timers[clock as usize].push(first, key)?;
            }
            is_armed |= !alarms.armed.is_empty();
        }
        kept.timers.take_if(|_| !is_armed);
        Ok(())
    }

    /// The times up to which timers on the two clocks are due.
    fn due_times(&self) -> [Time; 2] {
        if self.has_ended { [END; 2] } else { [self.watermark, self.now] }
    }

    fn expiry_time(&self) -> Time {
        if self.rules.has_event_time { self.watermark } else { self.now }
    }
}

impl<K, A: Record, U, F> Rules<'_, K, A, U, F> {
    /// What its saved states depend on.
    pub(super) fn description(&self) -> String {
        let has_timers = self.on_timer.each_ref().map(Option::is_some);
        format!("{:?} {has_timers:?} {} {}", self.lifetime, self.is_in_event_order, Shape::of::<A>())
    }
}

impl<K, A: Clone, U, F> Rules<'_, K, A, U, F> {
    #[inline]
    fn fresh(&self) -> Kept<A> {
        Kept { used: DAWN, expiry: DAWN, timers: None, state: self.start.clone() }
    }
}

impl<K, V, A, U, F> Holder<[u8], U> for Machine<'_, K, V, A, U, F>
where
    K: Record,
    V: Record,
    A: Record + Clone,
    F: Fn(&K, &mut A, V, &mut KeyContext<'_, U>),
{
    #[inline(always)]
    fn take(&mut self, pair: &[u8], stamp: Stamp, _: Time, next: &mut impl Downstream<U>) -> Result<Arrival> {
        let ((key, value), caller) = (self.keys.of_pair(pair)?, &mut self.caller);
        let (value, rules) = (decode::<V>(value)?, caller.rules.clone());
        self.states.update(
            (0, key),
            pair.len(),
            || Ok(Some(rules.fresh())),
            #[inline(always)]
            |owned, kept| {
                if rules.is_in_event_order && kept.timers.is_some() {
                    while caller.fire((owned, kept), (Clock::Event, stamp.time, false), next)? {}
                }
                if caller.has_expired(kept, if rules.has_event_time { stamp.time } else { caller.now }) {
                    caller.refresh(kept);
                }
                caller.call(
                    kept,
                    (stamp, None, false),
                    |it, state, context| (it.on_record)(owned, state, value, context),
                    next,
                )?;
                caller.settle(key.bytes, kept)
            },
        )?;
        Ok(Arrival::Handled)
    }

    fn advance(&mut self, watermark: Time, next: &mut impl Downstream<U>) -> Result<bool> {
        let caller = &mut self.caller;
        if watermark == END {
            caller.has_ended = true
        } else {
            caller.watermark = watermark
        }
        for (clock, until) in [Clock::Event, Clock::Processing].into_iter().zip(caller.due_times()) {
            let Some((time, key)) = caller.timers[clock as usize].pop(until)? else { continue };
            key.clone_into(&mut self.key);
            let key = self.keys.of_encoding(&self.key)?;
            let wake = |owned: &K, kept: &mut Kept<A>| {
                kept.timers.iter_mut().for_each(|timers| remove(&mut timers.on(clock).armed, time));
                while caller.fire((owned, kept), (clock, until, caller.has_ended), next)? && !next.is_behind()
                {
                }
                caller.settle(key.bytes, kept)
            };
            return self.states.update((0, key), 0, || Ok(None), wake).map(|()| true);
        }
        let until = caller.expiry_time();
        let Some((time, key)) = caller.expiries.pop(until)? else { return Ok(false) };
        key.clone_into(&mut self.key);
        let key = self.keys.of_encoding(&self.key)?;
        let expire = |_: &K, kept: &mut Kept<A>| {
            if kept.expiry == time {
                kept.expiry = DAWN;
            }
            if caller.has_expired(kept, until) { Ok(Keep::No) } else { caller.settle(key.bytes, kept) }
        };
        self.states.update((0, key), 0, || Ok(None), expire).map(|()| true)
    }

    #[inline(always)]
    fn expect(&mut self, pair: &[u8]) {
        self.keys.of_pair(pair).into_iter().for_each(|(key, _)| self.states.expect(key));
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let Caller { timers: [event, processing], expiries, watermark, has_ended, .. } = &mut self.caller;
        (*watermark, *has_ended) = state.echo((*watermark, *has_ended))?;
        [event, processing, expiries].into_iter().try_for_each(|agenda| agenda.persist(state))?;
        self.states.persist(state)
    }

    fn size(&self) -> usize {
        let Caller { timers: [event, processing], expiries, .. } = &self.caller;
        self.states.size() + event.size() + processing.size() + expiries.size()
    }

    fn has_work(&mut self, _: Time) -> bool {
        let caller = &mut self.caller;
        caller.now = caller.clock.now();
        caller.timers.iter().zip(caller.due_times()).any(|(timers, until)| timers.has_due(until))
            || caller.expiries.has_due(caller.expiry_time())
    }

    fn has_timer(&self) -> bool {
        let Caller { timers: [_, processing], expiries, rules, .. } = &self.caller;
        !processing.is_empty() || !rules.has_event_time && !expiries.is_empty()
    }
}
