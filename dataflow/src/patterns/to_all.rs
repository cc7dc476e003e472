//! An operation with one target, followed by a broadcast of what that target gets.

use super::tree::{Relay, open_down};
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Pattern, Sender};
use crate::{Error, ErrorKind, Receiver, Result, Scope, TaskId};

/// Gives every target the results of the pattern `P`. See [`AllGather`](super::AllGather) and
/// [`AllReduce`](super::AllReduce).
pub struct ToAll<P>(pub(super) P);

impl<'r, P: Pattern<'r>> Pattern<'r> for ToAll<P> {
    type In = P::In;
    type Out = P::Out;
    type Route = P::Route;

    fn open<R: Receiver<P::Out> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<P::In, P::Route>, Results<P::Out, R>)> {
        if spec.targets().is_empty() {
            return Err(Error::new(
                ErrorKind::Usage,
                "an allgather or allreduce needs at least one target task",
            ));
        }
        let (root, _) = spec.targets().split_at(1);
        let (down, mut results) = open_down(scope, &spec.stage(&root, spec.targets()), make)?;
        let (sender, up) =
            self.0.open(scope, &spec.stage(spec.sources(), &root), |task| Ok(Relay::new(task, &down)))?;
        results.attach(up);
        Ok((sender, results))
    }
}
