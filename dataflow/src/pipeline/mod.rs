//! Batch and streaming jobs, written like an iterator chain.
//!
//! A [`Pipeline`] starts a [`Stream`], steps change it, and an output makes it a [`Job`] to run.
//!
//! ```
//! use rankflow::pipeline::Pipeline;
//!
//! fn main() -> std::process::ExitCode {
//!     rankflow::run(|net| {
//!         let squares = Pipeline::new(net).iter(1..=100_u64).map(|number| number * number);
//!         assert_eq!(squares.reduce(|a, b| a + b).run()?, Some(338_350));
//!         Ok(())
//!     })
//! }
//! ```
//!
//! The steps between two exchanges are a *stage*, and compile to one loop. All stages run at once,
//! each at the pace of the next.

mod agenda;
mod backlog;
#[cfg(feature = "arrow")]
mod batches;
mod branch;
mod by_key;
mod cache;
mod cached_records;
mod checkpoint;
mod containers;
mod contents;
mod convert;
mod downstream;
mod exchange;
mod files;
mod flat_map;
mod form;
mod gather;
mod held;
mod interleave;
mod job;
mod looks;
mod lookup;
mod outputs;
mod parts;
mod plan;
mod positions;
mod read_ahead;
mod readable;
mod signal;
mod sorts;
mod sources;
mod stage;
mod stateful;
mod steps;
mod stop;
mod stream;
mod time;
mod top;
mod transaction;
mod union;
mod words;
mod write;

use std::rc::Rc;
use std::time::Duration;

pub use cache::Cached;
pub use checkpoint::{RoundState, Rounds};
pub use flat_map::Splitter;
pub use form::{Form, Sendable};
pub use job::Job;
pub use readable::{Readable, Streamable};
pub use stateful::{KeyContext, Process, Side, Window, Windows};
pub use stream::{Boxed, Flow, Stream};
pub use time::EventTime;
pub use transaction::Transaction;

use crate::{Error, ErrorKind, Network, Result, Tasks};

/// The tasks that run a job, and where its streams start. Every step runs on every task.
#[derive(Clone)]
pub struct Pipeline {
    net: Network,
    tasks: Tasks,
    /// Whether the program has left their number to the launcher.
    has_a_task_per_rank: bool,
    idle_after: Duration,
    checkpoints: Option<Rc<checkpoint::Checkpoints>>,
}

impl Pipeline {
    /// A pipeline with one task on each rank.
    #[allow(clippy::missing_panics_doc, reason = "a job has no more ranks than a plan has tasks")]
    pub fn new(net: &Network) -> Self {
        let pipeline = Self::with_tasks(net, net.ranks()).expect("a plan holds a task for each rank");
        Self { has_a_task_per_rank: true, ..pipeline }
    }

    /// A pipeline with `tasks` tasks. Its results are then the same on any number of ranks.
    ///
    /// # Errors
    /// As [`Network::plan`].
    pub fn with_tasks(net: &Network, tasks: usize) -> Result<Self> {
        Self::on(net, net.plan(tasks)?)
    }

    /// A pipeline on tasks that the program has placed.
    ///
    /// # Errors
    /// If there are none.
    pub fn on(net: &Network, tasks: impl AsRef<Tasks>) -> Result<Self> {
        let tasks = tasks.as_ref();
        if tasks.is_empty() {
            return Err(usage("a pipeline needs at least one task"));
        }
        Ok(Self {
            net: net.clone(),
            tasks: tasks.clone(),
            has_a_task_per_rank: false,
            idle_after: Duration::from_secs(1),
            checkpoints: None,
        })
    }

    /// How long a source may wait for input before windows stop waiting for it: 1 s by default.
    #[must_use]
    pub fn idle_after(self, idle_after: Duration) -> Self {
        Self { idle_after, ..self }
    }

    /// The group that it runs on.
    pub fn net(&self) -> &Network {
        &self.net
    }

    /// Its tasks.
    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    fn shares_checkpoints(&self, other: &Self) -> bool {
        self.checkpoints.as_ref().map(Rc::as_ptr) == other.checkpoints.as_ref().map(Rc::as_ptr)
    }
}

fn usage(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, message)
}
