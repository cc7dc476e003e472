//! Where streams start.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use super::downstream::{Downstream, RECORDS_PER_TURN};
use super::job::Run;
use super::plan::Node;
use super::read_ahead::ReadAhead;
use super::signal::Stamp;
use super::stage::{Feed, FeedKind};
use super::stream::About;
use super::{Flow, Form, Pipeline, Stream};
use crate::snapshot::{Snapshot, damaged};
use crate::{Network, Result, Step, TaskId};

/// How long a source should run before it lets the rank pump.
const TURN: Duration = Duration::from_micros(500);
/// The most bytes that the thread of a blocking source may be ahead.
const READ_AHEAD: usize = 16 << 20;

impl Pipeline {
    /// The items of `records`, dealt to the tasks like cards. Every rank must give the same items,
    /// and each task steps through them all, so prefer [`generate`](Self::generate) for many.
    ///
    /// Before [`event_time`](Stream::event_time) they stay one sequence, on the first task.
    #[track_caller]
    pub fn iter<'r, I>(&self, records: I) -> Stream<'r, I::Item, impl Flow<'r, I::Item> + use<'r, I>>
    where
        I: IntoIterator<IntoIter: Clone + 'r, Item: 'r>,
    {
        let (records, tasks, about) = (records.into_iter(), self.tasks.clone(), self.about("iter", false));
        let node = about.node.clone();
        node.describe(|| format!("{:?}", records.size_hint()));
        self.source(about, move |task| {
            let (position, dealt_to) = (
                tasks.position(task).unwrap_or_default(),
                if node.are_splits_needed() { 1 } else { tasks.len() },
            );
            Ok((position < dealt_to).then(|| Items(records.clone().skip(position).step_by(dealt_to))))
        })
    }

    /// What `records` gives for each task. The iterators need not end, but they must not block. In a job
    /// with checkpoints they must give the same on every run, since a restart skips those that it has had.
    #[track_caller]
    pub fn generate<'r, I, F>(
        &self,
        mut records: F,
    ) -> Stream<'r, I::Item, impl Flow<'r, I::Item> + use<'r, I, F>>
    where
        I: IntoIterator<IntoIter: 'r, Item: 'r>,
        F: FnMut(TaskId) -> I + 'r,
    {
        self.source(self.about("generate", false), move |task| Ok(Items(records(task).into_iter())))
    }

    /// Like [`generate`](Self::generate), for iterators that block, such as a socket's lines. Each
    /// runs on a thread of its own, so the rank goes on while it waits.
    #[track_caller]
    pub fn blocking<'r, I, F>(
        &self,
        mut records: F,
    ) -> Stream<'r, I::Item, impl Flow<'r, I::Item> + use<'r, I, F>>
    where
        I: IntoIterator<Item: Send> + Send + 'static,
        F: FnMut(TaskId) -> I + 'r,
    {
        let bytes = (self.net.budget().total() / 8 / self.tasks.local().count().max(1)).min(READ_AHEAD);
        self.source(self.live("blocking"), move |task| {
            let mut ahead = ReadAhead::start(records(task), bytes)?;
            Ok(Polled(move || Ok(ahead.poll())))
        })
    }

    /// What each task's function gives when it is polled: a record, `Pending` if there is none
    /// yet, or `Ready(None)` at the end. It needs no thread, so the simulator can replay it.
    #[track_caller]
    pub fn poll<'r, T: 'r, P, F>(&self, mut make: F) -> Stream<'r, T, impl Flow<'r, T> + use<'r, T, P, F>>
    where
        P: FnMut() -> Result<Poll<Option<T>>> + 'r,
        F: FnMut(TaskId) -> P + 'r,
    {
        self.source(self.live("poll"), move |task| Ok(Polled(make(task))))
    }

    #[track_caller]
    fn live(&self, name: &'static str) -> About {
        let about = self.about(name, true);
        about.node.cannot_be_saved(
            "it cannot give its records again; `follow` files, or `read` `Splits` of your own that have a `position`",
        );
        about
    }

    #[track_caller]
    pub(super) fn about(&self, name: &'static str, is_live: bool) -> About {
        let node = Node::source(name, self.checkpoints.is_some());
        About {
            pipeline: self.clone(),
            node,
            is_by_key: false,
            has_event_time: false,
            is_live,
            needs_the_end: false,
            is_at_source: true,
            inputs: 1,
            cached: None,
        }
    }

    pub(super) fn source<'r, T: Form + ?Sized + 'r, R: Source<T> + 'r, M: FnMut(TaskId) -> Result<R> + 'r>(
        &self,
        about: About,
        make: M,
    ) -> Stream<'r, T, Origin<M>> {
        Stream::new(about.clone(), Origin { about, make })
    }
}

/// One task's input.
pub(super) trait Source<T: Form + ?Sized> {
    /// Whether it signals what becomes of its splits, and asks which to read.
    const HAS_SPLITS: bool = false;
    /// Whether it may wait for ever, whatever it reads.
    const IS_LIVE: bool = false;

    /// Gives `sink` some records, but none after `go_on` has said no. It is [`Step::Waiting`] if it has none for now.
    fn pour_while<K: Downstream<T>>(&mut self, sink: &mut K, go_on: impl FnMut(&K) -> bool) -> Result<Step>;

    /// Saves or restores how far it has read, which is so many `records`.
    fn persist(&mut self, state: &mut Snapshot, records: u64) -> Result<()>;

    /// How far it has read, if it can say more than how many records.
    fn places(&self) -> Option<Vec<String>> {
        None
    }
}

/// `None` on a task that has nothing to read.
impl<T: Form + ?Sized, R: Source<T>> Source<T> for Option<R> {
    const HAS_SPLITS: bool = R::HAS_SPLITS;

    #[inline]
    fn pour_while<K: Downstream<T>>(&mut self, sink: &mut K, go_on: impl FnMut(&K) -> bool) -> Result<Step> {
        self.as_mut().map_or(Ok(Step::Done), |source| source.pour_while(sink, go_on))
    }

    fn persist(&mut self, state: &mut Snapshot, records: u64) -> Result<()> {
        self.as_mut().map_or(Ok(()), |source| source.persist(state, records))
    }

    fn places(&self) -> Option<Vec<String>> {
        self.as_ref().map_or(Some(Vec::new()), R::places)
    }
}

struct Items<I>(I);

impl<I: Iterator> Source<I::Item> for Items<I> {
    #[inline]
    fn pour_while<K: Downstream<I::Item>>(
        &mut self,
        sink: &mut K,
        go_on: impl FnMut(&K) -> bool,
    ) -> Result<Step> {
        Polled(|| Ok(Poll::Ready(self.0.next()))).pour_while(sink, go_on)
    }

    fn persist(&mut self, state: &mut Snapshot, records: u64) -> Result<()> {
        match records.checked_sub(1).filter(|_| state.is_loading()).map(|last| self.0.nth(last as usize)) {
            Some(None) => {
                Err(damaged(format_args!("an iterator has fewer than the {records} items that it had given")))
            }
            _ => Ok(()),
        }
    }
}

struct Polled<P>(P);

impl<T, P: FnMut() -> Result<Poll<Option<T>>>> Source<T> for Polled<P> {
    const IS_LIVE: bool = true;

    #[inline]
    fn pour_while<K: Downstream<T>>(
        &mut self,
        sink: &mut K,
        mut go_on: impl FnMut(&K) -> bool,
    ) -> Result<Step> {
        let mut step = Step::Waiting;
        while let Poll::Ready(record) = self.0()? {
            let Some(record) = record else { return Ok(Step::Done) };
            step = Step::Working;
            sink.push(record, Stamp::NONE)?;
            if !go_on(sink) {
                break;
            }
        }
        Ok(step)
    }

    fn persist(&mut self, _: &mut Snapshot, _: u64) -> Result<()> {
        unreachable!("a job with checkpoints refuses it")
    }
}

pub(super) struct Origin<M> {
    about: About,
    make: M,
}

impl<'r, T, R, M> Flow<'r, T> for Origin<M>
where
    T: Form + ?Sized + 'r,
    R: Source<T> + 'r,
    M: FnMut(TaskId) -> Result<R> + 'r,
{
    fn connect<K: Downstream<T> + 'r>(mut self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()> {
        run.has_live_source |= R::IS_LIVE;
        let stage = |(task, sink)| {
            let (source, net) = ((self.make)(task)?, Network::clone(&run.scope));
            let feed = Pulled::<T, R> {
                source,
                net,
                pace: 1,
                given: 0,
                whose: (self.about.node.clone(), task),
                records: PhantomData,
            };
            Ok((feed, Rc::new(RefCell::new(sink))))
        };
        let stages = run.tasks.local().zip(sinks).map(stage).collect::<Result<_>>()?;
        run.start::<T, _, _>(&self.about, stages)
    }
}

struct Pulled<T: ?Sized, R> {
    source: R,
    net: Network,
    /// How many records take about a [`TURN`].
    pace: usize,
    given: u64,
    whose: (Rc<Node>, TaskId),
    records: PhantomData<fn(&T)>,
}

impl<T: Form + ?Sized, R: Source<T>, K: Downstream<T>> Feed<K> for Pulled<T, R> {
    const KIND: FeedKind = if R::HAS_SPLITS { FeedKind::Splits } else { FeedKind::Source };

    fn places(&self) -> Vec<String> {
        let (node, task) = &self.whose;
        self.source.places().unwrap_or_else(|| {
            vec![format!("task {task} of the {} after {} records", node.label(), self.given)]
        })
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.given).and_then(|()| self.source.persist(state, self.given))
    }

    fn pour(&mut self, sink: &mut K) -> Result<Step> {
        let (start, mut has_read) = (self.net.now(), false);
        loop {
            let mut left = self.pace;
            let step = self.source.pour_while(sink, |sink| {
                left -= 1;
                left > 0 && !sink.has_fallen_behind()
            })?;
            self.given += (self.pace - left) as u64;
            if step == Step::Done || sink.has_enough() {
                return Ok(Step::Done);
            }
            let time = self.net.now() - start;
            let is_brief = left == 0 && time < TURN / 256;
            if time > TURN {
                self.pace = self.pace.div_ceil(2);
            } else if left == 0 {
                // A leap, so that a small job is soon over; but the first record says little of the rest.
                self.pace =
                    (self.pace * if is_brief && self.pace > 1 { 256 } else { 2 }).min(RECORDS_PER_TURN);
            }
            if !is_brief || self.pace == RECORDS_PER_TURN || sink.is_behind() {
                return Ok(if step == Step::Waiting && !has_read { step } else { Step::Working });
            }
            has_read = true;
        }
    }
}
