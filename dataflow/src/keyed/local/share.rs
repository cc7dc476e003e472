//! One reservation that several structures draw on.

use std::cell::RefCell;
use std::rc::Rc;

use crate::{Budget, Reservation, SpillQueue};

const LEAST: usize = 16 << 10;

/// The sizes of blocks. Smaller ones cost more in system calls than a further pass would.
const BLOCKS: (usize, usize) = (512, 32 << 10);
const FAN_OUTS: (usize, usize) = (8, 256);

/// A part of a reservation, which is given back when this is dropped.
pub(crate) struct Share {
    budget: Budget,
    whole: Rc<RefCell<Reservation>>,
    held: usize,
    /// What it holds even while it needs less.
    floor: usize,
    /// What it may use even if the budget has nothing left.
    least: usize,
}

impl Share {
    /// The first part of a new reservation.
    pub(crate) fn new(budget: &Budget) -> Self {
        Self::of(budget, budget.reserve())
    }

    pub(crate) fn of(budget: &Budget, whole: Reservation) -> Self {
        Self { budget: budget.clone(), whole: Rc::new(RefCell::new(whole)), held: 0, floor: 0, least: LEAST }
    }

    /// Lets it use so much even if the budget has nothing left.
    pub(crate) fn allow(&mut self, bytes: usize) {
        self.least = LEAST.max(bytes);
    }

    /// Another part of the same reservation.
    pub(crate) fn part(&self) -> Self {
        Self { budget: self.budget.clone(), whole: self.whole.clone(), held: 0, floor: 0, least: LEAST }
    }

    #[inline]
    pub(crate) fn held(&self) -> usize {
        self.held
    }

    /// The most that it could hold now.
    pub(crate) fn limit(&self) -> usize {
        self.least.max(self.held + self.whole.borrow().available())
    }

    /// Holds `bytes` in all, even past the budget.
    pub(crate) fn hold(&mut self, bytes: usize) {
        let (mut whole, bytes) = (self.whole.borrow_mut(), bytes.max(self.floor));
        whole.shrink(std::mem::replace(&mut self.held, bytes));
        whole.grow(bytes);
    }

    /// From now on holds half of the reservation, up to `most`, so that queues do not take it all.
    pub(crate) fn keep_half(&mut self, most: usize) {
        self.floor = most.min(self.capacity() / 2);
        self.hold(self.held);
    }

    /// Holds at least `bytes` in all, if it may. It takes some more, so that most calls are free.
    #[inline]
    pub(crate) fn cover(&mut self, bytes: usize) -> bool {
        bytes <= self.held || self.grow_to(bytes)
    }

    #[cold]
    fn grow_to(&mut self, bytes: usize) -> bool {
        let limit = self.limit();
        if bytes <= limit {
            self.hold(limit.min(bytes + bytes / 32));
        }
        bytes <= limit
    }

    /// What the whole reservation could hold now.
    fn capacity(&self) -> usize {
        let whole = self.whole.borrow();
        LEAST.max(whole.bytes() + whole.available())
    }

    /// A queue that keeps its blocks in memory as far as the reservation goes.
    pub(crate) fn queue(&self) -> SpillQueue {
        self.queue_among(1)
    }

    /// The same, as one of so many that are written at once.
    pub(crate) fn queue_among(&self, count: usize) -> SpillQueue {
        self.queue_of(((self.capacity() / 256).clamp(2 << 10, 64 << 10) / count.max(1)).max(BLOCKS.0))
    }

    /// The same, with blocks of so many bytes.
    pub(crate) fn queue_of(&self, block: usize) -> SpillQueue {
        SpillQueue::within(&self.budget, Some(self.whole.clone()), block)
    }

    /// Into how many queues to divide what does not fit. It is a power of two.
    pub(crate) fn fan_out(&self) -> usize {
        1 << (self.capacity() / 2 / BLOCKS.1).clamp(FAN_OUTS.0, FAN_OUTS.1).ilog2()
    }

    /// The memory of the blocks that are being written, in that many queues or twice as many.
    pub(crate) fn for_many(&self) -> usize {
        (self.capacity() / 4).min(2 * FAN_OUTS.1 * BLOCKS.1)
    }

    pub(crate) fn queue_among_many(&self) -> SpillQueue {
        self.queue_of((self.for_many() / 2 / self.fan_out()).max(BLOCKS.0))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.floor = 0;
        self.hold(0);
    }
}
