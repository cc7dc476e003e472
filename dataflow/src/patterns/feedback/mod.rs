//! Feedback: a partition whose receivers send into it again, until nothing is left in flight.
//!
//! The sources send on one edge, and its targets pass the records into a second, the loop, on
//! which they also send to each other.

mod backlog;
mod entrance;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use backlog::Backlog;
use entrance::{Counts, Entrance, InFlight, Loop};

use super::{AllReduce, Partition, combine};
use crate::codec::Item;
use crate::edge::EdgeSender;
use crate::operation::{Builder, Fold, Opened, Operation, Route, Sender};
use crate::{Batch, Network, Record, Result, SpillQueue, TaskId};

/// Sends records from a receiver back into its own operation. See [`Builder::feedback`].
pub struct Feedback<'a, T, W> {
    task: TaskId,
    route: &'a mut W,
    edge: &'a EdgeSender<T>,
    backlog: &'a mut SpillQueue,
    sent: u64,
    bytes: usize,
}

impl<T: Record, W: Route<T>> Feedback<'_, T, W> {
    /// The target whose receiver has been called.
    pub fn task(&self) -> TaskId {
        self.task
    }

    /// Sends a record to the target that the partition picks. It never waits: the record is
    /// queued, on disk past the budget.
    ///
    /// # Errors
    /// If the record cannot be encoded, or has to spill and cannot.
    #[inline(always)]
    pub fn send(&mut self, record: &Item<T>) -> Result<()> {
        let lane = self.route.lane(self.edge, self.task, record)?;
        self.push(lane, record)
    }

    /// Like [`send`](Self::send), to `target` in place of the one that the partition would pick.
    ///
    /// # Errors
    /// As [`send`](Self::send), or if `target` is not one of the operation's.
    #[inline]
    pub fn send_to(&mut self, target: TaskId, record: &Item<T>) -> Result<()> {
        self.push(self.edge.lane_to(target)?, record)
    }

    #[inline(always)]
    fn push(&mut self, lane: usize, record: &Item<T>) -> Result<()> {
        self.bytes += backlog::push::<T>(self.backlog, lane, record)?;
        self.sent += 1;
        Ok(())
    }
}

impl<'r, T: Record, W: Route<T> + Clone + 'r> Builder<'r, Partition<T, W>> {
    /// Opens it as [`try_fold`](Self::try_fold) does, with a `step` that can send more records
    /// into it. A round or the stream ends when its sources have ended it and nothing is left in
    /// flight. It cannot deadlock, however much is fed back.
    ///
    /// # Errors
    /// As every way to open a [`Builder`]. An error in `step` fails the job.
    #[allow(clippy::type_complexity, reason = "it is what `fold` returns")]
    pub fn feedback<S: 'r>(
        self,
        mut start: impl FnMut(TaskId) -> S,
        step: impl FnMut(&mut S, Batch<'_, T>, &mut Feedback<'_, T, W>) -> Result<()> + 'r,
    ) -> Result<Opened<'r, Partition<T, W>, Fold<'r, T, S>>> {
        let Self { scope, spec, pattern: Partition { route, .. } } = self;
        let (net, targets): (&Network, _) = (&scope, spec.targets());
        let tallies: BTreeMap<_, _> = targets.local().map(|task| (task, Rc::<InFlight>::default())).collect();

        let (step, own_edge) = (Rc::new(RefCell::new(step)), Rc::new(OnceCell::new()));
        let (inner, mut results) = spec.stage(targets, targets).open(&scope, |task| {
            let budget = spec.budget(net);
            let (net, tally, mut route) = (net.clone(), tallies[&task].clone(), route.clone());
            let (step, own_edge, backlog) = (step.clone(), own_edge.clone(), OnceCell::new());
            let take = move |state: &mut S, batch: Batch<'_, T>| {
                let edge = own_edge.get().expect("receivers are called only once the edge is open");
                let backlog = backlog.get_or_init(|| Backlog::new(&net, &budget, (task, edge), &tally));
                let mut queue = backlog.queue.borrow_mut();
                let mut again =
                    Feedback { task, route: &mut route, edge, backlog: &mut queue, sent: 0, bytes: 0 };
                tally.taken.update(|taken| taken + batch.len() as u64);
                step.borrow_mut()(state, batch, &mut again)?;
                tally.put.update(|put| put + again.sent);
                tally.fed_back.update(|records| records + again.sent);
                tally.backlog.update(|bytes| bytes + again.bytes);
                drop(queue);
                backlog.send_soon();
                Ok(())
            };
            Fold::maker(|task| Ok(start(task)), take)(task)
        })?;
        own_edge.get_or_init(|| inner.clone());

        let told = |task| tallies[&task].clone();
        let (waves, sums) = AllReduce::between(net, targets, targets, combine::sum::<Counts>)
            .streaming()
            .fold(told, |tally, sums| tally.wave.set(sums.last().copied()))?
            .split();
        sums.detach();

        let inner = Rc::new(Loop(inner));
        let (edge, entrances) =
            spec.open(net, |task| Entrance::new(task, inner.clone(), told(task), waves.clone()))?;
        results.attach(entrances);
        Ok(Operation::new(Sender::new(edge, route), results))
    }
}
