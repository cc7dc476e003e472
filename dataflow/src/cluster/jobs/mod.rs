//! The job queue. One run of it over some inputs is a *sweep*.

mod deadline;
mod entry;
mod inputs;
mod journal;
mod lazy;
mod queue;
mod roster;
mod sweep;
mod worker;

pub use queue::Queue;
pub(super) use worker::Worker;

use crate::Rank;

/// A job that returned an error or panicked. An [`Error`](crate::Error) that it has become
/// [downcasts](crate::Error::downcast_ref) to it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("job {index} failed on rank {rank}: {message}")]
#[non_exhaustive]
pub struct FailedJob {
    /// Its place in the input, from 0.
    pub index: usize,
    /// Where its last attempt ran.
    pub rank: Rank,
    /// The error of its last attempt, or the panic's message and place.
    pub message: String,
}
