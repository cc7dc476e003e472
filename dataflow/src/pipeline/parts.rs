//! The step behind `split` and `words`. Its parts borrow from their record, so those that the rest
//! of the stage cannot take yet are copied.

use std::collections::VecDeque;
use std::marker::PhantomData;

use super::Form;
use super::downstream::{Downstream, RECORDS_PER_TURN, Stamp, Transform};
use super::form::peek;
use crate::Result;

/// A way to cut a record into parts.
pub(super) trait Cut<T: Form + ?Sized> {
    fn cut(&self, record: &T, each: impl FnMut(T::Of<'_>) -> Result<()>) -> Result<()>;
}

pub(super) struct Parts<T: Form + ?Sized, C> {
    cut: C,
    waiting: T::Queue,
    /// The times of those that wait, each with how many in a row have it.
    stamps: VecDeque<(Stamp, usize)>,
    records: PhantomData<fn(&T)>,
}

impl<T: Form + ?Sized, C> Parts<T, C> {
    pub(super) fn new(cut: C) -> Self {
        Self { cut, waiting: T::Queue::default(), stamps: VecDeque::new(), records: PhantomData }
    }
}

impl<T: Form + ?Sized, C: Cut<T>> Transform<T, T> for Parts<T, C> {
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp, next: &mut impl Downstream<T>) -> Result<()> {
        let Self { cut, waiting, stamps, .. } = self;
        let (mut must_wait, mut kept) = (!stamps.is_empty(), 0);
        cut.cut(
            peek::<T>(&record),
            #[inline(always)]
            |part| {
                if !must_wait && !next.is_behind() {
                    return next.push(part, stamp);
                }
                (must_wait, kept) = (true, kept + 1);
                T::keep(waiting, part);
                Ok(())
            },
        )?;
        if kept > 0 {
            stamps.push_back((stamp, kept));
        }
        Ok(())
    }

    #[inline]
    fn is_behind(&self) -> bool {
        !self.stamps.is_empty()
    }

    fn turn(&mut self, next: &mut impl Downstream<T>) -> Result<()> {
        for _ in 0..RECORDS_PER_TURN {
            let Some((stamp, left)) = self.stamps.front_mut().filter(|_| !next.is_behind()) else { break };
            T::lend_first(&mut self.waiting, |part| next.push(part, *stamp))?;
            *left -= 1;
            self.stamps.pop_front_if(|(_, left)| *left == 0);
        }
        Ok(())
    }
}
