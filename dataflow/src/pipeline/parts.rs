//! The step behind `split`, `words` and `flat_map_into`. Its parts may borrow from their record, so those that the rest
//! of the stage cannot take yet are copied.

use std::collections::VecDeque;
use std::marker::PhantomData;

use super::Form;
use super::downstream::{Downstream, RECORDS_PER_TURN, Transform};
use super::signal::Stamp;
use crate::Result;

/// A way to cut a record into parts.
pub(super) trait Cut<T: Form + ?Sized, U: Form + ?Sized> {
    fn cut(&mut self, record: T::Of<'_>, each: impl FnMut(U::Of<'_>) -> Result<()>) -> Result<()>;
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

impl<T: Form + ?Sized, U: Form + ?Sized, C: Cut<T, U>> Transform<T, U> for Parts<U, C> {
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp, next: &mut impl Downstream<U>) -> Result<()> {
        let Self { cut, waiting, stamps, .. } = self;
        let (mut must_wait, mut kept) = (!stamps.is_empty(), 0);
        cut.cut(
            record,
            #[inline(always)]
            |part| {
                if !must_wait && !next.is_behind() {
                    return next.push(part, stamp);
                }
                (must_wait, kept) = (true, kept + 1);
                U::keep(waiting, part);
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

    fn is_inside_a_record(&self) -> bool {
        !self.stamps.is_empty()
    }

    fn turn(&mut self, next: &mut impl Downstream<U>) -> Result<()> {
        for _ in 0..RECORDS_PER_TURN {
            let Some((stamp, left)) = self.stamps.front_mut().filter(|_| !next.is_behind()) else { break };
            U::lend_first(&mut self.waiting, |part| next.push(part, *stamp))?;
            *left -= 1;
            self.stamps.pop_front_if(|(_, left)| *left == 0);
        }
        Ok(())
    }
}
