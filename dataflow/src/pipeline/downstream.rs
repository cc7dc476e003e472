//! The steps of one task between two exchanges. Each owns the next, so they compile to one loop.

use std::marker::PhantomData;

use super::form::decode;
use super::signal::{Advice, Handful, Signal, SplitId, Stamp};
use super::{Form, Sendable};
use crate::snapshot::Snapshot;
use crate::{Result, Step};

/// The most records that a step makes of its own accord before it lets the rank pump.
pub(super) const RECORDS_PER_TURN: usize = 8192;

/// The rest of a stage, as its input sees it.
///
/// Nothing here may wait. A sink that has more to emit than it should in one call says that it
/// [is behind](Self::is_behind), as does one that has overdrawn its edge. Until turns have caught it up it gets no signal, no call of
/// `finish`, and only records that were made of the same input.
pub trait Downstream<T: Form + ?Sized> {
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp) -> Result<()>;

    /// Takes a record that has no time as its encoding, unless it needs the record itself.
    #[inline(always)]
    fn forward(&mut self, _record: &[u8]) -> Option<Result<()>> {
        None
    }

    /// Whether [`absorb`](Self::absorb) is worth calling.
    #[inline(always)]
    fn may_absorb(&self) -> bool {
        false
    }

    /// Takes all of them in one tight loop and emits nothing, or takes none and returns false.
    fn absorb(&mut self, _records: Handful<'_>) -> Result<bool> {
        Ok(false)
    }

    #[inline]
    fn signal(&mut self, _signal: Signal) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn is_behind(&self) -> bool {
        false
    }

    /// Whether the last record has left it behind, if it was not before. That may be quicker to tell.
    #[inline(always)]
    fn has_fallen_behind(&self) -> bool {
        self.is_behind()
    }

    /// Whether it is behind only until answers have come, so that its rank may sleep.
    fn awaits_answers(&self) -> bool {
        false
    }

    /// Called before each batch, and at each pump.
    fn turn(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called before a source reads one of its splits, and after.
    fn advise(&mut self, _split: SplitId) -> Advice {
        Advice::GO
    }

    /// Whether it would drop all further records.
    fn has_enough(&self) -> bool {
        false
    }

    /// Whether the clock alone can give it something to do.
    fn has_timer(&self) -> bool {
        false
    }

    /// Called in a pause, until it says that it has passed on all that it could not save.
    fn settle(&mut self) -> Result<bool> {
        Ok(true)
    }

    /// As [`Persist::persist`](crate::snapshot::Persist::persist), for what it does not share with other stages.
    fn persist(&mut self, _state: &mut Snapshot) -> Result<()> {
        Ok(())
    }

    /// Called after the last record, until it is done. After a restart it may be called again, and must then give nothing twice.
    fn finish(&mut self) -> Result<Step> {
        Ok(Step::Done)
    }
}

/// Gives `sink` an encoded record, which is decoded only if it must be.
#[inline(always)]
pub(super) fn push_encoded<T: Sendable + ?Sized>(sink: &mut impl Downstream<T>, record: &[u8]) -> Result<()> {
    match sink.forward(record) {
        Some(result) => result,
        None => sink.push(decode::<T>(record)?, Stamp::NONE),
    }
}

pub(super) type BoxedDownstream<'r, T> = Box<dyn Downstream<T> + 'r>;

pub(super) fn box_all<'r, T: Form + ?Sized>(
    sinks: Vec<impl Downstream<T> + 'r>,
) -> Vec<BoxedDownstream<'r, T>> {
    sinks.into_iter().map(|sink| Box::new(sink) as _).collect()
}

impl<T: Form + ?Sized> Downstream<T> for BoxedDownstream<'_, T> {
    #[inline]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp) -> Result<()> {
        (**self).push(record, stamp)
    }

    #[inline]
    fn forward(&mut self, record: &[u8]) -> Option<Result<()>> {
        (**self).forward(record)
    }

    fn advise(&mut self, split: SplitId) -> Advice {
        (**self).advise(split)
    }

    fn has_enough(&self) -> bool {
        (**self).has_enough()
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        (**self).signal(signal)
    }

    fn is_behind(&self) -> bool {
        (**self).is_behind()
    }

    fn awaits_answers(&self) -> bool {
        (**self).awaits_answers()
    }

    fn turn(&mut self) -> Result<()> {
        (**self).turn()
    }

    fn has_timer(&self) -> bool {
        (**self).has_timer()
    }

    fn settle(&mut self) -> Result<bool> {
        (**self).settle()
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        (**self).persist(state)
    }

    fn finish(&mut self) -> Result<Step> {
        (**self).finish()
    }
}

/// One task's part of a step from `T` to `U`: a [`Downstream`] that minds only its own work.
pub(super) trait Transform<T: Form + ?Sized, U: Form + ?Sized> {
    const MAY_ABSORB: bool = false;

    fn absorb(&mut self, _records: Handful<'_>) -> Result<bool> {
        Ok(false)
    }

    fn push(&mut self, record: T::Of<'_>, stamp: Stamp, next: &mut impl Downstream<U>) -> Result<()>;

    #[inline]
    fn signal(&mut self, signal: Signal, next: &mut impl Downstream<U>) -> Result<()> {
        next.signal(signal)
    }

    #[inline]
    fn is_behind(&self) -> bool {
        false
    }

    /// False if the last record gave `next` nothing.
    #[inline(always)]
    fn may_have_emitted(&self) -> bool {
        true
    }

    /// Whether its last turn stopped for want of an answer.
    fn awaits_answers(&self) -> bool {
        false
    }

    /// Called only if `next` is not behind.
    fn turn(&mut self, _next: &mut impl Downstream<U>) -> Result<()> {
        Ok(())
    }

    fn advise(&mut self, split: SplitId, next: &mut impl Downstream<U>) -> Advice {
        next.advise(split)
    }

    fn has_timer(&self) -> bool {
        false
    }

    fn has_enough(&self) -> bool {
        false
    }

    /// Whether it has records that it cannot save, and that turns will pass on.
    fn is_inside_a_record(&self) -> bool {
        false
    }

    fn persist(&mut self, _state: &mut Snapshot) -> Result<()> {
        Ok(())
    }

    /// Called once, after the last record. It may leave the step behind.
    fn finish(&mut self, _next: &mut impl Downstream<U>) -> Result<()> {
        Ok(())
    }
}

/// A step, and the rest of the stage after it.
pub(super) struct Fused<X, K, U: ?Sized> {
    pub(super) step: X,
    pub(super) next: K,
    has_ended: bool,
    output: PhantomData<fn(&U)>,
}

impl<X, K, U: ?Sized> Fused<X, K, U> {
    pub(super) fn new(step: X, next: K) -> Self {
        Self { step, next, has_ended: false, output: PhantomData }
    }
}

impl<T: Form + ?Sized, U: Form + ?Sized, X: Transform<T, U>, K: Downstream<U>> Downstream<T>
    for Fused<X, K, U>
{
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp) -> Result<()> {
        self.step.push(record, stamp, &mut self.next)
    }

    #[inline(always)]
    fn may_absorb(&self) -> bool {
        X::MAY_ABSORB
    }

    #[inline(always)]
    fn absorb(&mut self, records: Handful<'_>) -> Result<bool> {
        self.step.absorb(records)
    }

    #[inline]
    fn signal(&mut self, signal: Signal) -> Result<()> {
        self.step.signal(signal, &mut self.next)
    }

    #[inline(always)]
    fn is_behind(&self) -> bool {
        self.step.is_behind() || self.next.is_behind()
    }

    #[inline(always)]
    fn has_fallen_behind(&self) -> bool {
        self.step.is_behind() || self.step.may_have_emitted() && self.next.has_fallen_behind()
    }

    fn awaits_answers(&self) -> bool {
        if self.next.is_behind() { self.next.awaits_answers() } else { self.step.awaits_answers() }
    }

    fn turn(&mut self) -> Result<()> {
        self.next.turn()?;
        if self.next.is_behind() { Ok(()) } else { self.step.turn(&mut self.next) }
    }

    fn advise(&mut self, split: SplitId) -> Advice {
        self.step.advise(split, &mut self.next)
    }

    fn has_enough(&self) -> bool {
        self.step.has_enough() || self.next.has_enough()
    }

    fn has_timer(&self) -> bool {
        self.step.has_timer() || self.next.has_timer()
    }

    fn settle(&mut self) -> Result<bool> {
        if self.step.is_inside_a_record() { self.turn().map(|()| false) } else { self.next.settle() }
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.step.persist(state).and_then(|()| self.next.persist(state))
    }

    fn finish(&mut self) -> Result<Step> {
        if !self.is_behind() && !std::mem::replace(&mut self.has_ended, true) {
            self.step.finish(&mut self.next)?;
        }
        if self.is_behind() { Ok(Step::Working) } else { self.next.finish() }
    }
}
