//! Tumbling and sliding windows. A record is folded into each of its windows as it arrives.

use std::marker::PhantomData;
use std::rc::Rc;

use super::Window;
use super::grid::{Grid, Pane};
use super::holder::{Arrival, Holder, Site};
use crate::codec::{decode, split_key};
use crate::keyed::local::{Share, Sorter, Tagged, by_key_encoding};
use crate::pipeline::downstream::Downstream;
use crate::pipeline::signal::{Handful, Stamp, Time};
use crate::pipeline::time::EventTime;
use crate::snapshot::{Persist, Snapshot};
use crate::store::{Key, Keys, Store};
use crate::{Budget, Record, Result};

/// A window that has closed, or a late pair.
pub(super) type Outcome<K, V, T, A> = Result<(K, Window<T>, A), (K, V)>;

pub(super) struct FixedWindows<K, V, A, F> {
    grid: Grid,
    start: A,
    fold: Rc<F>,
    keys: Keys<K>,
    states: Store<K, A>,
    /// The last watermark, and the last window that has closed at it.
    closed: (Time, Option<Time>),
    deferred: Option<Deferred>,
    budget: Budget,
    values: PhantomData<fn(V)>,
}

/// Pairs that wait, with their times, until a state need come back from the disk only once for many of them.
struct Deferred {
    by_key: Sorter<'static>,
    bytes: usize,
    first_end: Time,
    entry: Vec<u8>,
}

impl Deferred {
    fn new<K: Record>(budget: &Budget, first_end: Time) -> Self {
        let by_key = Sorter::new(&Share::new(budget), by_key_encoding::<K>());
        Self { by_key, bytes: 0, first_end, entry: Vec::new() }
    }
}

impl<K: Record, V: Record, A: Record + Clone, F: Fn(&mut A, &V)> FixedWindows<K, V, A, F> {
    pub(super) fn new(site: &Site, grid: Grid, start: A, fold: Rc<F>) -> Self {
        Self {
            grid,
            start,
            fold,
            keys: site.keys(),
            states: site.store(),
            closed: (Time::MIN, None),
            deferred: None,
            budget: site.budget.clone(),
            values: PhantomData,
        }
    }

    /// They are all in `pane`.
    #[inline(never)]
    fn add(&mut self, pairs: &[(Time, &[u8])], pane: Pane) -> Result<()> {
        let fold = |&(_, pair): &(Time, &[u8]), state: &mut A| {
            decode::<V>(split_key::<K>(pair)?.1).map(|value| (self.fold)(state, &value))
        };
        for window in pane.first..=pane.last {
            self.states.update_each(
                (window, pairs),
                (&mut self.keys, key_of),
                || self.start.clone(),
                fold,
            )?;
        }
        Ok(())
    }

    #[cold]
    fn defer(&mut self, pair: &[u8], time: Time, first_end: Time) -> Result<()> {
        let deferred = self.deferred.get_or_insert_with(|| Deferred::new::<K>(&self.budget, first_end));
        pair.clone_into(&mut deferred.entry);
        deferred.entry.extend(time.to_ne_bytes());
        deferred.by_key.push(Tagged { tag: 0, record: &deferred.entry })?;
        deferred.bytes += deferred.entry.len();
        deferred.first_end = deferred.first_end.min(first_end);
        if deferred.bytes > 2 * self.states.size() { self.catch_up() } else { Ok(()) }
    }

    #[cold]
    fn catch_up(&mut self) -> Result<()> {
        let Some(Deferred { mut by_key, .. }) = self.deferred.take() else { return Ok(()) };
        while let Some((pair, &time)) = by_key.peek()?.and_then(|entry| entry.record.split_last_chunk()) {
            let pane = *self.grid.pane_of(Time::from_ne_bytes(time));
            self.add(&[(0, pair)], pane)?;
            by_key.advance();
        }
        Ok(())
    }
}

impl<K, V, T, A, F> Holder<[u8], Outcome<K, V, T, A>> for FixedWindows<K, V, A, F>
where
    K: Record,
    V: Record,
    T: EventTime,
    A: Record + Clone,
    F: Fn(&mut A, &V),
{
    #[inline(always)]
    fn take(
        &mut self,
        pair: &[u8],
        stamp: Stamp,
        watermark: Time,
        next: &mut impl Downstream<Outcome<K, V, T, A>>,
    ) -> Result<Arrival> {
        let pane = *self.grid.pane_of(stamp.time);
        if pane.first_end <= watermark.max(stamp.watermark) {
            return next.push(Err(decode(pair)?), stamp).map(|()| Arrival::Late);
        }
        if self.deferred.is_some() || self.states.is_thrashing() {
            self.defer(pair, stamp.time, pane.first_end)?;
        } else {
            self.add(&[(stamp.time, pair)], pane)?;
        }
        Ok(Arrival::Held)
    }

    const MAY_ABSORB: bool = true;

    #[inline]
    fn absorb(
        &mut self,
        Handful { records, earliest, latest }: Handful<'_>,
        watermark: Time,
    ) -> Result<bool> {
        let mut pane = *self.grid.pane_of(earliest);
        if pane.first_end <= watermark || self.deferred.is_some() || self.states.is_thrashing() {
            return Ok(false);
        } else if pane.has(latest) {
            return self.add(records, pane).map(|()| true);
        }
        // Dealt with no branch, since records near a boundary fall on either side.
        let (mut piles, mut counts) = ([[(0, &[][..]); Handful::MOST]; 2], [0; 2]);
        for record in records {
            let pile = usize::from(!pane.has(record.0));
            (piles[pile][counts[pile]], counts[pile]) = (*record, counts[pile] + 1);
        }
        self.add(&piles[0][..counts[0]], pane)?;
        let mut later = &piles[1][..counts[1]];
        while let Some(first) = later.first() {
            pane = *self.grid.pane_of(first.0);
            let same;
            (same, later) = later.split_at(later.iter().take_while(|record| pane.has(record.0)).count());
            self.add(same, pane)?;
        }
        Ok(true)
    }

    #[inline]
    fn advance(&mut self, watermark: Time, next: &mut impl Downstream<Outcome<K, V, T, A>>) -> Result<bool> {
        if self.closed.0 != watermark {
            self.closed = (watermark, self.grid.last_closed(watermark));
            if self.deferred.as_ref().is_some_and(|deferred| deferred.first_end <= watermark) {
                self.catch_up()?;
            }
        }
        let Some(last) = self.closed.1 else { return Ok(false) };
        let Some((window, key, state)) = self.states.pop(last)? else { return Ok(false) };
        let (start, end) = self.grid.bounds(window);
        next.push(Ok((key, Window::between(start, end)?, state)), Stamp::at(end - 1)).map(|()| true)
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let empty = || Deferred::new::<K>(&self.budget, Time::MAX);
        state.option(&mut self.deferred, empty, |Deferred { by_key, bytes, first_end, .. }, state| {
            (*bytes, *first_end) = state.echo((*bytes, *first_end))?;
            by_key.persist(state)
        })?;
        self.states.persist(state)
    }

    fn size(&self) -> usize {
        self.states.size() + self.deferred.as_ref().map_or(0, |deferred| deferred.bytes)
    }
}

#[inline(always)]
fn key_of<'a, K: Record>(keys: &'a mut Keys<K>, &(_, pair): &'a (Time, &[u8])) -> Result<(Key<'a>, usize)> {
    Ok((keys.of_pair(pair)?.0, pair.len()))
}
