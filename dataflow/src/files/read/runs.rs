//! Which task reads which bytes.
//!
//! The input lies end to end, and each task gets an equal run of it, so the tasks' records in
//! their order are the input in its order. What is not cut goes to the task whose run holds its
//! middle.

use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) struct Runs {
    pub(super) size: u64,
    tasks: usize,
}

impl Runs {
    pub(super) fn new(total: u64, tasks: usize) -> Self {
        Self { size: total.div_ceil(tasks as u64).max(1), tasks }
    }

    /// The position of the task whose run holds `offset`.
    pub(super) fn owner(self, offset: u64) -> usize {
        ((offset / self.size) as usize).min(self.tasks - 1)
    }

    /// The positions of the tasks whose runs have some of `bytes`.
    pub(super) fn owners(self, bytes: &Range<u64>) -> Range<usize> {
        self.owner(bytes.start)..self.owner(bytes.end.max(bytes.start + 1) - 1) + 1
    }

    /// The part of `bytes` in each run, counted from their start.
    pub(super) fn cut(self, bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let inside =
            move |owner: usize| (owner as u64 * self.size).clamp(bytes.start, bytes.end) - bytes.start;
        self.owners(&(bytes.start..bytes.end)).map(move |owner| inside(owner)..inside(owner + 1))
    }
}

/// Where things of these sizes lie.
pub(super) fn end_to_end(sizes: impl IntoIterator<Item = u64>) -> impl Iterator<Item = Range<u64>> {
    sizes.into_iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size)..*end))
}
