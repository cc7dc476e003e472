//! The lanes or the targets that have work, so that idle ones cost nothing.

use std::collections::VecDeque;

/// Indexes in the order they were added, each once.
pub(super) struct Worklist {
    indexes: VecDeque<usize>,
    has: Vec<bool>,
}

impl Worklist {
    pub(super) fn new(count: usize) -> Self {
        Self { indexes: VecDeque::new(), has: vec![false; count] }
    }

    #[inline]
    pub(super) fn insert(&mut self, index: usize) {
        if !std::mem::replace(&mut self.has[index], true) {
            self.indexes.push_back(index);
        }
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<usize> {
        self.indexes.pop_front().inspect(|&index| self.has[index] = false)
    }

    /// Sends the first to the back, so that each gets to be first in turn.
    pub(super) fn rotate(&mut self) {
        self.indexes.rotate_left(self.len().min(1));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = usize> {
        self.indexes.iter().copied()
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.indexes.len()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.indexes.is_empty()
    }
}
