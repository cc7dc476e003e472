//! The steps that sort. They spill at the budget, and give their results once their input has ended.

use std::cmp::Ordering;
use std::marker::PhantomData;

use super::downstream::{Downstream, push_encoded};
use super::held::{HoldRecords, Holding};
use super::job::Run;
use super::{Flow, Sendable, Stream};
use crate::codec::{Encoded, SortKey, View};
use crate::keyed::{Division, Order, Ordered, SortedRange, is_divided, new_round};
use crate::operation::Builder;
use crate::{Network, Record, Result, TaskId};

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
        self.held_exchange(name, |run: &mut Run<'r>, about| {
            let (spec, order) = (about.spec("sort"), order.encoded);
            let (net, budget, tasks) =
                (Network::clone(&run.scope), spec.budget(&run.scope), run.tasks.clone());
            let round = is_divided(&spec).then(|| new_round(&budget, &tasks));
            for (task, held) in tasks.local().zip(round.iter().flat_map(|round| round.values())) {
                run.keep_to_the_end(task, held);
            }
            let is_paused = run.pause.is_on.clone();
            let division =
                Division::<T::Owned> { order: order.clone(), round, is_paused, record: PhantomData };
            Ok((Builder::new(&run.scope, spec, division), move || {
                SortedRange::new(&net, &budget, &tasks, &order)
            }))
        })
    }
}

impl<T: Record> HoldRecords<T> for SortedRange<'_> {
    fn hold(&mut self, source: TaskId, records: Encoded<'_, T>) -> Result<()> {
        self.add(source, records)
    }
}

impl<T: Sendable + ?Sized> Holding<T> for SortedRange<'_> {
    #[inline]
    fn give(&mut self, sink: &mut impl Downstream<T>) -> Result<bool> {
        self.next(|record| push_encoded::<T>(sink, record))
    }
}
