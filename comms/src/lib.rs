//! rankflow's communication layer: the [`Network`], task plans, the [edge], [codecs](codec), pooled
//! [`MpiBuffer`]s and the [transports](transport).
//!
//! Programs use the `rankflow` crate, which has the operations and re-exports what they need of this.
//!
//! ```
//! use rankflow_comms::{Launch, Settings};
//!
//! let sums = Launch::new(Settings::new().ranks(4), None).run(|net| {
//!     let pair = net.split(|rank| rank.index() / 2)?;
//!     pair.allreduce(net.rank().index(), |a, b| a + b)
//! });
//! assert_eq!(sums.unwrap(), [1, 1, 5, 5]);
//! ```
#![doc(test(attr(deny(unused_must_use))))]

pub mod channel;
pub mod codec;
mod collective;
mod diagnosis;
pub mod edge;
mod engine;
mod error;
mod flow;
mod ids;
mod launch;
mod machine;
#[doc(hidden)]
pub mod mail;
mod memory;
mod network;
mod payload;
mod protocol;
mod request;
mod session;
mod settings;
mod signals;
pub mod sim;
pub mod statistics;
pub mod transport;

pub use collective::{AllReducer, Element};
pub use diagnosis::{Diagnosis, diagnose};
pub use engine::Chore;
pub use error::{Context, Error, ErrorKind, Failure, JobError, Result, catch_panic};
pub use flow::Traffic;
pub use ids::{Rank, TaskId};
pub use launch::{Launch, MpiWorld};
pub use mail::Mailbox;
#[doc(hidden)]
pub use memory::{Archive, ArchiveFile, Extent, QueueImage};
pub use memory::{Bookmark, Budget, MpiBuffer, Reservation, SpillBlock, SpillQueue, huge_pages};
pub(crate) use memory::{BufferPool, Claim};
#[doc(hidden)]
pub use memory::{Evictable, Pinned, with_huge_pages};
/// The `mpi` crate, in the version that [`Launch::run_on`] takes communicators of.
#[cfg(feature = "mpi")]
pub use mpi;
pub use network::{Group, Network, Running, Scope, TaskPlan, Tasks};
pub use session::Session;
pub use settings::{Settings, TransportKind};
pub use signals::Signals;
