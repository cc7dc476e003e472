//! Sessions, from pairs that come in the order of their times.

use std::marker::PhantomData;
use std::rc::Rc;

use super::Window;
use super::holder::{Arrival, END, Holder, Site};
use crate::codec::decode;
use crate::keyed::local::Share;
use crate::pipeline::agenda::Agenda;
use crate::pipeline::downstream::Downstream;
use crate::pipeline::signal::{Stamp, Time};
use crate::pipeline::time::EventTime;
use crate::snapshot::{Persist, Snapshot};
use crate::store::{Keep, Keys, Store};
use crate::{Record, Result};

/// How many sessions it looks at between two looks at the later steps, if none closes.
const STRIDE: usize = 64;

#[derive(Record)]
struct Session<A> {
    start: Time,
    end: Time,
    state: A,
}

pub(super) struct Sessions<K, V, A, F> {
    gap: Time,
    start: A,
    fold: Rc<F>,
    keys: Keys<K>,
    open: Store<K, Session<A>>,
    /// Each key once, at a time when its session may end. A record does not move it.
    ends: Agenda<K>,
    key: Vec<u8>,
    values: PhantomData<fn(V)>,
}

impl<K: Record, V, A: Record + Clone, F> Sessions<K, V, A, F> {
    pub(super) fn new(site: &Site, share: &Share, gap: Time, start: A, fold: Rc<F>) -> Self {
        let (keys, open, ends) = (site.keys(), site.store(), Agenda::unsorted(share));
        Self { gap, start, fold, keys, open, ends, key: Vec::new(), values: PhantomData }
    }
}

impl<A> Session<A> {
    /// Emits it, and makes it `fresh`.
    #[inline(never)]
    fn close<K: Record, T: EventTime>(
        &mut self,
        key: &[u8],
        fresh: Self,
        next: &mut impl Downstream<(K, Window<T>, A)>,
    ) -> Result<()> {
        let Self { start, end, state } = std::mem::replace(self, fresh);
        next.push((decode(key)?, Window::between(start, end)?, state), Stamp::at(end - 1))
    }
}

impl<K, V, T, A, F> Holder<[u8], (K, Window<T>, A)> for Sessions<K, V, A, F>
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
        Stamp { time, .. }: Stamp,
        _: Time,
        next: &mut impl Downstream<(K, Window<T>, A)>,
    ) -> Result<Arrival> {
        let ((key, value), end) = (self.keys.of_pair(pair)?, time.saturating_add(self.gap));
        let fresh = || Session { start: time, end, state: self.start.clone() };
        let open = || self.ends.push(end, key.bytes).map(|()| Some(fresh()));
        self.open.update((0, key), pair.len(), open, |_, session| {
            if session.end <= time {
                session.close(key.bytes, fresh(), next)?;
            }
            session.end = end;
            (self.fold)(&mut session.state, &decode(value)?);
            Ok(Keep::Yes)
        })?;
        Ok(Arrival::Handled)
    }

    #[inline]
    fn advance(&mut self, watermark: Time, next: &mut impl Downstream<(K, Window<T>, A)>) -> Result<bool> {
        // One scan is much quicker than a look-up for each, if they have spilled.
        if watermark == END {
            let Some((_, key, Session { start, end, state })) = self.open.pop(0)? else { return Ok(false) };
            return next.push((key, Window::between(start, end)?, state), Stamp::at(end - 1)).map(|()| true);
        }
        for _ in 0..STRIDE {
            if let Some(coming) = self.ends.coming() {
                self.open.expect(self.keys.of_encoding(coming)?);
            }
            let Some((_, key)) = self.ends.pop(watermark)? else { return Ok(false) };
            self.key.clear();
            self.key.extend_from_slice(key);
            let (key, mut later_end) = (self.keys.of_encoding(&self.key)?, None);
            let look = |_: &K, session: &mut Session<A>| {
                if session.end > watermark {
                    later_end = Some(session.end);
                    return Ok(Keep::Yes);
                }
                let fresh = Session { state: self.start.clone(), ..*session };
                session.close(key.bytes, fresh, next).map(|()| Keep::No)
            };
            self.open.update((0, key), 0, || Ok(None), look)?;
            let Some(end) = later_end else { break };
            self.ends.push(end, key.bytes)?;
        }
        Ok(true)
    }

    #[inline(always)]
    fn expect(&mut self, pair: &[u8]) {
        self.keys.of_pair(pair).into_iter().for_each(|(key, _)| self.open.expect(key));
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.ends.persist(state).and_then(|()| self.open.persist(state))
    }

    fn size(&self) -> usize {
        self.open.size() + self.ends.size()
    }
}
