//! Which parts of a spill file are free, so that it grows with what it holds and not with all that
//! has passed through it.

use std::collections::{BTreeMap, BTreeSet};

/// Past this many gaps the smallest is forgotten, until the file is empty.
const MOST_GAPS: usize = 1 << 14;

#[derive(Default)]
pub(super) struct FreeSpace {
    /// The length of each gap, by its start. No two touch.
    by_start: BTreeMap<u64, u64>,
    by_length: BTreeSet<(u64, u64)>,
    /// All is free from here on.
    end: u64,
    used: u64,
}

impl FreeSpace {
    pub(super) fn end(&self) -> u64 {
        self.end
    }

    /// The start of `length` bytes in the smallest gap that has them, or else at the end.
    pub(super) fn take(&mut self, length: u64) -> u64 {
        self.used += length;
        let Some(&(gap, start)) = self.by_length.range((length, 0)..).next() else {
            self.end += length;
            return self.end - length;
        };
        self.remove(start);
        self.insert(start + length, gap - length);
        start
    }

    pub(super) fn give_back(&mut self, mut start: u64, length: u64) {
        self.used -= length;
        if self.used == 0 {
            *self = Self::default();
            return;
        }
        let end = start + length + self.remove(start + length);
        if let Some((&before, &gap)) = self.by_start.range(..start).next_back()
            && before + gap == start
        {
            start -= self.remove(before);
        }
        if end == self.end { self.end = start } else { self.insert(start, end - start) }
    }

    fn insert(&mut self, start: u64, length: u64) {
        if length > 0 {
            self.by_start.insert(start, length);
            self.by_length.insert((length, start));
        }
        if let Some(&(_, smallest)) = self.by_length.first().filter(|_| self.by_length.len() > MOST_GAPS) {
            self.remove(smallest);
        }
    }

    /// The length of the gap that was at `start`, or 0.
    fn remove(&mut self, start: u64) -> u64 {
        let length = self.by_start.remove(&start).unwrap_or(0);
        self.by_length.remove(&(length, start));
        length
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_never_overlap_and_the_file_stays_near_what_it_holds() {
        let (mut space, mut blocks, mut random) =
            (FreeSpace::default(), Vec::new(), fastrand::Rng::with_seed(1));
        let mut is_used = vec![false; 200 * 100];
        for _ in 0..20_000 {
            let length = random.u64(1..100);
            let start = space.take(length);
            assert!(!is_used[start as usize..][..length as usize].contains(&true));
            is_used[start as usize..][..length as usize].fill(true);
            blocks.push((start, length));
            if blocks.len() > 200 {
                let (start, length) = blocks.swap_remove(random.usize(..200));
                space.give_back(start, length);
                is_used[start as usize..][..length as usize].fill(false);
            }
        }
        blocks.into_iter().for_each(|(start, length)| space.give_back(start, length));
        assert_eq!(space.end(), 0);
    }
}
