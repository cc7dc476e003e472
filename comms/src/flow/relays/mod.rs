//! Two-hop routing, and the way round a relay that computes.
//!
//! Segments go through a relay in a numbered envelope. Their sender keeps a copy until the relay
//! has confirmed it, and sends that straight to its rank if the relay stays silent.

mod arrivals;
mod outbound;
mod queues;
mod transit;

use std::time::Duration;

pub(crate) use arrivals::Arrivals;
use outbound::Outbound;
use transit::Transit;

use crate::protocol::routes::Routes;
use crate::{Budget, Rank, Settings};

/// How long a relay may be silent.
const PATIENCE: Duration = Duration::from_millis(250);

/// A rank's parts as a sender and as a relay.
pub(crate) struct Relays {
    pub(crate) outbound: Outbound,
    pub(crate) transit: Transit,
}

impl Relays {
    pub(super) fn new(here: Rank, routes: Routes, settings: &Settings, budget: &Budget) -> Self {
        let (memory, width) = (settings.least_memory(), routes.width());
        let batch = (memory / 32).min(width * settings.message_bytes());
        let queues = || queues::Queues::new(budget, batch, settings.flush_timer(None));
        Self {
            outbound: Outbound::new(here, routes, memory / 8 / width, queues()),
            transit: Transit::new(routes.pairs_through(here), queues()),
        }
    }

    /// Starts to wait for what is under way now, and returns when to give up: a busy rank can hold up
    /// a relay, but by then its senders have gone round it.
    pub(crate) fn begin_settling(&mut self, now: Duration) -> Duration {
        self.outbound.begin_settling();
        self.transit.begin_settling();
        now + 2 * PATIENCE
    }

    /// Whether that no longer needs this rank, so that it may go and compute.
    pub(crate) fn is_settled(&self) -> bool {
        self.outbound.is_settled() && self.transit.is_settled()
    }

    /// Whether anything will happen with time alone.
    pub(crate) fn has_timers(&self) -> bool {
        !self.outbound.is_empty() || !self.transit.is_empty()
    }
}
