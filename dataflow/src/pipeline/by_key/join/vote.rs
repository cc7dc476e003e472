//! Finding out whether a side of a join is small.
//!
//! A rank votes once each side that could be broadcast has ended there, or has outgrown the limit.
//! The outcome depends only on the sizes, never on the timing.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::edge::{EdgeSender, EdgeSpec};
use crate::keyed::join::{Index, Input};
use crate::pipeline::job::Run;
use crate::{Batch, Receiver, Result, TaskId};

/// The most memory that a broadcast side may take as an index, and that as a part of the budget.
const MOST: usize = 8 << 20;
const BUDGET_SHARE: usize = 64;

/// The size of each side, and the limit.
type Ballot = [usize; 3];
const LARGE: usize = usize::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Broadcast(Input),
    Partition,
}

/// What the tasks of one rank share.
pub(super) struct Vote {
    limit: usize,
    /// By side: its size here so far, and how many tasks have yet to end it.
    sizes: [Cell<usize>; 2],
    open: [Cell<usize>; 2],
    /// `None` once it has voted.
    edge: RefCell<Option<EdgeSender<Ballot>>>,
    pub(super) outcome: Cell<Option<Outcome>>,
    /// The small side, once all of it has come.
    pub(super) index: RefCell<Option<Rc<Index>>>,
}

impl Vote {
    /// Only the `candidates` may be broadcast.
    pub(super) fn open(run: &mut Run<'_>, spec: &EdgeSpec, candidates: [bool; 2]) -> Result<Rc<Self>> {
        let (voters, tasks) = (run.first_tasks(), run.tasks.local().count());
        let vote = Rc::new(Self {
            limit: MOST.min(run.scope.budget().total() / BUDGET_SHARE),
            sizes: candidates.map(|is_candidate| Cell::new(if is_candidate { 0 } else { LARGE })),
            open: [tasks; 2].map(Cell::new),
            edge: RefCell::new(None),
            outcome: Cell::new(None),
            index: RefCell::new(None),
        });
        let count = |_| Ok(Count { total: [0, 0, LARGE], vote: vote.clone() });
        let (edge, results) = spec.stage(&voters, &voters).open(&run.scope, count)?;
        run.wait_for(results);
        vote.edge.replace((tasks > 0).then_some(edge));
        Ok(vote)
    }

    #[inline]
    pub(super) fn count(&self, side: Input, bytes: usize) {
        self.sizes[side as usize].update(|size| size.saturating_add(bytes));
    }

    pub(super) fn end(&self, side: Input) {
        self.open[side as usize].update(|open| open - 1);
    }

    /// Votes if it is time. True if it has done so now.
    pub(super) fn cast(&self) -> Result<bool> {
        let size = |side: usize| match self.sizes[side].get() {
            size if size > self.limit => Some(LARGE),
            size => (self.open[side].get() == 0).then_some(size),
        };
        let (Some(left), Some(right)) = (size(0), size(1)) else { return Ok(false) };
        let Some(edge) = self.edge.take() else { return Ok(false) };
        (0..edge.lanes())
            .try_for_each(|lane| edge.send(edge.sources()[0], lane, &[left, right, self.limit]))?;
        Ok(true)
    }
}

struct Count {
    total: Ballot,
    vote: Rc<Vote>,
}

impl Receiver<Ballot> for Count {
    type Output = ();

    fn receive(&mut self, _source: TaskId, ballots: Batch<'_, Ballot>) -> Result<usize> {
        for &[left, right, limit] in &ballots {
            let [lefts, rights, least] = self.total;
            self.total = [lefts.saturating_add(left), rights.saturating_add(right), least.min(limit)];
        }
        Ok(ballots.len())
    }

    fn into_output(self) {
        let [left, right, limit] = self.total;
        let smaller = if left < right { Input::Left } else { Input::Right };
        self.vote.outcome.set(Some(if left.min(right) <= limit {
            Outcome::Broadcast(smaller)
        } else {
            Outcome::Partition
        }));
    }

    fn may_wait_outside(&self) -> bool {
        false
    }
}
