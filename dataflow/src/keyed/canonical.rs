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
        self.0.take(source, with_canonical_keys(pairs, &mut Vec::new())?, out)
    }

    #[inline]
    fn give(&mut self, out: &mut Outlet<U>) -> Result<Step> {
        self.0.give(out)
    }
}

/// The pairs themselves if their keys are canonical anyway, and else a `copy`.
#[inline]
pub(crate) fn with_canonical_keys<'a, K: Record, V: Record>(
    pairs: Encoded<'a, (K, V)>,
    copy: &'a mut Vec<u8>,
) -> Result<Encoded<'a, (K, V)>> {
    if K::is_canonical() {
        Ok(pairs)
    } else {
        pairs.rewrite(copy, |mut pair| field::canonicalize::<K>(&mut pair))
    }
}
