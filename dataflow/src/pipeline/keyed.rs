//! The steps that sort, or bring equal keys together. They spill at the budget, and give their
//! results once their input has ended.

use std::cmp::Ordering;

use super::job::Run;
use super::plan::Node;
use super::stream::{About, Boxed};
use super::{Flow, Sendable, Stream};
use crate::codec::{View, item};
use crate::keyed::{
    Join, JoinKind, Joined, KeyedGather, KeyedReduce, Order, Ordered, Side, Sort, ToKeyOwner, Values,
};
use crate::operation::Sender;
use crate::{Record, Result};

impl<'r, T: Sendable + ?Sized, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Sorts across the tasks: the first gets the least records, in order, and so on.
    #[track_caller]
    pub fn sort(self) -> Stream<'r, T, impl Flow<'r, T>>
    where
        T::Owned: Ordered,
    {
        self.sort_in("sort", Order::natural())
    }

    /// Sorts by a key, and keeps equal records in their order. `key` sees a record's [`View`], in
    /// which text and bytes are borrowed.
    #[track_caller]
    pub fn sort_by_key<K: Ord + 'static>(
        self,
        key: impl Fn(&View<'_, T::Owned>) -> K + 'r,
    ) -> Stream<'r, T, impl Flow<'r, T>> {
        self.sort_in("sort_by_key", Order::by_key(key))
    }

    /// Like [`sort_by_key`](Self::sort_by_key), with a comparison.
    #[track_caller]
    pub fn sort_by(
        self,
        compare: impl for<'a> Fn(&View<'a, T::Owned>, &View<'a, T::Owned>) -> Ordering + 'r,
    ) -> Stream<'r, T, impl Flow<'r, T>> {
        self.sort_in("sort_by", Order::by(compare))
    }

    /// Like [`sort_by_key`](Self::sort_by_key), in any [`Order`]. That is the fast way to sort by
    /// several keys.
    #[track_caller]
    pub fn sort_with(self, order: Order<'r, T::Owned>) -> Stream<'r, T, impl Flow<'r, T>> {
        self.sort_in("sort_with", order)
    }

    #[track_caller]
    fn sort_in(self, name: &'static str, order: Order<'r, T::Owned>) -> Stream<'r, T, impl Flow<'r, T>> {
        self.about.node.keep_order();
        self.exchange(name, |run| Ok(Sort::between(&run.scope, &run.tasks, &run.tasks, order))).at_the_end()
    }

    /// Each different record, with how often it came.
    #[track_caller]
    pub fn counts(self) -> Stream<'r, (T::Owned, u64), impl Flow<'r, (T::Owned, u64)>> {
        self.reduce_copies("counts", 1, std::ops::Add::add)
    }

    /// Each different record, once.
    #[track_caller]
    pub fn distinct(self) -> Stream<'r, T::Owned, impl Flow<'r, T::Owned>> {
        self.reduce_copies("distinct", (), neither).map(key_alone).unlisted()
    }

    /// Takes each record for a key with the value `one`, and reduces by key.
    #[track_caller]
    fn reduce_copies<V: Record + Copy, F: Fn(V, V) -> V + 'r>(
        self,
        name: &'static str,
        one: V,
        combine: F,
    ) -> Stream<'r, (T::Owned, V), impl Flow<'r, (T::Owned, V)>> {
        let open = |run: &Run<'r>| {
            Ok(KeyedReduce::<T::Owned, V, F>::between(&run.scope, &run.tasks, &run.tasks, combine))
        };
        self.exchange_by(
            name,
            open,
            #[inline(always)]
            move |sender, task, key| sender.send_pair(task, key.item(), item(&one)),
        )
        .at_the_end()
        .by_key_if(true)
    }
}

impl<'r, K: Record, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Combines each key's values into one. `combine` must be associative, and meets the values of
    /// different tasks in any order. Each rank combines its own before it sends them.
    #[track_caller]
    pub fn reduce_by_key(
        self,
        combine: impl Fn(V, V) -> V + 'r,
    ) -> Stream<'r, (K, V), impl Flow<'r, (K, V)>> {
        let open = |run: &Run<'r>| Ok(KeyedReduce::between(&run.scope, &run.tasks, &run.tasks, combine));
        self.exchange("reduce_by_key", open).at_the_end().by_key_if(true)
    }

    /// Pairs each key with what `each` makes of its values, which need not fit in memory. They
    /// come by task, and from each in their order. `|_, values| values.collect::<Vec<_>>()` keeps them.
    #[track_caller]
    pub fn group_by_key<U: Record>(
        self,
        each: impl Fn(&K, Values<'_, V>) -> U + 'r,
    ) -> Stream<'r, (K, U), impl Flow<'r, (K, U)>> {
        self.about.node.keep_order();
        let pair = with_key(each);
        let open = |run: &Run<'r>| Ok(KeyedGather::between(&run.scope, &run.tasks, &run.tasks, pair));
        self.exchange("group_by_key", open).at_the_end().by_key_if(true)
    }

    /// Pairs each value with each value of `other` that has the same key: SQL's inner join.
    #[track_caller]
    #[allow(clippy::type_complexity, reason = "a name would hide what the records are")]
    pub fn join<W: Record>(
        self,
        other: Stream<'r, (K, W), impl Flow<'r, (K, W)>>,
    ) -> Stream<'r, (K, (V, W)), impl Flow<'r, (K, (V, W))>> {
        let rows = self.join_with(JoinKind::Inner, other);
        rows.filter_map(matched).unlisted().by_key_if(true)
    }

    /// Any kind of join. In its rows `(key, left, right)`, a side that lacks the key is `None`.
    #[track_caller]
    pub fn join_with<W: Record>(
        self,
        kind: JoinKind,
        other: Stream<'r, (K, W), impl Flow<'r, (K, W)>>,
    ) -> Stream<'r, Joined<K, V, W>> {
        type Both<K, V, W> = Sender<(K, Side<V, W>), ToKeyOwner>;
        let inputs = [&self.about.node, &other.about.node];
        inputs.iter().for_each(|input| input.keep_order());
        let about = About {
            node: Node::exchange("join", &inputs),
            is_live: false,
            ..self.about.clone().exchanged("join")
        };
        let stage = about.clone();
        let connect = move |run: &mut Run<'r>, sinks| -> Result<()> {
            let join = Join::between(&run.scope, &run.tasks, &run.tasks, kind);
            let sender = run.open::<Joined<K, V, W>, _, _>(&stage, join, sinks)?;
            let left = |sender: &mut Both<K, V, W>, task, (key, value): &(K, V)| {
                sender.send_left(task, item(key), item(value))
            };
            let right = |sender: &mut Both<K, V, W>, task, (key, value): &(K, W)| {
                sender.send_right(task, item(key), item(value))
            };
            let (left, right) = (run.outlets(sender.clone(), left), run.outlets(sender, right));
            self.flow.connect(run, left)?;
            other.flow.connect(run, right)
        };
        Stream::new(about, Boxed::from_fn(connect))
    }
}

// These are no closures in the methods, for the reason given at `Then`.

fn neither((): (), (): ()) {}

fn key_alone<K>((key, ()): (K, ())) -> K {
    key
}

fn matched<K, V, W>((key, left, right): Joined<K, V, W>) -> Option<(K, (V, W))> {
    Some((key, (left?, right?)))
}

fn with_key<K, V: Record, U>(
    each: impl Fn(&K, Values<'_, V>) -> U,
) -> impl Fn(K, Values<'_, V>) -> Result<(K, U)> {
    move |key, values| {
        let result = each(&key, values);
        Ok((key, result))
    }
}
