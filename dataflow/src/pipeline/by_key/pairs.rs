//! How pairs reach the step that holds them: over an edge, or directly if they are on their task.

use std::marker::PhantomData;

use crate::codec::{Encoded, Message, Raw, field, item};
use crate::edge::{EdgeSender, EdgeSpec};
use crate::keyed::{owner_of, tag_of, with_canonical_keys};
use crate::pipeline::downstream::Downstream;
use crate::pipeline::held::Shared;
use crate::pipeline::job::Run;
use crate::pipeline::signal::Stamp;
use crate::pipeline::stage::in_turn;
use crate::{Network, Partition, Receiver, Record, Result, Step, TaskId, Tasks};

/// Tables work best on this many bytes of pairs at a time.
const BATCH: usize = 8 << 10;

/// Encoded pairs. Its vector is never shortened, so that no byte is written twice.
#[derive(Default)]
pub(super) struct PairBatch {
    bytes: Vec<u8>,
    used: usize,
    count: usize,
}

impl PairBatch {
    /// True if it is now full.
    #[inline(always)]
    pub(super) fn add<T: Record>(&mut self, pair: &impl Message<T>) -> Result<bool> {
        let end = self.used + field::framed_size::<T>(pair.size()?);
        if end > self.bytes.len() {
            self.grow(end);
        }
        field::write_message(pair, &mut &mut self.bytes[self.used..end])?;
        (self.count, self.used) = (self.count + 1, end);
        Ok(end >= BATCH)
    }

    #[cold]
    fn grow(&mut self, end: usize) {
        self.bytes.resize(end + end.min(BATCH), 0);
    }

    pub(super) fn pairs<'a, K: Record, V: Record>(
        &'a self,
        copy: &'a mut Vec<u8>,
    ) -> Result<Encoded<'a, (K, V)>> {
        with_canonical_keys(Encoded::counted(self.count, &self.bytes[..self.used]), copy)
    }

    /// Drops all but its last `count` pairs, which have so many `bytes`.
    pub(super) fn keep_last(&mut self, count: usize, bytes: usize) {
        self.bytes.copy_within(self.used - bytes..self.used, 0);
        (self.count, self.used) = (count, bytes);
    }
}

/// Takes pairs with canonical keys, from the task at the position `source`.
pub(super) trait TakePairs<K, V> {
    fn take(&mut self, source: u32, pairs: Encoded<'_, (K, V)>) -> Result<()>;
    fn end(&mut self);
}

/// The part of a holding step that takes its input.
pub(super) trait HoldPairs<K, V> {
    fn hold(&mut self, source: u32, pairs: Encoded<'_, (K, V)>) -> Result<()>;
}

impl<K, V, H: HoldPairs<K, V>> TakePairs<K, V> for Shared<H> {
    #[inline]
    fn take(&mut self, source: u32, pairs: Encoded<'_, (K, V)>) -> Result<()> {
        self.borrow_mut().step.hold(source, pairs)
    }

    fn end(&mut self) {
        self.borrow_mut().has_input_ended = true;
    }
}

impl<'r> Run<'r> {
    /// Opens an edge to `takers`, one on each local task.
    pub(super) fn open_pairs<K: Record, V: Record>(
        &mut self,
        spec: &EdgeSpec,
        takers: impl IntoIterator<Item = impl TakePairs<K, V> + 'r>,
    ) -> Result<EdgeSender<(K, V)>> {
        let arrivals = takers.into_iter().map(|taker| Arrivals { taker, tasks: self.tasks.clone() });
        let (edge, results) = spec.open(&self.scope, in_turn(arrivals))?;
        self.wait_for(results);
        Ok(edge)
    }
}

struct Arrivals<H> {
    taker: H,
    tasks: Tasks,
}

impl<K: Record, V: Record, H: TakePairs<K, V>> Receiver<(K, V)> for Arrivals<H> {
    type Output = ();

    fn receive_encoded(&mut self, source: TaskId, pairs: Encoded<'_, (K, V)>) -> Result<usize> {
        self.taker.take(tag_of(&self.tasks, source), with_canonical_keys(pairs, &mut Vec::new())?)?;
        Ok(pairs.len())
    }

    fn into_output(mut self) {
        self.taker.end();
    }

    fn may_wait_outside(&self) -> bool {
        false
    }
}

/// Hands a task's pairs to its own step.
pub(super) struct Local<K, V, H> {
    taker: H,
    batch: PairBatch,
    pair: PhantomData<fn(K, V)>,
}

impl<K: Record, V: Record, H: TakePairs<K, V>> Local<K, V, H> {
    pub(super) fn new(taker: H) -> Self {
        Self { taker, batch: PairBatch::default(), pair: PhantomData }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, pair: impl Message<(K, V)>) -> Result<()> {
        if self.batch.add(&pair)? { self.hand_over() } else { Ok(()) }
    }

    pub(super) fn hand_over(&mut self) -> Result<()> {
        if self.batch.used == 0 {
            return Ok(());
        }
        self.taker.take(0, self.batch.pairs(&mut Vec::new())?)?;
        self.batch.keep_last(0, 0);
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<Step> {
        self.hand_over().map(|()| self.taker.end()).map(|()| Step::Done)
    }
}

/// Sends a task's pairs to the tasks of their keys.
pub(super) struct ToOwners<K, V> {
    pub(super) net: Network,
    pub(super) task: TaskId,
    pub(super) edge: EdgeSender<(K, V)>,
}

impl<K: Record, V: Record> ToOwners<K, V> {
    #[inline(always)]
    pub(super) fn send(&self, pair: &(K, V)) -> Result<()> {
        self.edge.send(self.task, Partition::<K>::position_of(item(&pair.0), self.edge.lanes())?, pair)
    }

    /// Its key must be canonical.
    #[inline(always)]
    pub(super) fn send_encoded(&self, pair: &[u8]) -> Result<()> {
        self.edge.send(self.task, owner_of::<K>(pair, self.edge.lanes())?, Raw(pair))
    }
}

/// The end of the stage before a step that holds pairs as they are.
pub(super) enum Pairs<K, V, H> {
    Local(Local<K, V, H>),
    Sent(ToOwners<K, V>),
}

impl<K: Record, V: Record, H: TakePairs<K, V>> Downstream<(K, V)> for Pairs<K, V, H> {
    #[inline(always)]
    fn push(&mut self, pair: (K, V), _: Stamp) -> Result<()> {
        match self {
            Self::Local(local) => local.add(&pair),
            Self::Sent(owners) => owners.send(&pair),
        }
    }

    #[inline(always)]
    fn forward(&mut self, pair: &[u8]) -> Option<Result<()>> {
        match self {
            Self::Local(local) => Some(local.add(Raw(pair))),
            Self::Sent(owners) => K::is_canonical().then(|| owners.send_encoded(pair)),
        }
    }

    #[inline(always)]
    fn is_behind(&self) -> bool {
        matches!(self, Self::Sent(owners) if owners.net.has_overdrawn())
    }

    fn settle(&mut self) -> Result<bool> {
        if let Self::Local(local) = self { local.hand_over().map(|()| true) } else { Ok(true) }
    }

    fn finish(&mut self) -> Result<Step> {
        if let Self::Local(local) = self { local.finish() } else { Ok(Step::Done) }
    }
}
