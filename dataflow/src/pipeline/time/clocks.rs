//! Giving records a time: the one that they carry, or the one at which they arrive.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::rc::Rc;
use std::time::Duration;

use super::event_time::{EventTime, to_length, to_time};
use super::frontier::Herald;
use super::lead::Lead;
use crate::pipeline::downstream::{Downstream, Transform};
use crate::pipeline::form::peek;
use crate::pipeline::signal::{Advice, DAWN, Pace, Reading, Signal, SplitId, SplitNews, Stamp, Time};
use crate::pipeline::{Flow, Form, Pipeline, Stream};
use crate::snapshot::Snapshot;
use crate::{Network, Result};

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Gives each record the event time `time(record)`: a `SystemTime`, a timestamp of `jiff` or
    /// `chrono`, or a `Duration` since any epoch. What later steps make of the record has that time too.
    ///
    /// The watermark of a file, or of a task's iterator, is the latest time in it so far, less
    /// `disorder`: how far a record may be behind earlier ones without being late. So call it before
    /// records are mixed.
    #[track_caller]
    pub fn event_time<E: EventTime + 'r>(
        self,
        disorder: Duration,
        time: impl Fn(&T) -> E + 'r,
    ) -> Stream<'r, T, impl Flow<'r, T>> {
        self.about.node.keep_splits();
        let (time, is_by_key, inputs) = (Rc::new(time), self.about.is_by_key, self.about.inputs);
        let (pipeline, is_at_source) = (self.about.pipeline.clone(), self.about.is_at_source);
        let clock = move |_| EventClock {
            time: time.clone(),
            disorder: to_length(disorder),
            earliest: DAWN + to_length(disorder),
            splits: SplitClocks::new(inputs, &pipeline),
            is_at_source,
            times: PhantomData,
        };
        let mut timed = self.then("event_time", clock).by_key_if(is_by_key);
        timed.about.node.describe(|| format!("{disorder:?}"));
        timed.about.has_event_time = true;
        timed
    }

    /// Gives each record the time of its rank's clock.
    #[track_caller]
    pub(in crate::pipeline) fn processing_time(self) -> Stream<'r, T, impl Flow<'r, T>> {
        let clock = self.about.pipeline.clock();
        self.then("processing_time", move |_| RankClock { clock: clock.clone(), now: 0 })
    }
}

struct EventClock<F, E> {
    time: Rc<F>,
    disorder: Time,
    /// The first time from which that can be taken.
    earliest: Time,
    splits: SplitClocks,
    /// After an exchange a task may get no records at all. A source that waited for its watermark would wait for ever.
    is_at_source: bool,
    times: PhantomData<fn() -> E>,
}

impl<T: Form + ?Sized, E: EventTime, F: Fn(&T) -> E> Transform<T, T> for EventClock<F, E> {
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp, next: &mut impl Downstream<T>) -> Result<()> {
        let time = to_time(&(self.time)(peek::<T>(&record)))?;
        if self.splits.current != stamp.split {
            self.splits.switch_to(stamp.split);
        }
        let Reading { watermark, records, .. } = &mut self.splits.reading;
        (*watermark, *records) = ((time.max(self.earliest) - self.disorder).max(*watermark), *records + 1);
        next.push(record, Stamp { time, watermark: *watermark, ..stamp })
    }

    fn signal(&mut self, signal: Signal, next: &mut impl Downstream<T>) -> Result<()> {
        match signal {
            Signal::Watermark(_) | Signal::Idle => return Ok(()),
            Signal::Split(split, news) => self.splits.note(split, news),
            Signal::Stopped => self.splits.is_stopped = true,
        }
        next.signal(signal)
    }

    fn turn(&mut self, next: &mut impl Downstream<T>) -> Result<()> {
        self.splits.announce(next)
    }

    fn advise(&mut self, split: SplitId, next: &mut impl Downstream<T>) -> Advice {
        let advice = self.splits.advise(split, next.advise(split));
        if self.is_at_source { advice } else { Advice { pace: Pace::Go, ..advice } }
    }

    // Sources say again which splits are open or idle, so it needs only how far each had come.
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let splits = &mut self.splits;
        splits.switch_to(SplitId::NONE);
        let open = splits.open.iter().map(|(&split, known)| (split, known.reading.watermark));
        let all = splits.restored.clone().into_iter().chain(open).collect();
        let restored;
        (restored, splits.greatest) = state.echo((all, splits.greatest))?;
        if state.is_loading() {
            splits.restored = restored;
            Vec::from_iter(splits.open.keys().copied())
                .into_iter()
                .for_each(|split| splits.note(split, SplitNews::Opened));
        }
        Ok(())
    }

    fn finish(&mut self, next: &mut impl Downstream<T>) -> Result<()> {
        self.splits.switch_to(SplitId::NONE);
        if !self.splits.is_stopped {
            self.splits.open.clear();
            self.splits.active.clear();
        }
        self.splits.announce(next)
    }
}

/// The watermark of each split that has not ended.
struct SplitClocks {
    /// The split of the last record, and what `open` has yet to learn of it.
    current: SplitId,
    reading: Reading,
    open: BTreeMap<SplitId, SplitClock>,
    /// Those that are not idle, by their watermarks.
    active: BTreeSet<(Time, SplitId)>,
    /// The watermarks in a checkpoint, of the splits that have not been opened again.
    restored: BTreeMap<SplitId, Time>,
    greatest: Time,
    herald: Herald,
    is_stopped: bool,
    pipeline: Pipeline,
}

struct SplitClock {
    reading: Reading,
    lead: Lead,
    /// For how long it has been tried with no record, and whether one has come since the last try.
    silence: Duration,
    has_spoken: bool,
}

impl SplitClock {
    fn new(pipeline: &Pipeline) -> Self {
        Self {
            reading: UNREAD,
            lead: Lead::new(pipeline.net.budget()),
            silence: Duration::ZERO,
            has_spoken: false,
        }
    }
}

const UNREAD: Reading = Reading { watermark: DAWN, records: 0, is_idle: false };

impl SplitClocks {
    fn new(inputs: u32, pipeline: &Pipeline) -> Self {
        let mut clocks = Self {
            current: SplitId::NONE,
            reading: UNREAD,
            open: BTreeMap::new(),
            active: BTreeSet::new(),
            restored: BTreeMap::new(),
            greatest: DAWN,
            herald: Herald::new(),
            is_stopped: false,
            pipeline: pipeline.clone(),
        };
        (0..inputs).for_each(|input| clocks.note(SplitId::WHOLE.after_inputs(input), SplitNews::Opened));
        clocks
    }

    #[cold]
    fn switch_to(&mut self, split: SplitId) {
        let before = std::mem::replace(&mut self.current, split);
        if before != SplitId::NONE {
            let known = self.open.entry(before).or_insert_with(|| SplitClock::new(&self.pipeline));
            self.active.remove(&(known.reading.watermark, before));
            self.active.insert((self.reading.watermark, before));
            (known.reading, known.has_spoken) = (Reading { is_idle: false, ..self.reading }, true);
            self.greatest = self.greatest.max(self.reading.watermark);
        }
        self.reading = self.open.get(&split).map_or(UNREAD, |known| known.reading);
    }

    fn note(&mut self, split: SplitId, news: SplitNews) {
        self.switch_to(SplitId::NONE);
        if news == SplitNews::Opened {
            let reading = Reading { watermark: self.restored.remove(&split).unwrap_or(DAWN), ..UNREAD };
            self.open.insert(split, SplitClock { reading, ..SplitClock::new(&self.pipeline) });
            self.active.remove(&(DAWN, split));
            self.active.insert((reading.watermark, split));
            return;
        }
        let Some(known) = self.open.get_mut(&split) else { return };
        if let SplitNews::Tried(pause) = news {
            let has_spoken = std::mem::take(&mut known.has_spoken);
            known.silence = if has_spoken { Duration::ZERO } else { known.silence + pause };
            if has_spoken || known.silence < self.pipeline.idle_after {
                return;
            }
        }
        known.reading.is_idle = true;
        self.active.remove(&(known.reading.watermark, split));
        if news == SplitNews::Ended {
            self.open.remove(&split);
        }
    }

    fn least(&self) -> Option<Time> {
        self.active.first().map(|first| first.0)
    }

    fn announce<T: Form + ?Sized>(&mut self, next: &mut impl Downstream<T>) -> Result<()> {
        self.switch_to(SplitId::NONE);
        self.herald.tell(self.least(), self.greatest, !self.open.is_empty(), next).map(drop)
    }

    fn advise(&mut self, split: SplitId, later: Advice) -> Advice {
        self.switch_to(SplitId::NONE);
        let least = self.least().unwrap_or(Time::MAX);
        let Some(SplitClock { reading, lead, .. }) = self.open.get_mut(&split) else {
            return Advice { reading: Some(UNREAD), ..later };
        };
        let is_ahead = lead.is_too_long(reading.watermark, [reading.records, later.record_size], least);
        let own = Advice { reading: Some(*reading), ..Advice::ANY }.and(later);
        Advice { pace: later.pace.unless_ahead(is_ahead), ..own }
    }
}

/// The rank's clock, which goes on after a restart from where it was.
#[derive(Clone)]
pub(in crate::pipeline) struct JobClock {
    net: Network,
    before: Duration,
}

impl Pipeline {
    pub(in crate::pipeline) fn clock(&self) -> JobClock {
        let before = self.checkpoints.as_ref().map(|checkpoints| checkpoints.time_before).unwrap_or_default();
        JobClock { net: self.net.clone(), before }
    }
}

impl JobClock {
    #[inline]
    pub(in crate::pipeline) fn now(&self) -> Time {
        to_length(self.before.saturating_add(self.net.now()))
    }
}

struct RankClock {
    clock: JobClock,
    now: Time,
}

impl<T: Form + ?Sized> Transform<T, T> for RankClock {
    #[inline]
    fn push(&mut self, record: T::Of<'_>, _: Stamp, next: &mut impl Downstream<T>) -> Result<()> {
        next.push(record, Stamp::at(self.now))
    }

    fn signal(&mut self, signal: Signal, next: &mut impl Downstream<T>) -> Result<()> {
        if matches!(signal, Signal::Watermark(_) | Signal::Idle) { Ok(()) } else { next.signal(signal) }
    }

    // A turn comes before each batch, so the clock is read once for all of its records.
    fn turn(&mut self, next: &mut impl Downstream<T>) -> Result<()> {
        self.now = self.clock.now();
        next.signal(Signal::Watermark(self.now))
    }

    fn has_timer(&self) -> bool {
        true
    }
}
