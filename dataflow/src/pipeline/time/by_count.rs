//! Windows of so many records of a key.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use super::Windows;
use super::open_windows::OpenWindows;
use crate::pipeline::downstream::{Downstream, RECORDS_PER_TURN, Stamp, Transform};
use crate::pipeline::{Flow, Stream};
use crate::{Record, Result};

impl<'r, K: Record + Ord + Clone, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Folds each key's values, in the order that they arrive, into a copy of `start` for each
    /// window. A window closes when it is full, or with fewer values when the stream ends.
    #[track_caller]
    pub fn count_windows<A: Clone + 'r>(
        mut self,
        windows: Windows<usize>,
        start: A,
        step: impl Fn(&mut A, &V) + 'r,
    ) -> Stream<'r, (K, A), impl Flow<'r, (K, A)>> {
        self.about.node.keep_order();
        self.about.has_event_time = false;
        let (budget, fold) = (self.about.budget("count_windows"), Rc::new(step));
        let windows = move |_| CountWindows {
            size: windows.size,
            step: windows.step.unwrap_or(windows.size),
            start: start.clone(),
            fold: fold.clone(),
            open: BTreeMap::new(),
            memory: OpenWindows::new(&budget),
            has_ended: false,
        };
        self.partition_by_key().then("count_windows", windows).by_key_if(true)
    }
}

struct CountWindows<K, A, F> {
    size: usize,
    step: usize,
    start: A,
    fold: Rc<F>,
    /// For each key, how many values its oldest window has, and the states from that one on.
    open: BTreeMap<K, (usize, VecDeque<A>)>,
    memory: OpenWindows,
    has_ended: bool,
}

impl<K: Record + Ord + Clone, A, F> CountWindows<K, A, F> {
    fn close_oldest(&mut self, key: K, next: &mut impl Downstream<(K, A)>) -> Result<()> {
        let (values, states) = self.open.get_mut(&key).expect("the key has windows");
        let state = states.pop_front().expect("a key has a window");
        *values = values.saturating_sub(self.step);
        if states.is_empty() {
            self.open.remove(&key);
        }
        self.memory.close::<K, (VecDeque<A>, A)>(&key)?;
        next.push((key, state), Stamp::NONE)
    }
}

impl<K: Record + Ord + Clone, V, A: Clone, F: Fn(&mut A, &V)> Transform<(K, V), (K, A)>
    for CountWindows<K, A, F>
{
    fn push(&mut self, (key, value): (K, V), _: Stamp, next: &mut impl Downstream<(K, A)>) -> Result<()> {
        let (values, states) = match self.open.get_mut(&key) {
            Some(windows) => windows,
            None => self.open.entry(key.clone()).or_insert((0, VecDeque::with_capacity(1))),
        };
        if values.is_multiple_of(self.step) {
            self.memory.open::<K, (VecDeque<A>, A)>(&key)?;
            states.push_back(self.start.clone());
        }
        states.iter_mut().for_each(|state| (self.fold)(state, &value));
        *values += 1;
        if *values == self.size { self.close_oldest(key, next) } else { Ok(()) }
    }

    fn is_behind(&self) -> bool {
        self.has_ended && !self.open.is_empty()
    }

    fn turn(&mut self, next: &mut impl Downstream<(K, A)>) -> Result<()> {
        for _ in 0..RECORDS_PER_TURN {
            let Some(key) = self.open.keys().next().filter(|_| self.has_ended && !next.is_behind()) else {
                break;
            };
            self.close_oldest(key.clone(), next)?;
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut impl Downstream<(K, A)>) -> Result<()> {
        self.has_ended = true;
        Ok(())
    }
}
