//! What the functions of a `process` step can do beside changing their key's state.

use std::collections::VecDeque;
use std::time::Duration;

use crate::pipeline::downstream::Downstream;
use crate::pipeline::signal::{DAWN, Stamp, Time};
use crate::pipeline::time::{EventTime, from_time, to_length, to_time};
use crate::pipeline::usage;
use crate::store::Keep;
use crate::{Error, Record, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clock {
    Event,
    Processing,
}

/// One key's timers on one clock.
#[derive(Default, Record)]
pub(super) struct Alarms {
    /// In order.
    pub(super) set: VecDeque<Time>,
    /// The times at which the step's agenda has the key, in order. A timer that is put off adds none.
    pub(super) armed: VecDeque<Time>,
}

/// From times that are in order.
pub(super) fn remove(times: &mut VecDeque<Time>, time: Time) {
    times.binary_search(&time).into_iter().for_each(|at| _ = times.remove(at));
}

#[derive(Default, Record)]
pub(super) struct Timers {
    event: Alarms,
    processing: Alarms,
}

impl Timers {
    pub(super) fn on(&mut self, clock: Clock) -> &mut Alarms {
        if clock == Clock::Event { &mut self.event } else { &mut self.processing }
    }

    pub(super) fn is_any_set(&self) -> bool {
        !self.event.set.is_empty() || !self.processing.set.is_empty()
    }
}

/// How a function of [`process`](crate::pipeline::Stream::process) emits records of `U`, and sets its key's timers.
pub struct KeyContext<'a, U> {
    pub(super) out: &'a mut Vec<U>,
    pub(super) timers: &'a mut Option<Box<Timers>>,
    /// The event time of the call, and the time of the rank's clock.
    pub(super) time: Time,
    pub(super) now: Time,
    /// The clock of the timer that has fired, if one has.
    pub(super) fired: Option<Clock>,
    /// Which clocks have a function for their timers.
    pub(super) has_functions: [bool; 2],
    /// Whether timers that are set now would never fire.
    pub(super) is_last: bool,
    pub(super) is_new: bool,
    pub(super) forgets: bool,
    pub(super) failure: Option<Error>,
}

impl<'a, U> KeyContext<'a, U> {
    /// For a record, in a step that has no timers.
    #[inline(always)]
    pub(super) fn new(
        out: &'a mut Vec<U>,
        timers: &'a mut Option<Box<Timers>>,
        time: Time,
        is_new: bool,
    ) -> Self {
        let (fired, has_functions, failure) = (None, [false; 2], None);
        Self {
            out,
            timers,
            time,
            now: 0,
            fired,
            has_functions,
            is_last: false,
            is_new,
            forgets: false,
            failure,
        }
    }

    /// Whether the state stays, once the function has returned.
    #[inline(always)]
    pub(super) fn outcome(self) -> Result<Keep> {
        self.failure.map_or(Ok(if self.forgets { Keep::No } else { Keep::Yes }), Err)
    }

    /// Adds a record to the step's output. It has the event time of this call.
    #[inline(always)]
    pub fn emit(&mut self, record: U) {
        self.out.push(record);
    }

    /// Whether the key had no state before this call, so that it has a copy of `start`.
    #[inline]
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Drops the key's state and its timers after this call.
    #[inline]
    pub fn forget(&mut self) {
        self.forgets = true;
    }

    /// Fails the job after this call.
    pub fn fail(&mut self, error: impl Into<Error>) {
        self.failure.get_or_insert(error.into());
    }

    /// The event time of the record or the timer. For a timer of processing time it is the watermark.
    ///
    /// # Panics
    /// If the stream has no event time, or `T` cannot hold it.
    #[track_caller]
    pub fn time<T: EventTime>(&self) -> T {
        match self.event_time().and_then(from_time) {
            Ok(time) => time,
            Err(error) => panic!("{error}"),
        }
    }

    /// Has [`on_timer`](super::Process::on_timer) called for this key once the watermark reaches `time`.
    /// A key may have many timers, and one for each time.
    pub fn set_timer(&mut self, time: impl EventTime) {
        let time = self.event_time().and(to_time(&time));
        self.set(Clock::Event, time);
    }

    /// Sets a timer for so long after the event time of this call.
    pub fn set_timer_after(&mut self, delay: Duration) {
        let time = self.event_time().map(|time| time.saturating_add(to_length(delay)).min(Time::MAX - 1));
        self.set(Clock::Event, time);
    }

    /// Has [`on_processing_timer`](super::Process::on_processing_timer) called for this key after
    /// `delay` on the rank's clock, whether records come or not.
    pub fn set_processing_timer(&mut self, delay: Duration) {
        self.set(Clock::Processing, Ok(self.now.saturating_add(to_length(delay).max(1))));
    }

    /// Cancels the key's timer for `time`, if it has one.
    pub fn cancel_timer(&mut self, time: impl EventTime) {
        if let (Some(timers), Ok(time)) = (self.timers.as_mut(), to_time(&time)) {
            remove(&mut timers.event.set, time);
        }
    }

    /// Cancels all of the key's timers, on both clocks.
    pub fn cancel_timers(&mut self) {
        if let Some(timers) = self.timers {
            timers.event.set.clear();
            timers.processing.set.clear();
        }
    }

    fn event_time(&self) -> Result<Time> {
        let missing = || usage("this `process` needs event times; call `event_time` before it");
        Some(self.time).filter(|&time| time != DAWN).ok_or_else(missing)
    }

    fn set(&mut self, clock: Clock, time: Result<Time>) {
        let time = match (time, clock) {
            (Err(error), _) => return self.fail(error),
            (_, Clock::Event) if !self.has_functions[0] => {
                return self.fail(usage("a timer needs `on_timer`"));
            }
            (_, Clock::Processing) if !self.has_functions[1] => {
                return self.fail(usage("a timer of processing time needs `on_processing_timer`"));
            }
            _ if self.is_last => return,
            (Ok(time), Clock::Event) if self.fired == Some(clock) && time <= self.time => {
                return self.fail(usage("a timer has set one that is not later, so it would fire for ever"));
            }
            (Ok(time), Clock::Event) => time.max(self.time),
            (Ok(time), Clock::Processing) => time,
        };
        let set = &mut self.timers.get_or_insert_default().on(clock).set;
        if let Err(at) = set.binary_search(&time) {
            set.insert(at, time);
        }
    }
}

/// Gives `next` what a function has emitted.
#[inline(always)]
pub(super) fn pass_on<U>(out: &mut Vec<U>, stamp: Stamp, next: &mut impl Downstream<U>) -> Result<()> {
    if out.len() > 1 {
        return out.drain(..).try_for_each(|record| next.push(record, stamp));
    }
    let Some(only) = out.pop() else { return Ok(()) };
    next.push(only, stamp)
}
