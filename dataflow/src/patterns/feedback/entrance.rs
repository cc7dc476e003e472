//! Where records enter a feedback loop, and where its rounds and its end wait until it is quiet.
//!
//! Each task counts the records that it has put into the loop and those that it has taken. The
//! counts are added up in *waves*, one after another. When one wave finds no more records put in
//! than the wave before found taken, none is left (Mattern's four counters).

use std::cell::Cell;
use std::rc::Rc;

use crate::codec::Encoded;
use crate::edge::EdgeSender;
use crate::operation::Sender;
use crate::patterns::single_lane::SingleLane;
use crate::{Receiver, Record, Result, Round, Step, TaskId};

/// New records wait while the backlog has so many bytes. It always drains, so they cannot wait for ever.
const BACKLOG: usize = 256 << 10;
/// So many new records enter at once as lead on average to about this many more.
const BURST: u64 = 1 << 14;
const FEWEST: u64 = 16;

/// The records put in, and those taken.
pub(super) type Counts = [u64; 2];

/// One task's counts.
#[derive(Default)]
pub(super) struct InFlight {
    pub(super) put: Cell<u64>,
    pub(super) taken: Cell<u64>,
    /// The sums of the last wave, until they have been looked at.
    pub(super) wave: Cell<Option<Counts>>,
    /// The records that the task has fed back, and the bytes of those that have yet to be sent.
    pub(super) fed_back: Cell<u64>,
    pub(super) backlog: Cell<usize>,
}

/// Ends the loop's edge when the rank's last entrance is dropped. The loop's receivers hold
/// senders of their own edge, so it would not end by itself.
pub(super) struct Loop<T: Record>(pub(super) EdgeSender<T>);

impl<T: Record> Drop for Loop<T> {
    fn drop(&mut self) {
        self.0.end();
    }
}

pub(super) struct Entrance<T: Record> {
    task: TaskId,
    lane: usize,
    inner: Rc<Loop<T>>,
    tally: Rc<InFlight>,
    waves: Sender<Counts, SingleLane>,
    is_counting: bool,
    taken_before: u64,
    entered: u64,
    /// Whether the loop gets a turn before the next portion.
    is_pausing: bool,
}

impl<T: Record> Entrance<T> {
    pub(super) fn new(
        task: TaskId,
        inner: Rc<Loop<T>>,
        tally: Rc<InFlight>,
        waves: Sender<Counts, SingleLane>,
    ) -> Result<Self> {
        Ok(Self {
            task,
            lane: inner.0.lane_to(task)?,
            inner,
            tally,
            waves,
            is_counting: false,
            taken_before: 0,
            entered: 0,
            is_pausing: false,
        })
    }

    fn poll_quiet(&mut self) -> Result<Step> {
        if !std::mem::replace(&mut self.is_counting, true) {
            self.waves.send(self.task, &[self.tally.put.get(), self.tally.taken.get()])?;
            return Ok(Step::Working);
        }
        let Some([put, taken]) = self.tally.wave.take() else { return Ok(Step::Waiting) };
        self.is_counting = false;
        Ok(if put == std::mem::replace(&mut self.taken_before, taken) { Step::Done } else { Step::Working })
    }
}

impl<T: Record> Receiver<T> for Entrance<T> {
    type Output = ();

    fn receive_encoded(&mut self, _source: TaskId, records: Encoded<'_, T>) -> Result<usize> {
        if std::mem::take(&mut self.is_pausing) || self.tally.backlog.get() > BACKLOG {
            return Ok(0);
        }
        let usual = self.entered.saturating_mul(BURST) / self.tally.fed_back.get().max(1);
        let portion = records.take(usual.min(self.entered).max(FEWEST) as usize);
        self.entered += portion.len() as u64;
        self.tally.put.update(|put| put + portion.len() as u64);
        self.inner.0.forward(self.task, self.task, self.lane, portion)?;
        self.is_pausing = portion.len() < records.len();
        if self.is_pausing { self.inner.0.flush() } else { Ok(()) }.map(|()| portion.len())
    }

    fn end_round(&mut self, round: Round) -> Result<Step> {
        match self.poll_quiet()? {
            Step::Done => self.inner.0.pass_round(self.task, round).map(|()| Step::Done),
            step => Ok(step),
        }
    }

    fn end_stream(&mut self) -> Result<Step> {
        self.poll_quiet()
    }

    fn into_output(self) {}

    fn may_wait_outside(&self) -> bool {
        false
    }
}
