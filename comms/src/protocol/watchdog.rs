//! Deadlock detection.
//!
//! Rank 0, once it has been blocked for a while, sends a probe down the tree. A rank answers only
//! while it is blocked on the network, so one that computes just delays the wave. If two waves in
//! a row find the same counts, with every message received, no rank can ever move again.

use std::time::Duration;

use rankflow_proto::control::Kind;
use rankflow_proto::{Blocked, Probe, Wait};

use super::Mail;
use super::tree::Tree;
use crate::Result;
use crate::error::error;
use crate::ids::name_ranks;

/// The time between waves, and how long rank 0 is blocked before the first.
const PERIOD: Duration = Duration::from_millis(500);
const WAITS_SHOWN: usize = 16;

pub(crate) struct Watchdog {
    tree: Tree,
    /// The answers so far to the wave that is under way, and how many children gave them.
    wave: Option<(Blocked, usize)>,
    last_counts: Option<[u64; 3]>,
    last_wave: Duration,
}

impl Watchdog {
    pub(crate) fn new(tree: Tree) -> Self {
        Self { tree, wave: None, last_counts: None, last_wave: Duration::ZERO }
    }

    pub(crate) fn handle_probe(&mut self, mail: &mut Mail) {
        self.wave = Some(Default::default());
        mail.extend(self.tree.children().map(|child| (child, Kind::Probe(Probe {}))));
    }

    pub(crate) fn handle_blocked(&mut self, answer: Blocked) {
        if let Some((total, children)) = &mut self.wave {
            add(total, answer);
            *children += 1;
        }
    }

    /// This rank has been blocked on the network since `since`. `answer` gives its own state.
    pub(crate) fn poll_blocked(
        &mut self,
        since: Duration,
        now: Duration,
        answer: impl FnOnce() -> Blocked,
        mail: &mut Mail,
    ) -> Result<()> {
        if self.tree.parent().is_none() && self.wave.is_none() && now >= since.max(self.last_wave) + PERIOD {
            self.handle_probe(mail);
        }
        let children = self.tree.children().count();
        let Some((mut total, _)) = self.wave.take_if(|(_, answered)| *answered == children) else {
            return Ok(());
        };
        add(&mut total, answer());
        if let Some(parent) = self.tree.parent() {
            mail.push((parent, Kind::Blocked(total)));
            return Ok(());
        }
        self.last_wave = now;
        let counts = [total.sent, total.received, total.activity];
        if self.last_counts.replace(counts) == Some(counts) && total.sent == total.received {
            return Err(error!(
                Deadlock,
                "deadlock: every rank waits and nothing is in flight{}",
                list(total.waits)
            ));
        }
        Ok(())
    }
}

fn add(total: &mut Blocked, answer: Blocked) {
    total.sent = total.sent.wrapping_add(answer.sent);
    total.received = total.received.wrapping_add(answer.received);
    total.activity = total.activity.wrapping_add(answer.activity);
    for wait in answer.waits {
        match total.waits.iter_mut().find(|known| known.what == wait.what) {
            Some(known) => known.ranks.extend(wait.ranks),
            None => total.waits.push(wait),
        }
    }
}

fn list(mut waits: Vec<Wait>) -> String {
    waits.iter_mut().for_each(|wait| wait.ranks.sort_unstable());
    waits.sort_by_key(|wait| wait.ranks.first().copied());
    let line = |wait: &Wait| {
        let verb = if wait.ranks.len() == 1 { "waits" } else { "wait" };
        format!("\n  {} {verb} for {}", name_ranks(&wait.ranks), wait.what)
    };
    let mut lines: String = waits.iter().take(WAITS_SHOWN).map(line).collect();
    if let Some(more @ 1..) = waits.len().checked_sub(WAITS_SHOWN) {
        lines += &format!("\n  and {more} more");
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rank;

    fn wave(dog: &mut Watchdog, second: u64, [sent, received, activity]: [u64; 3]) -> Result<()> {
        let waits = vec![Wait { what: "a message".to_owned(), ranks: vec![0] }];
        let answer = || Blocked { sent, received, activity, waits };
        dog.poll_blocked(Duration::ZERO, Duration::from_secs(second), answer, &mut Mail::new())
    }

    #[test]
    fn only_two_equal_waves_with_nothing_in_flight_are_a_deadlock() {
        let mut dog = Watchdog::new(Tree { here: Rank::ROOT, root: Rank::ROOT, ranks: 1 });
        for (second, counts) in (1..).zip([[5, 4, 9], [5, 4, 9], [5, 5, 10], [5, 5, 11]]) {
            wave(&mut dog, second, counts).unwrap();
        }
        let report = wave(&mut dog, 9, [5, 5, 11]).unwrap_err().to_string();
        assert!(report.ends_with("\n  rank 0 waits for a message"), "{report}");
    }
}
