//! A rank's handle to its job.

use std::rc::Rc;
use std::time::Duration;

use crate::edge::Step;
use crate::engine::{Engine, Wait};
use crate::statistics::{Activity, Meter, RankStatistics, Unit};
use crate::{Budget, Rank, Result, Scope, TaskId, TaskPlan, Traffic};

/// One rank's part in a job: it builds task plans, and pumps every open operation.
///
/// Clones are handles to the same network, for use on the rank's own thread.
#[derive(Clone)]
pub struct Network {
    pub(crate) engine: Rc<Engine>,
}

impl Network {
    /// This rank.
    pub fn rank(&self) -> Rank {
        self.engine.here
    }

    /// Whether this is rank 0.
    pub fn is_root(&self) -> bool {
        self.rank() == Rank::ROOT
    }

    /// How many ranks the job has.
    pub fn ranks(&self) -> usize {
        self.engine.layout.ranks()
    }

    /// The host of a rank, as an index into [`hosts`](Self::hosts).
    ///
    /// # Panics
    /// If there is no such rank.
    pub fn host_of(&self, rank: Rank) -> usize {
        self.engine.layout.hosts[rank.index()]
    }

    /// The ranks of each host.
    pub fn hosts(&self) -> Vec<Vec<Rank>> {
        let mut hosts = Vec::new();
        for (rank, &host) in self.engine.layout.hosts.iter().enumerate() {
            hosts.resize(hosts.len().max(host + 1), Vec::new());
            hosts[host].push(Rank::new(rank));
        }
        hosts
    }

    /// The name of the transport: `threads`, `mpi` or `sim`.
    pub fn transport(&self) -> &'static str {
        self.engine.layout.transport
    }

    /// A plan of `tasks` tasks in blocks: neighbours share a rank, and ranks differ by at most one
    /// task. Task 0 is on rank 0.
    ///
    /// # Errors
    /// If there are no tasks, or more than 2^24.
    pub fn plan(&self, tasks: usize) -> Result<TaskPlan> {
        self.plan_with(tasks, |task| Rank::new(task.index() * self.ranks() / tasks))
    }

    /// A plan in which task `i` is on rank `i % ranks`.
    ///
    /// # Errors
    /// As [`plan`](Self::plan).
    pub fn plan_round_robin(&self, tasks: usize) -> Result<TaskPlan> {
        self.plan_with(tasks, |task| Rank::new(task.index() % self.ranks()))
    }

    /// A plan in which `place` picks each task's rank. It must pick the same on every rank.
    ///
    /// # Errors
    /// As [`plan`](Self::plan), or if it picks a rank that does not exist.
    pub fn plan_with(&self, tasks: usize, place: impl FnMut(TaskId) -> Rank) -> Result<TaskPlan> {
        TaskPlan::new(tasks, self.rank(), self.ranks(), place)
    }

    /// Advances every open operation once: it reads what has arrived, calls receivers, and sends
    /// what is due. It never waits. True if anything happened.
    ///
    /// # Errors
    /// If the job has failed, or the call comes from inside a receiver.
    pub fn progress(&self) -> Result<bool> {
        let _timing = self.engine.timing(Activity::Transport, None);
        self.engine.pump()
    }

    /// Sends the part-filled buffers of every operation now. It never waits.
    ///
    /// # Errors
    /// As [`progress`](Self::progress).
    pub fn flush(&self) -> Result<()> {
        self.engine.flush()
    }

    /// Pumps until `done`, and sleeps when there is nothing to do. `done` may depend on anything,
    /// such as a timer or another thread, so this is never taken for a deadlock.
    ///
    /// # Errors
    /// As [`progress`](Self::progress).
    pub fn wait_until(&self, mut done: impl FnMut() -> bool) -> Result<()> {
        self.engine.block(Wait::Outside, || Ok(done()))
    }

    /// Pumps until `done`, which must depend only on what other ranks send. If they all wait too,
    /// the deadlock report says that this rank waits for `what()`.
    ///
    /// # Errors
    /// As [`progress`](Self::progress), or if `done` fails.
    #[inline]
    #[track_caller]
    pub fn wait_for(&self, what: impl Fn() -> String, done: impl FnMut() -> Result<bool>) -> Result<()> {
        self.engine.block(Wait::Network(&what), done)
    }

    /// Pumps for `duration`.
    ///
    /// # Errors
    /// As [`progress`](Self::progress).
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let until = self.now().saturating_add(duration);
        self.engine.block(Wait::Until(until), || Ok(self.now() >= until))
    }

    /// The time since this rank started. In the simulator it is virtual.
    pub fn now(&self) -> Duration {
        self.engine.links.borrow().transport.now()
    }

    /// Picks one of `options` equally valid outcomes of a race. A real transport picks 0; in the
    /// simulator the seed picks.
    pub fn choose(&self, options: usize) -> usize {
        if options > 1 { self.engine.links.borrow_mut().transport.choose(options) } else { 0 }
    }

    /// Has every pump on this rank call `chore`, until it is done. It runs as a receiver does: it
    /// must not wait, and it is not called while it has overdrawn an edge.
    ///
    /// It may be [`Step::Waiting`] only for what other ranks send. Return [`Step::Working`] from a
    /// call that sent anything.
    pub fn spawn(&self, chore: impl FnMut() -> Result<Step> + 'static) {
        self.engine.add_chore(Box::new(chore));
    }

    /// Whether this call of a receiver or a chore has overdrawn an edge. If it has more to send, it
    /// should return: it is called again when the overdraft has left.
    #[inline]
    pub fn has_overdrawn(&self) -> bool {
        self.engine.has_overdrawn()
    }

    /// Runs `body` with a [`Scope`], on which operations can have receivers that borrow.
    ///
    /// They must be finished inside it.
    ///
    /// # Errors
    /// If `body` fails.
    pub fn scope<'r, T>(&self, body: impl FnOnce(&Scope<'r>) -> Result<T>) -> Result<T> {
        Scope::enter(self, body)
    }

    /// This rank's memory budget.
    pub fn budget(&self) -> &Budget {
        &self.engine.budget
    }

    /// The most memory that rankflow has held on this rank: its reservations and its buffers.
    pub fn peak_memory(&self) -> usize {
        self.engine.peak_memory()
    }

    /// This rank's counters so far. Times are measured only if the job is profiled.
    pub fn statistics(&self) -> RankStatistics {
        self.engine.statistics()
    }

    /// Shows the progress of long work on rank 0's stderr: a bar on a terminal, and otherwise a
    /// line every ten seconds. Every rank calls it, before the work starts.
    pub fn show_progress(&self) {
        self.engine.meters.borrow_mut().are_shown = true;
    }

    /// A meter for this rank's part of some long work.
    pub fn meter(&self, label: impl Into<String>, unit: Unit) -> Meter {
        self.engine.meter(label.into(), unit)
    }

    /// What this rank has sent straight to each rank, by rank.
    pub fn traffic(&self) -> Vec<Traffic> {
        self.engine.links.borrow().traffic.clone()
    }
}
