//! What each rank does in an allreduce. It is worked out once.
//!
//! It follows the [tree](super::tree). The value of a node lies with a *team* of ranks: each has one
//! portion of a large vector, or all of a small one. Two teams of one size swap and become one, which
//! is reduce-scatter by halving, or recursive doubling. Otherwise the larger takes the other's
//! value. The result goes from the last team to other sets of its size, which each put the portions
//! together.
//!
//! All ranks go through the transfers in one order, so none can wait for another in a circle.

use std::ops::Range;

use super::tree::left_half;
use crate::Rank;

/// A team sends to or takes from at most this many ranks at a time.
const LARGEST_TEAM: usize = 32;

/// One of some equal portions of a vector.
#[derive(Clone, Copy)]
pub(crate) struct Portion {
    index: usize,
    of: usize,
}

impl Portion {
    const WHOLE: Self = Self { index: 0, of: 1 };

    #[inline]
    pub(crate) fn range(self, length: usize) -> Range<usize> {
        let shift = self.of.trailing_zeros();
        (self.index * length) >> shift..((self.index + 1) * length) >> shift
    }
}

/// Where a rank has a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// With its leaf of this number.
    Input(usize),
    Slot(usize),
    Total,
}

/// Where the other operand comes from.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Own(Place),
    From(Rank),
}

/// A send, an update, or both at once.
pub(crate) struct Action {
    pub(crate) send: Option<(Rank, Place, Portion)>,
    pub(crate) update: Option<Update>,
}

#[derive(Clone, Copy)]
pub(crate) struct Update {
    pub(crate) other: Operand,
    /// What that is combined with, and whether this is on the left. With none it is only kept.
    pub(crate) own: Option<(Place, bool)>,
    pub(crate) into: Place,
    pub(crate) portion: Portion,
}

pub(crate) struct Schedule {
    /// This rank's actions.
    pub(crate) actions: Vec<Action>,
    /// How many slots this rank needs.
    pub(crate) slots: usize,
    /// How many leaves this rank has.
    pub(crate) inputs: usize,
    here: Rank,
    splits: bool,
}

struct Team {
    ranks: Vec<Rank>,
    /// Where this rank has the value, if it is a member.
    place: Place,
}

impl Schedule {
    /// A schedule from the ranks of at least one leaf to all `ranks`, of which neighbours should
    /// share a host.
    pub(crate) fn new(leaves: &[Rank], ranks: &[Rank], here: Rank, splits: bool) -> Self {
        let mut schedule = Self { actions: Vec::new(), slots: 0, inputs: 0, here, splits };
        let team = schedule.reduce(leaves, 0, Place::Total);
        if leaves == [here] {
            schedule.act(here, None, Some(keep(Operand::Own(team.place), Portion::WHOLE)));
        }
        let others = ranks.iter().filter(|rank| !team.ranks.contains(rank));
        schedule.spread(&Vec::from_iter(team.ranks.iter().chain(others).copied()), team.ranks.len());
        schedule
    }

    fn portion(&self, index: usize, of: usize) -> Portion {
        if self.splits { Portion { index, of } } else { Portion::WHOLE }
    }

    /// Evaluates the subtree over `leaves` into `into`. The slots from `free` on are not in use.
    fn reduce(&mut self, leaves: &[Rank], free: usize, into: Place) -> Team {
        if let [rank] = *leaves {
            let place = Place::Input(self.inputs);
            self.inputs += usize::from(rank == self.here);
            return Team { ranks: vec![rank], place };
        }
        let (left, right) = leaves.split_at(left_half(leaves.len()));
        let left = self.reduce(left, free, Place::Slot(free));
        let free =
            free + usize::from(matches!(left.place, Place::Slot(_)) && left.ranks.contains(&self.here));
        let right = self.reduce(right, free, Place::Slot(free));
        let size = left.ranks.len();
        let are_apart = !left.ranks.iter().any(|rank| right.ranks.contains(rank));
        let ranks = if size == right.ranks.len() && size < LARGEST_TEAM && are_apart {
            self.unite(&left, &right, into)
        } else {
            self.absorb(&left, &right, into)
        };
        Team { ranks, place: into }
    }

    fn unite(&mut self, left: &Team, right: &Team, into: Place) -> Vec<Rank> {
        let ranks: Vec<_> = left.ranks.iter().zip(&right.ranks).flat_map(|(&a, &b)| [a, b]).collect();
        for (member, &rank) in ranks.iter().enumerate() {
            let [portion, theirs] = [member, member ^ 1].map(|index| self.portion(index, ranks.len()));
            let (partner, is_left) = (ranks[member ^ 1], member % 2 == 0);
            let place = if is_left { left.place } else { right.place };
            let update = Update { other: Operand::From(partner), own: Some((place, is_left)), into, portion };
            self.act(rank, Some((partner, place, theirs)), Some(update));
        }
        ranks
    }

    fn absorb(&mut self, left: &Team, right: &Team, into: Place) -> Vec<Rank> {
        let is_left = left.ranks.len() >= right.ranks.len();
        let (taker, giver) = if is_left { (left, right) } else { (right, left) };
        let mut own = None;
        for (member, &to) in taker.ranks.iter().enumerate() {
            let from = giver.ranks[member * giver.ranks.len() / taker.ranks.len()];
            let portion = self.portion(member, taker.ranks.len());
            if from != to {
                self.act(from, Some((to, giver.place, portion)), None);
            }
            if to == self.here {
                let other = if from == to { Operand::Own(giver.place) } else { Operand::From(from) };
                own = Some(Update { other, own: Some((taker.place, is_left)), into, portion });
            }
        }
        // Only now, since the result may take the slot of what was given.
        own.into_iter().for_each(|update| self.act(self.here, None, Some(update)));
        taker.ranks.clone()
    }

    /// Takes the total from the first `size` of `ranks` to all.
    fn spread(&mut self, ranks: &[Rank], size: usize) {
        let in_sets = ranks.len() / size * size;
        // A binomial tree of sets. Its longest branches come first, and only they leave a host.
        for reach in (0..(in_sets / size).next_power_of_two().ilog2()).rev().map(|level| size << level) {
            for at in (0..in_sets).filter(|at| at % (2 * reach) / size == reach / size) {
                self.deliver(ranks[at - reach], ranks[at], self.portion(at % size, size));
            }
        }
        for level in 0..if self.splits { size.ilog2() } else { 0 } {
            for (at, &rank) in ranks[..in_sets].iter().enumerate() {
                let partner = ranks[at ^ (1 << level)];
                let [own, theirs] =
                    [at, at ^ (1 << level)].map(|at| self.portion((at % size) >> level, size >> level));
                self.act(
                    rank,
                    Some((partner, Place::Total, own)),
                    Some(keep(Operand::From(partner), theirs)),
                );
            }
        }
        for at in in_sets..ranks.len() {
            self.deliver(ranks[at - size], ranks[at], Portion::WHOLE);
        }
    }

    fn deliver(&mut self, from: Rank, to: Rank, portion: Portion) {
        self.act(from, Some((to, Place::Total, portion)), None);
        self.act(to, None, Some(keep(Operand::From(from), portion)));
    }

    fn act(&mut self, rank: Rank, send: Option<(Rank, Place, Portion)>, update: Option<Update>) {
        if rank == self.here {
            if let Some(Update { into: Place::Slot(slot), .. }) = update {
                self.slots = self.slots.max(slot + 1);
            }
            self.actions.push(Action { send, update });
        }
    }
}

fn keep(other: Operand, portion: Portion) -> Update {
    Update { other, own: None, into: Place::Total, portion }
}
