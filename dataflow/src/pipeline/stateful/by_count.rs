//! Windows of so many records of a key.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::rc::Rc;

use super::Windows;
use super::holder::{Arrival, END, Holder};
use crate::codec::{Shape, decode};
use crate::pipeline::downstream::Downstream;
use crate::pipeline::signal::{Stamp, Time};
use crate::pipeline::{Flow, Stream};
use crate::snapshot::{Persist, Snapshot};
use crate::store::{Keep, Keys, Store};
use crate::{Record, Result};

impl<'r, K: Record + Clone, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Folds each key's values, in the order that they arrive, into a copy of `start` for each
    /// window. A window closes when it is full, or with fewer values when the stream ends.
    #[track_caller]
    pub fn count_windows<A: Record + Clone>(
        mut self,
        windows: Windows<usize>,
        start: A,
        step: impl Fn(&mut A, &V) + 'r,
    ) -> Stream<'r, (K, A), impl Flow<'r, (K, A)>> {
        self.about.node.keep_order();
        self.about.has_event_time = false;
        let fold = Rc::new(step);
        let pairs = self.on_key_owners("count_windows");
        pairs.about.node.describe(|| format!("{} {:?} {}", windows.size, windows.step, Shape::of::<A>()));
        let counted = pairs.holding(true, move |site| CountWindows {
            size: windows.size,
            step: windows.step.unwrap_or(windows.size),
            start: start.clone(),
            fold: fold.clone(),
            keys: site.keys(),
            open: site.store(),
            leaving: None,
            values: PhantomData,
        });
        counted.by_key_if(true)
    }
}

struct CountWindows<K, V, A, F> {
    size: usize,
    step: usize,
    start: A,
    fold: Rc<F>,
    keys: Keys<K>,
    /// For each key, how many values its oldest window has, and the states from that one on.
    open: Store<K, (usize, VecDeque<A>)>,
    /// At the end, the windows of one key.
    leaving: Option<(K, VecDeque<A>)>,
    values: PhantomData<fn(V)>,
}

impl<K: Record + Clone, V: Record, A: Record + Clone, F: Fn(&mut A, &V)> Holder<[u8], (K, A)>
    for CountWindows<K, V, A, F>
{
    #[inline]
    fn take(
        &mut self,
        pair: &[u8],
        _: Stamp,
        _: Time,
        next: &mut impl Downstream<(K, A)>,
    ) -> Result<Arrival> {
        let (key, value) = self.keys.of_pair(pair)?;
        let (value, open) = (decode(value)?, || Ok(Some((0, VecDeque::with_capacity(1)))));
        self.open.update((0, key), pair.len(), open, |key, (values, states)| {
            if values.is_multiple_of(self.step) {
                states.push_back(self.start.clone());
            }
            states.iter_mut().for_each(|state| (self.fold)(state, &value));
            *values += 1;
            if let Some(full) = states.pop_front_if(|_| *values == self.size) {
                *values -= self.step;
                next.push((key.clone(), full), Stamp::NONE)?;
            }
            Ok(if states.is_empty() { Keep::No } else { Keep::Yes })
        })?;
        Ok(Arrival::Handled)
    }

    fn advance(&mut self, watermark: Time, next: &mut impl Downstream<(K, A)>) -> Result<bool> {
        if let Some((key, states)) = &mut self.leaving
            && let Some(state) = states.pop_front()
        {
            return next.push((key.clone(), state), Stamp::NONE).map(|()| true);
        }
        if watermark == END {
            self.leaving = self.open.pop(0)?.map(|(_, key, (_, states))| (key, states));
        }
        Ok(self.leaving.is_some())
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.leaving).and_then(|()| self.open.persist(state))
    }

    fn size(&self) -> usize {
        self.open.size()
    }
}
