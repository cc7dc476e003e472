//! What all steps that hold records or states share: they follow the watermark, in turns.

use std::marker::PhantomData;

use crate::pipeline::downstream::{Downstream, RECORDS_PER_TURN, Transform};
use crate::pipeline::signal::{DAWN, Handful, Signal, Stamp, Time};
use crate::pipeline::stream::Then;
use crate::pipeline::time::{JobClock, to_key_owner};
use crate::pipeline::{Flow, Form, Stream};
use crate::snapshot::Snapshot;
use crate::statistics::{Gauge, StreamStatistics};
use crate::store::{Keys, Store};
use crate::{Budget, Record, Result};

/// The watermark once a stream has ended.
pub(super) const END: Time = Time::MAX;

/// A step that holds things back, and emits what the watermark has made ready.
pub(super) trait Holder<T: Form + ?Sized, U: Form + ?Sized> {
    /// Takes a record. The task's own `watermark` may be before or after that of the stamp.
    fn take(
        &mut self,
        record: T::Of<'_>,
        stamp: Stamp,
        watermark: Time,
        next: &mut impl Downstream<U>,
    ) -> Result<Arrival>;

    const MAY_ABSORB: bool = false;

    /// As [`Downstream::absorb`].
    fn absorb(&mut self, _records: Handful<'_>, _watermark: Time) -> Result<bool> {
        Ok(false)
    }

    /// Hears of an encoded record that it will soon get.
    #[inline(always)]
    fn expect(&mut self, _record: &[u8]) {}

    /// Does a little of the work that `watermark` allows, and says whether there was any.
    fn advance(&mut self, watermark: Time, next: &mut impl Downstream<U>) -> Result<bool>;

    fn persist(&mut self, state: &mut Snapshot) -> Result<()>;

    /// Its bytes, in memory and on disk.
    fn size(&self) -> usize;

    /// Called before each batch. It says whether there is work that no watermark has brought about.
    fn has_work(&mut self, _watermark: Time) -> bool {
        false
    }

    /// Whether the clock alone can give it work.
    fn has_timer(&self) -> bool {
        false
    }

    /// Called when its input is idle, or has been stopped. Later steps hear of it once
    /// [`advance`](Self::advance) has no more to do.
    fn pause(&mut self) {}
}

/// What has become of a record.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrival {
    /// Nothing has been emitted.
    Held,
    Handled,
    Late,
}

/// What a holder is made with.
pub(super) struct Site {
    pub(super) clock: JobClock,
    pub(super) budget: Budget,
    seed: u64,
}

impl Site {
    pub(super) fn keys<K: Record>(&self) -> Keys<K> {
        Keys::new(self.seed)
    }

    pub(super) fn store<K: Record, S: Record>(&self) -> Store<K, S> {
        Store::new(&self.budget, self.keys())
    }
}

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Makes the holders that `make` gives a part of the last step, whose figures they are `is_shown` as.
    #[track_caller]
    pub(super) fn holding<U: Form + ?Sized + 'r, H: Holder<T, U> + 'r>(
        self,
        is_shown: bool,
        mut make: impl FnMut(&Site) -> H + 'r,
    ) -> Stream<'r, U, Then<'r, S, T, Watermarked<H>>> {
        let about = self.about.clone();
        about.node.is_streaming.set(true);
        let step = move |_| {
            let (net, spec) = (about.pipeline.net.clone(), about.spec(about.node.name));
            let site =
                Site { budget: spec.budget(&net), seed: about.node.depth, clock: about.pipeline.clock() };
            Watermarked::new(make(&site), is_shown.then(|| spec.gauge(&net)))
        };
        self.then("holding", step).unlisted()
    }
}

impl<'r, K: Record, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// The encodings of the pairs, each on the task of its key.
    #[track_caller]
    pub(super) fn on_key_owners(self, name: &'static str) -> Stream<'r, [u8], impl Flow<'r, [u8]>> {
        self.encoded_exchange(name, to_key_owner::<K, V>)
    }
}

/// Runs a [`Holder`], and passes a signal on once all that it released has gone.
pub(super) struct Watermarked<H> {
    holder: H,
    watermark: Time,
    is_behind: bool,
    unsent: Option<Signal>,
    is_idle: bool,
    is_stopped: bool,
    records: u64,
    late: u64,
    last: Arrival,
    newest: Time,
    gauge: Option<Gauge>,
}

impl<H> Watermarked<H> {
    fn new(holder: H, gauge: Option<Gauge>) -> Self {
        Self {
            holder,
            watermark: DAWN,
            is_behind: false,
            unsent: None,
            is_idle: false,
            is_stopped: false,
            records: 0,
            late: 0,
            last: Arrival::Held,
            newest: DAWN,
            gauge,
        }
    }

    fn show(&mut self, size: usize) {
        let known = |time| Some(time).filter(|&time| time != DAWN && time != END);
        if let Some(gauge) = &mut self.gauge {
            gauge.set(StreamStatistics {
                records: self.records,
                late_records: self.late,
                state_bytes: size as u64,
                peak_state_bytes: 0,
                watermark: known(self.watermark),
                newest: known(self.newest),
            });
        }
    }
}

impl<T: Form + ?Sized, U: Form + ?Sized, H: Holder<T, U>> Transform<T, U> for Watermarked<H> {
    const MAY_ABSORB: bool = H::MAY_ABSORB;

    #[inline(always)]
    fn absorb(&mut self, handful: Handful<'_>) -> Result<bool> {
        let has_taken = self.holder.absorb(handful, self.watermark)?;
        if has_taken {
            (self.records, self.newest) =
                (self.records + handful.records.len() as u64, self.newest.max(handful.latest));
        }
        Ok(has_taken)
    }

    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp, next: &mut impl Downstream<U>) -> Result<()> {
        (self.records, self.newest) = (self.records + 1, self.newest.max(stamp.time));
        self.last = self.holder.take(record, stamp, self.watermark, next)?;
        if self.last == Arrival::Late {
            self.late += 1;
        }
        Ok(())
    }

    fn signal(&mut self, signal: Signal, next: &mut impl Downstream<U>) -> Result<()> {
        match signal {
            Signal::Split(..) => return next.signal(signal),
            // After a restart, those that it has had may come again.
            Signal::Watermark(new) => (self.watermark, self.is_idle) = (self.watermark.max(new), false),
            Signal::Idle => self.is_idle = true,
            Signal::Stopped => self.is_stopped = true,
        }
        if !matches!(signal, Signal::Watermark(_)) {
            self.holder.pause();
        }
        (self.unsent, self.is_behind) = (Some(signal), true);
        self.turn(next)
    }

    #[inline(always)]
    fn is_behind(&self) -> bool {
        self.is_behind
    }

    #[inline(always)]
    fn may_have_emitted(&self) -> bool {
        self.last != Arrival::Held
    }

    fn turn(&mut self, next: &mut impl Downstream<U>) -> Result<()> {
        self.show(self.holder.size());
        if self.holder.has_work(self.watermark) && !std::mem::replace(&mut self.is_behind, true) {
            // What it emits now would make later steps think that the input has woken.
            self.unsent = self.is_idle.then_some(Signal::Idle);
        }
        for _ in 0..RECORDS_PER_TURN {
            if !self.is_behind || next.is_behind() {
                break;
            }
            self.is_behind = self.holder.advance(self.watermark, next)?;
            if let Some(signal) = self.unsent.take_if(|_| !self.is_behind) {
                next.signal(signal)?;
            }
        }
        Ok(())
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        (self.watermark, self.is_behind) = state.echo((self.watermark, self.is_behind))?;
        self.holder.persist(state)
    }

    fn has_timer(&self) -> bool {
        self.holder.has_timer()
    }

    fn finish(&mut self, next: &mut impl Downstream<U>) -> Result<()> {
        self.show(self.holder.size());
        if self.is_stopped {
            return Ok(());
        }
        // This watermark is not passed on, since it says nothing about other streams.
        (self.watermark, self.is_behind) = (END, true);
        self.turn(next)
    }
}

/// The steps after a holder, for a part of it that knows nothing of late records.
pub(super) struct InTime<'a, N, L>(&'a mut N, PhantomData<fn(L)>);

impl<'a, N, L> InTime<'a, N, L> {
    #[inline(always)]
    pub(super) fn of(next: &'a mut N) -> Self {
        Self(next, PhantomData)
    }
}

impl<U, L, N: Downstream<Result<U, L>>> Downstream<U> for InTime<'_, N, L> {
    #[inline(always)]
    fn push(&mut self, record: U, stamp: Stamp) -> Result<()> {
        self.0.push(Ok(record), stamp)
    }

    #[inline(always)]
    fn is_behind(&self) -> bool {
        self.0.is_behind()
    }
}
