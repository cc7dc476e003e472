//! The step that keeps the first few records in some order.

use std::cmp::Ordering;
use std::convert::identity;
use std::rc::Rc;

use super::downstream::{Downstream, Transform};
use super::signal::Stamp;
use super::{Flow, Stream};
use crate::keyed::Best;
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
        let best = move |_| Top { best: Best::new(k), compare: compare.clone() };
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

struct Top<T, F> {
    best: Best<T>,
    compare: Rc<F>,
}

impl<T: Record, F: Fn(&T, &T) -> Ordering> Transform<T, Vec<T>> for Top<T, F> {
    #[inline]
    fn push(&mut self, record: T, _: Stamp, _: &mut impl Downstream<Vec<T>>) -> Result<()> {
        self.best.offer(record, &*self.compare);
        Ok(())
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.best)
    }

    fn finish(&mut self, next: &mut impl Downstream<Vec<T>>) -> Result<()> {
        next.push(self.best.take(&*self.compare), Stamp::NONE)
    }
}
