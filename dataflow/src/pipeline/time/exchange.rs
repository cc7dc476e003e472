//! An exchange that carries event times and watermarks along with the records.

use std::ops::Range;
use std::time::Duration;

use super::Frontier;
use crate::codec::Encoded;
use crate::edge::EdgeSender;
use crate::pipeline::downstream::{Downstream, Fused, Signal, Stamp, Transform};
use crate::pipeline::form::{decode, peek};
use crate::pipeline::stage::{Inlet, in_turn};
use crate::pipeline::stream::{About, Boxed};
use crate::pipeline::{Flow, Sendable, Stream};
use crate::{Network, Receiver, Result, Step, TaskId, Tasks};

/// A record with its time and its source's watermark; or no record, a task's state and its watermark.
type Envelope<T> = (u64, u64, Option<<T as Sendable>::Owned>);

const ACTIVE: u64 = 0;
const IDLE: u64 = 1;
const ENDED: u64 = 2;

/// A watermark goes to every task, so the pause between two grows with their number.
const PAUSE_PER_TASK: Duration = Duration::from_micros(100);

impl<'r, T: Sendable + ?Sized, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Sends each record to the tasks at the positions that `route` picks among so many.
    #[track_caller]
    pub(in crate::pipeline) fn timed_exchange(
        self,
        name: &'static str,
        route: impl FnMut(&T, usize) -> Result<Range<usize>> + Clone + 'r,
    ) -> Stream<'r, T> {
        let about = About { has_event_time: true, ..self.about.exchanged(name) };
        // The senders say when this stage is idle, so it needs no timer for that.
        let stage = About { is_live: false, ..about.clone() };
        let flow = Boxed::<T>::from_fn(move |run, sinks| {
            let tasks = run.tasks.clone();
            let unpack = |next| Fused::<_, _, T>::new(Unpack(Frontier::new(tasks.len())), next);
            let inlets = run.inlets(&stage, sinks.into_iter().map(unpack).collect())?;
            let arrivals = inlets.into_iter().map(|inlet| Arrivals::<T, _> { inlet, tasks: tasks.clone() });
            let spec = stage.spec("timed_partition");
            let (edge, results) = spec.open(&run.scope, in_turn(arrivals))?;
            run.wait_for(results);
            let pack = |task| Pack::<T, _> {
                task,
                edge: edge.clone(),
                route: route.clone(),
                net: Network::clone(&run.scope),
                news: (ACTIVE, 0),
                told: (ACTIVE, 0),
                quiet_until: Duration::ZERO,
            };
            let packs = tasks.local().map(pack).collect();
            self.flow.connect(run, packs)
        });
        Stream::new(about, flow)
    }
}

struct Pack<T: Sendable + ?Sized, F> {
    task: TaskId,
    edge: EdgeSender<Envelope<T>>,
    route: F,
    net: Network,
    /// The task's state and watermark, and what the other tasks have been told of them.
    news: (u64, u64),
    told: (u64, u64),
    quiet_until: Duration,
}

impl<T: Sendable + ?Sized, F> Pack<T, F> {
    fn tell_all(&mut self) -> Result<()> {
        self.told = self.news;
        self.quiet_until = self.net.now() + PAUSE_PER_TASK * self.edge.lanes() as u32;
        let note: Envelope<T> = (self.news.0, self.news.1, None);
        (0..self.edge.lanes()).try_for_each(|lane| self.edge.send(self.task, lane, &note))
    }
}

impl<T: Sendable + ?Sized, F: FnMut(&T, usize) -> Result<Range<usize>>> Downstream<T> for Pack<T, F> {
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp) -> Result<()> {
        self.news.0 = ACTIVE;
        if self.told.0 == IDLE {
            self.tell_all()?;
        }
        let mut lanes = (self.route)(peek::<T>(&record), self.edge.lanes())?;
        let envelope = (stamp.time, stamp.watermark, Some(T::into_owned(record)));
        lanes.try_for_each(|lane| self.edge.send(self.task, lane, &envelope))
    }

    fn is_behind(&self) -> bool {
        self.net.has_overdrawn()
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        match signal {
            Signal::Watermark(watermark) => self.news = (ACTIVE, watermark),
            Signal::Idle => self.news.0 = IDLE,
        }
        Ok(())
    }

    fn turn(&mut self) -> Result<()> {
        if self.news != self.told && self.net.now() >= self.quiet_until { self.tell_all() } else { Ok(()) }
    }

    fn has_timer(&self) -> bool {
        self.news != self.told
    }

    fn finish(&mut self) -> Result<Step> {
        self.news.0 = ENDED;
        self.tell_all().map(|()| Step::Done)
    }
}

/// An envelope, with the position of the task that sent it.
type Arrival<T> = (usize, Envelope<T>);

struct Arrivals<T: Sendable + ?Sized, K> {
    inlet: Inlet<Arrival<T>, K>,
    tasks: Tasks,
}

impl<T: Sendable + ?Sized, K: Downstream<Arrival<T>>> Receiver<Envelope<T>> for Arrivals<T, K> {
    type Output = ();

    fn receive_encoded(&mut self, source: TaskId, envelopes: Encoded<'_, Envelope<T>>) -> Result<usize> {
        let from = self.tasks.position(source).unwrap_or_default();
        self.inlet.feed(envelopes.iter(), |sink, bytes| {
            sink.push((from, decode::<Envelope<T>>(bytes)?), Stamp::NONE)
        })
    }

    fn into_output(self) {}

    fn may_wait_outside(&self) -> bool {
        false
    }
}

struct Unpack(Frontier);

impl<T: Sendable + ?Sized> Transform<Arrival<T>, T> for Unpack {
    fn push(
        &mut self,
        (from, (first, watermark, record)): Arrival<T>,
        _: Stamp,
        next: &mut impl Downstream<T>,
    ) -> Result<()> {
        if let Some(record) = record {
            return T::lend(record, |record| next.push(record, Stamp { time: first, watermark }));
        }
        self.0.note(from, Signal::Watermark(watermark));
        match first {
            IDLE => self.0.note(from, Signal::Idle),
            ENDED => self.0.end(from),
            _ => {}
        }
        Ok(())
    }

    fn turn(&mut self, next: &mut impl Downstream<T>) -> Result<()> {
        self.0.announce(next)
    }
}
