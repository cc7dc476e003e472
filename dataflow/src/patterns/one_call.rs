//! The collective calls as functions, and those that take a value from each task.

use std::collections::BTreeMap;

use crate::{Error, ErrorKind, Network, Rank, Record, Result, TaskId, Tasks};

/// [`Network::barrier`] as a function.
///
/// # Errors
/// If the job fails, or the call comes from inside a receiver.
#[inline]
#[track_caller]
pub fn barrier(net: &Network) -> Result<()> {
    net.barrier()
}

/// [`Network::broadcast`] as a function.
///
/// # Errors
/// If `from` gives no value or does not exist, or the job fails.
#[inline]
#[track_caller]
pub fn broadcast<T: Record>(net: &Network, from: Rank, value: Option<T>) -> Result<T> {
    net.broadcast(from, value)
}

/// [`Network::allreduce`] as a function.
///
/// The bits of a floating-point sum depend on the number of ranks. Those of an [`allreduce`] do not.
///
/// # Errors
/// If the job fails.
#[inline]
#[track_caller]
pub fn allreduce_ranks<T: Record>(net: &Network, value: T, combine: impl FnMut(T, T) -> T) -> Result<T> {
    net.allreduce(value, combine)
}

/// Combines `values`, which come from this rank's `sources`, and returns the result on the rank
/// of `target`. Other ranks get `None`, and so does that one if there are no values.
///
/// # Errors
/// If a value is not from a local source, or the job fails.
#[track_caller]
pub fn reduce<T: Record>(
    net: &Network,
    sources: impl AsRef<Tasks>,
    target: TaskId,
    values: impl IntoIterator<Item = (TaskId, T)>,
    combine: impl Fn(T, T) -> T,
) -> Result<Option<T>> {
    let tree = FixedTree { sources: sources.as_ref(), combine };
    let whole =
        net.reduce(rank_of(tree.sources, target)?, tree.own(net, values)?, |a, b| tree.merge(a, b))?;
    whole.map_or(Ok(None), |whole| tree.result(whole))
}

/// Combines `values`, which come from this rank's `sources`, and returns the result on every
/// rank. It is `None` if no rank has a value.
///
/// # Errors
/// If a value is not from a local source, or the job fails.
#[track_caller]
pub fn allreduce<T: Record>(
    net: &Network,
    sources: impl AsRef<Tasks>,
    values: impl IntoIterator<Item = (TaskId, T)>,
    combine: impl Fn(T, T) -> T,
) -> Result<Option<T>> {
    let tree = FixedTree { sources: sources.as_ref(), combine };
    tree.result(net.allreduce(tree.own(net, values)?, |a, b| tree.merge(a, b))?)
}

/// Returns on the rank of `target` the `values` of every rank's `sources`, by the position of
/// their source. Other ranks get `None`.
///
/// # Errors
/// If a value is not from a local source, or the job fails.
#[track_caller]
pub fn gather<T: Record>(
    net: &Network,
    sources: impl AsRef<Tasks>,
    target: TaskId,
    values: impl IntoIterator<Item = (TaskId, T)>,
) -> Result<Option<Vec<T>>> {
    let sources = sources.as_ref();
    Ok(net.gather(rank_of(sources, target)?, by_source(net, sources, values)?)?.map(in_order))
}

/// Returns on every rank the `values` of every rank's `sources`, by the position of their source.
///
/// # Errors
/// If a value is not from a local source, or the job fails.
#[track_caller]
pub fn allgather<T: Record>(
    net: &Network,
    sources: impl AsRef<Tasks>,
    values: impl IntoIterator<Item = (TaskId, T)>,
) -> Result<Vec<T>> {
    net.allgather(by_source(net, sources.as_ref(), values)?).map(in_order)
}

fn rank_of(sources: &Tasks, target: TaskId) -> Result<Rank> {
    sources.select([target]).map(|_| sources.rank_of(target))
}

fn position_of(net: &Network, sources: &Tasks, source: TaskId) -> Result<u32> {
    let position = sources.position(source).filter(|_| sources.is_local(source));
    position.map(|position| position as u32).ok_or_else(|| {
        let problem = format!("task {source} is not a source on rank {}", net.world_rank(net.rank()));
        Error::new(
            ErrorKind::Usage,
            format_args!("{problem}; a rank gives the values of its `sources.local()`"),
        )
    })
}

/// The values of each source, after its position.
type Lists<T> = Vec<(u32, Vec<T>)>;

fn by_source<T>(
    net: &Network,
    sources: &Tasks,
    values: impl IntoIterator<Item = (TaskId, T)>,
) -> Result<Lists<T>> {
    net.check_tasks(sources)?;
    let mut lists = BTreeMap::<u32, Vec<T>>::new();
    for (source, value) in values {
        lists.entry(position_of(net, sources, source)?).or_default().push(value);
    }
    Ok(lists.into_iter().collect())
}

fn in_order<T>(of_ranks: Vec<Lists<T>>) -> Vec<T> {
    let mut lists: Lists<T> = of_ranks.into_iter().flatten().collect();
    lists.sort_by_key(|&(position, _)| position);
    lists.into_iter().flat_map(|(_, values)| values).collect()
}

/// Whole subtrees in rising order: the position of each one's first source, how many it has, and
/// its value.
type Subtrees<T> = Vec<(u32, u32, Option<T>)>;

/// The tree of [`Reduce`](super::Reduce). Ranks pass on the subtrees that they cannot complete, so the
/// result does not depend on where the sources are.
struct FixedTree<'t, F> {
    sources: &'t Tasks,
    combine: F,
}

impl<F> FixedTree<'_, F> {
    fn own<T>(&self, net: &Network, values: impl IntoIterator<Item = (TaskId, T)>) -> Result<Subtrees<T>>
    where
        F: Fn(T, T) -> T,
    {
        net.check_tasks(self.sources)?;
        let local = (0..).zip(self.sources.iter()).filter(|&(_, source)| self.sources.is_local(source));
        let mut leaves: Subtrees<T> = local.map(|(position, _)| (position, 1, None)).collect();
        for (source, value) in values {
            let position = position_of(net, self.sources, source)?;
            let leaf = leaves.partition_point(|leaf| leaf.0 < position);
            leaves[leaf].2 = self.join(leaves[leaf].2.take(), Some(value));
        }
        Ok(self.merge(leaves, Vec::new()))
    }

    fn join<T>(&self, left: Option<T>, right: Option<T>) -> Option<T>
    where
        F: Fn(T, T) -> T,
    {
        left.into_iter().chain(right).reduce(&self.combine)
    }

    fn merge<T>(&self, mut all: Subtrees<T>, more: Subtrees<T>) -> Subtrees<T>
    where
        F: Fn(T, T) -> T,
    {
        all.extend(more);
        all.sort_by_key(|subtree| subtree.0);
        let mut kept = 0_usize;
        for next in 0..all.len() {
            all.swap(kept, next);
            while let Some([left, right]) = all[..=kept].last_chunk_mut()
                && self.are_siblings((left.0, left.1), (right.0, right.1))
            {
                (left.1, left.2) = (left.1 + right.1, self.join(left.2.take(), right.2.take()));
                kept -= 1;
            }
            kept += 1;
        }
        all.truncate(kept);
        all
    }

    /// Only the last subtree may be smaller than its sibling.
    fn are_siblings(&self, (first, left): (u32, u32), (middle, right): (u32, u32)) -> bool {
        let is_last = (middle + right) as usize == self.sources.len();
        first + left == middle && first.is_multiple_of(2 * left) && (right == left || is_last && right < left)
    }

    fn result<T>(&self, mut whole: Subtrees<T>) -> Result<Option<T>> {
        match (whole.pop(), whole.is_empty()) {
            (None, _) if self.sources.is_empty() => Ok(None),
            (Some((_, count, value)), true) if count as usize == self.sources.len() => Ok(value),
            _ => Err(Error::new(
                ErrorKind::Mismatch,
                format_args!("other ranks reduce over other sources than the {}", self.sources),
            )),
        }
    }
}
