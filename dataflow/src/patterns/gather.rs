//! Gather and allgather: every record goes up a tree to one task.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use super::single_lane::SingleLane;
use super::to_all::ToAll;
use super::tree::{Relay, open_up};
use crate::codec::Encoded;
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Builder, Pattern, Sender};
use crate::{Budget, Receiver, Record, RecordQueue, Result, Round, Scope, Step, TaskId, Tasks};

/// Brings the sources' records to one target.
///
/// It is a batch: at the end of each round and of the stream the target gets the records by the
/// position of their source, then in the order sent. Until then they wait, on disk past the budget.
/// They come as one sequence, so a receiver is not told their sources.
pub struct Gather<T> {
    is_stream: bool,
    record: PhantomData<fn(T)>,
}

/// A [`Gather`] to many targets, each of which gets every record.
pub type AllGather<T> = ToAll<Gather<T>>;

impl<T: Record> Gather<T> {
    const BATCH: Self = Self { is_stream: false, record: PhantomData };

    /// A gather from `sources` to `target`, which is any task of their plan.
    ///
    /// # Errors
    /// If the plan has no such target.
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        target: TaskId,
    ) -> Result<Builder<'r, Self>> {
        let sources = sources.as_ref();
        Ok(Builder::new(net, EdgeSpec::new("gather", sources, &sources.select([target])?), Self::BATCH))
    }
}

impl<T: Record> AllGather<T> {
    /// An allgather from `sources` to `targets`. `net` is a `&Network` or a [`Scope`].
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        targets: impl AsRef<Tasks>,
    ) -> Builder<'r, Self> {
        Builder::new(net, EdgeSpec::new("allgather", sources, targets), Self(Gather::BATCH))
    }
}

impl<T> Builder<'_, Gather<T>> {
    /// Makes it a stream: records are delivered as they come, and a receiver is told their source.
    pub fn streaming(self) -> Self {
        self.with(|gather| Gather { is_stream: true, ..gather })
    }
}

impl<T> Builder<'_, AllGather<T>> {
    /// Makes it a stream: records are delivered as they come, and a receiver is told their source.
    pub fn streaming(self) -> Self {
        self.with(|ToAll(gather)| ToAll(Gather { is_stream: true, ..gather }))
    }
}

impl<'r, T: Record> Pattern<'r> for Gather<T> {
    type In = T;
    type Out = T;
    type Route = SingleLane;

    fn open<R: Receiver<T> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<T, SingleLane>, Results<T, R>)> {
        if self.is_stream {
            return open_up(scope, spec, make);
        }
        let (ordered, mut results) = spec.stage(spec.targets(), spec.targets()).open(scope, make)?;
        let (sender, collator) = open_up(scope, spec, |task| {
            let (sources, budget) = (spec.sources().clone(), spec.budget(scope));
            Ok(Collator { sources, budget, waiting: BTreeMap::new(), onward: Relay::new(task, &ordered) })
        })?;
        results.attach(collator);
        Ok((sender, results))
    }
}

/// Keeps a round's records, and passes them on by the position of their source.
struct Collator<T> {
    sources: Tasks,
    budget: Budget,
    waiting: BTreeMap<Option<usize>, RecordQueue<T>>,
    onward: Relay<T>,
}

impl<T: Record> Receiver<T> for Collator<T> {
    type Output = ();

    fn receive_encoded(&mut self, source: TaskId, records: Encoded<'_, T>) -> Result<usize> {
        let queue = self.waiting.entry(self.sources.position(source));
        queue.or_insert_with(|| RecordQueue::new(&self.budget)).push_encoded(records)?;
        Ok(records.len())
    }

    fn end_round(&mut self, round: Round) -> Result<Step> {
        match self.end_stream()? {
            Step::Done => self.onward.end_round(round),
            step => Ok(step),
        }
    }

    fn end_stream(&mut self) -> Result<Step> {
        let Some(mut first) = self.waiting.first_entry() else { return Ok(Step::Done) };
        first.get_mut().pop_encoded(|records| self.onward.adopt(records))?;
        if first.get().is_empty() {
            first.remove();
        }
        Ok(Step::Working)
    }

    fn into_output(self) {}
}
