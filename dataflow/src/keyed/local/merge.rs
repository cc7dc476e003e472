//! Merging sorted runs with a tree of losers.

use std::rc::Rc;

use super::{Compare, Tagged, Tape};
use crate::Result;

/// Equal entries come in the order of their runs.
pub(super) struct Merge<'r> {
    order: Rc<dyn Compare + 'r>,
    runs: Vec<Tape>,
    /// The first digit of each run's head, until the run has ended.
    digits: Vec<Option<u64>>,
    /// The winning run, and then the run that lost at each node. Run `r` is the leaf `runs + r`.
    tree: Vec<usize>,
    is_winner_taken: bool,
}

impl<'r> Merge<'r> {
    /// There must be a run.
    pub(super) fn new(runs: Vec<Tape>, order: Rc<dyn Compare + 'r>) -> Result<Self> {
        let count = runs.len();
        let mut merge =
            Self { order, runs, digits: vec![None; count], tree: vec![0; count], is_winner_taken: false };
        (0..count).try_for_each(|run| merge.pull(run))?;
        merge.tree[0] = merge.play(1);
        Ok(merge)
    }

    /// Finds the least entry. False if there is none.
    #[inline]
    pub(super) fn settle(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.is_winner_taken) {
            self.replace_winner()?;
        }
        Ok(self.digits[self.tree[0]].is_some())
    }

    /// The entry that [`settle`](Self::settle) found.
    #[inline]
    pub(super) fn least(&self) -> Tagged<'_> {
        self.runs[self.tree[0]].pulled()
    }

    #[inline]
    pub(super) fn advance(&mut self) {
        self.is_winner_taken = true;
    }

    fn replace_winner(&mut self) -> Result<()> {
        let mut winner = self.tree[0];
        self.pull(winner)?;
        let mut node = (self.runs.len() + winner) / 2;
        while node > 0 {
            if self.beats(self.tree[node], winner) {
                std::mem::swap(&mut self.tree[node], &mut winner);
            }
            node /= 2;
        }
        self.tree[0] = winner;
        Ok(())
    }

    #[inline]
    fn pull(&mut self, run: usize) -> Result<()> {
        self.digits[run] = self.runs[run].pull()?.map(|head| self.order.digit(head.record, 0));
        Ok(())
    }

    /// Fills in the tree below `node`, and returns the winner there.
    fn play(&mut self, node: usize) -> usize {
        if let Some(run) = node.checked_sub(self.runs.len()) {
            return run;
        }
        let (left, right) = (self.play(2 * node), self.play(2 * node + 1));
        let (winner, loser) = if self.beats(left, right) { (left, right) } else { (right, left) };
        self.tree[node] = loser;
        winner
    }

    #[inline(always)]
    fn beats(&self, left: usize, right: usize) -> bool {
        match (self.digits[left], self.digits[right]) {
            (Some(one), Some(other)) if one != other => one < other,
            (Some(_), Some(_)) => {
                let (one, other) = (self.runs[left].pulled(), self.runs[right].pulled());
                self.order
                    .compare(one.record, other.record)
                    .then((one.tag, left).cmp(&(other.tag, right)))
                    .is_lt()
            }
            (one, _) => one.is_some(),
        }
    }
}
