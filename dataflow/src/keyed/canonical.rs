//! Giving equal keys equal bytes, since that is all that tables and sorters compare.

use std::marker::PhantomData;

use super::stage::{Outlet, Stage};
use crate::codec::{Encoded, field};
use crate::{Record, Result, Step, TaskId};

/// The first stage of a keyed operation, which then meets only canonical keys.
pub(super) struct CanonicalKeys<K, S>(S, PhantomData<fn(K)>);

impl<K, S> CanonicalKeys<K, S> {
    pub(super) fn new(stage: S) -> Self {
        Self(stage, PhantomData)
    }
}

impl<K: Record, V: Record, U: Record, S: Stage<(K, V), U>> Stage<(K, V), U> for CanonicalKeys<K, S> {
    #[inline]
    fn take(&mut self, source: TaskId, pairs: Encoded<'_, (K, V)>, out: &mut Outlet<U>) -> Result<usize> {
        if K::is_canonical() {
            return self.0.take(source, pairs, out);
        }
        let mut copy = Vec::new();
        let pairs = pairs.rewrite(&mut copy, |mut pair| field::canonicalize::<K>(&mut pair))?;
        self.0.take(source, pairs, out)
    }

    #[inline]
    fn give(&mut self, out: &mut Outlet<U>) -> Result<Step> {
        self.0.give(out)
    }

    fn lull(&mut self) -> Result<()> {
        self.0.lull()
    }
}
