//! What all operations share: a [`Builder`] that takes the receiver, and an [`Operation`] with the
//! same few verbs.
//!
//! An operation of your own is a [`Pattern`], which opens its edges, and a [`Route`], which picks
//! each record's target.

mod builder;
mod fold;
mod sender;
mod source;

use std::cell::RefMut;
use std::ops::{Deref, DerefMut};

pub use builder::{Builder, Opened, Pattern};
pub use fold::Fold;
pub use sender::{AnyTarget, Route, Sender};
pub use source::SourceSender;

use crate::edge::Results;
use crate::{Receiver, Record, Result, TaskId};

/// An open operation: it takes records of `T` along the route `W`, and its receivers `R` get
/// records of `U`. It is also its [`Sender`].
///
/// Every rank must [`finish`](Self::finish) it, whether or not it has a task in it.
#[must_use = "an operation must be finished"]
pub struct Operation<T, W, R: Receiver<U>, U: Record = T> {
    sender: Sender<T, W>,
    results: Results<U, R>,
}

impl<T: Record, W, R: Receiver<U>, U: Record> Operation<T, W, R, U> {
    /// The operation of these two halves.
    pub fn new(sender: Sender<T, W>, results: Results<U, R>) -> Self {
        Self { sender, results }
    }

    /// Ends the round of every local source, and waits until the local targets have seen all of
    /// it. They take nothing more until this rank sends or finishes again, so the
    /// [`states`](Self::states) hold exactly the rounds so far. Every rank calls it.
    ///
    /// # Errors
    /// If the job fails, or the call comes from inside a receiver.
    #[track_caller]
    pub fn finish_round(&mut self) -> Result<()> {
        self.results.finish_round(self.sender.edge())
    }

    /// Like [`finish_round`](Self::finish_round), and returns the combination of a `value` from each
    /// rank, which travels with the round. To learn whether a search is over, give how many records
    /// this rank has sent.
    ///
    /// # Errors
    /// As [`finish_round`](Self::finish_round).
    #[track_caller]
    pub fn finish_round_with<V: Record>(
        &mut self,
        value: V,
        combine: impl FnMut(V, V) -> V + 'static,
    ) -> Result<V> {
        let combined = self.results.net().start_allreduce(value, combine)?;
        self.finish_round()?;
        combined.wait()
    }

    /// The receiver of each local target that has not ended. A [`Fold`] dereferences to its state.
    pub fn states(&mut self) -> impl Iterator<Item = (TaskId, RefMut<'_, R>)> {
        self.results.states()
    }

    /// Whether, after [`end`](Sender::end), this rank's part is over, so that
    /// [`finish`](Self::finish) has nothing to wait for. It never waits or pumps.
    pub fn is_complete(&self) -> bool {
        self.results.is_complete()
    }

    /// Ends this rank's sources, waits for the last record, and returns each local target's state.
    ///
    /// # Errors
    /// If the job fails, or the call comes from inside a receiver.
    #[track_caller]
    pub fn finish(self) -> Result<Vec<(TaskId, R::Output)>> {
        self.sender.end();
        self.results.finish()
    }

    /// Its two halves, so that a receiver upstream can own the sender. The rank's sources end
    /// when the last clone of the sender is dropped.
    pub fn split(self) -> (Sender<T, W>, Results<U, R>) {
        (self.sender, self.results)
    }
}

impl<T: Record, W, S, U: Record> Operation<T, W, Fold<'_, U, S>, U> {
    /// Takes out the state of each local target, and leaves the default for the next round.
    pub fn take_states(&mut self) -> Vec<(TaskId, S)>
    where
        S: Default,
    {
        self.with_states(|task, state| (task, std::mem::take(state)))
    }

    /// What `look` makes of each local target and its state.
    pub fn with_states<V>(&mut self, mut look: impl FnMut(TaskId, &mut S) -> V) -> Vec<V> {
        self.states().map(|(task, mut fold)| look(task, &mut fold)).collect()
    }
}

impl<T, W, R: Receiver<U>, U: Record> Deref for Operation<T, W, R, U> {
    type Target = Sender<T, W>;

    #[inline]
    fn deref(&self) -> &Sender<T, W> {
        &self.sender
    }
}

impl<T, W, R: Receiver<U>, U: Record> DerefMut for Operation<T, W, R, U> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Sender<T, W> {
        &mut self.sender
    }
}
