//! Rounds: how far a rank's sources have come, and what that lets the targets do.

use super::frontier::{Frontier, Progress};
use super::mark::Mark;
use crate::{Rank, Result, TaskId};

/// A round that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Round {
    number: u64,
    /// Whether the program looks at the targets' states before the next.
    pub(crate) paced: bool,
}

impl Round {
    /// Its number, from 0.
    pub fn number(self) -> u64 {
        self.number
    }
}

/// The rounds of an edge's local sources.
pub(crate) struct SourceRounds {
    /// In rising order, each with how many rounds it has ended.
    sources: Vec<(TaskId, u64)>,
    frontier: Frontier,
    paced: bool,
    has_ended: bool,
}

impl SourceRounds {
    pub(crate) fn new(sources: impl Iterator<Item = TaskId>) -> Self {
        let mut sources: Vec<_> = sources.map(|task| (task, 0)).collect();
        sources.sort_unstable();
        Self { frontier: Frontier::new(sources.len()), sources, paced: false, has_ended: false }
    }

    /// The round that `source` is in, if it is one of these.
    #[inline]
    pub(crate) fn round_of(&self, source: TaskId) -> Option<u64> {
        self.find(source).map(|at| self.sources[at].1)
    }

    #[inline]
    fn find(&self, source: TaskId) -> Option<usize> {
        self.sources.binary_search_by_key(&source, |&(task, _)| task).ok()
    }

    /// The most rounds that any has ended.
    pub(crate) fn most(&self) -> u64 {
        self.frontier.most_rounds()
    }

    /// Ends the round of one source, or of all.
    pub(crate) fn end_round(&mut self, only: Option<TaskId>, paced: bool) -> Result<()> {
        let ending = only.and_then(|source| self.find(source)).map_or(0..self.sources.len(), |at| at..at + 1);
        self.paced |= paced;
        self.sources[ending].iter_mut().try_for_each(|(task, rounds)| {
            *rounds += 1;
            self.frontier.advance(task.0, Progress { rounds: *rounds, ended: false })
        })
    }

    pub(crate) fn end(&mut self) {
        self.has_ended = true;
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// What to tell the targets.
    #[inline]
    pub(crate) fn mark(&self) -> Mark {
        let rounds = if self.has_ended { self.most() } else { self.frontier.progress().rounds };
        Mark { progress: Progress { rounds, ended: self.has_ended }, paced: self.paced }
    }
}

/// What an edge's local targets have heard from the ranks that send to them.
pub(crate) struct TargetRounds {
    frontier: Frontier,
    joint: Mark,
}

/// What a target does once it has delivered all that it holds of its round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Wait,
    EndRound(Round),
    EndStream,
}

impl TargetRounds {
    pub(crate) fn new(senders: usize) -> Self {
        let frontier = Frontier::new(senders);
        Self { joint: Mark { progress: frontier.progress(), paced: false }, frontier }
    }

    /// True if that is news to the targets.
    pub(crate) fn hear(&mut self, sender: Rank, mark: Mark) -> Result<bool> {
        self.frontier.advance(sender.0, mark.progress)?;
        let joint = Mark { progress: self.frontier.progress(), paced: self.joint.paced || mark.paced };
        Ok(std::mem::replace(&mut self.joint, joint) != joint)
    }

    /// Whether `round` may be delivered, if the program has come to the round `reached`.
    #[inline]
    pub(crate) fn is_open(&self, round: u64, reached: u64) -> bool {
        !self.joint.paced || round <= reached
    }

    pub(crate) fn after(&self, round: u64) -> Next {
        match self.joint {
            Mark { progress, paced } if round < progress.rounds => {
                Next::EndRound(Round { number: round, paced })
            }
            Mark { progress: Progress { ended: true, .. }, .. } => Next::EndStream,
            _ => Next::Wait,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sources(tasks: &[u32]) -> SourceRounds {
        SourceRounds::new(tasks.iter().map(|&task| TaskId(task)))
    }

    #[test]
    fn a_round_ends_once_every_source_of_every_rank_has_ended_it() {
        let (mut first, mut second, mut targets) = (sources(&[4, 2]), sources(&[7]), TargetRounds::new(2));
        first.end_round(Some(TaskId(4)), false).unwrap();
        assert_eq!([4, 2, 7].map(|task| first.round_of(TaskId(task))), [Some(1), Some(0), None]);
        second.end_round(None, false).unwrap();
        assert!(
            !targets.hear(Rank(0), first.mark()).unwrap() && !targets.hear(Rank(1), second.mark()).unwrap()
        );
        assert_eq!(targets.after(0), Next::Wait);

        first.end_round(Some(TaskId(2)), false).unwrap();
        assert!(targets.hear(Rank(0), first.mark()).unwrap());
        assert_eq!(
            [0, 1].map(|round| targets.after(round)),
            [Next::EndRound(Round { number: 0, paced: false }), Next::Wait]
        );
    }

    #[test]
    fn the_stream_ends_after_the_rounds_of_the_source_that_went_furthest() {
        let (mut rank, mut targets) = (sources(&[0, 1]), TargetRounds::new(1));
        (0..2).for_each(|_| rank.end_round(Some(TaskId(1)), false).unwrap());
        rank.end();
        targets.hear(Rank(0), rank.mark()).unwrap();
        assert!(matches!([1, 2].map(|round| targets.after(round)), [Next::EndRound(_), Next::EndStream]));
    }

    #[test]
    fn only_paced_rounds_wait_for_the_program() {
        let (mut rank, mut targets) = (sources(&[0]), TargetRounds::new(1));
        assert!(targets.is_open(5, 0));
        rank.end_round(None, true).unwrap();
        targets.hear(Rank(0), rank.mark()).unwrap();
        assert!(targets.is_open(0, 0) && !targets.is_open(1, 0) && targets.is_open(1, 1));
    }
}
