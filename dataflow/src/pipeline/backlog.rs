//! The records that arrive for a stage while a checkpoint is taken. They are set aside and saved as they
//! are, so that a checkpoint never waits for slow steps.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::rc::Rc;
use std::time::Duration;

use super::checkpoint::{Load, Pause};
use super::job::Run;
use super::stream::About;
use crate::codec::Encoded;
use crate::keyed::local::{Share, Tagged, Tape};
use crate::keyed::tag_of;
use crate::snapshot::{Persist, Snapshot};
use crate::{Network, Receiver, Record, Result, Step, TaskId, Tasks};

/// How long steps may work on one batch before the rank sees whether a checkpoint is due.
const SLICE: Duration = Duration::from_millis(1);

/// A receiver that feeds a stage, with a backlog before it if the job has checkpoints.
pub(super) struct Gate<T, R>(Rc<RefCell<Gated<T, R>>>);

struct Gated<T, R> {
    receiver: R,
    backlog: Option<Backlog>,
    records: PhantomData<fn(T)>,
}

struct Backlog {
    /// Batches, with the positions of their sources, and how many bytes of the last that was pulled are through.
    batches: Tape,
    through: usize,
    /// How many bytes are left, and how many the last pause with any has added, with its number.
    bytes: usize,
    newest: (u64, usize),
    load: Rc<Cell<(Load, usize)>>,
    /// How many records take about a [`SLICE`].
    pace: usize,
    pause: Rc<Pause>,
    tasks: Tasks,
    net: Network,
}

impl<'r> Run<'r> {
    /// Puts a gate before the receiver of each local task.
    pub(super) fn gates<T: Record, R: Receiver<T> + Persist + 'r>(
        &mut self,
        about: &About,
        receivers: impl IntoIterator<Item = R>,
    ) -> Result<Vec<Gate<T, R>>> {
        let gate =
            |receiver| Gate(Rc::new(RefCell::new(Gated { receiver, backlog: None, records: PhantomData })));
        let gates = Vec::from_iter(receivers.into_iter().map(gate));
        if self.saved.is_none() {
            return Ok(gates);
        }
        let share = Share::of(self.scope.budget(), self.scope.budget().charge(0));
        for (task, Gate(gated)) in self.tasks.clone().local().zip(&gates) {
            let (load, batches) = (Rc::<Cell<_>>::default(), Tape::one_of(gates.len(), &share));
            self.saved.iter_mut().for_each(|saved| saved.backlogs.push(Rc::downgrade(&load)));
            let (pause, tasks, net) = (self.pause.clone(), self.tasks.clone(), Network::clone(&self.scope));
            gated.borrow_mut().backlog = Some(Backlog {
                batches,
                through: 0,
                bytes: 0,
                newest: (0, 0),
                load,
                pace: 1,
                pause,
                tasks,
                net,
            });
            self.keep(task, gated);
        }
        let chore = |gate: &Gate<T, R>| {
            let gated = Rc::downgrade(&gate.0);
            move || gated.upgrade().map_or(Ok(Step::Done), |gated| gated.borrow_mut().work_off())
        };
        self.spawn(about, gates.iter().map(chore)).map(|()| gates)
    }
}

impl Backlog {
    fn add<T: Record>(&mut self, source: TaskId, records: Encoded<'_, T>) -> Result<()> {
        let mut batch = Vec::new();
        records.append_to(&mut batch);
        let pause = self.pause.count.get();
        self.newest = (pause, batch.len() + if self.newest.0 == pause { self.newest.1 } else { 0 });
        self.set_bytes(self.bytes + batch.len());
        self.batches.push(Tagged { tag: tag_of(&self.tasks, source), record: &batch })
    }

    fn set_bytes(&mut self, bytes: usize) {
        self.bytes = bytes;
        let load = if bytes > self.newest.1 { Load::Stale } else { Load::Fresh };
        self.load.set((if bytes == 0 { Load::None } else { load }, bytes));
    }
}

/// There is one call, so that the stage's loop is compiled once.
#[inline(never)]
fn offer<T: Record>(
    receiver: &mut impl Receiver<T>,
    source: TaskId,
    records: Encoded<'_, T>,
) -> Result<usize> {
    receiver.receive_encoded(source, records)
}

/// Offers records for about a [`SLICE`], and says how many were taken.
fn offer_in_time<T: Record>(
    receiver: &mut impl Receiver<T>,
    (source, mut records): (TaskId, Encoded<'_, T>),
    (pace, net): (&mut usize, &Network),
) -> Result<usize> {
    let (start, mut all) = (net.now(), 0);
    loop {
        let piece = records.take(*pace);
        let taken = offer(receiver, source, piece)?;
        all += taken;
        if net.now() - start > SLICE {
            *pace = taken.min(*pace).div_ceil(2).max(1);
            return Ok(all);
        } else if taken < piece.len() || taken == records.len() {
            return Ok(all);
        }
        (*pace, records) = (*pace * 2, records.skip(taken));
    }
}

impl<T: Record, R: Receiver<T>> Gated<T, R> {
    fn work_off(&mut self) -> Result<Step> {
        let Some(backlog) = self.backlog.as_mut().filter(|it| it.bytes > 0 && !it.pause.is_on.get()) else {
            return Ok(Step::Waiting);
        };
        if backlog.through == backlog.batches.pulled().record.len() {
            backlog.batches.pull().map(|_| backlog.through = 0)?;
        }
        let Tagged { tag, record } = backlog.batches.pulled();
        let (source, records) =
            (backlog.tasks.as_slice()[tag as usize], Encoded::new(&record[backlog.through..])?);
        let taken = offer_in_time(&mut self.receiver, (source, records), (&mut backlog.pace, &backlog.net))?;
        let size = records.take(taken).size();
        backlog.through += size;
        backlog.set_bytes(backlog.bytes - size);
        Ok(if taken == 0 { Step::Waiting } else { Step::Working })
    }
}

impl<T, R: Persist> Persist for Gated<T, R> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let backlog = self.backlog.as_mut().expect("the job has checkpoints");
        let bytes;
        (backlog.through, bytes) = state.echo((backlog.through, backlog.bytes))?;
        backlog.set_bytes(bytes);
        backlog.batches.persist(state).and_then(|()| self.receiver.persist(state))
    }
}

impl<T: Record, R: Receiver<T>> Receiver<T> for Gate<T, R> {
    type Output = ();

    fn receive_encoded(&mut self, source: TaskId, records: Encoded<'_, T>) -> Result<usize> {
        let Gated { receiver, backlog, .. } = &mut *self.0.borrow_mut();
        match backlog {
            None => offer(receiver, source, records),
            Some(backlog) if backlog.pause.is_on.get() => {
                backlog.add(source, records).map(|()| records.len())
            }
            Some(backlog) if backlog.bytes > 0 => Ok(0),
            Some(backlog) => offer_in_time(receiver, (source, records), (&mut backlog.pace, &backlog.net)),
        }
    }

    fn end_stream(&mut self) -> Result<Step> {
        let has_backlog = self.0.borrow().backlog.as_ref().is_some_and(|backlog| backlog.bytes > 0);
        Ok(if has_backlog { Step::Waiting } else { Step::Done })
    }

    fn into_output(self) {}

    fn may_wait_outside(&self) -> bool {
        false
    }
}
