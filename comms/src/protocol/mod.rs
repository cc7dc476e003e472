//! The protocol, as state machines that do no I/O: they take messages and the time, and leave
//! their answers in a [`Mail`].

pub(crate) mod agreement;
pub(crate) mod calls;
pub(crate) mod credit;
pub(crate) mod ending;
mod frontier;
pub(crate) mod handshake;
pub(crate) mod mark;
pub(crate) mod order;
pub(crate) mod piece;
pub(crate) mod roll_call;
pub(crate) mod rounds;
pub(crate) mod routes;
pub(crate) mod schedule;
pub(crate) mod segment;
pub(crate) mod sites;
pub(crate) mod tree;
pub(crate) mod watchdog;

use rankflow_proto::control::Kind;

use crate::Rank;

/// Control messages to send, each with its destination.
pub(crate) type Mail = Vec<(Rank, Kind)>;
