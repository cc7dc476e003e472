//! Broadcast: every target gets every record of one source.

use std::marker::PhantomData;

use super::single_lane::SingleLane;
use super::tree::{Relay, open_down};
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Builder, Pattern, Sender};
use crate::{Receiver, Record, Result, Scope, TaskId, Tasks};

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
        targets: impl AsRef<Tasks>,
    ) -> Result<Builder<'r, Self>> {
        let targets = targets.as_ref();
        let spec = EdgeSpec::new("broadcast", &targets.select([source])?, targets);
        Ok(Builder::new(net, spec, Self(PhantomData)))
    }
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
