//! Which tumbling or sliding windows a time is in. Window `n` starts `n` steps after the offset.

use std::time::Duration;

use super::Windows;
use super::holder::END;
use crate::pipeline::signal::Time;
use crate::pipeline::time::to_length;

#[derive(Clone, Copy)]
pub(super) struct Grid {
    size: Time,
    step: Time,
    offset: Time,
    /// The last two panes that were looked for.
    recent: [Pane; 2],
}

/// A stretch of time in which no window starts or ends.
#[derive(Clone, Copy, Default)]
pub(super) struct Pane {
    start: Time,
    /// Panes are numbered in the order of time, two for each step.
    pub(super) number: Time,
    length: u64,
    /// The numbers of its first and last windows.
    pub(super) first: Time,
    pub(super) last: Time,
    /// A record is late once the watermark is here.
    pub(super) first_end: Time,
}

impl Pane {
    #[inline(always)]
    pub(super) fn has(&self, time: Time) -> bool {
        (time.wrapping_sub(self.start) as u64) < self.length
    }
}

impl Grid {
    /// `None` for sessions.
    pub(super) fn of<T>(windows: Windows<Duration, T>) -> Option<Self> {
        let step = to_length(windows.step?);
        let offset = windows.offset.rem_euclid(step.into()) as Time;
        Some(Self { size: to_length(windows.size), step, offset, recent: Default::default() })
    }

    #[inline(always)]
    pub(super) fn pane_of(&mut self, time: Time) -> &Pane {
        if !self.recent[0].has(time) {
            self.recent = [
                if self.recent[1].has(time) { self.recent[1] } else { self.find_pane(time) },
                self.recent[0],
            ];
        }
        &self.recent[0]
    }

    #[inline(never)]
    fn find_pane(&self, time: Time) -> Pane {
        let (last, into_step) = self.locate(time);
        let (whole_steps, part) = (self.size / self.step, self.size % self.step);
        let (from, until, count) =
            if into_step < part { (0, part, whole_steps + 1) } else { (part, self.step, whole_steps) };
        let (start, first) =
            (time.saturating_sub(into_step - from).max(Time::MIN + 1), last.saturating_sub(count - 1));
        let length = time.saturating_add(until - into_step).abs_diff(start);
        Pane {
            start,
            number: last.saturating_mul(2).saturating_add((into_step >= part).into()),
            length,
            first,
            last,
            first_end: self.bounds(first).1,
        }
    }

    /// The last window to start by `time`, and how long before that is.
    fn locate(&self, time: Time) -> (Time, Time) {
        let (steps, rest) = (time.div_euclid(self.step), time.rem_euclid(self.step) - self.offset);
        if rest < 0 { (steps - 1, rest + self.step) } else { (steps, rest) }
    }

    /// They stop at the ends of the range of times.
    #[inline]
    pub(super) fn bounds(&self, window: Time) -> (Time, Time) {
        let start = i128::from(window) * i128::from(self.step) + i128::from(self.offset);
        let clamp = |time: i128| time.clamp(Time::MIN.into(), Time::MAX.into()) as Time;
        (clamp(start), clamp(start + i128::from(self.size)))
    }

    /// With a step of one nanosecond there are too many.
    pub(super) fn can_number_panes(&self) -> bool {
        self.step > 1
    }

    /// The first time in the pane with that number.
    #[inline]
    pub(super) fn start_of_pane(&self, number: Time) -> Time {
        self.bounds(number >> 1).0.saturating_add((number & 1) * (self.size % self.step)).max(Time::MIN + 1)
    }

    /// The last window that has closed at `watermark`.
    pub(super) fn last_closed(&self, watermark: Time) -> Option<Time> {
        if watermark == END {
            return Some(Time::MAX);
        }
        watermark.checked_sub(self.size).filter(|&start| start > Time::MIN).map(|start| self.locate(start).0)
    }
}
