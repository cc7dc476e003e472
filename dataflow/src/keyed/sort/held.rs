//! The records that a rank holds back until the splitters are chosen. They are kept by source, so
//! that a checkpoint can take each source's to whatever rank that is on next.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use crate::keyed::local::{Share, Tape};
use crate::keyed::stage::tag_of;
use crate::snapshot::{Persist, Snapshot};
use crate::{Budget, Result, Tasks};

/// One source's records of one round.
pub(crate) struct Held {
    /// They have a share of the budget only until they are dealt, which leaves more for the merge.
    pub(super) records: Option<Tape>,
    /// Those that are in the sample if no more follow them. They stay, so that a restarted sort
    /// chooses the same splitters again.
    pub(super) candidates: Tape,
    /// How many have come, and how many of those have left.
    pub(super) count: u64,
    pub(super) dealt: u64,
}

impl Persist for Held {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.option(&mut self.records, || unreachable!("a new one has a tape"), Tape::persist)?;
        self.candidates.persist(state)?;
        state.echo([self.count, self.dealt]).map(|saved| [self.count, self.dealt] = saved)
    }
}

/// By the positions of the rank's sources.
pub(crate) type Round = BTreeMap<u32, Rc<RefCell<Held>>>;

pub(crate) fn new_round(budget: &Budget, sources: &Tasks) -> Round {
    let (share, beside, count) =
        (Share::new(budget), Share::of(budget, budget.charge(0)), sources.local().count());
    let held = || Held {
        records: Some(Tape::one_of(count, &share)),
        candidates: Tape::one_of(4 * count, &beside),
        count: 0,
        dealt: 0,
    };
    sources.local().map(|source| (tag_of(sources, source), Rc::new(RefCell::new(held())))).collect()
}

pub(super) fn total_of(round: &Round) -> u64 {
    round.values().map(|held| held.borrow().count).sum()
}

/// What a rank's intake has left for its later stages: the rounds that have yet to be sampled, and dealt.
#[derive(Default)]
pub(super) struct Waiting {
    pub(super) unsampled: RefCell<VecDeque<Round>>,
    pub(super) undealt: RefCell<VecDeque<Round>>,
    /// While it is set, nothing is dealt.
    pub(super) is_paused: Rc<Cell<bool>>,
}
