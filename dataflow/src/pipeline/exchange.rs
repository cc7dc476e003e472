//! The steps that move records between tasks. Each ends one stage and starts the next.

use super::downstream::{Downstream, push_encoded};
use super::form::peek;
use super::held::{HoldRecords, Holding, Holds};
use super::job::Run;
use super::signal::Stamp;
use super::stage::{Inlet, in_turn};
use super::stream::{About, Upstream};
use super::time::to_key_owner;
use super::{Flow, Sendable, Stream};
use crate::codec::Encoded;
use crate::operation::{Builder, Pattern, Route, Sender};
use crate::snapshot::Snapshot;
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
        let about = self.about.clone().exchanged(name);
        let upstream = self.into_outlets::<_, false>(&about);
        Stream::new(about.clone(), Exchange { about, build: Box::new(build), upstream })
    }

    /// Deals the records in strict turns, so that each task gets the same on every run.
    #[track_caller]
    pub(super) fn dealt(self, name: &'static str) -> Stream<'r, T, impl Flow<'r, T>> {
        let about = self.about.clone().exchanged(name);
        let build =
            |run: &Run<'r>| Ok(LoadBalance::between(&run.scope, &run.tasks, &run.tasks).round_robin());
        let upstream = self.into_outlets::<_, true>(&about);
        Stream::new(about.clone(), Exchange { about, build: Box::new(build), upstream })
    }

    /// The same as an [`exchange`](Self::exchange), to a step that holds all records until they have ended.
    /// `build` also says how to make that step.
    #[track_caller]
    pub(super) fn held_exchange<P, H, M>(
        self,
        name: &'static str,
        build: impl FnOnce(&mut Run<'r>, &About) -> Result<(Builder<'r, P>, M)> + 'r,
    ) -> Stream<'r, T, HeldExchange<'r, P, M>>
    where
        P: Pattern<'r, In = T::Owned, Out = T::Owned, Route: Route<T::Owned> + Clone + 'r> + 'r,
        H: Holding<T> + HoldRecords<T::Owned> + 'r,
        M: FnMut() -> H + 'r,
    {
        self.about.node.keep_order();
        let about = self.about.clone().exchanged(name);
        let upstream = self.into_outlets::<_, false>(&about);
        Stream::new(about.clone(), HeldExchange { about, build: Box::new(build), upstream }).at_the_end()
    }

    fn into_outlets<W: Route<T::Owned> + Clone + 'r, const IN_TURN: bool>(
        self,
        exchange: &About,
    ) -> Upstream<'r, Sender<T::Owned, W>> {
        exchange.node.describe_type::<T::Owned>();
        Box::new(move |run, sender| {
            let outlet = |task| {
                let (net, turn) = (Network::clone(&run.scope), run.tasks.position(task).unwrap_or_default());
                Outlet::<_, _, IN_TURN> { net, task, turn, sender: sender.clone() }
            };
            let outlets = run.tasks.local().map(outlet).collect();
            self.flow.connect(run, outlets)
        })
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
        let (sender, results) = operation.receive(in_turn(run.gates(&self.about, inlets)?))?.split();
        run.wait_for(results);
        (self.upstream)(run, sender)
    }
}

type BuildHeld<'r, P, M> = dyn FnOnce(&mut Run<'r>, &About) -> Result<(Builder<'r, P>, M)> + 'r;

pub(super) struct HeldExchange<'r, P: Pattern<'r>, M> {
    about: About,
    build: Box<BuildHeld<'r, P, M>>,
    upstream: Upstream<'r, Sender<P::In, P::Route>>,
}

impl<'r, T, P, H, M> Flow<'r, T> for HeldExchange<'r, P, M>
where
    T: Sendable + ?Sized,
    P: Pattern<'r, Out = T::Owned, Route: 'r> + 'r,
    H: Holding<T> + HoldRecords<T::Owned> + 'r,
    M: FnMut() -> H + 'r,
{
    fn connect<K: Downstream<T> + 'r>(self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()> {
        let (operation, make) = (self.build)(run, &self.about)?;
        let receivers = Vec::from_iter(run.hold::<T, _, _>(&self.about, sinks, make)?.into_iter().map(Holds));
        let operation = Builder { spec: self.about.node.mark(operation.spec), ..operation };
        let (sender, results) = operation.receive(in_turn(receivers))?.split();
        run.wait_for(results);
        (self.upstream)(run, sender)
    }
}

/// The end of a stage. The operation ends when the last of them is dropped.
struct Outlet<T, W, const IN_TURN: bool> {
    net: Network,
    task: TaskId,
    /// The next lane, if it takes them in turn and not as the route says.
    turn: usize,
    sender: Sender<T, W>,
}

impl<T: Sendable + ?Sized, W: Route<T::Owned>, const IN_TURN: bool> Downstream<T>
    for Outlet<T::Owned, W, IN_TURN>
{
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, _: Stamp) -> Result<()> {
        let (record, edge) = (peek::<T>(&record).item(), &self.sender.edge);
        if !IN_TURN {
            return self.sender.send(self.task, record);
        }
        let next = if self.turn + 1 == edge.lanes() { 0 } else { self.turn + 1 };
        edge.send(self.task, std::mem::replace(&mut self.turn, next), record)
    }

    #[inline(always)]
    fn forward(&mut self, record: &[u8]) -> Option<Result<()>> {
        if IN_TURN { None } else { self.sender.route.send_encoded(&self.sender.edge, self.task, record) }
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.turn)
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
