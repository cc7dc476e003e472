//! Broadcast: every target gets every record of one source.

use std::marker::PhantomData;

use super::single_lane::SingleLane;
use super::tree::{Relay, open_down};
use crate::codec::item;
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Builder, Pattern, Sender};
use crate::rank_tasks::task_of;
use crate::{Error, ErrorKind, Network, Rank, Receiver, Record, Result, Scope, TaskId, Tasks};

/// Gives each target all of one source's records, in order. A record is encoded once, and enters
/// each host once.
///
/// For several sources, use [`AllGather`](super::AllGather).
pub struct Broadcast<T>(PhantomData<fn(T)>);

impl<T: Record> Broadcast<T> {
    /// A broadcast to `targets` from `source`, which is any task of their plan.
    ///
    /// # Errors
    /// If the plan has no such source.
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        source: TaskId,
        targets: &Tasks,
    ) -> Result<Builder<'r, Self>> {
        let spec = EdgeSpec::new("broadcast", &targets.select([source])?, targets);
        Ok(Builder::new(net, spec, Self(PhantomData)))
    }
}

/// Returns on every rank the `value` that the rank `from` gives. The others' values are ignored.
///
/// # Errors
/// If `from` gives no value or does not exist, or the job fails.
#[track_caller]
pub fn broadcast<T: Record>(net: &Network, from: Rank, value: Option<T>) -> Result<T> {
    let mut operation =
        Broadcast::<T>::between(net, task_of(from), &*net.plan(net.ranks())?)?.in_one_call().collect()?;
    if let Some(value) = value.filter(|_| net.rank() == from) {
        operation.send(task_of(from), item(&value))?;
    }
    let value = operation.finish()?.pop().and_then(|(_, mut values)| values.pop());
    value.ok_or_else(|| Error::new(ErrorKind::Usage, format!("rank {from} gave no value to broadcast")))
}

impl<'r, T: Record> Pattern<'r> for Broadcast<T> {
    type In = T;
    type Out = T;
    type Route = SingleLane;

    fn open<R: Receiver<T> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<T, SingleLane>, Results<T, R>)> {
        let (down, mut results) = open_down(scope, spec, make)?;
        let (source, relay) = (spec.sources(), |task| Ok(Relay::new(task, &down)));
        let (sender, root) =
            SingleLane::open(scope, spec.stage(source, source), |at| source.as_slice()[at], relay)?;
        results.attach(root);
        Ok((sender, results))
    }
}
