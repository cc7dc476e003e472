//! How a job ends, well or badly.
//!
//! When its program has returned, a rank says so up the tree, with its subtree's failures, and
//! rank 0 sends the verdict down. A failure also goes straight to rank 0, which stops every rank
//! directly, because a busy rank would hold up the tree. If rank 0 is the busy one, the failed
//! rank stops the others itself.

use std::time::Duration;

use rankflow_proto::control::Kind;
use rankflow_proto::{Failure, Left, RankStatistics, Verdict};

use super::Mail;
use super::calls::CallCounts;
use super::tree::Tree;
use crate::{Rank, Result};

/// How long a failed rank waits for rank 0 to stop the job.
const PATIENCE: Duration = Duration::from_millis(500);

pub(crate) struct Ending {
    tree: Tree,
    own: Option<(Failure, Duration)>,
    /// The failure that stopped the job, and the lowest rank that said so.
    first: Option<(Failure, Rank)>,
    /// Every failure that this rank has heard of.
    heard: Vec<Failure>,
    /// Set from its program's return until it has told of that.
    is_leaving: bool,
    pub(crate) calls: CallCounts,
    statistics: Option<RankStatistics>,
    children: Vec<(Rank, Left)>,
    verdict: Option<Vec<Failure>>,
}

impl Ending {
    pub(crate) fn new(tree: Tree) -> Self {
        Self {
            tree,
            own: None,
            first: None,
            heard: Vec::new(),
            is_leaving: false,
            calls: CallCounts::default(),
            statistics: None,
            children: Vec::new(),
            verdict: None,
        }
    }

    /// The failure that stopped the job, as far as this rank knows.
    pub(crate) fn cause(&self) -> Option<&Failure> {
        self.first.as_ref().map(|(first, _)| first).or(self.own.as_ref().map(|(own, _)| own))
    }

    pub(crate) fn verdict(&self) -> Option<&[Failure]> {
        self.verdict.as_deref()
    }

    /// The failures known here: the cause, then the others by rank.
    pub(crate) fn failures(&self) -> Vec<Failure> {
        let cause = self.cause();
        let is_other = |failure: &&Failure| Some(failure.rank) != cause.map(|cause| cause.rank);
        let mut others: Vec<&Failure> = self.heard.iter().filter(is_other).collect();
        others.sort_by_key(|failure| failure.rank);
        others.dedup_by_key(|failure| failure.rank);
        cause.into_iter().chain(others).cloned().collect()
    }

    /// The statistics of the ranks in this subtree that have left, by rank.
    pub(crate) fn statistics(&self) -> Vec<RankStatistics> {
        let below = self.children.iter().flat_map(|(_, left)| &left.statistics);
        let mut all: Vec<_> = self.statistics.iter().chain(below).cloned().collect();
        all.sort_by_key(|statistics| statistics.rank);
        all
    }

    /// This rank has failed. Only its first failure counts.
    pub(crate) fn fail(&mut self, failure: Failure, now: Duration, mail: &mut Mail) {
        if self.own.is_some() {
            return;
        }
        self.own = Some((failure.clone(), now));
        if self.tree.here == Rank::ROOT {
            self.handle_failed(failure, mail);
        } else {
            self.heard.push(failure.clone());
            mail.push((Rank::ROOT, Kind::Failed(failure)));
        }
    }

    pub(crate) fn handle_failed(&mut self, failure: Failure, mail: &mut Mail) {
        self.heard.push(failure.clone());
        match &self.first {
            None => self.stop_all(failure, mail),
            // The first rank to fail writes the report if a busy rank holds up the verdict.
            Some((first, _)) if self.tree.here == Rank::ROOT && first.rank != 0 => {
                mail.push((Rank(first.rank), Kind::Failed(failure)));
            }
            Some(_) => {}
        }
    }

    pub(crate) fn handle_stop(&mut self, from: Rank, failure: Failure) {
        self.heard.push(failure.clone());
        if self.first.as_ref().is_none_or(|&(_, announcer)| from < announcer) {
            self.first = Some((failure, from));
        }
    }

    pub(crate) fn handle_time(&mut self, now: Duration, mail: &mut Mail) {
        if let (Some((own, since)), None) = (&self.own, &self.first)
            && now >= *since + PATIENCE
        {
            self.stop_all(own.clone(), mail);
        }
    }

    fn stop_all(&mut self, failure: Failure, mail: &mut Mail) {
        let others = (0..self.tree.ranks).map(Rank::new).filter(|&rank| rank != self.tree.here);
        mail.extend(others.map(|rank| (rank, Kind::Stop(failure.clone()))));
        self.first = Some((failure, self.tree.here));
    }

    /// The program has returned on this rank, and its edges have ended or the job has failed.
    pub(crate) fn leave(&mut self, statistics: Option<RankStatistics>) {
        self.statistics = statistics;
        self.is_leaving = true;
    }

    pub(crate) fn handle_left(&mut self, from: Rank, left: Left) {
        self.heard.extend(left.failures.iter().cloned());
        self.children.push((from, left));
    }

    /// Once this rank's whole subtree has left, says so.
    ///
    /// An error is a failure of this rank. Record it, and call again.
    pub(crate) fn poll_left(&mut self, mail: &mut Mail) -> Result<()> {
        if !self.is_leaving || self.children.len() != self.tree.children().count() {
            return Ok(());
        }
        if self.heard.is_empty() {
            let mut below = self.children.iter_mut().flat_map(|(_, left)| left.calls.drain(..));
            below.try_for_each(|calls| self.calls.merge(calls))?;
            if self.tree.parent().is_none() {
                self.calls.check_complete()?;
            }
        }
        self.is_leaving = false;
        let calls = self.calls.take();
        let failures = self.failures();
        match self.tree.parent() {
            Some(parent) => {
                mail.push((parent, Kind::Left(Left { calls, failures, statistics: self.statistics() })))
            }
            None => self.handle_verdict(Verdict { failures }, mail),
        }
        Ok(())
    }

    pub(crate) fn handle_verdict(&mut self, verdict: Verdict, mail: &mut Mail) {
        mail.extend(self.tree.children().map(|child| (child, Kind::Verdict(verdict.clone()))));
        self.verdict = Some(verdict.failures);
    }
}
