//! How far long work has come: on each rank, and summed on rank 0.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{Observer, WorkDone, both_streams};
use crate::Rank;

/// What a [`Meter`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Bytes.
    Bytes,
    /// Records, jobs or anything else.
    Items,
}

/// Counts this rank's part of some long work, for the job's progress bar. The parts with the same
/// label are summed over all ranks. Dropping it says that this rank is through.
pub struct Meter {
    work: Rc<RefCell<WorkDone>>,
    /// Who shows it, on rank 0.
    screen: Option<Arc<dyn Observer>>,
}

impl Meter {
    /// Adds to how much there is to do.
    pub fn expect(&self, amount: u64) {
        self.work.borrow_mut().total += amount;
    }

    pub(super) fn edit(&self) -> RefMut<'_, WorkDone> {
        self.work.borrow_mut()
    }

    /// Adds to how much is done.
    #[inline]
    pub fn advance(&self, amount: u64) {
        self.work.borrow_mut().done += amount;
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        // The other holder is the rank's list.
        let is_last = Rc::strong_count(&self.work) == 2;
        self.screen.iter().filter(|_| is_last).for_each(|screen| screen.clear_progress());
    }
}

/// One rank's meters.
#[derive(Default)]
pub(crate) struct Meters {
    pub(crate) are_shown: bool,
    live: Vec<Rc<RefCell<WorkDone>>>,
    reported: Vec<WorkDone>,
    next_report: Duration,
}

impl Meters {
    /// Meters of one label share their count, so that a report stays small however many there are.
    pub(crate) fn start(&mut self, label: String, unit: Unit, screen: Option<&Arc<dyn Observer>>) -> Meter {
        let known = self.live.iter().find(|work| work.borrow().label == label).cloned();
        let work = known.unwrap_or_else(|| {
            let work = WorkDone { label, in_bytes: unit == Unit::Bytes, ..WorkDone::default() };
            let work = Rc::new(RefCell::new(work));
            self.live.extend(self.are_shown.then(|| work.clone()));
            work
        });
        Meter { work, screen: screen.cloned() }
    }

    /// Whether a report is due. The more ranks report, the less often each does.
    #[inline]
    pub(crate) fn is_due(&mut self, now: Duration, ranks: usize) -> bool {
        let is_due = self.are_shown && now >= self.next_report;
        if is_due {
            self.next_report = now + Duration::from_millis((2 * ranks as u64).max(100));
        }
        is_due
    }

    /// The state of its meters, if that has changed. A finished one is reported once.
    pub(crate) fn news(&mut self) -> Option<Vec<WorkDone>> {
        let state = |work: &Rc<RefCell<WorkDone>>| WorkDone {
            finished: Rc::strong_count(work) == 1,
            ..work.borrow().clone()
        };
        let now: Vec<_> = self.live.iter().map(state).collect();
        self.live.retain(|work| Rc::strong_count(work) > 1);
        let is_news = now != self.reported && !now.is_empty();
        self.reported.clone_from(&now);
        is_news.then_some(now)
    }
}

/// Rank 0's sums.
#[derive(Default)]
pub(crate) struct WorkReports {
    running: BTreeMap<Rank, Vec<WorkDone>>,
    /// The finished parts of work that other ranks are still at.
    finished: Vec<WorkDone>,
}

impl WorkReports {
    pub(crate) fn handle(&mut self, from: Rank, work: Vec<WorkDone>) {
        let (finished, running): (Vec<_>, Vec<_>) = work.into_iter().partition(|work| work.finished);
        finished.iter().for_each(|part| add(&mut self.finished, part));
        self.running.insert(from, running);
    }

    /// The work that some rank is still at.
    pub(crate) fn sums(&mut self) -> Vec<WorkDone> {
        let mut sums = Vec::new();
        self.running.values().flatten().for_each(|part| add(&mut sums, part));
        self.finished.retain(|part| sums.iter().any(|sum| sum.label == part.label));
        self.finished.iter().for_each(|part| add(&mut sums, part));
        sums
    }
}

fn add(sums: &mut Vec<WorkDone>, part: &WorkDone) {
    match sums.iter_mut().find(|sum| sum.label == part.label) {
        Some(sum) => {
            (sum.done, sum.total) =
                (sum.done.saturating_add(part.done), sum.total.saturating_add(part.total));
            sum.stream = sum.stream.into_iter().chain(part.stream).reduce(both_streams);
        }
        None => sums.push(part.clone()),
    }
}
