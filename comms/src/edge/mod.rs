//! The edge: a typed, ordered, flow-controlled stream from source tasks to target tasks, with
//! rounds and an end. Every operation is built on it.
//!
//! [`EdgeSpec::open`] gives an [`EdgeSender`] for this rank's sources, and the [`Results`] of a
//! [`Receiver`] on each of its targets.

mod receiver;
mod results;
mod sender;
mod spec;
mod wiring;

pub use receiver::Receiver;
pub use results::Results;
pub use sender::EdgeSender;
pub use spec::EdgeSpec;

pub use crate::flow::Step;
pub use crate::protocol::rounds::Round;
