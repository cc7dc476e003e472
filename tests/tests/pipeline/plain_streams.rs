//! Plain versions of the steps that keep state on a stream, for the random ones to be compared with.

use std::collections::{BTreeMap, BTreeSet};

/// A time, a key and a value. No two of one stream have the same time and key.
pub(crate) type Event = (i64, u64, u64);
/// A key, two times and a value.
pub(crate) type Row = (u64, i64, i64, u64);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Sliding { size: i64, step: i64, offset: i64 },
    Session { gap: i64 },
}

/// For steps that take their records in order, a record is late as it is for sessions.
pub(crate) const IN_ORDER: Shape = Shape::Session { gap: 1 };

impl Shape {
    fn starts(self, time: i64) -> Vec<i64> {
        let Self::Sliding { size, step, offset } = self else { return Vec::new() };
        (time - size + 1..=time).filter(|start| (start - offset) % step == 0).collect()
    }

    /// The events that are in time, in the order of their times, and the late ones.
    pub(crate) fn sift(self, files: &[Vec<Event>], disorder: i64) -> (Vec<Event>, Vec<Event>) {
        let (mut in_time, mut late) = (Vec::new(), Vec::new());
        for file in files {
            let mut watermark = i64::MIN;
            for &event in file {
                watermark = watermark.max(event.0 - disorder);
                let closes = match self {
                    Self::Sliding { size, .. } => self.starts(event.0)[0] + size,
                    Self::Session { .. } => event.0 + 1,
                };
                if closes <= watermark { &mut late } else { &mut in_time }.push(event);
            }
        }
        in_time.sort_unstable();
        (in_time, late)
    }

    /// By key, start and end, what each window holds. The items are in the order of their times.
    pub(crate) fn windows<T: Clone>(self, items: Vec<(i64, u64, T)>) -> BTreeMap<(u64, i64, i64), Vec<T>> {
        let mut windows = BTreeMap::<_, Vec<T>>::new();
        for (time, key, item) in items {
            match self {
                Self::Sliding { size, .. } => {
                    for start in self.starts(time) {
                        windows.entry((key, start, start + size)).or_default().push(item.clone());
                    }
                }
                Self::Session { gap } => {
                    let last = windows.range(..(key + 1, i64::MIN, 0)).next_back().map(|last| *last.0);
                    let open = last.filter(|&(own, _, end)| own == key && time < end);
                    let mut items = open.and_then(|open| windows.remove(&open)).unwrap_or_default();
                    items.push(item);
                    windows.insert((key, open.map_or(time, |open| open.1), time + gap), items);
                }
            }
        }
        windows
    }
}

/// It shows the order of the values.
pub(crate) fn chain(digest: u64, value: u64) -> u64 {
    digest.wrapping_mul(31).wrapping_add(value)
}

pub(crate) fn by_key(events: Vec<Event>) -> BTreeMap<u64, Vec<(i64, u64)>> {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    events.into_iter().for_each(|(time, key, value)| by_key.entry(key).or_default().push((time, value)));
    by_key
}

/// What the step under test does beside changing its state.
pub(crate) enum Action {
    Set(i64),
    Cancel(i64),
    CancelAll,
    Forget,
    Nothing,
}

/// A record adds its value to the state, and a timer adds 1. Then both emit the state, and act so.
pub(crate) fn action(state: u64, time: i64, is_timer: bool) -> Action {
    match state % 11 {
        0 => Action::Forget,
        1 => Action::CancelAll,
        2 => Action::Cancel((time + 8).div_euclid(8) * 8),
        3..=5 => Action::Set((time + 8).div_euclid(8) * 8),
        6 if !is_timer => Action::Set(time - 3),
        7 => Action::Set(time + 1 + (state % 40) as i64),
        _ => Action::Nothing,
    }
}

/// Timers after `last_watermark` that no record overtakes fire when the stream ends, and set no more.
pub(crate) fn with_timers(events: Vec<Event>, lifetime: i64, last_watermark: i64) -> Vec<Row> {
    let mut rows = Vec::new();
    for (key, records) in by_key(events) {
        let (mut state, mut used, mut timers) = (0, i64::MIN, BTreeSet::new());
        let mut records = records.into_iter().peekable();
        loop {
            let timer =
                timers.first().copied().filter(|&timer| records.peek().is_none_or(|next| timer <= next.0));
            let Some((time, value)) = timer.map(|timer| (timer, 1)).or_else(|| records.next()) else { break };
            if timers.is_empty() && used.saturating_add(lifetime) <= time {
                state = 0;
            }
            timer.iter().for_each(|timer| _ = timers.remove(timer));
            (state, used) = (state + value, time);
            rows.push((key, time, timer.is_some().into(), state));
            let is_last = timer.is_some() && records.peek().is_none() && time > last_watermark;
            match action(state, time, timer.is_some()) {
                Action::Set(later) if !is_last => _ = timers.insert(later.max(time)),
                Action::Cancel(other) => _ = timers.remove(&other),
                Action::CancelAll => timers.clear(),
                Action::Forget => (state, timers) = (0, BTreeSet::new()),
                Action::Set(_) | Action::Nothing => {}
            }
        }
    }
    rows
}
