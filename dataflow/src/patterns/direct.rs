//! Direct: each source has a target of its own.

use std::marker::PhantomData;

use super::single_lane::SingleLane;
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Builder, Pattern, Sender};
use crate::{Error, ErrorKind, Receiver, Record, Result, Scope, TaskId, Tasks};

/// Sends the records of the source at each position to the target at that position, in order.
pub struct Direct<T>(PhantomData<fn(T)>);

impl<T: Record> Direct<T> {
    /// A direct operation from `sources` to as many `targets`. `net` is a `&Network` or a [`Scope`].
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        targets: impl AsRef<Tasks>,
    ) -> Builder<'r, Self> {
        Builder::new(net, EdgeSpec::new("direct", sources, targets), Self(PhantomData))
    }
}

impl<'r, T: Record> Pattern<'r> for Direct<T> {
    type In = T;
    type Out = T;
    type Route = SingleLane;

    fn open<R: Receiver<T> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<T, SingleLane>, Results<T, R>)> {
        let (sources, targets) = (spec.sources().len(), spec.targets().len());
        if sources != targets {
            let problem =
                format!("a direct operation needs a target for each source, not {targets} for {sources}");
            return Err(Error::new(ErrorKind::Usage, problem));
        }
        SingleLane::open(scope, spec.clone(), |position| spec.targets().as_slice()[position], make)
    }
}
