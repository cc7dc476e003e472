//! The first few records in some order, without a sort of them all.

use std::cmp::Ordering;
use std::convert::identity;
use std::rc::Rc;

use super::downstream::{Downstream, Transform};
use super::signal::Stamp;
use super::{Flow, Stream};
use crate::snapshot::Snapshot;
use crate::{Record, Result};

impl<'r, T: Record, S: Flow<'r, T>> Stream<'r, T, S> {
    /// The first `k` records in the order of `compare`, in that order on the first task. Each task
    /// holds up to twice `k` records, and sends only its best `k`.
    #[track_caller]
    pub fn top_k(
        self,
        k: usize,
        compare: impl Fn(&T, &T) -> Ordering + 'r,
    ) -> Stream<'r, T, impl Flow<'r, T>> {
        let compare = Rc::new(compare);
        let best = move |_| Best { k, compare: compare.clone(), kept: Vec::new(), is_pruned: false };
        self.then::<Vec<T>, _>("top_k", best.clone())
            .described(|| k.to_string())
            .flat_map(identity)
            .unlisted()
            .gather()
            .then::<Vec<T>, _>("top_k", best)
            .flat_map(identity)
            .unlisted()
    }
}

struct Best<T, F> {
    k: usize,
    compare: Rc<F>,
    kept: Vec<T>,
    /// Whether the first `k` that are kept are sorted, so that the last of them is the one to beat.
    is_pruned: bool,
}

impl<T, F: Fn(&T, &T) -> Ordering> Best<T, F> {
    fn prune(&mut self) {
        self.kept.sort_by(&*self.compare);
        self.kept.truncate(self.k);
        self.is_pruned = true;
    }
}

impl<T: Record, F: Fn(&T, &T) -> Ordering> Transform<T, Vec<T>> for Best<T, F> {
    #[inline]
    fn push(&mut self, record: T, _: Stamp, _: &mut impl Downstream<Vec<T>>) -> Result<()> {
        if self.k > 0 && (!self.is_pruned || (self.compare)(&record, &self.kept[self.k - 1]).is_lt()) {
            self.kept.push(record);
            if self.kept.len() / 2 >= self.k {
                self.prune();
            }
        }
        Ok(())
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.is_pruned).and_then(|()| state.value(&mut self.kept))
    }

    fn finish(&mut self, next: &mut impl Downstream<Vec<T>>) -> Result<()> {
        self.prune();
        next.push(std::mem::take(&mut self.kept), Stamp::NONE)
    }
}
