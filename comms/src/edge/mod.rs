//! The edge: a typed, ordered, flow-controlled stream from source tasks to target tasks, with
//! rounds and an end. Every operation is built on it.
//!
//! [`EdgeSpec::open`] gives an [`EdgeSender`] for this rank's sources, and the [`Results`] of a
//! [`Receiver`] on each of its targets.

mod feeder;
mod held;
mod inbox;
mod lane;
mod marks;
mod outbox;
mod receiver;
mod results;
mod sender;
mod slow_path;
mod spec;
mod target;

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

pub(crate) use inbox::Inbox;
pub(crate) use outbox::Outbox;
pub(crate) use receiver::Sink;
pub use receiver::{Receiver, Round, Step};
pub use results::Results;
pub use sender::EdgeSender;
pub use spec::{EdgeSpec, SourceLines};

use crate::engine::Engine;
use crate::protocol::routes::Routes;
use crate::statistics::Counters;
use crate::{Budget, Rank, Reservation};

/// What both ends of an edge on one rank know of it.
pub(crate) struct Edge {
    /// How many edges this rank had opened before.
    pub(crate) number: u64,
    pub(crate) check: u32,
    /// A hash of its check and of its name or source line, or 0 if segments need not tell.
    pub(crate) place: u32,
    /// A rank whose segments have told of another place.
    pub(crate) opened_elsewhere_by: Cell<Option<Rank>>,
    /// An edge that was open beside it, and differs only in its place.
    pub(crate) twin: OnceCell<String>,
    /// How often the program has made a call that every rank must make, and its name.
    pub(crate) calls: Cell<(u64, &'static str)>,
    pub(crate) kind: String,
    pub(crate) name: Option<String>,
    pub(crate) location: &'static Location<'static>,
    pub(crate) counters: Rc<Counters>,
    /// Whether its sources pick among several targets.
    is_routed: bool,
    budget: Budget,
    pub(crate) routes: Routes,
    /// The size of every record, if they carry no length.
    stride: Option<usize>,
    /// The bytes that one rank may send one target before it needs credit.
    window: usize,
    /// How much of a buffer one target's records may fill.
    fill: usize,
    flush_interval: Duration,
    /// How many of its two ends on this rank are still at work.
    open_ends: Cell<usize>,
    _minimum: Reservation,
}

impl Edge {
    fn close_end(&self, engine: &Engine) {
        self.open_ends.update(|ends| ends - 1);
        self.counters.edit().ended_at = engine.age();
    }

    /// Its number on the wire.
    pub(crate) fn id(&self) -> u32 {
        self.number as u32
    }
}

impl fmt::Display for Edge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "`{name}`, ")?;
        }
        write!(f, "the {} opened at {}:{}", self.kind, self.location.file(), self.location.line())
    }
}
