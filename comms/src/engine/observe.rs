//! What the engine measures of itself, and the progress that it reports.

use std::mem::ManuallyDrop;
use std::rc::Rc;

use rankflow_proto::WorkReport;
use rankflow_proto::control::Kind;

use super::Engine;
use crate::edge::Edge;
use crate::statistics::{Activity, Counters, Doing, Meter, PeerStatistics, RankStatistics, Unit, nanos};
use crate::{Rank, Result};

/// While it lives, the rank's time is charged to an activity. With no drop glue beside its own,
/// it is a single test in a job that is not profiled.
pub(crate) struct Timing<'a>(ManuallyDrop<Option<(&'a Engine, Doing)>>);

impl Drop for Timing<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((engine, before)) = self.0.take() {
            engine.switch(before);
        }
    }
}

impl Engine {
    /// It costs nothing unless the job is profiled.
    #[inline]
    pub(crate) fn timing(&self, activity: Activity, operation: Option<&Rc<Counters>>) -> Timing<'_> {
        let switch = |_| (self, self.switch((activity, operation.cloned())));
        Timing(ManuallyDrop::new(self.stopwatch.as_ref().map(switch)))
    }

    /// A blocking call on `edge` has run out of work. If an edge is backed up, it waits for credit
    /// there. Otherwise it waits for data: on `edge`, or else on the open edge furthest upstream.
    #[inline]
    pub(super) fn explain_wait(&self, edge: Option<&Edge>) {
        if self.stopwatch.is_none() {
            return;
        }
        let (outboxes, inboxes) = (self.busy_outboxes.borrow(), self.inboxes.borrow());
        let backed_up = outboxes.iter().filter(|outbox| outbox.is_overdrawn()).map(|outbox| &*outbox.edge);
        let (activity, edge) = match backed_up.min_by_key(|edge| edge.number) {
            Some(edge) => (Activity::WaitingForCredit, Some(edge)),
            None => {
                (Activity::WaitingForData, edge.or(inboxes.values().next_back().map(|inbox| &*inbox.edge)))
            }
        };
        self.switch((activity, edge.map(|edge| edge.counters.clone())));
    }

    #[inline(never)]
    fn switch(&self, doing: Doing) -> Doing {
        match &self.stopwatch {
            Some(stopwatch) => stopwatch.borrow_mut().switch(self.age(), doing),
            None => doing,
        }
    }

    /// Nanoseconds from the rank's start, or zero unless the job is profiled.
    pub(crate) fn age(&self) -> u64 {
        self.stopwatch.as_ref().map_or(0, |_| nanos(self.links.borrow().transport.now() - self.started))
    }

    pub(crate) fn counters(&self, name: &str, kind: &str) -> Rc<Counters> {
        self.ledger.borrow_mut().counters(name, kind, self.age())
    }

    pub(crate) fn peak_memory(&self) -> usize {
        self.budget.peak() + self.links.borrow().peak_bytes()
    }

    pub(crate) fn statistics(&self) -> RankStatistics {
        let mut statistics = RankStatistics { times: Some(Default::default()), ..RankStatistics::default() };
        if let Some(mut stopwatch) = self.stopwatch.as_ref().map(|stopwatch| stopwatch.borrow_mut()) {
            stopwatch.catch_up(self.age());
            statistics.times = Some(stopwatch.total);
            (statistics.timeline_step, statistics.timeline) = (stopwatch.step, stopwatch.timeline.clone());
        }
        let links = self.links.borrow();
        let peers = (0..).zip(&links.traffic).filter(|(_, to)| to.buffers > 0);
        RankStatistics {
            rank: self.here.0,
            host: self.layout.host_name.clone(),
            peak_memory: self.peak_memory() as u64,
            bytes_spilled: self.budget.spilled(),
            operations: self.ledger.borrow().statistics(),
            peers: peers
                .map(|(rank, to)| PeerStatistics { rank, buffers: to.buffers, bytes: to.bytes })
                .collect(),
            calls: links.transport.calls(),
            ..statistics
        }
    }

    pub(crate) fn meter(&self, label: String, unit: Unit) -> Meter {
        let screen = self.settings.observer.as_ref().filter(|_| self.here == Rank::ROOT);
        self.meters.borrow_mut().start(label, unit, screen)
    }

    /// Tells rank 0 how far this rank's work has come, and there shows the sums.
    #[inline]
    pub(super) fn report_progress(&self) -> Result<()> {
        if self.meters.borrow_mut().is_due(self.last_pump(), self.layout.ranks()) {
            self.send_progress()
        } else {
            Ok(())
        }
    }

    fn send_progress(&self) -> Result<()> {
        let news = self.meters.borrow_mut().news();
        if self.here != Rank::ROOT {
            return news.map_or(Ok(()), |work| self.post(Rank::ROOT, Kind::Work(WorkReport { work })));
        }
        let tally = &mut self.control.borrow_mut().tally;
        news.into_iter().for_each(|work| tally.handle(self.here, work));
        self.settings.observer.iter().for_each(|observer| observer.progress(self.last_pump(), &tally.sums()));
        Ok(())
    }
}
