//! One reservation that several structures draw on.

use std::cell::RefCell;
use std::rc::Rc;

use crate::{Budget, Reservation};

/// What a structure may use even if the budget has nothing left.
const LEAST: usize = 16 << 10;

/// A part of a reservation, which is given back when this is dropped.
pub(crate) struct Share {
    pub(super) budget: Budget,
    pub(super) whole: Rc<RefCell<Reservation>>,
    held: usize,
}

impl Share {
    /// The first part of a new reservation.
    pub(crate) fn new(budget: &Budget) -> Self {
        Self { budget: budget.clone(), whole: Rc::new(RefCell::new(budget.reserve())), held: 0 }
    }

    /// Another part of the same reservation.
    pub(crate) fn part(&self) -> Self {
        Self { budget: self.budget.clone(), whole: self.whole.clone(), held: 0 }
    }

    #[inline]
    pub(crate) fn held(&self) -> usize {
        self.held
    }

    /// The most that it could hold now.
    pub(crate) fn limit(&self) -> usize {
        LEAST.max(self.held + self.whole.borrow().available())
    }

    /// The same, if it takes what other operations have left of their shares.
    pub(crate) fn utmost(&self) -> usize {
        LEAST.max(self.held + self.whole.borrow().unclaimed())
    }

    /// Holds `bytes` in all, even past the budget.
    pub(crate) fn hold(&mut self, bytes: usize) {
        let mut whole = self.whole.borrow_mut();
        whole.shrink(std::mem::replace(&mut self.held, bytes));
        whole.grow(bytes);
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

    /// A size for blocks on disk, at which some hundreds can be merged at once.
    pub(super) fn block_size(&self) -> usize {
        (self.limit() / 256).clamp(2 << 10, 64 << 10)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.hold(0);
    }
}
