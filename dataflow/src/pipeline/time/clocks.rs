//! Giving records a time: the one that they carry, or the one at which they arrive.

use std::rc::Rc;
use std::time::Duration;

use super::nanoseconds;
use crate::pipeline::downstream::{Downstream, Signal, Stamp, Transform};
use crate::pipeline::form::peek;
use crate::pipeline::{Flow, Form, Stream};
use crate::{Network, Result};

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Gives each record the event time `time(record)`, since any epoch. What later steps make of
    /// the record has that time too.
    ///
    /// A task's watermark is the latest time that it has seen, less `disorder`: how far a record
    /// may be behind earlier ones without being late. So call it before records are mixed.
    #[track_caller]
    pub fn event_time(
        self,
        disorder: Duration,
        time: impl Fn(&T) -> Duration + 'r,
    ) -> Stream<'r, T, impl Flow<'r, T>> {
        self.about.node.keep_order();
        let (time, is_by_key) = (Rc::new(time), self.about.is_by_key);
        let disorder = nanoseconds(disorder).unwrap_or(u64::MAX);
        let clock = move |_| EventClock { time: time.clone(), disorder, watermark: 0, announced: 0 };
        let mut timed = self.then("event_time", clock).by_key_if(is_by_key);
        timed.about.has_event_time = true;
        timed
    }

    /// Gives each record the time of its rank's clock.
    #[track_caller]
    pub(super) fn processing_time(self) -> Stream<'r, T, impl Flow<'r, T>> {
        let net = self.about.pipeline.net.clone();
        self.then("processing_time", move |_| RankClock { net: net.clone(), now: 0 })
    }
}

struct EventClock<F> {
    time: Rc<F>,
    disorder: u64,
    watermark: u64,
    announced: u64,
}

impl<T: Form + ?Sized, F: Fn(&T) -> Duration> Transform<T, T> for EventClock<F> {
    #[inline]
    fn push(&mut self, record: T::Of<'_>, _: Stamp, next: &mut impl Downstream<T>) -> Result<()> {
        let time = nanoseconds((self.time)(peek::<T>(&record)))?;
        self.watermark = self.watermark.max(time.saturating_sub(self.disorder));
        next.push(record, Stamp { time, watermark: self.watermark })
    }

    fn signal(&mut self, signal: Signal, next: &mut impl Downstream<T>) -> Result<()> {
        if matches!(signal, Signal::Idle) { next.signal(signal) } else { Ok(()) }
    }

    fn turn(&mut self, next: &mut impl Downstream<T>) -> Result<()> {
        if std::mem::replace(&mut self.announced, self.watermark) < self.watermark {
            next.signal(Signal::Watermark(self.watermark))?;
        }
        Ok(())
    }
}

struct RankClock {
    net: Network,
    now: u64,
}

impl<T: Form + ?Sized> Transform<T, T> for RankClock {
    #[inline]
    fn push(&mut self, record: T::Of<'_>, _: Stamp, next: &mut impl Downstream<T>) -> Result<()> {
        next.push(record, Stamp { time: self.now, watermark: self.now })
    }

    fn signal(&mut self, _: Signal, _: &mut impl Downstream<T>) -> Result<()> {
        Ok(())
    }

    // A turn comes before each batch, so the clock is read once for all of its records.
    fn turn(&mut self, next: &mut impl Downstream<T>) -> Result<()> {
        self.now = nanoseconds(self.net.now())?;
        next.signal(Signal::Watermark(self.now))
    }

    fn has_timer(&self) -> bool {
        true
    }
}
