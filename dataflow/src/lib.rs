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

pub mod channel;
pub mod cluster;
pub mod files;
pub mod keyed;
pub mod operation;
mod operations;
pub mod pipeline;
mod profile;
mod rank_tasks;
mod record_queue;

pub use bytes::Bytes;
pub use channel::Channel;
pub use operations::*;
#[cfg(feature = "mpi")]
pub use profile::try_run_on;
pub use profile::{run, run_with, sim, try_run, try_run_over};
pub use rankflow_comms::codec::{Batch, Record};
pub use rankflow_comms::edge::{Receiver, Round, Step};
pub use rankflow_comms::*;
pub use record_queue::RecordQueue;
