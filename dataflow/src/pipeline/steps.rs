//! The steps that make at most one record of each.

use std::rc::Rc;

use super::downstream::{Downstream, Transform};
use super::form::peek;
use super::signal::Stamp;
use super::{Flow, Form, Stream};
use crate::snapshot::Snapshot;
use crate::{Record, Result, TaskId};

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Replaces each record with what `change` makes of it.
    #[track_caller]
    pub fn map<U: 'r>(self, change: impl Fn(T::Of<'_>) -> U + 'r) -> Stream<'r, U, impl Flow<'r, U>> {
        self.apply("map", drop, mapping::<T, U>(change))
    }

    /// Like [`map`](Self::map), with a function that can fail. An error fails the job.
    #[track_caller]
    pub fn try_map<U: 'r>(
        self,
        change: impl Fn(T::Of<'_>) -> Result<U> + 'r,
    ) -> Stream<'r, U, impl Flow<'r, U>> {
        self.apply("try_map", drop, trying::<T, U>(change))
    }

    /// Like [`map`](Self::map), with a state from `start` on each task.
    #[track_caller]
    pub fn map_with<A: 'r, U: 'r>(
        self,
        start: impl FnMut(TaskId) -> A + 'r,
        change: impl Fn(&mut A, T::Of<'_>) -> U + 'r,
    ) -> Stream<'r, U, impl Flow<'r, U>> {
        let mapped = self.apply("map_with", start, mapping_with::<T, A, U>(change));
        if size_of::<A>() > 0 {
            mapped.about.node.cannot_be_saved("its state need not be a `Record`; use `scan`, whose state is");
        }
        mapped
    }

    /// Like [`map_with`](Self::map_with), with a state that checkpoints can hold.
    #[track_caller]
    pub fn scan<A: Record, U: 'r>(
        self,
        mut start: impl FnMut(TaskId) -> A + 'r,
        change: impl Fn(&mut A, T::Of<'_>) -> U + 'r,
    ) -> Stream<'r, U, impl Flow<'r, U>> {
        let change = Rc::new(mapping_with::<T, A, U>(change));
        let scanned =
            self.then("scan", move |task| Scan(Apply { state: start(task), change: change.clone() }));
        scanned.about.node.describe_type::<A>();
        scanned
    }

    /// Replaces each record with what `change` makes of it, if that is anything.
    #[track_caller]
    pub fn filter_map<U: 'r>(
        self,
        change: impl Fn(T::Of<'_>) -> Option<U> + 'r,
    ) -> Stream<'r, U, impl Flow<'r, U>> {
        self.apply("filter_map", drop, filtering::<T, U>(change))
    }

    /// Keeps the records for which `keep` is true.
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&T) -> bool + 'r) -> Stream<'r, T, impl Flow<'r, T>> {
        let (keep, is_by_key) = (Rc::new(keep), self.about.is_by_key);
        self.then("filter", move |_| Filter(keep.clone())).by_key_if(is_by_key)
    }

    /// Shows `look` each record, and passes it on.
    #[track_caller]
    pub fn inspect(self, look: impl Fn(&T) + 'r) -> Stream<'r, T, impl Flow<'r, T>> {
        let (keep, is_by_key) = (Rc::new(looking(look)), self.about.is_by_key);
        self.then("inspect", move |_| Filter(keep.clone())).by_key_if(is_by_key)
    }

    #[track_caller]
    pub(super) fn apply<A: 'r, U: 'r, M, F>(
        self,
        name: &'static str,
        mut start: M,
        change: F,
    ) -> Stream<'r, U, impl Flow<'r, U>>
    where
        M: FnMut(TaskId) -> A + 'r,
        F: Fn(&mut A, T::Of<'_>) -> Result<Option<U>> + 'r,
    {
        let change = Rc::new(change);
        self.then(name, move |task| Apply { state: start(task), change: change.clone() })
    }
}

impl<'r, T: 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Pairs each record with its key, for the steps that work by key.
    #[track_caller]
    pub fn key_by<K: 'r>(self, key: impl Fn(&T) -> K + 'r) -> Stream<'r, (K, T), impl Flow<'r, (K, T)>> {
        self.apply("key_by", drop, keying(key))
    }
}

impl<'r, K: 'r, V: 'r, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Replaces each pair's value. The keys stay, so a stream that is partitioned by them still is.
    #[track_caller]
    pub fn map_values<U: 'r>(
        self,
        change: impl Fn(V) -> U + 'r,
    ) -> Stream<'r, (K, U), impl Flow<'r, (K, U)>> {
        let is_by_key = self.about.is_by_key;
        self.apply("map_values", drop, mapping_values(change)).by_key_if(is_by_key)
    }

    /// The key of each pair.
    #[track_caller]
    pub fn keys(self) -> Stream<'r, K, impl Flow<'r, K>> {
        self.apply("keys", drop, key_alone::<K, V>)
    }

    /// The value of each pair.
    #[track_caller]
    pub fn values(self) -> Stream<'r, V, impl Flow<'r, V>> {
        self.apply("values", drop, value_alone::<K, V>)
    }
}

// These closures are written outside the methods, for the reason given at `Then`.

type Changed<U> = Result<Option<U>>;

fn mapping<T: Form + ?Sized, U>(
    change: impl Fn(T::Of<'_>) -> U,
) -> impl Fn(&mut (), T::Of<'_>) -> Changed<U> {
    move |(), record| Ok(Some(change(record)))
}

fn trying<T: Form + ?Sized, U>(
    change: impl Fn(T::Of<'_>) -> Result<U>,
) -> impl Fn(&mut (), T::Of<'_>) -> Changed<U> {
    move |(), record| change(record).map(Some)
}

fn mapping_with<T: Form + ?Sized, A, U>(
    change: impl Fn(&mut A, T::Of<'_>) -> U,
) -> impl Fn(&mut A, T::Of<'_>) -> Changed<U> {
    move |state, record| Ok(Some(change(state, record)))
}

fn filtering<T: Form + ?Sized, U>(
    change: impl Fn(T::Of<'_>) -> Option<U>,
) -> impl Fn(&mut (), T::Of<'_>) -> Changed<U> {
    move |(), record| Ok(change(record))
}

fn keying<K, T>(key: impl Fn(&T) -> K) -> impl Fn(&mut (), T) -> Changed<(K, T)> {
    move |(), record| Ok(Some((key(&record), record)))
}

fn mapping_values<K, V, U>(change: impl Fn(V) -> U) -> impl Fn(&mut (), (K, V)) -> Changed<(K, U)> {
    move |(), (key, value)| Ok(Some((key, change(value))))
}

fn key_alone<K, V>((): &mut (), (key, _): (K, V)) -> Changed<K> {
    Ok(Some(key))
}

fn value_alone<K, V>((): &mut (), (_, value): (K, V)) -> Changed<V> {
    Ok(Some(value))
}

fn looking<T: ?Sized>(look: impl Fn(&T)) -> impl Fn(&T) -> bool {
    move |record| {
        look(record);
        true
    }
}

struct Apply<A, F> {
    state: A,
    change: Rc<F>,
}

impl<T: Form + ?Sized, U, A, F: Fn(&mut A, T::Of<'_>) -> Result<Option<U>>> Transform<T, U> for Apply<A, F> {
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp, next: &mut impl Downstream<U>) -> Result<()> {
        // Behind `map_or`, the rest of the stage would not be inlined.
        let Some(changed) = (self.change)(&mut self.state, record)? else { return Ok(()) };
        next.push(changed, stamp)
    }
}

struct Scan<A, F>(Apply<A, F>);

impl<T: Form + ?Sized, U, A: Record, F: Fn(&mut A, T::Of<'_>) -> Result<Option<U>>> Transform<T, U>
    for Scan<A, F>
{
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp, next: &mut impl Downstream<U>) -> Result<()> {
        Transform::<T, U>::push(&mut self.0, record, stamp, next)
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.0.state)
    }
}

struct Filter<F>(Rc<F>);

impl<T: Form + ?Sized, F: Fn(&T) -> bool> Transform<T, T> for Filter<F> {
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp, next: &mut impl Downstream<T>) -> Result<()> {
        if self.0(peek::<T>(&record)) { next.push(record, stamp) } else { Ok(()) }
    }
}
