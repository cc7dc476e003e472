//! rankflow moves typed records between logical tasks that are spread over MPI ranks. One binary
//! runs on threads, under `mpirun`, and in a deterministic simulator.
//!
//! ```
//! use rankflow::{Batch, LoadBalance, reduce};
//!
//! fn main() -> std::process::ExitCode {
//!     rankflow::run(|net| {
//!         let plan = net.plan(8)?;
//!         let (sources, targets) = plan.split_at(4);
//!
//!         let mut balance = LoadBalance::between(net, &sources, &targets)
//!             .fold(|_task| 0, |seen, batch: Batch<u64>| *seen += batch.len())?;
//!         for source in sources.local() {
//!             for reading in 0..1000 {
//!                 balance.send(source, &reading)?;
//!             }
//!         }
//!         let seen = balance.finish()?;
//!
//!         if let Some(total) = reduce(net, &targets, plan.first(), seen, |a, b| a + b)? {
//!             assert_eq!(total, 4000);
//!         }
//!         Ok(())
//!     })
//! }
//! ```
#![forbid(unsafe_code)]
#![doc(test(attr(deny(unused_must_use))))]

// Derived code names the crate.
extern crate self as rankflow;

mod byte_mask;
pub mod cluster;
pub mod containers;
mod disk;
mod entry;
pub mod files;
pub mod keyed;
pub mod operation;
mod patterns;
pub mod pipeline;
mod profile;
mod record_queue;
pub mod sim;
mod snapshot;
mod store;

pub use bytes::Bytes;
#[cfg(feature = "mpi")]
pub use entry::try_run_on;
pub use entry::{run, run_with, start_over, try_run, try_run_on_first, try_run_over};
pub use patterns::{
    AllGather, AllReduce, Broadcast, Direct, Feedback, Gather, KeyedPartition, LoadBalance, Partition,
    Reduce, ToAll, allgather, allreduce, allreduce_ranks, barrier, broadcast, combine, gather, reduce,
    routes,
};
pub use rankflow_comms::channel::{Channel, Request};
pub use rankflow_comms::codec::{Batch, Record};
pub use rankflow_comms::edge::{Receiver, Round, Step};
#[cfg(feature = "mpi")]
pub use rankflow_comms::mpi;
pub use rankflow_comms::{
    AllReducer, Bookmark, Budget, Chore, Context, Diagnosis, Element, Error, ErrorKind, Failure, Group,
    JobError, Mailbox, MpiBuffer, MpiWorld, Network, Rank, Reservation, Result, Running, Scope, Session,
    Settings, Signals, SpillBlock, SpillQueue, TaskId, TaskPlan, Tasks, Traffic, TransportKind, catch_panic,
    channel, codec, diagnose, edge, statistics, transport,
};
pub use record_queue::RecordQueue;
