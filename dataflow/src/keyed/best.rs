//! The first few records in some order, without a sort of them all.

use std::cmp::Ordering;

use crate::Record;

/// Holds up to twice `k` records.
#[derive(Record)]
pub(crate) struct Best<T> {
    k: usize,
    kept: Vec<T>,
    /// Whether the first `k` that are kept are sorted, so that the last of them is the one to beat.
    is_pruned: bool,
}

impl<T> Best<T> {
    pub(crate) fn new(k: usize) -> Self {
        Self { k, kept: Vec::new(), is_pruned: false }
    }

    #[inline]
    pub(crate) fn offer(&mut self, record: T, compare: impl Fn(&T, &T) -> Ordering) {
        if self.k > 0 && (!self.is_pruned || compare(&record, &self.kept[self.k - 1]).is_lt()) {
            self.kept.push(record);
            if self.kept.len() / 2 >= self.k {
                self.prune(compare);
            }
        }
    }

    fn prune(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        self.kept.sort_by(compare);
        self.kept.truncate(self.k);
        self.is_pruned = true;
    }

    /// The first `k`, in order.
    pub(crate) fn take(&mut self, compare: impl Fn(&T, &T) -> Ordering) -> Vec<T> {
        self.prune(compare);
        std::mem::replace(self, Self::new(self.k)).kept
    }
}
