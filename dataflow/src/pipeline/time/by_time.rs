//! Windows of time. A record is folded once no earlier window can still be open, and waits in a
//! queue until then. So the only states are those of the windows around the watermark.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::in_order::{Holder, Watermarked};
use super::open_windows::OpenWindows;
use super::queue::TimeQueue;
use super::{LATEST, Window, Windows, nanoseconds};
use crate::codec::{decode, encode};
use crate::pipeline::downstream::{Downstream, Stamp};
use crate::pipeline::job::usage;
use crate::pipeline::stream::Boxed;
use crate::pipeline::{Flow, Stream};
use crate::{Record, Result};

/// A window that has closed, or a late record.
type Outcome<K, V, A> = Result<(K, Window, A), (K, V)>;

impl<'r, K: Record + Ord + Clone, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Folds each key's values in each window of [event time](Self::event_time) into a copy of
    /// `start`. A window closes when the watermark reaches its end, or the stream ends.
    ///
    /// It gives the closed windows, and the late records, which are in none. Both must end in one
    /// [`Job`](crate::pipeline::Job), which fails if the stream has no event time.
    #[track_caller]
    #[allow(clippy::type_complexity, reason = "a name would hide what the records are")]
    pub fn event_windows<A: Clone + 'r>(
        self,
        windows: Windows,
        start: A,
        step: impl Fn(&mut A, &V) + 'r,
    ) -> (Stream<'r, (K, Window, A)>, Stream<'r, (K, V)>) {
        let has_event_time = self.about.has_event_time;
        let mut outcomes = self.partition_by_key().windows("event_windows", windows, start, step).boxed();
        if !has_event_time {
            let problem = format!(
                "the {} needs event times; call `event_time` before it, and after any step that loses them",
                outcomes.about.node.label()
            );
            outcomes.flow = Boxed::from_fn(|_, _| Err(usage(problem)));
        }
        let about = outcomes.about.clone();
        outcomes.into_sides(about)
    }

    /// Like [`event_windows`](Self::event_windows), by the time at which a record reaches the task
    /// of its key, on the clock of [`Network::now`](crate::Network::now). No record is late.
    #[track_caller]
    pub fn processing_windows<A: Clone + 'r>(
        mut self,
        windows: Windows,
        start: A,
        step: impl Fn(&mut A, &V) + 'r,
    ) -> Stream<'r, (K, Window, A)> {
        self.about.has_event_time = false;
        let arrived = self.partition_by_key().processing_time();
        arrived.windows("processing_windows", windows, start, step).filter_map(Result::ok).unlisted().boxed()
    }

    #[track_caller]
    fn windows<A: Clone + 'r, F: Fn(&mut A, &V) + 'r>(
        self,
        name: &'static str,
        windows: Windows,
        start: A,
        fold: F,
    ) -> Stream<'r, Outcome<K, V, A>, impl Flow<'r, Outcome<K, V, A>>> {
        let (budget, fold) = (self.about.budget(name), Rc::new(fold));
        let length = |length| nanoseconds(length).unwrap_or(LATEST);
        let shape = Windows { size: length(windows.size), step: windows.step.map(length) };
        self.then(name, move |_| {
            Watermarked::new(TimeWindows {
                shape,
                start: start.clone(),
                fold: fold.clone(),
                early: TimeQueue::new(&budget),
                open: BTreeMap::new(),
                session_ends: BTreeMap::new(),
                memory: OpenWindows::new(&budget),
            })
        })
    }
}

impl Windows<u64> {
    /// The end of the first window that a record at `time` can be in or, for sessions, can prolong.
    fn first_end(self, time: u64) -> u64 {
        let Some(step) = self.step else { return time + 1 };
        time + step - (time % step + step - self.size % step) % step
    }

    /// Whether a record at `time` need wait for no other.
    fn is_due(self, time: u64, watermark: u64) -> bool {
        time < self.first_end(watermark.min(LATEST))
    }
}

struct TimeWindows<K, A, F> {
    shape: Windows<u64>,
    start: A,
    fold: Rc<F>,
    early: TimeQueue,
    /// By its end and its key, each window's start and state.
    open: BTreeMap<u64, BTreeMap<K, (u64, A)>>,
    session_ends: BTreeMap<K, u64>,
    memory: OpenWindows,
}

impl<K: Record + Ord + Clone, A: Clone, F> TimeWindows<K, A, F> {
    fn add<V>(&mut self, key: K, value: &V, time: u64) -> Result<()>
    where
        F: Fn(&mut A, &V),
    {
        let Windows { size, step } = self.shape;
        let Some(step) = step else {
            let (start, mut state) = self.resume_session(&key, time)?;
            (self.fold)(&mut state, value);
            self.open.entry(time + size).or_default().insert(key, (start, state));
            return Ok(());
        };
        let ends = std::iter::successors(Some(self.shape.first_end(time)), |end| end.checked_add(step));
        for end in ends.take_while(|&end| end <= time + size) {
            let states = self.open.entry(end).or_default();
            let (_, state) = match states.get_mut(&key) {
                Some(window) => window,
                None => {
                    self.memory.open::<K, A>(&key)?;
                    states.entry(key.clone()).or_insert((end.saturating_sub(size), self.start.clone()))
                }
            };
            (self.fold)(state, value);
        }
        Ok(())
    }

    /// Takes out the key's session, or makes one, for a record at `time`.
    fn resume_session(&mut self, key: &K, time: u64) -> Result<(u64, A)> {
        let new_end = time + self.shape.size;
        let end = self.session_ends.get_mut(key).map(|end| std::mem::replace(end, new_end));
        if let Some(end) = end
            && let Some(states) = self.open.get_mut(&end)
            && let Some(session) = states.remove(key)
        {
            if states.is_empty() {
                self.open.remove(&end);
            }
            return Ok(session);
        }
        self.memory.open::<K, A>(key)?;
        self.session_ends.insert(key.clone(), new_end);
        Ok((time, self.start.clone()))
    }
}

impl<K, V, A, F> Holder<(K, V), Outcome<K, V, A>> for TimeWindows<K, A, F>
where
    K: Record + Ord + Clone,
    V: Record,
    A: Clone,
    F: Fn(&mut A, &V),
{
    fn take(
        &mut self,
        pair: (K, V),
        stamp: Stamp,
        watermark: u64,
        next: &mut impl Downstream<Outcome<K, V, A>>,
    ) -> Result<()> {
        if self.shape.first_end(stamp.time) <= watermark.max(stamp.watermark) {
            next.push(Err(pair), stamp)
        } else if self.shape.is_due(stamp.time, watermark) {
            self.add(pair.0, &pair.1, stamp.time)
        } else {
            self.early.push(stamp.time, &encode::<(K, V)>(&pair)?)
        }
    }

    fn advance(&mut self, watermark: u64, next: &mut impl Downstream<Outcome<K, V, A>>) -> Result<bool> {
        let (shape, first_end) = (self.shape, self.open.keys().next().copied().unwrap_or(u64::MAX));
        let is_due = |time| time < first_end && shape.is_due(time, watermark);
        if let Some((time, (key, value))) =
            self.early.pop_if(is_due, |time, pair| Ok((time, decode::<(K, V)>(pair)?)))?
        {
            return self.add(key, &value, time).map(|()| true);
        }
        let Some(mut first) = self.open.first_entry().filter(|_| first_end <= watermark) else {
            return Ok(false);
        };
        let (key, (start, state)) = first.get_mut().pop_first().expect("an end has windows");
        if first.get().is_empty() {
            first.remove();
        }
        self.session_ends.remove(&key);
        self.memory.close::<K, A>(&key)?;
        let last = (first_end - 1).min(LATEST);
        let window = Window { start: Duration::from_nanos(start), end: Duration::from_nanos(first_end) };
        next.push(Ok((key, window, state)), Stamp { time: last, watermark: last }).map(|()| true)
    }
}
