//! What a rank does in each collective call on slices. It reads and writes the caller's memory, and
//! combines what arrives straight from its buffer.

use bytemuck::{cast_slice, cast_slice_mut, pod_read_unaligned};

use super::call::{Call, both};
use super::{Element, FEW_BYTES, FEW_RANKS};
use crate::codec::{Excerpt, copy};
use crate::protocol::schedule::{Action, Operand, Place, Schedule, Update};
use crate::{Rank, Result};

/// A slice goes through a tree in blocks of this many bytes, which stay in the cache from step to step.
const BLOCK: usize = 256 << 10;
/// From this many bytes on, it pays to send portions of a slice twice and not the whole once.
const SPLIT_FROM: usize = 16 << 10;

#[inline]
pub(super) fn splits<T>(length: usize) -> bool {
    length.saturating_mul(size_of::<T>()) >= SPLIT_FROM
}

#[inline]
pub(super) fn block_length<T>() -> usize {
    BLOCK.div_ceil(size_of::<T>().max(1))
}

/// An empty slice has one too, so that ranks still compare their calls.
#[inline]
fn blocks<T>(length: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let blocks = 0..length.saturating_sub(1) / block_length::<T>() + 1;
    blocks.map(move |block| block * block_length::<T>()..length.min((block + 1) * block_length::<T>()))
}

/// The operand that a rank has, and whether it is the left one. With no slice it is the output itself.
type Own<'a, T> = (Option<&'a [T]>, bool);

#[inline(always)]
fn fold<T: Element>(out: &mut [T], (own, is_left): Own<'_, T>, other: &[u8], combine: impl Fn(T, T) -> T) {
    let pairs = out.iter_mut().zip(other.chunks_exact(size_of::<T>().max(1)).map(pod_read_unaligned::<T>));
    match (own, is_left) {
        (None, true) => pairs.for_each(|(out, other)| *out = combine(*out, other)),
        (None, false) => pairs.for_each(|(out, other)| *out = combine(other, *out)),
        (Some(own), true) => pairs.zip(own).for_each(|((out, other), &own)| *out = combine(own, other)),
        (Some(own), false) => pairs.zip(own).for_each(|((out, other), &own)| *out = combine(other, own)),
    }
}

impl Call {
    #[inline(always)]
    fn send_slice<'a, T: Element>(&'a self, to: Rank, slice: &'a [T]) -> impl Future<Output = Result<()>> {
        self.send(to, cast_slice(slice), Some(size_of::<T>()))
    }

    #[inline(always)]
    fn check_length<T>(
        &self,
        from: Rank,
        Excerpt { bytes, offset, more }: Excerpt<'_>,
        length: usize,
    ) -> Result<()> {
        let (end, size) = (offset + bytes.len(), length * size_of::<T>());
        if end == size && more == 0 || end < size && more > 0 {
            return Ok(());
        }
        let given = (end + more) / size_of::<T>().max(1);
        Err(self.misuse(format_args!("rank {from} gave a length of {given} for a slice of {length}")))
    }

    #[inline(always)]
    fn receive_slice<T: Element>(&self, from: Rank, slice: &mut [T]) -> impl Future<Output = Result<()>> {
        self.receive(from, Some(1), move |excerpt| {
            self.check_length::<T>(from, excerpt, slice.len())?;
            copy(&mut cast_slice_mut(slice)[excerpt.offset..][..excerpt.bytes.len()], excerpt.bytes);
            Ok(())
        })
    }

    #[inline(always)]
    fn keep_own<T: Element>(&self, own: &[T], slice: &mut [T]) -> Result<()> {
        let whole = Excerpt { bytes: cast_slice(own), offset: 0, more: 0 };
        self.check_length::<T>(self.here(), whole, slice.len()).map(|()| copy(slice, own))
    }

    /// Combines a rank's slice with `own` into `out`.
    #[inline(always)]
    fn fold_from<T: Element>(
        &self,
        from: Rank,
        out: &mut [T],
        own: Own<'_, T>,
        combine: &impl Fn(T, T) -> T,
    ) -> impl Future<Output = Result<()>> {
        self.receive(from, Some(size_of::<T>()), move |excerpt| {
            self.check_length::<T>(from, excerpt, out.len())?;
            let first = excerpt.offset / size_of::<T>().max(1);
            fold(&mut out[first..], (own.0.map(|own| &own[first..]), own.1), excerpt.bytes, combine);
            Ok(())
        })
    }

    #[inline]
    pub(super) async fn broadcast_slice<T: Element>(&self, root: Rank, slice: &mut [T]) -> Result<()> {
        let tree = self.group().branches(root);
        for block in blocks::<T>(slice.len()) {
            if let Some(parent) = tree.parent {
                self.receive_slice(parent, &mut slice[block.clone()]).await?;
            }
            for &child in tree.children.iter().rev() {
                self.send_slice(child, &slice[block.clone()]).await?;
            }
        }
        Ok(())
    }

    /// Passes on towards `root` what this rank's subtree makes of `input`.
    #[inline]
    pub(super) async fn reduce_towards<T: Element>(
        &self,
        root: Rank,
        input: &[T],
        combine: &impl Fn(T, T) -> T,
    ) -> Result<()> {
        let (tree, mut sums) = (self.group().branches(root), Vec::new());
        for block in blocks::<T>(input.len()) {
            let mut own = &input[block];
            if !tree.children.is_empty() {
                sums.resize(own.len(), T::zeroed());
                self.fold_children(root, &mut sums, Some(own), combine).await?;
                own = &sums;
            }
            self.send_slice(tree.parent.unwrap_or(root), own).await?;
        }
        Ok(())
    }

    /// The root's side of that. Its own input is `total` itself, unless it is given.
    #[inline]
    pub(super) async fn reduce_here<T: Element>(
        &self,
        input: Option<&[T]>,
        total: &mut [T],
        combine: &impl Fn(T, T) -> T,
    ) -> Result<()> {
        input.map_or(Ok(()), |input| self.keep_own(input, total))?;
        for block in blocks::<T>(total.len()) {
            self.fold_children(self.here(), &mut total[block], None, combine).await?;
        }
        Ok(())
    }

    #[inline]
    async fn fold_children<T: Element>(
        &self,
        root: Rank,
        out: &mut [T],
        mut own: Option<&[T]>,
        combine: &impl Fn(T, T) -> T,
    ) -> Result<()> {
        for &child in &self.group().branches(root).children {
            self.fold_from(child, out, (own.take(), self.here() < child), combine).await?;
        }
        Ok(())
    }

    /// Follows a schedule. With no `slots`, the rank has one leaf, and `total` stands for every place.
    #[inline]
    pub(super) async fn allreduce_slices<T: Element>(
        &self,
        schedule: &Schedule,
        inputs: &[impl AsRef<[T]>],
        mut slots: Option<&mut [Vec<T>]>,
        total: &mut [T],
        combine: &impl Fn(T, T) -> T,
    ) -> Result<()> {
        let is_in_place = slots.is_none();
        let resolve = |place| if is_in_place { Place::Total } else { place };
        for block in blocks::<T>(total.len()) {
            let (total, length) = (&mut total[block.clone()], block.len());
            for &Action { send, update } in &schedule.actions {
                let slots = slots.as_deref_mut().unwrap_or_default();
                if let Some((to, place, portion)) = send {
                    let values = at(resolve(place), inputs, block.start, slots).unwrap_or(total);
                    // No rank gets more than a block ahead here, and its peer may be sending too.
                    self.send_within(
                        usize::MAX,
                        to,
                        cast_slice(&values[portion.range(length)]),
                        Some(size_of::<T>()),
                    )
                    .await?;
                }
                let Some(Update { other, own, into, portion }) = update else { continue };
                let (into, range) = (resolve(into), portion.range(length));
                let mut slot =
                    if let Place::Slot(slot) = into { std::mem::take(&mut slots[slot]) } else { Vec::new() };
                let out = &mut if into == Place::Total { &mut *total } else { &mut slot[..] }[range.clone()];
                let operand = |place| {
                    let elsewhere = Some(resolve(place)).filter(|&place| place != into);
                    elsewhere
                        .and_then(|place| at(place, inputs, block.start, slots))
                        .map(|values| &values[range.clone()])
                };
                match (other, own.map(|(place, is_left)| (operand(place), is_left))) {
                    (Operand::From(rank), Some(own)) => self.fold_from(rank, out, own, combine).await?,
                    (Operand::From(rank), None) => self.receive_slice(rank, out).await?,
                    (Operand::Own(other), own) => match (operand(other), own) {
                        (Some(other), Some(own)) => fold(out, own, cast_slice(other), combine),
                        (None, Some((Some(own), is_left))) => {
                            fold(out, (None, !is_left), cast_slice(own), combine)
                        }
                        (Some(other), None) => out.copy_from_slice(other),
                        (None, _) => {}
                    },
                }
                if let Place::Slot(index) = into {
                    slots[index] = slot;
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) async fn scan_slice<T: Element>(
        &self,
        first: usize,
        slice: &mut [T],
        combine: &impl Fn(T, T) -> T,
    ) -> Result<()> {
        for block in blocks::<T>(slice.len()) {
            for (to, from) in self.scan_steps(first) {
                if let Some(to) = to {
                    self.send_slice(to, &slice[block.clone()]).await?;
                }
                if let Some(from) = from {
                    self.fold_from(from, &mut slice[block.clone()], (None, false), combine).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn exclusive_scan_slice<T: Element>(
        &self,
        slice: &mut [T],
        start: T,
        combine: &impl Fn(T, T) -> T,
    ) -> Result<()> {
        let (to, from) = self.scan_steps(0).next().unwrap_or_default();
        for block in blocks::<T>(slice.len()) {
            let block = &mut slice[block];
            if let Some(to) = to {
                self.send_slice(to, block).await?;
            }
            let Some(from) = from else {
                block.fill(start);
                continue;
            };
            self.receive_slice(from, block).await?;
            self.scan_slice(1, block, combine).await?;
        }
        Ok(())
    }

    /// Fills each other rank's part with what that sends, and gives this rank's.
    #[inline]
    async fn collect<'p, T: Element>(
        &self,
        parts: impl IntoIterator<Item = &'p mut [T]>,
    ) -> Result<&'p mut [T]> {
        let (mut parts, mut own) = (parts.into_iter(), &mut [][..]);
        for rank in self.ranks() {
            match self.next_part(&mut parts, rank)? {
                part if rank == self.here() => own = part,
                part => self.receive_slice(rank, part).await?,
            }
        }
        Ok(own)
    }

    /// Sends each other rank its part, and keeps this rank's in `own`.
    #[inline]
    async fn hand_out<'p, T: Element>(
        &self,
        parts: impl IntoIterator<Item = &'p [T]>,
        own: &mut &'p [T],
    ) -> Result<()> {
        let mut parts = parts.into_iter();
        for rank in self.ranks() {
            match self.next_part(&mut parts, rank)? {
                part if rank == self.here() => *own = part,
                part => self.send_slice(rank, part).await?,
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) async fn gather_slices<'p, T: Element>(
        &self,
        root: Rank,
        own: &[T],
        parts: impl IntoIterator<Item = &'p mut [T]>,
    ) -> Result<()> {
        if self.here() == root {
            self.keep_own(own, self.collect(parts).await?)
        } else {
            self.send_slice(root, own).await
        }
    }

    #[inline]
    pub(super) async fn scatter_slices<'p, T: Element>(
        &self,
        root: Rank,
        parts: impl IntoIterator<Item = &'p [T]>,
        into: &mut [T],
    ) -> Result<()> {
        if self.here() != root {
            return self.receive_slice(root, into).await;
        }
        let mut own = &[][..];
        self.hand_out(parts, &mut own).await.and_then(|()| self.keep_own(own, into))
    }

    #[inline]
    pub(super) async fn all_to_all_slices<'p, 'q, T: Element>(
        &self,
        parts: impl IntoIterator<Item = &'p [T]>,
        into: impl IntoIterator<Item = &'q mut [T]>,
    ) -> Result<()> {
        let mut own = &[][..];
        let place = both(self.hand_out(parts, &mut own), self.collect(into)).await?;
        self.keep_own(own, place)
    }

    #[inline]
    pub(super) async fn allgather_slices<'p, T: Element>(
        &self,
        own: &[T],
        parts: impl IntoIterator<Item = &'p mut [T]>,
    ) -> Result<()> {
        if self.group().len() <= FEW_RANKS && size_of_val(own) <= FEW_BYTES {
            for rank in self.others() {
                self.send_slice(rank, own).await?;
            }
            return self.keep_own(own, self.collect(parts).await?);
        }
        let copies = self.ranks().map(|_| own);
        if self.group().len() <= FEW_RANKS {
            return self.all_to_all_slices(copies, parts).await;
        }
        // Ranks that disagree on the lengths must still go the same way.
        let parts: Vec<_> = parts.into_iter().collect();
        let is_small = !splits::<T>(parts.iter().map(|part| part.len()).sum::<usize>() / self.group().len());
        if !self.allreduce(is_small, |one, other| one && other).await? {
            return self.all_to_all_slices(copies, parts).await;
        }
        let mut parts = parts.into_iter();
        for (rank, values) in self.ranks().zip(self.allgather(own.to_vec()).await?) {
            let part = self.next_part(&mut parts, rank)?;
            self.check_length::<T>(
                rank,
                Excerpt { bytes: cast_slice(&values), offset: 0, more: 0 },
                part.len(),
            )?;
            part.copy_from_slice(&values);
        }
        Ok(())
    }

    pub(super) async fn reduce_scatter_slices<'p, T: Element>(
        &self,
        parts: impl IntoIterator<Item = &'p [T]>,
        total: &mut [T],
        combine: &impl Fn(T, T) -> T,
    ) -> Result<()> {
        let mut parts = parts.into_iter();
        for rank in self.ranks() {
            match self.next_part(&mut parts, rank)? {
                part if rank == self.here() => self.reduce_here(Some(part), total, combine).await?,
                part => self.reduce_towards(rank, part, combine).await?,
            }
        }
        Ok(())
    }
}

/// The block at a place, unless that is the total.
#[inline]
fn at<'v, T>(
    place: Place,
    inputs: &'v [impl AsRef<[T]>],
    start: usize,
    slots: &'v [Vec<T>],
) -> Option<&'v [T]> {
    match place {
        Place::Input(leaf) => Some(&inputs[leaf].as_ref()[start..]),
        Place::Slot(slot) => Some(&slots[slot]),
        Place::Total => None,
    }
}
