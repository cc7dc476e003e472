//! A `process` step with no timers and no expiry, which keeps nothing beside each state.

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::context::{KeyContext, pass_on};
use super::holder::{Arrival, Holder, Site};
use super::machine::Rules;
use crate::codec::decode;
use crate::pipeline::downstream::Downstream;
use crate::pipeline::signal::{DAWN, Stamp, Time};
use crate::snapshot::{Persist, Snapshot};
use crate::store::{Keys, Store};
use crate::{Record, Result};

pub(super) struct Timeless<'r, K, V, A, U, F> {
    rules: Rc<Rules<'r, K, A, U, F>>,
    keys: Keys<K>,
    states: Store<K, A>,
    out: Vec<U>,
    values: PhantomData<fn(V)>,
}

impl<'r, K: Record, V, A: Record, U, F> Timeless<'r, K, V, A, U, F> {
    pub(super) fn new(site: &Site, rules: Rc<Rules<'r, K, A, U, F>>) -> Self {
        Self { rules, keys: site.keys(), states: site.store(), out: Vec::new(), values: PhantomData }
    }
}

impl<K, V, A, U, F> Holder<[u8], U> for Timeless<'_, K, V, A, U, F>
where
    K: Record,
    V: Record,
    A: Record + Clone,
    F: Fn(&K, &mut A, V, &mut KeyContext<'_, U>),
{
    #[inline(always)]
    fn take(&mut self, pair: &[u8], stamp: Stamp, _: Time, next: &mut impl Downstream<U>) -> Result<Arrival> {
        let ((key, value), rules, is_new) = (self.keys.of_pair(pair)?, &*self.rules, Cell::new(false));
        let start = || {
            is_new.set(true);
            Ok(Some(rules.start.clone()))
        };
        self.states.update(
            (0, key),
            pair.len(),
            start,
            #[inline(always)]
            |key, state| {
                let (time, timers) = (if rules.has_event_time { stamp.time } else { DAWN }, &mut None);
                let mut context = KeyContext::new(&mut self.out, timers, time, is_new.get());
                (rules.on_record)(key, state, decode(value)?, &mut context);
                context.outcome()
            },
        )?;
        pass_on(&mut self.out, stamp, next).map(|()| Arrival::Handled)
    }

    fn advance(&mut self, _: Time, _: &mut impl Downstream<U>) -> Result<bool> {
        Ok(false)
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.states.persist(state)
    }

    fn size(&self) -> usize {
        self.states.size()
    }
}
