//! Where the elements of an array lie.

use std::iter::StepBy;
use std::ops::Range;
use std::panic::Location;

use rankflow_comms::mail::Address;

use super::Placement;
use crate::codec::{Item, Keyed};
use crate::{Error, ErrorKind, Rank, Record, Result};

#[derive(Clone, Copy)]
pub struct Layout {
    pub(super) len: usize,
    pub(super) is_cyclic: bool,
    /// The number of ranks if it is cyclic, and else the length of a block.
    divisor: usize,
    /// That divided into 2^64, since a product takes a third of the time of a quotient.
    reciprocal: u64,
    /// Below these indexes that product is exact. The first is zero if it is cyclic, and the second if it is not.
    exact_below: [usize; 2],
}

impl Layout {
    pub(super) fn new(len: usize, ranks: usize, is_cyclic: bool) -> Result<Self> {
        if len.div_ceil(ranks) > u32::MAX as usize {
            let problem = format!("an array of {len} elements has more than 2^32 for each of {ranks} ranks");
            return Err(Error::new(ErrorKind::Usage, problem));
        }
        let divisor = if is_cyclic { ranks } else { len.div_ceil(ranks).max(1) };
        let (reciprocal, mut exact_below) = (u64::MAX / divisor as u64, [0; 2]);
        exact_below[usize::from(is_cyclic)] = len.min(reciprocal as usize);
        Ok(Self { len, is_cyclic, divisor, reciprocal, exact_below })
    }

    /// The rank of an index, and its place there plus that rank's [`offset`](Self::offset).
    #[inline(always)]
    #[track_caller]
    pub(super) fn locate(&self, index: usize) -> Result<(Rank, u32)> {
        // The reciprocal is a little too small, and one more makes up for that.
        let quotient =
            ((u128::from(index.wrapping_add(1) as u64) * u128::from(self.reciprocal)) >> 64) as usize;
        let (rank, place) = if branches::likely(index < self.exact_below[0]) {
            (quotient, index)
        } else if index < self.exact_below[1] {
            (index - quotient * self.divisor, quotient)
        } else {
            self.divide(index)?
        };
        Ok((Rank::new(rank as u32 as usize), place as u32))
    }

    #[cold]
    #[track_caller]
    fn divide(&self, index: usize) -> Result<(usize, usize)> {
        if index >= self.len {
            let (len, file, line) = (self.len, Location::caller().file(), Location::caller().line());
            let problem = format!("index {index} is out of range for an array of {len}, at {file}:{line}");
            return Err(Error::new(ErrorKind::Usage, problem));
        }
        let (quotient, rest) = (index / self.divisor, index % self.divisor);
        Ok(if self.is_cyclic { (rest, quotient) } else { (quotient, index) })
    }

    /// What a rank takes from the places that it is sent, modulo 2^32. That saves the sender a product.
    pub(super) fn offset(&self, rank: Rank) -> u32 {
        if self.is_cyclic { 0 } else { self.first_and_step(rank).0 as u32 }
    }

    /// The first index of a rank, and the step to its next.
    pub(super) fn first_and_step(&self, rank: Rank) -> (usize, usize) {
        if self.is_cyclic { (rank.index(), self.divisor) } else { (rank.index() * self.divisor, 1) }
    }

    pub(super) fn indexes(&self, rank: Rank) -> StepBy<Range<usize>> {
        let (first, step) = self.first_and_step(rank);
        (first..if self.is_cyclic { self.len } else { self.len.min(first + self.divisor) }).step_by(step)
    }
}

impl Placement for Layout {
    type Key = usize;
    type Of<'a> = usize;

    #[inline(always)]
    fn lend(index: &usize) -> usize {
        *index
    }

    #[inline(always)]
    fn post<A: Record>(&self, address: &Address, index: usize, argument: &Item<A>) -> Result<Rank> {
        let (owner, place) = self.locate(index)?;
        address.post(owner, Keyed::<u32, A>(&place, argument)).map(|()| owner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_is_where_a_division_puts_it() {
        for ranks in [1, 2, 3, 7, 1000, 1 << 24] {
            for len in [1, 5, 1 << 20, 1_000_003, ranks * u32::MAX as usize] {
                let block = len.div_ceil(ranks);
                let borders = (0..ranks.min(50)).flat_map(|rank| [rank * block, (rank + 1) * block - 1]);
                for index in borders.chain(len.saturating_sub(50)..len).filter(|&index| index < len) {
                    let locate = |is_cyclic| {
                        let layout = Layout::new(len, ranks, is_cyclic).unwrap();
                        let (rank, place) = layout.locate(index).unwrap();
                        (rank, place.wrapping_sub(layout.offset(rank)))
                    };
                    assert_eq!(locate(false), (Rank::new(index / block), (index % block) as u32));
                    assert_eq!(locate(true), (Rank::new(index % ranks), (index / ranks) as u32));
                }
            }
        }
    }
}
