//! Folding a task's own pairs by pane, so that only one state for each key and pane goes on.

use std::rc::Rc;

use super::grid::Grid;
use super::holder::{Arrival, Holder, Site};
use crate::codec::heap;
use crate::pipeline::downstream::Downstream;
use crate::pipeline::signal::{Stamp, Time};
use crate::snapshot::{Persist, Snapshot};
use crate::store::{Key, Keys, Store};
use crate::{Record, Result};

const MOST_UNFOLDED: usize = 4 << 10;

/// What a window is given: a pane's state, or one value.
#[derive(Record)]
pub(super) enum Portion<A, V> {
    Folded(A),
    Single(V),
}

pub(super) struct Panes<K, V, A, F> {
    grid: Grid,
    start: A,
    fold: Rc<F>,
    keys: Keys<K>,
    /// By the numbers of their panes.
    states: Store<K, A>,
    /// For the last few panes, their numbers and the pairs that will be folded in one loop.
    unfolded: [(Time, Vec<(K, V)>); 4],
    unfolded_bytes: usize,
    /// The last watermark, and the last pane that has to leave before it.
    due: (Time, Option<Time>),
    /// Windows do not wait for an idle task, so it can no longer tell which are open. A value that
    /// comes too late must be given back, so from then on it passes them on singly.
    has_been_idle: bool,
}

impl<K: Record, V: Record, A: Record + Clone, F: Fn(&mut A, &V)> Panes<K, V, A, F> {
    pub(super) fn new(site: &Site, grid: Grid, start: A, fold: Rc<F>) -> Self {
        Self {
            grid,
            start,
            fold,
            keys: site.keys(),
            states: site.store(),
            unfolded: Default::default(),
            unfolded_bytes: 0,
            due: (Time::MIN, None),
            has_been_idle: false,
        }
    }

    #[inline(never)]
    fn fold(&mut self) -> Result<()> {
        self.unfolded.sort_by_key(|pile| pile.0);
        for (pane, pairs) in &mut self.unfolded {
            let fold = |pair: &(K, V), state: &mut A| {
                (self.fold)(state, &pair.1);
                Ok(())
            };
            self.states.update_each((*pane, pairs), (&mut self.keys, key_of), || self.start.clone(), fold)?;
            pairs.clear();
        }
        self.unfolded_bytes = 0;
        Ok(())
    }
}

#[inline(always)]
fn key_of<'a, K: Record, V: Record>(keys: &'a mut Keys<K>, pair: &'a (K, V)) -> Result<(Key<'a>, usize)> {
    Ok((keys.of(&pair.0)?, size_of::<V>() + heap(&pair.1)))
}

impl<K: Record, V: Record, A: Record + Clone, F: Fn(&mut A, &V)> Holder<(K, V), (K, Portion<A, V>)>
    for Panes<K, V, A, F>
{
    #[inline(always)]
    fn take(
        &mut self,
        (key, value): (K, V),
        stamp: Stamp,
        watermark: Time,
        next: &mut impl Downstream<(K, Portion<A, V>)>,
    ) -> Result<Arrival> {
        let pane = *self.grid.pane_of(stamp.time);
        if pane.first_end <= watermark.max(stamp.watermark) || self.has_been_idle {
            let stamp = Stamp { watermark: watermark.max(stamp.watermark), ..stamp };
            return next.push((key, Portion::Single(value)), stamp).map(|()| Arrival::Handled);
        }
        let (pile, pair) = (pane.number as usize % 4, (key, value));
        let is_mixed = self.unfolded[pile].0 != pane.number && !self.unfolded[pile].1.is_empty();
        if is_mixed || self.unfolded_bytes >= MOST_UNFOLDED {
            self.fold()?;
        }
        self.unfolded_bytes += size_of::<(K, V)>().max(1) + heap(&pair);
        self.unfolded[pile].0 = pane.number;
        self.unfolded[pile].1.push(pair);
        Ok(Arrival::Held)
    }

    #[inline]
    fn advance(&mut self, watermark: Time, next: &mut impl Downstream<(K, Portion<A, V>)>) -> Result<bool> {
        if self.unfolded_bytes > 0 {
            self.fold()?;
        }
        if self.due.0 != watermark {
            let end = self.grid.last_closed(watermark).map(|window| self.grid.bounds(window).1);
            self.due = (watermark, end.map(|end| self.grid.pane_of(end - 1).number));
        }
        let Some(last) = (if self.has_been_idle { Some(Time::MAX) } else { self.due.1 }) else {
            return Ok(false);
        };
        let Some((pane, key, state)) = self.states.pop(last)? else { return Ok(false) };
        next.push((key, Portion::Folded(state)), Stamp::at(self.grid.start_of_pane(pane))).map(|()| true)
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        if self.unfolded_bytes > 0 {
            self.fold()?;
        }
        state.value(&mut self.has_been_idle).and_then(|()| self.states.persist(state))
    }

    fn size(&self) -> usize {
        self.states.size()
    }

    fn pause(&mut self) {
        self.has_been_idle = true;
    }
}
