//! Matching messages with the receives that have started. Each receive has a number, in their order.

use std::collections::{BTreeMap, VecDeque};

use crate::Rank;
use crate::flow::PerRank;

/// A message and its sender, after its number in the order of matching.
type Matched<T> = (u64, (Rank, T));

pub(super) struct Posted<T> {
    receives: u64,
    matches: u64,
    /// By the rank that they want.
    queues: PerRank<VecDeque<u64>>,
    for_any: VecDeque<u64>,
    waiting: usize,
    complete: BTreeMap<u64, Matched<T>>,
    /// Messages whose receives were dropped. They are older than all that are in the message queue.
    returned: BTreeMap<u64, (Rank, T)>,
}

impl<T> Posted<T> {
    pub(super) fn new() -> Self {
        Self {
            receives: 0,
            matches: 0,
            queues: PerRank::default(),
            for_any: VecDeque::new(),
            waiting: 0,
            complete: BTreeMap::new(),
            returned: BTreeMap::new(),
        }
    }

    #[inline]
    pub(super) fn is_waiting(&self) -> bool {
        self.waiting > 0
    }

    #[inline]
    fn queue(&mut self, from: Option<Rank>) -> &mut VecDeque<u64> {
        from.map_or(&mut self.for_any, |rank| self.queues.entry(rank))
    }

    /// The first receive that would take a message from `rank`, and the rank that it wants.
    #[inline]
    pub(super) fn first_for(&self, rank: Rank) -> Option<(u64, Option<Rank>)> {
        let named = self.queues.get(rank).and_then(VecDeque::front).map(|&number| (number, Some(rank)));
        self.for_any
            .front()
            .map(|&number| (number, None))
            .filter(|any| named.is_none_or(|named| *any < named))
            .or(named)
    }

    /// Whether the next message from `from` would go to this receive and no other.
    #[inline]
    pub(super) fn is_next(&self, from: Option<Rank>, number: u64) -> bool {
        let is_alone = || self.waiting == 1 && self.for_any.front() == Some(&number);
        from.map_or_else(is_alone, |rank| self.first_for(rank) == Some((number, from)))
    }

    /// False if the receive was not waiting.
    #[inline]
    fn withdraw(&mut self, from: Option<Rank>, number: u64) -> bool {
        let queue = self.queue(from);
        let found = queue
            .pop_front_if(|first| *first == number)
            .or_else(|| queue.remove(queue.binary_search(&number).ok()?));
        self.waiting -= usize::from(found.is_some());
        found.is_some()
    }

    /// Starts a receive, and returns its number.
    pub(super) fn post(&mut self, from: Option<Rank>) -> u64 {
        let number = self.receives;
        self.receives += 1;
        if let Some(matched) = self.take_returned(from) {
            self.complete.insert(number, matched);
        } else {
            self.queue(from).push_back(number);
            self.waiting += 1;
        }
        number
    }

    /// Gives a message to the first receive that wants it.
    pub(super) fn deliver(&mut self, message: (Rank, T)) {
        self.matches += 1;
        self.pass_on((self.matches, message));
    }

    fn pass_on(&mut self, (order, message): Matched<T>) {
        match self.first_for(message.0) {
            Some((number, from)) => {
                self.withdraw(from, number);
                self.complete.insert(number, (order, message));
            }
            None => drop(self.returned.insert(order, message)),
        }
    }

    pub(super) fn is_complete(&self, number: u64) -> bool {
        self.complete.contains_key(&number)
    }

    pub(super) fn take(&mut self, number: u64) -> Option<(Rank, T)> {
        self.complete.remove(&number).map(|(_, message)| message)
    }

    /// Drops a receive. If it has a message, the next that wants that gets it.
    pub(super) fn cancel(&mut self, from: Option<Rank>, number: u64) {
        if !self.withdraw(from, number)
            && let Some(matched) = self.complete.remove(&number)
        {
            self.pass_on(matched);
        }
    }

    /// The messages of dropped receives that `from` would match, oldest first.
    #[inline]
    pub(super) fn returned(&self, from: Option<Rank>) -> impl Iterator<Item = (&u64, &(Rank, T))> {
        self.returned.iter().filter(move |(_, (rank, _))| from.is_none_or(|from| from == *rank))
    }

    #[inline]
    pub(super) fn take_returned(&mut self, from: Option<Rank>) -> Option<Matched<T>> {
        if self.returned.is_empty() {
            return None;
        }
        let order = *self.returned(from).next()?.0;
        self.returned.remove_entry(&order)
    }

    /// Whether a new receive could take the next message from `from` straight from the message queue.
    #[inline]
    pub(super) fn is_clear_for(&self, from: Option<Rank>) -> bool {
        (self.waiting == 0 || from.is_some_and(|rank| self.first_for(rank).is_none()))
            && (self.returned.is_empty() || self.returned(from).next().is_none())
    }
}
