//! Opening an operation: its options, then its receiver.

use std::time::Duration;

use super::{Fold, Operation, Sender};
use crate::edge::{EdgeSpec, Results};
use crate::{Batch, Receiver, Record, Result, Scope, TaskId};

/// The edges of one kind of operation, whose code lives for `'r`.
pub trait Pattern<'r>: Sized {
    /// The records that are sent.
    type In: Record;
    /// The records that the receivers get.
    type Out: Record;
    /// The [`Route`](super::Route) of its sender.
    type Route;

    /// Opens its edges, the last one first, with a receiver from `make` on each local target.
    ///
    /// # Errors
    /// As [`EdgeSpec::open`].
    #[allow(clippy::type_complexity, reason = "a name for the pair would hide what it is")]
    fn open<R: Receiver<Self::Out> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<Self::In, Self::Route>, Results<Self::Out, R>)>;
}

/// The operation of pattern `P` with receivers `R`.
pub type Opened<'r, P, R> =
    Operation<<P as Pattern<'r>>::In, <P as Pattern<'r>>::Route, R, <P as Pattern<'r>>::Out>;

/// An operation that is not open yet. Giving it a receiver opens it, which never waits.
///
/// Every rank must open the same operations in the same order, each on the same line of the
/// program or under the same name. Opening fails if a target's state
/// cannot be made, the budget cannot hold the operation's minimum, or another rank has opened
/// something else.
#[must_use = "an operation opens when it is given a receiver"]
pub struct Builder<'r, P> {
    pub(crate) scope: Scope<'r>,
    pub(crate) spec: EdgeSpec,
    pub(crate) pattern: P,
}

impl<'r, P> Builder<'r, P> {
    /// A builder of `pattern` between the tasks of `spec`.
    pub fn new(scope: impl Into<Scope<'r>>, spec: EdgeSpec, pattern: P) -> Self {
        Self { scope: scope.into(), spec, pattern }
    }

    /// Gives it a name, for reports.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { spec: self.spec.named(name), ..self }
    }

    /// How long a part-filled buffer may wait, in place of the job's setting.
    pub fn flush_interval(self, interval: Duration) -> Self {
        Self { spec: self.spec.flush_interval(interval), ..self }
    }

    /// The same tasks and options, with another pattern.
    pub(crate) fn with<Q>(self, change: impl FnOnce(P) -> Q) -> Builder<'r, Q> {
        Builder { scope: self.scope, spec: self.spec, pattern: change(self.pattern) }
    }
}

#[allow(clippy::missing_errors_doc, reason = "the type's doc lists them")]
impl<'r, T: Record, P: Pattern<'r, Out = T>> Builder<'r, P> {
    /// Opens it with a [`Receiver`] of your own on each local target. That can decline records,
    /// learn their source, and act at the end of a round.
    pub fn receive<R: Receiver<T> + 'r>(
        self,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<Opened<'r, P, R>> {
        let (sender, results) = self.pattern.open(&self.scope, &self.spec, make)?;
        Ok(Operation::new(sender, results))
    }

    /// Opens it with a state from `start` on each local target, which `step` folds batches into.
    pub fn fold<S: 'r>(
        self,
        mut start: impl FnMut(TaskId) -> S,
        mut step: impl FnMut(&mut S, Batch<'_, T>) + 'r,
    ) -> Result<Opened<'r, P, Fold<'r, T, S>>> {
        let step = move |state: &mut S, batch: Batch<'_, T>| {
            step(state, batch);
            Ok(())
        };
        self.try_fold(|task| Ok(start(task)), step)
    }

    /// Like [`fold`](Self::fold), with functions that can fail. An error in `step` fails the job.
    pub fn try_fold<S: 'r>(
        self,
        start: impl FnMut(TaskId) -> Result<S>,
        step: impl FnMut(&mut S, Batch<'_, T>) -> Result<()> + 'r,
    ) -> Result<Opened<'r, P, Fold<'r, T, S>>> {
        self.receive(Fold::maker(start, step))
    }

    /// Opens it so that `each` gets every batch, with the target that it came to.
    ///
    /// `each` is dropped when the local targets have ended. So if it owns the sender of another
    /// operation, that one ends then.
    pub fn for_each(
        self,
        mut each: impl FnMut(TaskId, Batch<'_, T>) -> Result<()> + 'r,
    ) -> Result<Opened<'r, P, Fold<'r, T, TaskId>>> {
        self.try_fold(Ok, move |target, batch| each(*target, batch))
    }

    /// Opens it so that each local target keeps its records in a vector.
    pub fn collect(self) -> Result<Opened<'r, P, Fold<'r, T, Vec<T>>>> {
        self.fold(|_| Vec::new(), |records, batch| records.extend(batch.owned()))
    }
}
