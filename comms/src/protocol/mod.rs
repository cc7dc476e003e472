//! The protocol, as state machines that do no I/O: they take messages and the time, and leave
//! their answers in a [`Mail`].

pub(crate) mod agreement;
pub(crate) mod calls;
pub(crate) mod ending;
pub(crate) mod frontier;
pub(crate) mod handshake;
pub(crate) mod mark;
mod places;
pub(crate) mod routes;
pub(crate) mod segment;
pub(crate) mod tree;
pub(crate) mod watchdog;

use rankflow_proto::control::Kind;

use crate::Rank;

/// Control messages to send, each with its destination.
pub(crate) type Mail = Vec<(Rank, Kind)>;
