//! Ranks and tasks by name.

use std::fmt;

use bytemuck::{Pod, Zeroable};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[repr(transparent)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// The one with this number. Numbers past `u32::MAX` name one that never exists.
            pub const fn new(index: usize) -> Self {
                Self(if index > u32::MAX as usize { u32::MAX } else { index as u32 })
            }

            /// Its number, from 0.
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// One process of a job under MPI, or one thread of it otherwise.
    Rank
}

id! {
    /// One logical task of a [`TaskPlan`](crate::TaskPlan).
    TaskId
}

impl Rank {
    /// Rank 0.
    pub const ROOT: Self = Self(0);
}

/// Writes numbers as `0-3, 7`, and cuts a long list short.
pub(crate) fn in_ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    const SHOWN: usize = 8;
    let mut ranges: Vec<(u32, u32)> = Vec::new();
    for number in numbers {
        match ranges.last_mut() {
            Some((_, last)) if number.checked_sub(1) == Some(*last) => *last = number,
            _ => ranges.push((number, number)),
        }
    }
    let show = |&(first, last): &(u32, u32)| {
        if first == last { first.to_string() } else { format!("{first}-{last}") }
    };
    let shown = ranges.iter().take(SHOWN).map(show).collect::<Vec<_>>().join(", ");
    match ranges.len() {
        0 => "none".to_owned(),
        1..=SHOWN => shown,
        _ => shown + " and more",
    }
}

/// Writes `rank 2` or `ranks 0-3, 7`.
pub fn name_ranks(ranks: &[u32]) -> String {
    let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
    format!("{noun} {}", in_ranges(ranks.iter().copied()))
}

pub(crate) fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_numbers_become_ranges() {
        assert_eq!(name_ranks(&[0, 1, 2, 3, 7]), "ranks 0-3, 7");
        assert_eq!(name_ranks(&[2]), "rank 2");
        assert_eq!(in_ranges([]), "none");
        assert_eq!(in_ranges((0..40).step_by(2)), "0, 2, 4, 6, 8, 10, 12, 14 and more");
    }
}
