//! Holding records until the watermark has passed them, to take them in the order of their times.

use super::queue::TimeQueue;
use crate::Result;
use crate::codec::encode;
use crate::pipeline::downstream::{Downstream, RECORDS_PER_TURN, Signal, Stamp, Transform};
use crate::pipeline::form::{decode, peek};
use crate::pipeline::{Flow, Form, Sendable, Stream};

/// A step that holds records back, and emits what the watermark has made ready.
pub(super) trait Holder<T: Form + ?Sized, U: Form + ?Sized> {
    /// Takes a record. The task's own `watermark` may be before or after that of the stamp.
    fn take(
        &mut self,
        record: T::Of<'_>,
        stamp: Stamp,
        watermark: u64,
        next: &mut impl Downstream<U>,
    ) -> Result<()>;

    /// Does one piece of the work that `watermark` allows, and says whether there was any.
    fn advance(&mut self, watermark: u64, next: &mut impl Downstream<U>) -> Result<bool>;
}

/// Runs a [`Holder`] in turns, and passes a watermark on once all that it released has gone.
pub(super) struct Watermarked<H> {
    holder: H,
    watermark: u64,
    is_behind: bool,
}

impl<H> Watermarked<H> {
    pub(super) fn new(holder: H) -> Self {
        Self { holder, watermark: 0, is_behind: false }
    }
}

impl<T: Form + ?Sized, U: Form + ?Sized, H: Holder<T, U>> Transform<T, U> for Watermarked<H> {
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp, next: &mut impl Downstream<U>) -> Result<()> {
        self.holder.take(record, stamp, self.watermark, next)
    }

    fn signal(&mut self, signal: Signal, next: &mut impl Downstream<U>) -> Result<()> {
        match signal {
            Signal::Watermark(watermark) => {
                (self.watermark, self.is_behind) = (watermark, true);
                self.turn(next)?;
            }
            Signal::Idle => next.signal(signal)?,
        }
        Ok(())
    }

    fn is_behind(&self) -> bool {
        self.is_behind
    }

    fn turn(&mut self, next: &mut impl Downstream<U>) -> Result<()> {
        for _ in 0..RECORDS_PER_TURN {
            if !self.is_behind || next.is_behind() {
                break;
            }
            self.is_behind = self.holder.advance(self.watermark, next)?;
            // The watermark that stands for the end of this stream says nothing about others.
            if !self.is_behind && self.watermark < u64::MAX {
                next.signal(Signal::Watermark(self.watermark))?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, next: &mut impl Downstream<U>) -> Result<()> {
        self.signal(Signal::Watermark(u64::MAX), next)
    }
}

impl<'r, T: Sendable + ?Sized, S: Flow<'r, T>> Stream<'r, T, S> {
    #[track_caller]
    pub(in crate::pipeline) fn in_time_order(self) -> Stream<'r, T> {
        let budget = self.about.budget("in time order");
        self.then::<T, _>("in time order", move |_| Watermarked::new(TimeQueue::new(&budget))).boxed()
    }
}

impl<T: Sendable + ?Sized> Holder<T, T> for TimeQueue {
    fn take(
        &mut self,
        record: T::Of<'_>,
        stamp: Stamp,
        watermark: u64,
        next: &mut impl Downstream<T>,
    ) -> Result<()> {
        if stamp.time < watermark {
            return next.push(record, stamp);
        }
        self.push(stamp.time, &encode::<T::Owned>(peek::<T>(&record).item())?)
    }

    fn advance(&mut self, watermark: u64, next: &mut impl Downstream<T>) -> Result<bool> {
        let emit = |time, record: &[u8]| next.push(decode::<T>(record)?, Stamp { time, watermark: time });
        Ok(self.pop_if(|time| time < watermark, emit)?.is_some())
    }
}
