//! Where a rank's bytes are on their way: the two ends of each edge, the message queues, and the links
//! to other ranks. These are plain values, which the engine owns and drives.

mod held;
mod inbox;
mod lane;
mod links;
mod marks;
mod message_queue;
mod outbox;
mod per_rank;
mod relays;
mod segments;
mod target;
mod worklist;

use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::rc::Rc;

pub(crate) use inbox::Inbox;
pub(crate) use lane::{Lane, LaneContext, Room, SMALLEST_CHUNK, Writer};
pub(crate) use links::Links;
pub use links::Traffic;
pub(crate) use message_queue::{Incoming, Outgoing};
pub(crate) use outbox::Outbox;
pub(crate) use per_rank::PerRank;
pub(crate) use relays::Arrivals;
pub(crate) use segments::Segments;
pub use target::Step;
pub(crate) use target::{AnyReceiver, Debts, Dispatcher};

use crate::protocol::routes::Routes;
use crate::settings::FlushTimer;
use crate::statistics::Counters;
use crate::{Budget, Reservation};

/// What reports call an edge, a channel, a collective call or a chore, and where its work is counted.
pub(crate) struct Label {
    pub(crate) kind: String,
    pub(crate) name: Option<String>,
    /// `opened` or `called`.
    pub(crate) participle: &'static str,
    pub(crate) location: &'static Location<'static>,
    /// Its group in words, or nothing for the whole job.
    pub(crate) in_group: Rc<str>,
    pub(crate) counters: Rc<Counters>,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "`{name}`, ")?;
        }
        let Self { kind, participle, location, in_group, .. } = self;
        write!(f, "the {kind} {participle} at {}:{}{in_group}", location.file(), location.line())
    }
}

/// What both ends of an edge on one rank know of it.
pub(crate) struct Edge {
    pub(crate) id: u64,
    pub(crate) label: Rc<Label>,
    /// Whether its sources pick among several targets.
    pub(crate) is_routed: bool,
    pub(crate) budget: Budget,
    pub(crate) routes: Routes,
    /// The size of every record, if they carry no length.
    pub(crate) stride: Option<usize>,
    pub(crate) max_record: usize,
    /// The bytes that one rank may send one target before it needs credit.
    pub(crate) window: usize,
    /// How much of a buffer one target's records may fill.
    pub(crate) fill: usize,
    /// The same, for the buffers of every path. A larger record goes in parts.
    pub(crate) common_fill: usize,
    pub(crate) flush_timer: FlushTimer,
    /// Whether a receiver that has sent on it must wait before it takes more input.
    pub(crate) is_overdrawn: Cell<bool>,
    /// How many records this rank has sent, and how many its receivers have taken.
    pub(crate) records: [Cell<u64>; 2],
    pub(crate) _minimum: Reservation,
}

impl Edge {
    #[inline]
    pub(crate) fn count_sent(&self, records: u64, bytes: usize) {
        self.records[0].update(|sent| sent + records);
        self.label.counters.sent(records, bytes);
    }

    /// A large record counts from the start, since its parts may wait long.
    pub(crate) fn count_large(&self) {
        self.records[0].update(|sent| sent + 1);
    }

    #[inline]
    pub(crate) fn count_taken(&self, records: u64) {
        self.records[1].update(|taken| taken + records);
        self.label.counters.edit().records_received += records;
    }
}
