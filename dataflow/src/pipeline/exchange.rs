//! The steps that move records between tasks. Each ends one stage and starts the next.

use super::downstream::{Downstream, push_encoded};
use super::form::peek;
use super::job::Run;
use super::signal::Stamp;
use super::stage::{Inlet, in_turn};
use super::stream::{About, Upstream};
use super::time::to_key_owner;
use super::{Flow, Sendable, Stream};
use crate::codec::Encoded;
use crate::operation::{Builder, Pattern, Route, Sender};
use crate::{AllGather, Gather, KeyedPartition, LoadBalance, Network, Receiver, Record, Result, TaskId};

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
            return self.gather_in_time_order("gather_streaming");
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
        let about = self.about.exchanged(name);
        let upstream = move |run: &mut Run<'r>, sender: Sender<_, _>| {
            let outlet = |task| Outlet { net: Network::clone(&run.scope), task, sender: sender.clone() };
            let outlets = run.tasks.local().map(outlet).collect();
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
            self.timed_exchange("partition_by_key", to_key_owner)
        } else {
            let open = |run: &Run<'r>| Ok(KeyedPartition::between(&run.scope, &run.tasks, &run.tasks));
            self.exchange("partition_by_key", open).boxed()
        };
        partitioned.by_key_if(true)
    }
}

type Build<'r, P> = dyn FnOnce(&Run<'r>) -> Result<Builder<'r, P>> + 'r;

/// Its type says nothing of the stages before it.
struct Exchange<'r, P: Pattern<'r>> {
    about: About,
    build: Box<Build<'r, P>>,
    upstream: Upstream<'r, Sender<P::In, P::Route>>,
}

impl<'r, U: Sendable + ?Sized, P: Pattern<'r, Out = U::Owned, Route: 'r> + 'r> Flow<'r, U>
    for Exchange<'r, P>
{
    fn connect<K: Downstream<U> + 'r>(self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()> {
        let (operation, inlets) = ((self.build)(run)?, run.inlets::<U, K>(&self.about, sinks)?);
        let operation = Builder { spec: self.about.node.mark(operation.spec), ..operation };
        let (sender, results) = operation.receive(in_turn(inlets))?.split();
        run.wait_for(results);
        (self.upstream)(run, sender)
    }
}

/// The end of a stage. The operation ends when the last of them is dropped.
struct Outlet<T, W> {
    net: Network,
    task: TaskId,
    sender: Sender<T, W>,
}

impl<T: Sendable + ?Sized, W: Route<T::Owned>> Downstream<T> for Outlet<T::Owned, W> {
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, _: Stamp) -> Result<()> {
        self.sender.send(self.task, peek::<T>(&record).item())
    }

    #[inline(always)]
    fn forward(&mut self, record: &[u8]) -> Option<Result<()>> {
        self.sender.route.send_encoded(&self.sender.edge, self.task, record)
    }

    #[inline(always)]
    fn is_behind(&self) -> bool {
        self.net.has_overdrawn()
    }
}

impl<T: Sendable + ?Sized, K: Downstream<T>> Receiver<T::Owned> for Inlet<T, K> {
    type Output = ();

    fn receive_encoded(&mut self, _source: TaskId, records: Encoded<'_, T::Owned>) -> Result<usize> {
        self.feed(records.iter(), |sink, bytes| push_encoded::<T>(sink, bytes))
    }

    fn into_output(self) {}

    fn may_wait_outside(&self) -> bool {
        false
    }
}
