//! Naming the ranks that are silent, once a rank has had no traffic for long.
//!
//! A rank calls all others, unless another has just done so. Each answers at its next pump.

use std::collections::BTreeSet;
use std::time::Duration;

use rankflow_proto::control::Kind;

use super::Mail;
use crate::Rank;

/// The quiet before the first call. Each later one comes when it has doubled.
const FIRST_CALL: Duration = Duration::from_secs(30);
/// Each rank waits this much longer than the one before, so that usually only one calls.
const STAGGER: Duration = Duration::from_secs(1);
/// How long after the call, or after the last answer, the others count as silent.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct RollCall {
    here: Rank,
    ranks: u32,
    last_called: Option<Duration>,
    /// When the present quiet began, and how many calls it has seen.
    quiet: (Duration, u32),
    missing: BTreeSet<u32>,
    last_heard: Duration,
}

impl RollCall {
    pub(crate) fn new(here: Rank, ranks: usize) -> Self {
        let (quiet, missing, last_heard) = Default::default();
        Self { here, ranks: ranks as u32, last_called: None, quiet, missing, last_heard }
    }

    /// Whether a rank that has had no traffic for so long needs to [`poll`](Self::poll).
    #[inline]
    pub(crate) fn is_due(quiet: Duration) -> bool {
        quiet >= FIRST_CALL
    }

    pub(crate) fn handle_call(&mut self, from: Rank, now: Duration, mail: &mut Mail) {
        self.last_called = Some(now);
        mail.push((from, Kind::Present(Default::default())));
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
        let quiet = (now - since).saturating_sub(STAGGER * self.here.0);
        if self.missing.is_empty() && quiet >= FIRST_CALL * (1 << self.quiet.1.min(16)) {
            self.quiet.1 = (quiet.as_secs() / FIRST_CALL.as_secs()).ilog2() + 1;
            if self.last_called.is_none_or(|called| now - called > (now - since) * 3 / 4) {
                self.missing = (0..self.ranks).filter(|&rank| rank != self.here.0).collect();
                self.last_heard = now;
                mail.extend(
                    self.missing.iter().map(|&rank| (Rank(rank), Kind::RollCall(Default::default()))),
                );
            }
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
