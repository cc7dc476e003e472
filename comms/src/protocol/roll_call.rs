//! Naming the ranks that are silent, once a rank has had no traffic for long.
//!
//! Rank 0 calls all others, and the last rank calls rank 0. A rank answers at its next pump.

use std::collections::BTreeSet;
use std::time::Duration;

use rankflow_proto::control::Kind;

use super::Mail;
use crate::Rank;

/// The quiet before the first call. Each later one comes when it has doubled.
const FIRST_CALL: Duration = Duration::from_secs(30);
/// How long after the call, or after the last answer, the others count as silent.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct RollCall {
    callees: std::ops::Range<u32>,
    /// When the present quiet began, and how many calls it has seen.
    quiet: (Duration, u32),
    missing: BTreeSet<u32>,
    last_heard: Duration,
}

impl RollCall {
    pub(crate) fn new(here: Rank, ranks: usize) -> Self {
        let callees = match here.index() {
            0 => 1..ranks as u32,
            last if last + 1 == ranks => 0..1,
            _ => 0..0,
        };
        Self { callees, quiet: Default::default(), missing: BTreeSet::new(), last_heard: Duration::ZERO }
    }

    /// Whether a rank that has had no traffic for so long needs to [`poll`](Self::poll).
    #[inline]
    pub(crate) fn is_due(quiet: Duration) -> bool {
        quiet >= FIRST_CALL
    }

    pub(crate) fn handle_answer(&mut self, from: Rank, now: Duration) {
        self.missing.remove(&from.0);
        self.last_heard = now;
    }

    /// This rank has had no traffic since `since`. Returns the ranks to warn of now.
    pub(crate) fn poll(&mut self, since: Duration, now: Duration, mail: &mut Mail) -> Vec<u32> {
        if self.quiet.0 != since {
            (self.quiet, self.missing) = ((since, 0), BTreeSet::new());
        }
        if self.missing.is_empty() && now - since >= FIRST_CALL * (1 << self.quiet.1.min(16)) {
            self.quiet.1 = ((now - since).as_secs() / FIRST_CALL.as_secs()).ilog2() + 1;
            (self.missing, self.last_heard) = (self.callees.clone().collect(), now);
            mail.extend(self.callees.clone().map(|rank| (Rank(rank), Kind::RollCall(Default::default()))));
        }
        if now - self.last_heard < PATIENCE {
            Vec::new()
        } else {
            std::mem::take(&mut self.missing).into_iter().collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_that_do_not_answer_are_named_each_time_that_the_quiet_has_doubled() {
        let (mut roll, mut named) = (RollCall::new(Rank::ROOT, 4), Vec::new());
        for second in 0..200 {
            let (now, mut mail) = (Duration::from_secs(second), Mail::new());
            named.extend(roll.poll(Duration::ZERO, now, &mut mail).into_iter().map(|rank| (second, rank)));
            mail.iter().filter(|(to, _)| to.0 != 2).for_each(|&(to, _)| roll.handle_answer(to, now));
        }
        assert_eq!(named, [(35, 2), (65, 2), (125, 2)]);
    }
}
