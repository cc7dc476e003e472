//! The joins of two streams. What moves depends on what is known of them.
//!
//! - A cached side that is joined again keeps its index, and the other side is read past that.
//! - A side that turns out to be small goes to every rank, and the other stays where it is.
//! - Otherwise each side goes to the tasks of its keys, unless it is there.

mod arm;
mod connect;
mod task;
mod vote;

use crate::Record;
use crate::keyed::join::Rule;
use crate::keyed::{JoinKind, Joined};
use crate::pipeline::{Flow, Stream};

#[allow(clippy::type_complexity, reason = "a name would hide what the records are")]
impl<'r, K: Record, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Pairs each value with each value of `other` that has the same key: SQL's inner join.
    #[track_caller]
    pub fn join<W: Record>(
        self,
        other: Stream<'r, (K, W), impl Flow<'r, (K, W)>>,
    ) -> Stream<'r, (K, (V, W)), impl Flow<'r, (K, (V, W))>> {
        self.joined("join", Rule::Pairs(JoinKind::Inner), other, matched)
    }

    /// Any kind of join. In its rows `(key, left, right)`, a side that lacks the key is `None`.
    #[track_caller]
    pub fn join_with<W: Record>(
        self,
        kind: JoinKind,
        other: Stream<'r, (K, W), impl Flow<'r, (K, W)>>,
    ) -> Stream<'r, Joined<K, V, W>> {
        self.joined("join", Rule::Pairs(kind), other, whole).boxed()
    }

    /// The pairs whose key `other` has, each once.
    #[track_caller]
    pub fn semi_join<W: Record>(
        self,
        other: Stream<'r, (K, W), impl Flow<'r, (K, W)>>,
    ) -> Stream<'r, (K, V), impl Flow<'r, (K, V)>> {
        self.joined("semi_join", Rule::Semi, other, left_alone)
    }

    /// The pairs whose key `other` does not have.
    #[track_caller]
    pub fn anti_join<W: Record>(
        self,
        other: Stream<'r, (K, W), impl Flow<'r, (K, W)>>,
    ) -> Stream<'r, (K, V), impl Flow<'r, (K, V)>> {
        self.joined("anti_join", Rule::Anti, other, left_alone)
    }
}

// These are no closures in the methods, for the reason given at `Then`.

fn matched<K, V, W>((key, left, right): Joined<K, V, W>) -> Option<(K, (V, W))> {
    Some((key, (left?, right?)))
}

fn whole<K, V, W>(row: Joined<K, V, W>) -> Option<Joined<K, V, W>> {
    Some(row)
}

fn left_alone<K, V, W>((key, left, _): Joined<K, V, W>) -> Option<(K, V)> {
    Some((key, left?))
}
