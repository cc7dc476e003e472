//! What each rank does in an allreduce of vectors. It is worked out once, with no I/O.
//!
//! It follows the tree of `reduce`. The value of a node lies with a *team* of ranks: each has one
//! part of a large vector, or all of a small one. Two teams of one size swap and become one, which
//! is reduce-scatter by halving, or recursive doubling. Otherwise the larger takes the other's
//! value. The result goes from the last team to other groups of its size, which each put the parts
//! together.
//!
//! All ranks go through the transfers in one order, so none can wait for another in a circle.

use std::ops::Range;

use crate::{Rank, Tasks};

/// A team sends to or takes from at most this many ranks at a time.
const LARGEST_TEAM: usize = 32;

/// One of some equal parts of a vector.
#[derive(Clone, Copy)]
pub(super) struct Part {
    index: usize,
    of: usize,
}

impl Part {
    const WHOLE: Self = Self { index: 0, of: 1 };

    #[inline]
    pub(super) fn range(self, length: usize) -> Range<usize> {
        let shift = self.of.trailing_zeros();
        (self.index * length) >> shift..((self.index + 1) * length) >> shift
    }
}

/// Where a rank has a value.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// With the local source of this number.
    Input(usize),
    Slot(usize),
    /// It came in the last transfer.
    Incoming,
    Total,
}

pub(super) enum Action {
    Transfer {
        send: Option<(Rank, Place, Part)>,
        receive: Option<(Rank, Part)>,
    },
    Combine {
        left: Place,
        right: Place,
        into: Place,
        part: Part,
    },
    /// Copies into the total.
    Keep {
        from: Place,
        part: Part,
    },
}

pub(super) struct Schedule {
    /// This rank's actions.
    pub(super) actions: Vec<Action>,
    /// Every rank's transfers, as `(from, to)`.
    pub(super) links: Vec<(Rank, Rank)>,
    /// How many slots this rank needs.
    pub(super) slots: usize,
    /// How many inputs this rank has.
    pub(super) inputs: usize,
    here: Rank,
    splits: bool,
}

struct Team {
    ranks: Vec<Rank>,
    /// Where this rank has the value, if it is a member.
    place: Place,
}

impl Schedule {
    /// A schedule from at least one source to all `ranks`, of which neighbours should share a host.
    pub(super) fn new(sources: &Tasks, ranks: &[Rank], here: Rank, splits: bool) -> Self {
        let mut schedule = Self { actions: Vec::new(), links: Vec::new(), slots: 0, inputs: 0, here, splits };
        let leaves: Vec<_> = sources.iter().map(|task| sources.rank_of(task)).collect();
        let team = schedule.reduce(&leaves, 0, Place::Total);
        if leaves == [here] {
            schedule.actions.push(Action::Keep { from: team.place, part: Part::WHOLE });
        }
        let others = ranks.iter().filter(|rank| !team.ranks.contains(rank));
        schedule.spread(&Vec::from_iter(team.ranks.iter().chain(others).copied()), team.ranks.len());
        schedule
    }

    fn part(&self, index: usize, of: usize) -> Part {
        if self.splits { Part { index, of } } else { Part::WHOLE }
    }

    /// Evaluates the subtree over `leaves` into `into`. The slots from `free` on are not in use.
    fn reduce(&mut self, leaves: &[Rank], free: usize, into: Place) -> Team {
        if let [rank] = *leaves {
            let place = Place::Input(self.inputs);
            self.inputs += usize::from(rank == self.here);
            return Team { ranks: vec![rank], place };
        }
        let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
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
            let [own, other] = [member, member ^ 1].map(|index| self.part(index, ranks.len()));
            let is_left = member % 2 == 0;
            let place = if is_left { left.place } else { right.place };
            if self.swap(rank, ranks[member ^ 1], place, other, own) {
                self.combine(place, Place::Incoming, is_left, into, own);
            }
        }
        ranks
    }

    fn absorb(&mut self, left: &Team, right: &Team, into: Place) -> Vec<Rank> {
        let is_left = left.ranks.len() >= right.ranks.len();
        let (taker, giver) = if is_left { (left, right) } else { (right, left) };
        let mut last = None;
        for (member, &to) in taker.ranks.iter().enumerate() {
            let from = giver.ranks[member * giver.ranks.len() / taker.ranks.len()];
            let part = self.part(member, taker.ranks.len());
            if from != to {
                self.pass(from, to, giver.place, part);
            }
            if to == self.here {
                last = Some((if from == to { giver.place } else { Place::Incoming }, part));
            }
        }
        // Only now, since the result may take the slot of what was given.
        if let Some((given, part)) = last {
            self.combine(taker.place, given, is_left, into, part);
        }
        taker.ranks.clone()
    }

    /// Takes the total from the first `size` of `ranks` to all.
    fn spread(&mut self, ranks: &[Rank], size: usize) {
        let grouped = ranks.len() / size * size;
        // A binomial tree of groups. Its longest branches come first, and only they leave a host.
        for reach in (0..(grouped / size).next_power_of_two().ilog2()).rev().map(|level| size << level) {
            for at in (0..grouped).filter(|at| at % (2 * reach) / size == reach / size) {
                self.deliver(ranks[at - reach], ranks[at], self.part(at % size, size));
            }
        }
        for level in 0..if self.splits { size.ilog2() } else { 0 } {
            for (at, &rank) in ranks[..grouped].iter().enumerate() {
                let partner = at ^ (1 << level);
                let [own, other] = [at, partner].map(|at| self.part((at % size) >> level, size >> level));
                if self.swap(rank, ranks[partner], Place::Total, own, other) {
                    self.actions.push(Action::Keep { from: Place::Incoming, part: other });
                }
            }
        }
        for at in grouped..ranks.len() {
            self.deliver(ranks[at - size], ranks[at], Part::WHOLE);
        }
    }

    /// One side of a swap. True if it is this rank's.
    fn swap(&mut self, rank: Rank, partner: Rank, place: Place, sent: Part, received: Part) -> bool {
        self.links.push((rank, partner));
        if rank == self.here {
            let (send, receive) = (Some((partner, place, sent)), Some((partner, received)));
            self.actions.push(Action::Transfer { send, receive });
        }
        rank == self.here
    }

    fn pass(&mut self, from: Rank, to: Rank, place: Place, part: Part) {
        self.links.push((from, to));
        let send = (from == self.here).then_some((to, place, part));
        let receive = (to == self.here).then_some((from, part));
        if send.is_some() || receive.is_some() {
            self.actions.push(Action::Transfer { send, receive });
        }
    }

    fn deliver(&mut self, from: Rank, to: Rank, part: Part) {
        self.pass(from, to, Place::Total, part);
        if to == self.here {
            self.actions.push(Action::Keep { from: Place::Incoming, part });
        }
    }

    fn combine(&mut self, own: Place, other: Place, is_left: bool, into: Place, part: Part) {
        if let Place::Slot(slot) = into {
            self.slots = self.slots.max(slot + 1);
        }
        let (left, right) = if is_left { (own, other) } else { (other, own) };
        self.actions.push(Action::Combine { left, right, into, part });
    }
}
