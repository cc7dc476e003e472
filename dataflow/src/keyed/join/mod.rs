//! Join: both inputs are partitioned by key, and each target joins what it gets.

mod hash;
mod merge;
mod side;

use std::marker::PhantomData;
use std::rc::Rc;

use self::hash::HashJoin;
use self::merge::MergeJoin;
pub use self::side::Side;
use self::side::{LEFT, split_side};
use super::canonical::CanonicalKeys;
use super::local::{Compare, Share, Tagged};
use super::order::{Ordered, grouped_in_key_order};
use super::routes::ToKeyOwner;
use super::stage::{Chain, Outlet, Stage, tag_of};
use crate::codec::{Encoded, Message, field};
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Builder, Pattern, Sender};
use crate::{Bytes, Receiver, Record, Result, Scope, Step, TaskId, Tasks};

/// A row of a join. A side is `None` only if the key has no value there.
pub type Joined<K, L, R> = (K, Option<L>, Option<R>);

/// Which values a join keeps although the other side lacks their key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// None.
    Inner,
    /// The left ones.
    Left,
    /// The right ones.
    Right,
    /// All.
    Full,
}

impl JoinKind {
    fn keeps(self, side: u8) -> bool {
        self == Self::Full || self == if side == LEFT { Self::Left } else { Self::Right }
    }
}

/// Pairs each left value with each right value of the same key, as SQL does. So a key that is
/// `None`, or has a field that is, matches nothing.
///
/// It takes `(K, Side<L, R>)`, or [`send_left`](Sender::send_left) and
/// [`send_right`](Sender::send_right), in any order. It gives rows of [`Joined`]. Each target
/// hashes its smaller side, or sorts both if that does not fit in memory.
pub struct Join<K, L, R> {
    kind: JoinKind,
    /// `Some` in a sort-merge join.
    order: Option<Rc<dyn Compare>>,
    row: PhantomData<fn(K, L, R)>,
}

impl<K: Record, L: Record, R: Record> Join<K, L, R> {
    /// A hash join from `sources` to `targets`. `net` is a `&Network` or a [`Scope`].
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        targets: impl AsRef<Tasks>,
        kind: JoinKind,
    ) -> Builder<'r, Self> {
        let spec = EdgeSpec::new(format!("{kind:?}_join").to_lowercase(), sources, targets);
        Builder::new(net, spec, Self { kind, order: None, row: PhantomData })
    }
}

impl<K: Ordered, L, R> Builder<'_, Join<K, L, R>> {
    /// Joins by sorting and merging. Each target's rows then come by rising key, and within a key
    /// in the order of their sources and of sending: by left value, and then by right.
    pub fn sort_merge(self) -> Self {
        self.with(|join| Join { order: Some(grouped_in_key_order::<K>()), ..join })
    }
}

impl<'r, K: Record, L: Record, R: Record> Pattern<'r> for Join<K, L, R> {
    type In = (K, Side<L, R>);
    type Out = Joined<K, L, R>;
    type Route = ToKeyOwner;

    fn open<Q: Receiver<Self::Out> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<Q>,
    ) -> Result<(Sender<Self::In, ToKeyOwner>, Results<Self::Out, Q>)> {
        let (chain, budget) = (Chain::ending_in(scope, spec, make)?, &spec.budget(scope));
        let (sources, kind) = (spec.sources(), self.kind);
        let chain = match self.order {
            Some(order) => chain.fed_by(spec, || {
                Joiner::new(sources, kind, MergeJoin::<K>::new(&Share::new(budget), order.clone(), kind))
            }),
            None => chain.fed_by(spec, || Joiner::new(sources, kind, HashJoin::<K>::new(budget, kind))),
        }?;
        Ok((Sender::new(chain.edge, ToKeyOwner), chain.results))
    }
}

/// A way to join on one task. Push, then step to the end.
trait Method {
    /// Takes an encoded key and value, with a tag from [`tag`].
    fn push(&mut self, pair: Tagged<'_>) -> Result<()>;

    /// Does a little work, which may make a row.
    fn step(&mut self) -> Result<Made<'_>>;

    /// As [`Receiver::lull`].
    fn lull(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes it ready for the next round, after [`Made::End`].
    fn reset(&mut self) {}
}

enum Made<'a> {
    Row(Row<'a>),
    Nothing,
    End,
}

/// Sorts by side, and then by the position of the source.
fn tag(side: u8, source: u32) -> u32 {
    u32::from(side) << 31 | source
}

fn side_of(tag: u32) -> u8 {
    (tag >> 31) as u8
}

/// The encodings of a row's parts. The key has its length.
struct Row<'a> {
    key: &'a [u8],
    left: Option<&'a [u8]>,
    right: Option<&'a [u8]>,
}

impl<'a> Row<'a> {
    /// A row with `value` on `side`, and `other` on the other side.
    fn new(key: &'a [u8], side: u8, value: &'a [u8], other: Option<&'a [u8]>) -> Self {
        let (left, right) = if side == LEFT { (Some(value), other) } else { (other, Some(value)) };
        Self { key, left, right }
    }
}

impl<K, L, R> Message<Joined<K, L, R>> for Row<'_> {
    #[inline]
    fn size(&self) -> Result<usize> {
        Ok(self.key.len()
            + field::size::<Bytes>(self.left.unwrap_or_default())?
            + self.right.map_or(0, <[u8]>::len))
    }

    #[inline]
    fn encode(&self, out: &mut [u8]) -> Result<()> {
        let (key, mut rest) = out.split_at_mut(self.key.len());
        key.copy_from_slice(self.key);
        field::write::<Bytes>(self.left.unwrap_or_default(), &mut rest)?;
        rest.copy_from_slice(self.right.unwrap_or_default());
        Ok(())
    }
}

/// Whether the key that `pair` starts with is one that matches nothing.
#[inline]
fn is_null<K: Record>(mut pair: &[u8]) -> bool {
    field::has_none::<K>(&mut pair)
}

struct Joiner<M> {
    sources: Tasks,
    kind: JoinKind,
    method: M,
}

impl<M> Joiner<M> {
    fn new<K>(sources: &Tasks, kind: JoinKind, method: M) -> CanonicalKeys<K, Self> {
        CanonicalKeys::new(Self { sources: sources.clone(), kind, method })
    }
}

impl<K: Record, L: Record, R: Record, M: Method> Stage<(K, Side<L, R>), Joined<K, L, R>> for Joiner<M> {
    fn take(
        &mut self,
        source: TaskId,
        pairs: Encoded<'_, (K, Side<L, R>)>,
        _: &mut Outlet<Joined<K, L, R>>,
    ) -> Result<usize> {
        let (position, mut record) = (tag_of(&self.sources, source), Vec::new());
        for pair in pairs.iter() {
            let (side, rest) = split_side(pair)?;
            if is_null::<K>(rest) && !self.kind.keeps(side) {
                continue;
            }
            // With this byte in place of its side, a value is encoded as `Some` of it.
            rest.clone_into(&mut record);
            record.push(1);
            self.method.push(Tagged { tag: tag(side, position), record: &record })?;
        }
        Ok(pairs.len())
    }

    fn lull(&mut self) -> Result<()> {
        self.method.lull()
    }

    fn give(&mut self, out: &mut Outlet<Joined<K, L, R>>) -> Result<Step> {
        while out.has_room() {
            match self.method.step()? {
                Made::Row(row) => out.send(row)?,
                Made::Nothing => out.pass_over(),
                Made::End => {
                    self.method.reset();
                    return Ok(Step::Done);
                }
            }
        }
        Ok(Step::Working)
    }
}
