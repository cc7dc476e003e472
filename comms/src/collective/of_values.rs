//! What a rank does in each collective call on records.

use super::call::{Call, both};
use super::{FEW_BYTES, FEW_RANKS};
use crate::codec::{Codec, Record, item};
use crate::payload::{Encoding, build};
use crate::protocol::schedule::{Action, Operand, Update};
use crate::protocol::tree::left_half;
use crate::{Rank, Result};

impl Call {
    #[inline]
    async fn send_value<T: Record>(&self, to: impl IntoIterator<Item = Rank>, value: &T) -> Result<()> {
        let mut to = to.into_iter().peekable();
        if to.peek().is_some() {
            let bytes = Encoding::of::<T>(item(value), self.budget())?;
            for rank in to {
                self.send(rank, &bytes, T::Codec::ELEMENT).await?;
            }
        }
        Ok(())
    }

    #[inline]
    async fn receive_value<T: Record>(&self, from: Rank) -> Result<T> {
        let mut value = None;
        self.receive(from, T::Codec::ELEMENT, |excerpt| build(&mut value, excerpt)).await?;
        Ok(value.expect("it has come"))
    }

    /// Sends to one rank and receives from one, where there are such.
    #[inline]
    async fn exchange<T: Record>(
        &self,
        to: Option<Rank>,
        value: &T,
        from: Option<Rank>,
    ) -> Result<Option<T>> {
        if const { matches!(T::Codec::SIZE, Some(..=FEW_BYTES)) } {
            if let Some(to) = to {
                self.send(to, &Encoding::of::<T>(item(value), self.budget())?, None).await?;
            }
            let (Some(from), mut theirs) = (from, None) else { return Ok(None) };
            return self.receive(from, None, |excerpt| build(&mut theirs, excerpt)).await.map(|()| theirs);
        }
        let Some(from) = from else { return self.send_value(to, value).await.map(|()| None) };
        both(self.send_value(to, value), self.receive_value(from)).await.map(Some)
    }

    /// The values of the other ranks, with room for this one's.
    #[inline]
    async fn receive_from_others<T: Record>(&self) -> Result<Vec<T>> {
        let mut values = Vec::with_capacity(self.group().len());
        for rank in self.others() {
            values.push(self.receive_value(rank).await?);
        }
        Ok(values)
    }

    #[inline]
    pub(super) async fn broadcast<T: Record>(&self, root: Rank, value: Option<T>) -> Result<T> {
        let tree = self.group().branches(root);
        let value = match tree.parent {
            Some(parent) => self.receive_value(parent).await?,
            None => {
                value.ok_or_else(|| self.misuse(format_args!("rank {root} gave no value to broadcast")))?
            }
        };
        self.send_value(tree.children.iter().rev().copied(), &value).await.map(|()| value)
    }

    #[inline]
    pub(super) async fn reduce<T: Record>(
        &self,
        root: Rank,
        mut value: T,
        mut combine: impl FnMut(T, T) -> T,
    ) -> Result<Option<T>> {
        let tree = self.group().branches(root);
        for &child in &tree.children {
            let theirs = self.receive_value(child).await?;
            value = if child < self.here() { combine(theirs, value) } else { combine(value, theirs) };
        }
        self.send_value(tree.parent, &value).await.map(|()| (self.here() == root).then_some(value))
    }

    /// With one leaf, a rank has one value at a time, whatever place the schedule names.
    #[inline]
    pub(super) async fn allreduce<T: Record>(
        &self,
        mut value: T,
        mut combine: impl FnMut(T, T) -> T,
    ) -> Result<T> {
        for &Action { send, update } in &self.group().schedule(false).actions {
            let (from, own) = match update {
                Some(Update { other: Operand::From(rank), own, .. }) => (Some(rank), own),
                _ => (None, None),
            };
            value = match (self.exchange(send.map(|(to, ..)| to), &value, from).await?, own) {
                (Some(theirs), Some((_, true))) => combine(value, theirs),
                (Some(theirs), Some((_, false))) => combine(theirs, value),
                (theirs, _) => theirs.unwrap_or(value),
            };
        }
        Ok(value)
    }

    #[inline]
    pub(super) async fn gather<T: Record>(&self, root: Rank, value: T) -> Result<Option<Vec<T>>> {
        if self.here() != root {
            return self.send_value([root], &value).await.map(|()| None);
        }
        let mut values = self.receive_from_others().await?;
        values.insert(root.index(), value);
        Ok(Some(values))
    }

    #[inline]
    pub(super) async fn allgather<T: Record>(&self, value: T) -> Result<Vec<T>> {
        if self.group().len() > FEW_RANKS {
            let values = self.gather(Rank::ROOT, value).await?;
            return self.broadcast(Rank::ROOT, values).await;
        }
        let mut values = both(self.send_value(self.others(), &value), self.receive_from_others()).await?;
        values.insert(self.here().index(), value);
        Ok(values)
    }

    /// Sends each other rank its value, and gives this rank's.
    #[inline]
    async fn deal<T: Record>(&self, mut values: impl Iterator<Item = T>, own: &mut Option<T>) -> Result<()> {
        for rank in self.ranks() {
            match self.next_part(&mut values, rank)? {
                value if rank == self.here() => *own = Some(value),
                value => self.send_value([rank], &value).await?,
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) async fn scatter<T: Record>(
        &self,
        root: Rank,
        values: impl IntoIterator<Item = T>,
    ) -> Result<T> {
        if self.here() != root {
            return self.receive_value(root).await;
        }
        let mut own = None;
        self.deal(values.into_iter(), &mut own).await.map(|()| own.expect("it has had a turn"))
    }

    pub(super) async fn all_to_all<T: Record>(&self, values: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
        let mut own = None;
        let mut values = both(self.deal(values.into_iter(), &mut own), self.receive_from_others()).await?;
        values.insert(self.here().index(), own.expect("it has had a turn"));
        Ok(values)
    }

    pub(super) async fn reduce_scatter<T: Record>(
        &self,
        values: impl IntoIterator<Item = T>,
        mut combine: impl FnMut(T, T) -> T,
    ) -> Result<T> {
        let values = self.all_to_all(values).await?;
        Ok(combine_next(values.len(), &mut values.into_iter(), &mut combine))
    }

    /// The steps of a scan over the ranks from `first` on: whom this rank sends to, and receives from.
    #[inline]
    pub(super) fn scan_steps(
        &self,
        first: usize,
    ) -> impl Iterator<Item = (Option<Rank>, Option<Rank>)> + use<> {
        let (here, ranks) = (self.here().index(), self.group().len());
        let reaches = std::iter::successors(Some(1), |reach| Some(2 * reach))
            .take_while(move |reach| first + reach < ranks);
        reaches.map(move |reach| {
            (
                (here + reach < ranks).then(|| Rank::new(here + reach)),
                (here >= first + reach).then(|| Rank::new(here - reach)),
            )
        })
    }

    #[inline]
    pub(super) async fn scan<T: Record>(
        &self,
        first: usize,
        mut value: T,
        mut combine: impl FnMut(T, T) -> T,
    ) -> Result<T> {
        for (to, from) in self.scan_steps(first) {
            if let Some(earlier) = self.exchange(to, &value, from).await? {
                value = combine(earlier, value);
            }
        }
        Ok(value)
    }

    /// Each rank passes its value to the next, and those that then have one scan them.
    #[inline]
    pub(super) async fn exclusive_scan<T: Record>(
        &self,
        value: T,
        combine: impl FnMut(T, T) -> T,
    ) -> Result<Option<T>> {
        let (to, from) = self.scan_steps(0).next().unwrap_or_default();
        let Some(earlier) = self.exchange(to, &value, from).await? else { return Ok(None) };
        self.scan(1, earlier, combine).await.map(Some)
    }
}

/// Combines the next `count` values, as the tree does.
fn combine_next<T>(
    count: usize,
    values: &mut impl Iterator<Item = T>,
    combine: &mut impl FnMut(T, T) -> T,
) -> T {
    if count == 1 {
        return values.next().expect("they were counted");
    }
    let [left, right] =
        [left_half(count), count - left_half(count)].map(|count| combine_next(count, values, combine));
    combine(left, right)
}
