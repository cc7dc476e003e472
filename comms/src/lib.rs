//! rankflow's communication layer: the [`Network`], task plans, the [edge], [codecs](codec), pooled
//! [`MpiBuffer`]s and the [transports](transport).
//!
//! Programs use the `rankflow` crate, which has the operations and re-exports all of this.
//!
//! ```
//! use rankflow_comms::codec::Batch;
//! use rankflow_comms::edge::{EdgeSpec, Receiver};
//! use rankflow_comms::{Result, Settings, TaskId, try_run};
//!
//! struct Sum(u64);
//!
//! impl Receiver<u64> for Sum {
//!     type Output = u64;
//!
//!     fn receive(&mut self, _source: TaskId, batch: Batch<'_, u64>) -> Result<usize> {
//!         self.0 += batch.iter().sum::<u64>();
//!         Ok(batch.len())
//!     }
//!
//!     fn into_output(self) -> u64 {
//!         self.0
//!     }
//! }
//!
//! let sums = try_run(Settings::new().ranks(2), |net| {
//!     let plan = net.plan(2)?;
//!     let (sender, sums) = EdgeSpec::new("sum", &plan, &plan).open(net, |_task| Ok(Sum(0)))?;
//!     for source in plan.local() {
//!         sender.send(source, sender.lane_to(plan.first())?, &21)?;
//!     }
//!     sender.end();
//!     Ok(sums.finish()?[0].1)
//! });
//! assert_eq!(sums.unwrap(), [42, 0]);
//! ```
#![doc(test(attr(deny(unused_must_use))))]

pub mod codec;
pub mod edge;
mod engine;
mod error;
mod ids;
mod job;
mod machine;
mod memory;
mod network;
mod plan;
mod protocol;
mod scope;
mod settings;
pub mod sim;
pub mod statistics;
pub mod transport;

pub use engine::Traffic;
pub use error::{Context, Error, ErrorKind, Result};
pub use ids::{Rank, TaskId};
#[cfg(feature = "mpi")]
pub use job::try_run_on;
pub use job::{Failure, JobError, catch_panic, run, run_with, try_run, try_run_over};
pub use memory::{Budget, MpiBuffer, Reservation, SpillQueue};
pub(crate) use memory::{BufferPool, Claim};
/// The `mpi` crate, in the version that [`try_run_on`] takes communicators of.
#[cfg(feature = "mpi")]
pub use mpi;
pub use network::Network;
pub use plan::{TaskPlan, Tasks};
pub use scope::Scope;
pub use settings::{Settings, TransportKind};
