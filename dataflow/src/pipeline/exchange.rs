//! The steps that move records between tasks. Each ends one stage and starts the next.

use super::downstream::{Downstream, Stamp};
use super::form::{decode, peek};
use super::job::Run;
use super::stage::{Inlet, in_turn};
use super::stream::About;
use super::{Flow, Form, Sendable, Stream};
use crate::codec::Encoded;
use crate::operation::{Builder, Pattern, Route, Sender};
use crate::{
    AllGather, Gather, KeyedPartition, LoadBalance, Network, Partition, Receiver, Record, Result, TaskId,
};

impl<'r, T: Sendable + ?Sized, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Spreads the records over the tasks, so that one which is slow gets fewer.
    #[track_caller]
    pub fn rebalance(self) -> Stream<'r, T> {
        if self.about.has_event_time {
            let mut turn = 0;
            return self.timed_exchange("rebalance", move |_, tasks| {
                turn = (turn + 1) % tasks;
                Ok(turn..turn + 1)
            });
        }
        self.exchange("rebalance", |run| Ok(LoadBalance::between(&run.scope, &run.tasks, &run.tasks))).boxed()
    }

    /// Gives every task every record.
    #[track_caller]
    pub fn broadcast(self) -> Stream<'r, T> {
        if self.about.has_event_time {
            return self.timed_exchange("broadcast", |_, tasks| Ok(0..tasks));
        }
        let open = |run: &Run<'r>| Ok(AllGather::between(&run.scope, &run.tasks, &run.tasks).streaming());
        self.exchange("broadcast", open).boxed()
    }

    /// Brings all records to the first task once the stream has ended: the first task's, then the
    /// second's, and so on. So a sorted stream stays sorted.
    #[track_caller]
    pub fn gather(self) -> Stream<'r, T, impl Flow<'r, T>> {
        self.about.node.keep_order();
        self.exchange("gather", |run| Gather::between(&run.scope, &run.tasks, run.tasks.as_slice()[0]))
            .at_the_end()
    }

    /// Brings all records to the first task as they come. If they have an event time, they come
    /// out in its order, each when the watermark has passed it.
    #[track_caller]
    pub fn gather_streaming(self) -> Stream<'r, T> {
        if self.about.has_event_time {
            return self.timed_exchange("gather_streaming", |_, _| Ok(0..1)).in_time_order();
        }
        let open = |run: &Run<'r>| Gather::between(&run.scope, &run.tasks, run.tasks.as_slice()[0]);
        self.exchange("gather_streaming", move |run| Ok(open(run)?.streaming())).boxed()
    }

    /// A step that sends each record into the operation that `build` describes.
    #[track_caller]
    pub(super) fn exchange<U, P, F>(self, name: &'static str, build: F) -> Stream<'r, U, impl Flow<'r, U>>
    where
        U: Sendable + ?Sized,
        P: Pattern<'r, In = T::Owned, Out = U::Owned, Route: Route<T::Owned> + Clone + 'r> + 'r,
        F: FnOnce(&Run<'r>) -> Result<Builder<'r, P>> + 'r,
    {
        self.exchange_by(
            name,
            build,
            #[inline(always)]
            |sender, task, record| sender.send(task, record.item()),
        )
    }

    /// Like [`exchange`](Self::exchange), for an operation that takes what `send` makes of a record.
    #[track_caller]
    pub(super) fn exchange_by<U, P, F, G>(
        self,
        name: &'static str,
        build: F,
        send: G,
    ) -> Stream<'r, U, impl Flow<'r, U>>
    where
        U: Sendable + ?Sized,
        P: Pattern<'r, Out = U::Owned, Route: Clone + 'r> + 'r,
        F: FnOnce(&Run<'r>) -> Result<Builder<'r, P>> + 'r,
        G: Fn(&mut Sender<P::In, P::Route>, TaskId, &T) -> Result<()> + Copy + 'r,
    {
        let about = self.about.exchanged(name);
        let upstream = move |run: &mut Run<'r>, sender| {
            let outlets = run.outlets(sender, send);
            self.flow.connect(run, outlets)
        };
        Stream::new(about.clone(), Exchange { about, build: Box::new(build), upstream: Box::new(upstream) })
    }
}

impl<'r, K: Record, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Brings the pairs with equal keys to the same task, unless they are known to be there.
    #[track_caller]
    pub fn partition_by_key(self) -> Stream<'r, (K, V)> {
        let partitioned = if self.about.is_by_key {
            self.boxed()
        } else if self.about.has_event_time {
            let route =
                |pair: &(K, V), tasks| Partition::<K>::position_of(pair.0.item(), tasks).map(|at| at..at + 1);
            self.timed_exchange("partition_by_key", route)
        } else {
            let open = |run: &Run<'r>| Ok(KeyedPartition::between(&run.scope, &run.tasks, &run.tasks));
            self.exchange("partition_by_key", open).boxed()
        };
        partitioned.by_key_if(true)
    }
}

type Build<'r, P> = dyn FnOnce(&Run<'r>) -> Result<Builder<'r, P>> + 'r;
type Upstream<'r, E> = dyn FnOnce(&mut Run<'r>, E) -> Result<()> + 'r;

/// Its type says nothing of the stages before it.
struct Exchange<'r, P: Pattern<'r>> {
    about: About,
    build: Box<Build<'r, P>>,
    upstream: Box<Upstream<'r, Sender<P::In, P::Route>>>,
}

impl<'r, U: Sendable + ?Sized, P: Pattern<'r, Out = U::Owned, Route: 'r> + 'r> Flow<'r, U>
    for Exchange<'r, P>
{
    fn connect<K: Downstream<U> + 'r>(self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()> {
        let sender = run.open::<U, P, K>(&self.about, (self.build)(run)?, sinks)?;
        (self.upstream)(run, sender)
    }
}

impl<'r> Run<'r> {
    /// Opens an operation, and starts the stage that it feeds.
    pub(super) fn open<U: Sendable + ?Sized, P: Pattern<'r, Out = U::Owned>, K: Downstream<U> + 'r>(
        &mut self,
        about: &About,
        operation: Builder<'r, P>,
        sinks: Vec<K>,
    ) -> Result<Sender<P::In, P::Route>> {
        let inlets = self.inlets::<U, K>(about, sinks)?;
        let operation = Builder { spec: about.node.mark(operation.spec), ..operation };
        let (sender, results) = operation.receive(in_turn(inlets))?.split();
        self.wait_for(results);
        Ok(sender)
    }

    pub(super) fn outlets<E: Clone, G: Copy>(&self, sender: E, send: G) -> Vec<Outlet<E, G>> {
        self.tasks
            .local()
            .map(|task| Outlet { net: Network::clone(&self.scope), task, sender: sender.clone(), send })
            .collect()
    }
}

/// The end of a stage. The operation ends when the last of them is dropped.
pub(super) struct Outlet<E, G> {
    net: Network,
    task: TaskId,
    sender: E,
    send: G,
}

impl<T: Form + ?Sized, E, G: Fn(&mut E, TaskId, &T) -> Result<()>> Downstream<T> for Outlet<E, G> {
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, _: Stamp) -> Result<()> {
        (self.send)(&mut self.sender, self.task, peek::<T>(&record))
    }

    #[inline(always)]
    fn is_behind(&self) -> bool {
        self.net.has_overdrawn()
    }
}

impl<T: Sendable + ?Sized, K: Downstream<T>> Receiver<T::Owned> for Inlet<T, K> {
    type Output = ();

    fn receive_encoded(&mut self, _source: TaskId, records: Encoded<'_, T::Owned>) -> Result<usize> {
        self.feed(records.iter(), |sink, bytes| sink.push(decode::<T>(bytes)?, Stamp::NONE))
    }

    fn into_output(self) {}

    fn may_wait_outside(&self) -> bool {
        false
    }
}
