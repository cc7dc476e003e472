//! How many rounds a set of senders have all ended.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use crate::Result;
use crate::error::error;

/// How far one sender, or a set of them, has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    /// The rounds that have ended.
    pub(crate) rounds: u64,
    /// Whether the stream has ended too.
    pub(crate) ended: bool,
}

/// The joint progress of a known number of senders. One that has ended holds no round back.
#[derive(Debug)]
pub(crate) struct Frontier {
    senders: usize,
    heard: HashMap<u32, Progress>,
    /// How many of the senders that have not ended are in each round.
    running: BTreeMap<u64, usize>,
    most_rounds: u64,
}

impl Frontier {
    pub(crate) fn new(senders: usize) -> Self {
        let running = (senders > 0).then_some((0, senders)).into_iter().collect();
        Self { senders, heard: HashMap::new(), running, most_rounds: 0 }
    }

    pub(crate) fn progress(&self) -> Progress {
        match self.running.first_key_value() {
            Some((&rounds, _)) => Progress { rounds, ended: false },
            None => Progress { rounds: self.most_rounds, ended: true },
        }
    }

    pub(crate) fn most_rounds(&self) -> u64 {
        self.most_rounds
    }

    pub(crate) fn advance(&mut self, sender: u32, now: Progress) -> Result<()> {
        let before = self.heard.insert(sender, now).unwrap_or_default();
        if before.ended || now.rounds < before.rounds || self.heard.len() > self.senders {
            return Err(error!(Codec, "a mark is out of order, or from a rank that sends nothing"));
        }
        let count = self.running.entry(before.rounds).or_insert(1);
        *count -= 1;
        if *count == 0 {
            self.running.remove(&before.rounds);
        }
        if !now.ended {
            *self.running.entry(now.rounds).or_default() += 1;
        }
        self.most_rounds = self.most_rounds.max(now.rounds);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn at(rounds: u64, ended: bool) -> Progress {
        Progress { rounds, ended }
    }

    #[test]
    fn the_slowest_running_sender_sets_the_round() {
        let mut frontier = Frontier::new(2);
        for (sender, progress, expected) in [
            (7, at(3, false), at(0, false)),
            (9, at(1, false), at(1, false)),
            (9, at(1, true), at(3, false)),
            (7, at(4, true), at(4, true)),
        ] {
            frontier.advance(sender, progress).unwrap();
            assert_eq!(frontier.progress(), expected);
        }
    }

    #[test]
    fn no_senders_have_ended_and_a_stranger_is_refused() {
        let mut frontier = Frontier::new(0);
        assert_eq!(frontier.progress(), at(0, true));
        assert!(frontier.advance(1, at(0, true)).is_err());
    }
}
