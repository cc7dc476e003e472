//! Joins of two streams with event times. Each is a step by key on the union of the two.

use std::collections::VecDeque;
use std::time::Duration;

use super::{KeyContext, Window, Windows};
use crate::Record;
use crate::codec::{Codec, split_key};
use crate::pipeline::signal::Time;
use crate::pipeline::time::{EventTime, to_length};
use crate::pipeline::{Flow, Stream};
use crate::store::with_canonical;

/// A value of one of the two streams of a join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Record)]
pub enum Side<L, R> {
    /// Of the stream that the join was called on.
    Left(L),
    /// Of the other.
    Right(R),
}

#[allow(clippy::type_complexity, reason = "a name would hide what the records are")]
impl<'r, K: Record + Clone, L: Record + Clone, S: Flow<'r, (K, L)>> Stream<'r, (K, L), S> {
    /// Pairs each value with each of `other`'s that has the same key and is in the same window, when that
    /// closes. It also gives the late pairs of both, as [`event_windows`](Self::event_windows) does.
    #[track_caller]
    pub fn window_join<R: Record + Clone, T: EventTime + Clone + 'r>(
        self,
        other: Stream<'r, (K, R), impl Flow<'r, (K, R)>>,
        windows: Windows<Duration, T>,
    ) -> (
        Stream<'r, (K, Window<T>, (L, R)), impl Flow<'r, (K, Window<T>, (L, R))>>,
        Stream<'r, (K, Side<L, R>)>,
    ) {
        let start = (Vec::new(), Vec::new());
        let (closed, late) = self.beside(other).named_windows("window_join", windows, start, sort_in::<L, R>);
        (closed.flat_map(all_pairs).unlisted(), late)
    }

    /// Pairs each value with each of `other`'s that has the same key, and a time from `before` earlier to
    /// `after` later, both included. A pair has the later of the two times.
    ///
    /// It also gives the late pairs of both, which were before the watermark of their split.
    #[track_caller]
    pub fn interval_join<R: Record + Clone>(
        self,
        other: Stream<'r, (K, R), impl Flow<'r, (K, R)>>,
        before: Duration,
        after: Duration,
    ) -> (Stream<'r, (K, (L, R))>, Stream<'r, (K, Side<L, R>)>) {
        let join = within_interval(to_length(before), to_length(after));
        let lifetime = before.max(after).saturating_add(Duration::from_nanos(1));
        self.beside(other)
            .named_process("interval_join", Default::default(), join)
            .expire_after(lifetime)
            .in_event_order()
    }

    /// Pairs each value with the latest of its key in `table`, whose pairs are updates: the last that is not
    /// after it in event time, or `None` if there has been none. It keeps one value for each of the table's keys.
    ///
    /// It also gives the late pairs of both, which were before the watermark of their split.
    #[track_caller]
    pub fn latest_join<R: Record + Clone>(
        self,
        table: Stream<'r, (K, R), impl Flow<'r, (K, R)>>,
    ) -> (Stream<'r, (K, (L, Option<R>))>, Stream<'r, (K, Side<L, R>)>) {
        let mut join = self.beside(table).named_process("latest_join", None, with_latest::<K, L, R>);
        join.goes_last = Some(is_left::<K>);
        join.in_event_order()
    }

    #[track_caller]
    fn beside<R: Record>(
        self,
        other: Stream<'r, (K, R), impl Flow<'r, (K, R)>>,
    ) -> Stream<'r, (K, Side<L, R>), impl Flow<'r, (K, Side<L, R>)>> {
        self.map_values(Side::Left).unlisted().merged_with(other.map_values(Side::Right).unlisted())
    }
}

fn sort_in<L: Clone, R: Clone>((lefts, rights): &mut (Vec<L>, Vec<R>), value: &Side<L, R>) {
    match value {
        Side::Left(left) => lefts.push(left.clone()),
        Side::Right(right) => rights.push(right.clone()),
    }
}

#[allow(clippy::type_complexity, reason = "a name would hide what the records are")]
fn all_pairs<K: Record + Clone, T: Clone, L: Clone, R: Clone>(
    (key, window, (mut lefts, rights)): (K, Window<T>, (Vec<L>, Vec<R>)),
) -> impl Iterator<Item = (K, Window<T>, (L, R))> {
    if rights.is_empty() || !can_match(&key) {
        lefts.clear();
    }
    let (mut left, mut right) = (0, 0);
    std::iter::from_fn(move || {
        let pair = (lefts.get(left)?.clone(), rights[right].clone());
        (left, right) = if right + 1 < rights.len() { (left, right + 1) } else { (left + 1, 0) };
        Some((key.clone(), window.clone(), pair))
    })
}

/// As in SQL, a key that is or has a `None` matches nothing.
#[inline]
fn can_match<K: Record>(key: &K) -> bool {
    !with_canonical(key, K::Codec::has_none).unwrap_or(false)
}

/// The values of each side that a later one can still match, with their times.
type Recent<L, R> = (VecDeque<(Time, L)>, VecDeque<(Time, R)>);

#[allow(clippy::type_complexity, reason = "it is the function of a `process`")]
fn within_interval<K: Record + Clone, L: Clone, R: Clone>(
    before: Time,
    after: Time,
) -> impl Fn(&K, &mut Recent<L, R>, Side<L, R>, &mut KeyContext<'_, (K, (L, R))>) {
    move |key, (lefts, rights), value, context| {
        let now = context.time;
        while lefts.pop_front_if(|left| left.0.saturating_add(after) < now).is_some() {}
        while rights.pop_front_if(|right| right.0.saturating_add(before) < now).is_some() {}
        match value {
            _ if context.is_new() && !can_match(key) => context.forget(),
            Side::Left(left) => {
                rights.iter().for_each(|right| context.emit((key.clone(), (left.clone(), right.1.clone()))));
                lefts.push_back((now, left));
            }
            Side::Right(right) => {
                lefts.iter().for_each(|left| context.emit((key.clone(), (left.1.clone(), right.clone()))));
                rights.push_back((now, right));
            }
        }
    }
}

fn with_latest<K: Record + Clone, L, R: Clone>(
    key: &K,
    latest: &mut Option<R>,
    value: Side<L, R>,
    context: &mut KeyContext<'_, (K, (L, Option<R>))>,
) {
    match value {
        Side::Left(left) => context.emit((key.clone(), (left, latest.clone()))),
        Side::Right(update) => *latest = can_match(key).then_some(update),
    }
    if latest.is_none() {
        context.forget();
    }
}

/// A derived enum starts with the number of its variant.
fn is_left<K: Record>(pair: &[u8]) -> bool {
    split_key::<K>(pair).is_ok_and(|(_, side)| side.first() == Some(&0))
}
