//! Holding pairs until the watermark has reached them, for a step that takes them in the order of their times.

use super::holder::{Arrival, END, Holder, InTime};
use crate::codec::decode;
use crate::keyed::local::Share;
use crate::pipeline::agenda::Agenda;
use crate::pipeline::downstream::Downstream;
use crate::pipeline::signal::{Stamp, Time};
use crate::snapshot::{Persist, Snapshot};
use crate::{Record, Result};

/// How many bytes of records it hands over between two looks at the later steps.
const STRIDE: usize = 1 << 10;

/// Says of an encoded pair whether it comes after the others of its time.
pub(super) type GoesLast = fn(&[u8]) -> bool;

/// It gives what `inner` makes, and the late pairs `L`.
pub(super) struct InOrder<H, L> {
    inner: H,
    waiting: Agenda<L>,
    last: Option<(GoesLast, Agenda<L>)>,
}

impl<H, L: Record> InOrder<H, L> {
    pub(super) fn new(inner: H, share: &Share, goes_last: Option<GoesLast>) -> Self {
        let last = goes_last.map(|goes_last| (goes_last, Agenda::sorted(share)));
        Self { inner, waiting: Agenda::sorted(share), last }
    }
}

impl<U, L: Record, H: Holder<[u8], U>> Holder<[u8], Result<U, L>> for InOrder<H, L> {
    #[inline(always)]
    fn take(
        &mut self,
        pair: &[u8],
        stamp: Stamp,
        watermark: Time,
        next: &mut impl Downstream<Result<U, L>>,
    ) -> Result<Arrival> {
        if stamp.time < watermark.max(stamp.watermark) {
            return next.push(Err(decode(pair)?), stamp).map(|()| Arrival::Late);
        }
        let agenda = match &mut self.last {
            Some((goes_last, last)) if goes_last(pair) => last,
            _ => &mut self.waiting,
        };
        agenda.push(stamp.time, pair).map(|()| Arrival::Held)
    }

    #[inline]
    fn advance(&mut self, watermark: Time, next: &mut impl Downstream<Result<U, L>>) -> Result<bool> {
        let (next, mut handed) = (&mut InTime::of(next), 0);
        // Records may still come with the time of the watermark, and those that go last wait for them.
        let passed = if watermark == END { END } else { watermark.saturating_sub(1) };
        while handed < STRIDE {
            self.waiting.coming().into_iter().for_each(|pair| self.inner.expect(pair));
            let mut due = (&mut self.waiting, watermark);
            if let Some((_, last)) = &mut self.last
                && let Some(time) = last.peek(passed)?
                && due.0.peek(watermark)?.is_none_or(|first| time < first)
            {
                due = (last, passed);
            }
            let Some((time, pair)) = due.0.pop(due.1)? else { break };
            handed += pair.len() + size_of::<Time>();
            self.inner.take(pair, Stamp::at(time), time, next)?;
        }
        Ok(handed > 0 || self.inner.advance(watermark, next)?)
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.last.iter_mut().try_for_each(|(_, last)| last.persist(state))?;
        self.waiting.persist(state).and_then(|()| self.inner.persist(state))
    }

    fn size(&self) -> usize {
        self.inner.size() + self.waiting.size() + self.last.as_ref().map_or(0, |last| last.1.size())
    }

    fn has_work(&mut self, watermark: Time) -> bool {
        self.inner.has_work(watermark) || self.waiting.has_due(watermark)
    }

    fn has_timer(&self) -> bool {
        self.inner.has_timer()
    }
}
