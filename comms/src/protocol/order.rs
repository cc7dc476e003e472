//! The order in which a target serves the origins whose segments it holds.
//!
//! Each origin's segments wait in a queue of their own, so only the first of each matters here.

use std::collections::{BTreeMap, VecDeque};

/// Origins take turns, and those of a later round wait for it.
pub(crate) struct Order<O> {
    round: u64,
    due: VecDeque<O>,
    /// By their round, modulo 2^32.
    early: BTreeMap<u32, Vec<O>>,
}

impl<O: Copy> Order<O> {
    pub(crate) fn new() -> Self {
        Self { round: 0, due: VecDeque::new(), early: BTreeMap::new() }
    }

    /// How many rounds have ended.
    #[inline]
    pub(crate) fn round(&self) -> u64 {
        self.round
    }

    #[inline]
    pub(crate) fn is_current(&self, round: u32) -> bool {
        round == self.round as u32
    }

    /// Puts an origin at the back, whose first segment is of `round`.
    pub(crate) fn enqueue(&mut self, origin: O, round: u32) {
        if self.is_current(round) {
            self.due.push_back(origin)
        } else {
            self.early.entry(round).or_default().push(origin)
        }
    }

    /// How many origins wait in this round.
    pub(crate) fn due(&self) -> usize {
        self.due.len()
    }

    /// Takes out the origin whose turn it is.
    pub(crate) fn serve(&mut self) -> Option<O> {
        self.due.pop_front()
    }

    pub(crate) fn early(&self) -> impl Iterator<Item = O> {
        self.early.values().flatten().copied()
    }

    pub(crate) fn end_round(&mut self) {
        self.round += 1;
        self.due.extend(self.early.remove(&(self.round as u32)).unwrap_or_default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn served(order: &mut Order<char>) -> String {
        std::iter::from_fn(|| order.serve()).collect()
    }

    #[test]
    fn an_origin_that_has_had_its_turn_goes_behind_the_others() {
        let mut order = Order::new();
        "abc".chars().for_each(|origin| order.enqueue(origin, 0));
        let first = order.serve().unwrap();
        order.enqueue(first, 0);
        assert_eq!(served(&mut order), "bca");
    }

    #[test]
    fn a_later_round_waits_even_where_its_number_wraps() {
        let mut order = Order { round: u64::from(u32::MAX), ..Order::new() };
        [('c', 1), ('b', 0), ('a', u32::MAX)]
            .into_iter()
            .for_each(|(origin, round)| order.enqueue(origin, round));
        assert_eq!(order.early().count(), 2);
        for expected in ["a", "b", "c", ""] {
            assert_eq!(served(&mut order), expected);
            order.end_round();
        }
    }
}
