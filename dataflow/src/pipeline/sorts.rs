//! The steps that sort. They spill at the budget, and give their results once their input has ended.

use std::cmp::Ordering;

use super::{Flow, Sendable, Stream};
use crate::codec::{SortKey, View};
use crate::keyed::{Order, Ordered, Sort};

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
    pub fn sort_by_key<K: SortKey + 'r>(
        self,
        key: impl Fn(&View<'_, T::Owned>) -> K + 'r,
    ) -> Stream<'r, T, impl Flow<'r, T>> {
        self.sort_in("sort_by_key", Order::by_key(key))
    }

    /// Like [`sort_by_key`](Self::sort_by_key), for a key that lies in the record.
    #[track_caller]
    pub fn sort_by_key_ref<K: SortKey + ?Sized + 'r>(
        self,
        key: impl for<'a> Fn(&'a View<'_, T::Owned>) -> &'a K + 'r,
    ) -> Stream<'r, T, impl Flow<'r, T>> {
        self.sort_in("sort_by_key", Order::by_key_ref(key))
    }

    /// Like [`sort_by_key`](Self::sort_by_key), with a comparison.
    #[track_caller]
    pub fn sort_by(
        self,
        compare: impl for<'a> Fn(&View<'a, T::Owned>, &View<'a, T::Owned>) -> Ordering + 'r,
    ) -> Stream<'r, T, impl Flow<'r, T>> {
        self.sort_in("sort_by", Order::by(compare))
    }

    /// Like [`sort_by_key`](Self::sort_by_key), in any [`Order`].
    #[track_caller]
    pub fn sort_with(self, order: Order<'r, T::Owned>) -> Stream<'r, T, impl Flow<'r, T>> {
        self.sort_in("sort_with", order)
    }

    #[track_caller]
    fn sort_in(self, name: &'static str, order: Order<'r, T::Owned>) -> Stream<'r, T, impl Flow<'r, T>> {
        self.about.node.keep_order();
        self.exchange(name, |run| Ok(Sort::between(&run.scope, &run.tasks, &run.tasks, order))).at_the_end()
    }
}
