//! What a target does with its records.

use std::cell::{Cell, RefCell, RefMut};

use super::{Round, Step};
use crate::codec::{Batch, Codec, Encoded, Record};
use crate::error::error;
use crate::flow::AnyReceiver;
use crate::{Result, TaskId};

/// The state and the code of one target task. It is called from inside `progress()`.
///
/// It must not pump or wait. It may own the sender of an operation downstream: its sends then
/// overdraw that operation, and it is not called again until the overdraft has left.
pub trait Receiver<T: Record>: Sized {
    /// What `finish` hands back.
    type Output;

    /// Takes the first records of `batch`, and returns how many. It is offered the rest later,
    /// and until then the senders to this task are held back.
    ///
    /// # Errors
    /// An error fails the job.
    fn receive(&mut self, _source: TaskId, _batch: Batch<'_, T>) -> Result<usize> {
        Err(error!(Usage, "a receiver must implement `receive` or `receive_encoded`"))
    }

    /// Like [`receive`](Self::receive), before decoding. A relay implements this one instead.
    ///
    /// # Errors
    /// An error fails the job.
    #[inline]
    fn receive_encoded(&mut self, source: TaskId, records: Encoded<'_, T>) -> Result<usize> {
        self.receive(source, records.decode()?)
    }

    /// Called after all of a round's records and before any of the next, until it is done.
    ///
    /// # Errors
    /// An error fails the job.
    fn end_round(&mut self, _round: Round) -> Result<Step> {
        Ok(Step::Done)
    }

    /// Called after the last record, until it is done.
    ///
    /// # Errors
    /// An error fails the job.
    fn end_stream(&mut self) -> Result<Step> {
        Ok(Step::Done)
    }

    /// Called when its rank has had nothing to do for a millisecond, for work that would hold up
    /// the senders if it were done later.
    ///
    /// # Errors
    /// An error fails the job.
    fn lull(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called once the stream has ended. A sender that this drops ends its operation.
    fn into_output(self) -> Self::Output;

    /// Whether, when it declines records or is [`Step::Waiting`], it may be waiting for something
    /// outside the job, such as a timer or another thread. If so, that is never called a deadlock.
    fn may_wait_outside(&self) -> bool {
        true
    }
}

/// Where a receiver lives. The pump and the program share it.
pub(super) struct Port<T: Record, R: Receiver<T>> {
    receiver: RefCell<Option<R>>,
    pub(super) output: Cell<Option<R::Output>>,
    /// The most records to offer. It follows what the receiver takes, so that one which takes a
    /// few at a time does not have the rest decoded again and again.
    appetite: Cell<usize>,
}

impl<T: Record, R: Receiver<T>> Port<T, R> {
    pub(super) fn new(receiver: R) -> Self {
        Self {
            receiver: RefCell::new(Some(receiver)),
            output: Cell::new(None),
            appetite: Cell::new(usize::MAX),
        }
    }

    /// `None` once it has ended, and while someone else has it.
    #[inline]
    pub(super) fn receiver(&self) -> Option<RefMut<'_, R>> {
        RefMut::filter_map(self.receiver.try_borrow_mut().ok()?, Option::as_mut).ok()
    }

    #[inline(always)]
    fn hand_over(&self, source: TaskId, records: Encoded<'_, T>) -> Result<usize> {
        let Some(mut receiver) = self.receiver() else { return Ok(0) };
        match receiver.receive_encoded(source, records)? {
            taken if taken <= records.len() => Ok(taken),
            taken => Err(error!(Usage, "a receiver took {taken} records from a batch of {}", records.len())),
        }
    }
}

impl<T: Record, R: Receiver<T>> AnyReceiver for Port<T, R> {
    fn offer(&self, source: TaskId, bytes: &[u8]) -> Result<(usize, usize)> {
        let appetite = if T::Codec::IN_PLACE { usize::MAX } else { self.appetite.get() };
        let records = Encoded::at_most(appetite, bytes)?;
        let taken = self.hand_over(source, records)?;
        if taken == records.len() {
            self.appetite.set(appetite.max(taken.saturating_mul(2)));
            return Ok((taken, records.size()));
        }
        self.appetite.set(2 * taken + 16);
        Ok((taken, Encoded::<T>::at_most(taken, bytes)?.size()))
    }

    fn offer_one(&self, source: TaskId, record: &[u8]) -> Result<bool> {
        Ok(self.hand_over(source, Encoded::one(record))? == 1)
    }

    fn end(&self, round: Option<Round>) -> Result<Step> {
        let step = match (self.receiver(), round) {
            (None, _) => Step::Waiting,
            (Some(mut receiver), Some(round)) => return receiver.end_round(round),
            (Some(mut receiver), None) => receiver.end_stream()?,
        };
        if step == Step::Done {
            self.output.set(self.receiver.take().map(R::into_output));
        }
        Ok(step)
    }

    fn lull(&self) -> Result<()> {
        self.receiver().map_or(Ok(()), |mut receiver| receiver.lull())
    }

    fn may_wait_outside(&self) -> bool {
        self.receiver().is_some_and(|receiver| receiver.may_wait_outside())
    }
}
