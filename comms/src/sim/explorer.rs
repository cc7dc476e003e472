//! Trying every schedule, depth first.
//!
//! Deliveries to different ranks commute, so of the orders that differ only in those, one is tried
//! (Godefroid's sleep sets).

use crate::Rank;

/// A sending rank and a receiving rank.
pub(super) type Pair = (Rank, Rank);

#[derive(Default)]
pub(super) struct Explorer {
    /// The choices of this run: the option taken, and how many there were.
    trail: Vec<(usize, usize)>,
    depth: usize,
    /// Links whose next delivery has been tried from an equivalent state.
    asleep: Vec<Pair>,
    /// Set when every way on from here has been tried, so that the run only has to finish.
    is_repeat: bool,
}

impl Explorer {
    pub(super) fn choose(&mut self, options: usize) -> usize {
        if self.is_repeat || options == 1 {
            return 0;
        }
        if self.depth == self.trail.len() {
            self.trail.push((0, options));
        }
        self.depth += 1;
        self.trail[self.depth - 1].0.min(options - 1)
    }

    /// Picks which of the links that have a buffer in flight delivers next.
    pub(super) fn choose_link(&mut self, links: &[Pair]) -> Pair {
        let awake: Vec<Pair> = links.iter().filter(|link| !self.asleep.contains(link)).copied().collect();
        self.is_repeat |= awake.is_empty();
        if self.is_repeat {
            return links[0];
        }
        let chosen = self.choose(awake.len());
        self.asleep.extend(&awake[..chosen]);
        self.asleep.retain(|link| link.1 != awake[chosen].1);
        awake[chosen]
    }

    /// The explorer for the next run, if there is one left to try.
    pub(super) fn next_schedule(mut self) -> Option<Self> {
        let last = self.trail.iter().rposition(|&(taken, options)| taken + 1 < options)?;
        self.trail.truncate(last + 1);
        self.trail[last].0 += 1;
        Some(Self { trail: self.trail, ..Self::default() })
    }
}
