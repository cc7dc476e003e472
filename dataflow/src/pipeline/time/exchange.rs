//! An exchange that carries event times and watermarks along with the records.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use super::{Frontier, Lead};
use crate::codec::{Codec, Encoded, Item, Message, size_of_record};
use crate::edge::EdgeSender;
use crate::pipeline::downstream::{Downstream, Fused, Transform};
use crate::pipeline::form::{decode, peek};
use crate::pipeline::job::Run;
use crate::pipeline::signal::{Advice, DAWN, Handful, Pace, Signal, SplitId, Stamp, Time};
use crate::pipeline::stage::{Inlet, in_turn};
use crate::pipeline::stream::{About, Upstream};
use crate::pipeline::{Flow, Sendable, Stream};
use crate::snapshot::{Persist, Snapshot};
use crate::{Error, ErrorKind, Network, Partition, Receiver, Record, Result, Step, TaskId, Tasks};

/// A kind, a time and a record. Notes have zeros for a record, so that all may have one size.
type Envelope<R> = (u8, Time, R);

/// The bytes before the record.
const HEAD: usize = 1 + size_of::<Time>();

const RECORD: u8 = 0;
/// The next record is behind this watermark of its split.
const BEHIND: u8 = 1;
/// The states of a sender, with its watermark.
const ACTIVE: u8 = 2;
const IDLE: u8 = 3;
const ENDED: u8 = 4;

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
        self.encoded_exchange(name, route).then::<T, _>("decode", |_| Decode).unlisted().boxed()
    }

    /// The same, but it gives their encodings.
    #[track_caller]
    pub(in crate::pipeline) fn encoded_exchange(
        self,
        name: &'static str,
        route: impl FnMut(&T, usize) -> Result<Range<usize>> + Clone + 'r,
    ) -> Stream<'r, [u8], TimedExchange<'r, T::Owned>> {
        let about = About { has_event_time: self.about.has_event_time, ..self.about.exchanged(name) };
        about.node.describe_type::<T::Owned>();
        let upstream = move |run: &mut Run<'r>, (edge, echoes): Opened<T::Owned>| {
            let pack = |(task, echo)| Pack {
                task,
                edge: edge.clone(),
                route: route.clone(),
                net: Network::clone(&run.scope),
                news: (ACTIVE, DAWN),
                told: (ACTIVE, DAWN),
                quiet_until: Duration::ZERO,
                is_stopped: false,
                sent: 0,
                bytes: 0,
                lead: Lead::new(run.scope.budget()),
                echo,
            };
            let packs = run.tasks.local().zip(echoes).map(pack).collect();
            self.flow.connect(run, packs)
        };
        Stream::new(about.clone(), TimedExchange { about, upstream: Box::new(upstream) })
    }
}

/// The route of a pair.
#[inline(always)]
pub(in crate::pipeline) fn to_key_owner<K: Record, V>(pair: &(K, V), tasks: usize) -> Result<Range<usize>> {
    Partition::<K>::position_of(pair.0.item(), tasks).map(|at| at..at + 1)
}

/// What the receiving end on a task tells the sending end there: the least watermark of all tasks,
/// and whether the steps after the exchange are ahead of another stream.
type Echo = Rc<Cell<(Time, bool)>>;

type Opened<R> = (EdgeSender<Envelope<R>>, Vec<Echo>);

pub(in crate::pipeline) struct TimedExchange<'r, R> {
    about: About,
    upstream: Upstream<'r, Opened<R>>,
}

impl<'r, R: Record> Flow<'r, [u8]> for TimedExchange<'r, R> {
    fn connect<K: Downstream<[u8]> + 'r>(self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()> {
        let tasks = run.tasks.clone();
        let echoes = Vec::from_iter(sinks.iter().map(|_| Rc::new(Cell::new((DAWN, false)))));
        let unpack = |(next, echo)| Fused::new(Unpack { frontier: Frontier::new(tasks.len()), echo }, next);
        let inlets = run.inlets(&self.about, sinks.into_iter().zip(echoes.clone()).map(unpack).collect())?;
        let arrivals = |inlet| Arrivals { inlet, tasks: tasks.clone(), behind: Vec::new() };
        let spec = self.about.spec(self.about.node.name);
        let gates = run.gates(&self.about, inlets.into_iter().map(arrivals))?;
        let (edge, results) = spec.open(&run.scope, in_turn(gates))?;
        run.wait_for::<Envelope<R>, _>(results);
        (self.upstream)(run, (edge, echoes))
    }
}

/// An envelope that borrows its record, or has none.
struct Letter<'a, R: Record>(u8, Time, Option<&'a Item<R>>, PhantomData<R>);

impl<R: Record> Message<Envelope<R>> for Letter<'_, R> {
    #[inline(always)]
    fn size(&self) -> Result<usize> {
        Ok(HEAD + self.2.map_or(Ok(size_of_record::<R>().unwrap_or(0)), R::Codec::size)?)
    }

    #[inline(always)]
    fn encode(&self, out: &mut [u8]) -> Result<()> {
        let (head, body) = out.split_at_mut(HEAD);
        head[0] = self.0;
        head[1..].copy_from_slice(&self.1.to_ne_bytes());
        let Some(record) = self.2 else {
            body.fill(0);
            return Ok(());
        };
        R::Codec::encode(record, body)
    }
}

struct Pack<R, F> {
    task: TaskId,
    edge: EdgeSender<Envelope<R>>,
    route: F,
    net: Network,
    /// The task's state and watermark, and what the other tasks have been told of them.
    news: (u8, Time),
    told: (u8, Time),
    quiet_until: Duration,
    is_stopped: bool,
    /// The records so far, and their bytes if those vary.
    sent: u64,
    bytes: u64,
    lead: Lead,
    echo: Echo,
}

impl<R: Record, F> Pack<R, F> {
    #[inline(never)]
    fn tell(&self, mut lanes: Range<usize>, (kind, time): (u8, Time)) -> Result<()> {
        lanes.try_for_each(|lane| self.edge.send(self.task, lane, Letter::<R>(kind, time, None, PhantomData)))
    }

    #[cold]
    fn tell_all(&mut self, state: u8) -> Result<()> {
        self.news.0 = state;
        self.told = self.news;
        self.quiet_until = self.net.now() + PAUSE_PER_TASK * self.edge.lanes() as u32;
        self.tell(0..self.edge.lanes(), self.news)
    }
}

impl<T: Sendable + ?Sized, F: FnMut(&T, usize) -> Result<Range<usize>>> Downstream<T> for Pack<T::Owned, F> {
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp) -> Result<()> {
        if self.news.0 == IDLE {
            self.tell_all(ACTIVE)?;
        }
        let record = peek::<T>(&record);
        let lanes = (self.route)(record, self.edge.lanes())?;
        if stamp.watermark > stamp.time {
            self.tell(lanes.clone(), (BEHIND, stamp.watermark))?;
        }
        for lane in lanes {
            let letter = Letter::<T::Owned>(RECORD, stamp.time, Some(record.item()), PhantomData);
            self.sent += 1;
            if size_of_record::<T::Owned>().is_none() {
                self.bytes += letter.size()? as u64;
            }
            self.edge.send(self.task, lane, letter)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn is_behind(&self) -> bool {
        self.net.has_overdrawn()
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        match signal {
            Signal::Watermark(watermark) if self.told.0 == IDLE => {
                self.news.1 = watermark;
                self.tell_all(ACTIVE)?;
            }
            Signal::Watermark(watermark) => self.news = (ACTIVE, watermark),
            Signal::Idle => self.news.0 = IDLE,
            Signal::Stopped => self.is_stopped = true,
            Signal::Split(..) => {}
        }
        Ok(())
    }

    fn turn(&mut self) -> Result<()> {
        if self.news != self.told && self.net.now() >= self.quiet_until {
            self.tell_all(self.news.0)
        } else {
            Ok(())
        }
    }

    fn advise(&mut self, _: SplitId) -> Advice {
        let (slowest, is_stream_ahead) = self.echo.get();
        let size =
            size_of_record::<Envelope<T::Owned>>().map_or(self.bytes / self.sent.max(1), |size| size as u64);
        let record_size = size.max(Advice::GO.record_size);
        let is_ahead =
            self.lead.is_too_long(self.news.1, [self.sent, record_size], slowest) || is_stream_ahead;
        Advice { pace: Pace::Go.unless_ahead(is_ahead), reading: None, record_size }
    }

    fn has_timer(&self) -> bool {
        self.news != self.told
    }

    // A note that was in flight may say that it is idle, so its first turn says that it is not.
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        if state.is_loading() {
            self.told.0 = IDLE;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Step> {
        self.tell_all(if self.is_stopped { self.news.0 } else { ENDED }).map(|()| Step::Done)
    }
}

struct Arrivals<K> {
    inlet: Inlet<[u8], Fused<Unpack, K, [u8]>>,
    tasks: Tasks,
    /// The senders whose next record is behind its watermark, with that.
    behind: Vec<(usize, Time)>,
}

impl<K: Downstream<[u8]>> Arrivals<K> {
    /// `behind` is the watermark of the next record, if it is behind that.
    #[inline(always)]
    fn open<'a>(
        &mut self,
        from: usize,
        behind: &mut Time,
        envelopes: impl Iterator<Item = &'a [u8]>,
    ) -> Result<usize> {
        let (Some(mut sink), mut fed) = (self.inlet.steps()?, 0) else { return Ok(0) };
        let (sink, mut envelopes) = (&mut *sink, envelopes.map(split));
        let mut records = [(0, &[][..]); Handful::MOST];
        loop {
            let (mut count, mut earliest, mut latest) = (0, Time::MAX, DAWN);
            let mut next = envelopes.next();
            while let Some((RECORD, time, record)) = next
                && sink.next.may_absorb()
                && *behind == DAWN
                && count < Handful::MOST
            {
                records[count] = (time, record);
                (count, earliest, latest) = (count + 1, earliest.min(time), latest.max(time));
                next = envelopes.next();
            }
            let records = &records[..count];
            if count > 0 && sink.next.absorb(Handful { records, earliest, latest })? {
                (fed, count) = (fed + count, 0);
            }
            for at in 0..=count {
                let own = records[..count].get(at).map(|&(time, record)| (RECORD, time, record));
                let Some((kind, time, record)) = own.or(next) else { return Ok(fed) };
                fed += 1;
                if kind == RECORD {
                    sink.push(
                        record,
                        Stamp { watermark: std::mem::replace(behind, DAWN), ..Stamp::at(time) },
                    )?;
                    if sink.has_fallen_behind() {
                        return Ok(fed);
                    }
                } else if kind == BEHIND {
                    *behind = time;
                } else {
                    sink.step.note(from, kind, time)?;
                }
            }
        }
    }
}

impl<K> Persist for Arrivals<K> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.behind)
    }
}

/// The kind, the time and the record.
#[inline(always)]
fn split(envelope: &[u8]) -> (u8, Time, &[u8]) {
    match envelope.split_first_chunk::<HEAD>() {
        Some((&[kind, time @ ..], record)) => (kind, Time::from_ne_bytes(time), record),
        None => (u8::MAX, DAWN, envelope),
    }
}

impl<R: Record, K: Downstream<[u8]>> Receiver<Envelope<R>> for Arrivals<K> {
    type Output = ();

    fn receive_encoded(&mut self, source: TaskId, envelopes: Encoded<'_, Envelope<R>>) -> Result<usize> {
        let from = self.tasks.position(source).unwrap_or_default();
        let mut watermark = self.behind.extract_if(.., |it| it.0 == from).next().map_or(DAWN, |it| it.1);
        let fed = match size_of_record::<Envelope<R>>() {
            Some(size) => {
                let all = envelopes.joined().or_else(|| envelopes.iter().next()).unwrap_or_default();
                self.open(from, &mut watermark, all.chunks_exact(size))?
            }
            None => self.open(from, &mut watermark, envelopes.iter())?,
        };
        self.behind.extend((watermark != DAWN).then_some((from, watermark)));
        Ok(fed)
    }

    fn into_output(self) {}

    fn may_wait_outside(&self) -> bool {
        false
    }
}

struct Unpack {
    frontier: Frontier,
    echo: Echo,
}

impl Unpack {
    #[cold]
    fn note(&mut self, from: usize, state: u8, watermark: Time) -> Result<()> {
        self.frontier.advance(from, watermark);
        match state {
            IDLE => self.frontier.rest(from),
            ENDED => self.frontier.end(from),
            ACTIVE => {}
            _ => return Err(Error::new(ErrorKind::Codec, "a record's time is damaged")),
        }
        Ok(())
    }
}

impl Transform<[u8], [u8]> for Unpack {
    #[inline(always)]
    fn push(&mut self, record: &[u8], stamp: Stamp, next: &mut impl Downstream<[u8]>) -> Result<()> {
        next.push(record, stamp)
    }

    fn turn(&mut self, next: &mut impl Downstream<[u8]>) -> Result<()> {
        self.frontier.announce(next)?;
        self.echo.set((self.frontier.watermark(), next.advise(SplitId::WHOLE).pace == Pace::Wait));
        Ok(())
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.frontier.persist(state)
    }

    fn finish(&mut self, next: &mut impl Downstream<[u8]>) -> Result<()> {
        self.frontier.announce(next)
    }
}

struct Decode;

impl<T: Sendable + ?Sized> Transform<[u8], T> for Decode {
    #[inline(always)]
    fn push(&mut self, record: &[u8], stamp: Stamp, next: &mut impl Downstream<T>) -> Result<()> {
        next.push(decode::<T>(record)?, stamp)
    }
}
