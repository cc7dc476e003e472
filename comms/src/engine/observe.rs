//! What the engine measures of itself, and the progress that it reports.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rankflow_proto::WorkReport;
use rankflow_proto::control::Kind;

use super::{Engine, Group};
use crate::flow::Label;
use crate::protocol::segment::{Kind as SegmentKind, Segment};
use crate::statistics::{
    Activity, Doing, Ledger, Meter, Meters, Observer, PeerStatistics, Profile, RankStatistics, Stopwatch,
    Unit, nanos,
};
use crate::transport::Layout;
use crate::{Rank, Result, Settings};

pub(super) struct Instruments {
    pub(super) observer: Option<Arc<dyn Observer>>,
    started: Duration,
    /// `None` unless the job is profiled.
    stopwatch: Option<RefCell<Stopwatch>>,
    ledger: RefCell<Ledger>,
    meters: RefCell<Meters>,
    /// When a profiled job next says what it has done so far.
    next_profile: Cell<Duration>,
}

impl Instruments {
    pub(super) fn new(
        layout: &Layout,
        settings: &Settings,
        started: Duration,
        observer: Option<Arc<dyn Observer>>,
    ) -> Self {
        let stopwatch = settings.profile.as_ref().map(|_| RefCell::new(Stopwatch::new(layout.ranks())));
        let next_profile = Cell::new(if stopwatch.is_some() {
            started + settings.profile_interval / 2
        } else {
            Duration::MAX
        });
        Self {
            observer,
            started,
            stopwatch,
            next_profile,
            ledger: RefCell::default(),
            meters: RefCell::default(),
        }
    }
}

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
    pub(crate) fn timing(&self, activity: Activity, label: Option<&Rc<Label>>) -> Timing<'_> {
        let switch = |_| (self, self.switch((activity, label.map(|label| label.counters.clone()))));
        Timing(ManuallyDrop::new(self.instruments.stopwatch.as_ref().map(switch)))
    }

    /// A blocking call has run out of work. If an edge is backed up, it waits for credit there.
    /// Otherwise it waits for data: on `label`, or else on the open edge furthest upstream.
    #[inline]
    pub(super) fn explain_wait(&self, label: Option<&Rc<Label>>) {
        if self.instruments.stopwatch.is_none() {
            return;
        }
        let edges = self.open_edges();
        let upstream = || edges.iter().rfind(|open| open.is_receiving()).map(|open| &open.edge.label);
        let (activity, label) = match edges.iter().find(|open| open.edge.is_overdrawn.get()) {
            Some(open) => (Activity::WaitingForCredit, Some(&open.edge.label)),
            None => (Activity::WaitingForData, label.or_else(upstream)),
        };
        self.switch((activity, label.map(|label| label.counters.clone())));
    }

    #[inline(never)]
    fn switch(&self, doing: Doing) -> Doing {
        match &self.instruments.stopwatch {
            Some(stopwatch) => stopwatch.borrow_mut().switch(self.age(), doing),
            None => doing,
        }
    }

    /// Nanoseconds from the rank's start, or zero unless the job is profiled.
    pub(crate) fn age(&self) -> u64 {
        self.instruments
            .stopwatch
            .as_ref()
            .map_or(0, |_| nanos(self.links.borrow().transport.now() - self.instruments.started))
    }

    /// Things of one name, or else of one kind and place, are counted together in each group.
    pub(crate) fn label(
        &self,
        group: &Group,
        kind: &str,
        name: Option<String>,
        location: &'static Location<'static>,
    ) -> Label {
        let in_group = group.in_words.clone();
        let row = match &name {
            Some(name) => format!("{name}{in_group}"),
            None => format!("{kind} at {}:{}{in_group}", location.file(), location.line()),
        };
        let counters = self.instruments.ledger.borrow_mut().counters(&row, kind, self.age());
        Label { kind: kind.to_owned(), name, participle: "opened", location, in_group, counters }
    }

    #[inline]
    pub(super) fn count_arrival(&self, label: &Label, segment: Segment<'_>, is_routed: bool) {
        if segment.header.kind != SegmentKind::Mark {
            label.counters.arrived(self.links.borrow().received, segment.payload.len(), is_routed);
        }
    }

    pub(crate) fn show_progress(&self) {
        self.instruments.meters.borrow_mut().are_shown = true;
    }

    pub(crate) fn peak_memory(&self) -> usize {
        self.budget.peak() + self.links.borrow().peak_bytes()
    }

    pub(crate) fn statistics(&self) -> RankStatistics {
        let mut statistics = RankStatistics { times: Some(Default::default()), ..RankStatistics::default() };
        if let Some(mut stopwatch) =
            self.instruments.stopwatch.as_ref().map(|stopwatch| stopwatch.borrow_mut())
        {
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
            operations: self.instruments.ledger.borrow().statistics(),
            peers: peers
                .map(|(rank, to)| PeerStatistics { rank, buffers: to.buffers, bytes: to.bytes })
                .collect(),
            calls: links.transport.calls(),
            ..statistics
        }
    }

    pub(crate) fn meter(&self, label: String, unit: Unit) -> Meter {
        let screen = self.instruments.observer.as_ref().filter(|_| self.here == Rank::ROOT);
        self.instruments.meters.borrow_mut().start(label, unit, screen)
    }

    /// Tells rank 0 how far this rank's work has come, and there shows the sums.
    #[inline]
    pub(super) fn report_progress(&self) -> Result<()> {
        if self.last_pump() >= self.instruments.next_profile.get() {
            self.profile_so_far()?;
        }
        if self.instruments.meters.borrow_mut().is_due(self.last_pump(), self.layout.ranks()) {
            self.send_progress()
        } else {
            Ok(())
        }
    }

    /// The others report twice as often as rank 0 writes, which takes it a fiftieth of its time at most.
    #[cold]
    fn profile_so_far(&self) -> Result<()> {
        let (now, next) = (|| self.links.borrow().transport.now(), &self.instruments.next_profile);
        let (start, interval) = (now(), self.settings.profile_interval);
        next.set(if self.links.borrow().transport.is_simulated() {
            Duration::MAX
        } else {
            start.saturating_add(interval / 2)
        });
        if next.get() == Duration::MAX {
            return Ok(());
        } else if self.here != Rank::ROOT {
            return self.post(Rank::ROOT, Kind::SoFar(self.statistics()));
        }
        let is_first = self.control.borrow_mut().so_far.insert(self.here, self.statistics()).is_none();
        let (false, Some(observer), Some(folder)) =
            (is_first, &self.instruments.observer, &self.settings.profile)
        else {
            next.update(|next| next.saturating_add(interval / 8));
            return Ok(());
        };
        let statistics = self.control.borrow().so_far.values().cloned().collect();
        let (transport, ranks) = (self.layout.transport, self.layout.ranks());
        // A job that has run for weeks must not fail for a view of it.
        if let Err(error) =
            observer.report(folder, &Profile { transport, ranks, statistics, error: None, is_running: true })
        {
            log::warn!("{error}");
        }
        next.set(start.saturating_add(interval.max(50 * (now() - start))));
        Ok(())
    }

    fn send_progress(&self) -> Result<()> {
        let news = self.instruments.meters.borrow_mut().news();
        if self.here != Rank::ROOT {
            return news.map_or(Ok(()), |work| self.post(Rank::ROOT, Kind::Work(WorkReport { work })));
        }
        let tally = &mut self.control.borrow_mut().tally;
        news.into_iter().for_each(|work| tally.handle(self.here, work));
        self.instruments
            .observer
            .iter()
            .for_each(|observer| observer.progress(self.last_pump(), &tally.sums()));
        Ok(())
    }
}
