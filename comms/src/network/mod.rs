//! A rank's handle to its job.

mod plan;
mod scope;

use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

pub use plan::{TaskPlan, Tasks};
pub use scope::{Running, Scope};

use crate::engine::{self, Chore, Engine, Wait};
use crate::error::error;
use crate::flow::{Label, Traffic};
use crate::statistics::{Activity, Meter, RankStatistics, Unit};
use crate::{Budget, Rank, Result, Signals, TaskId};

/// One rank's part in a group of ranks, which at first is the whole job. It builds task plans,
/// makes collective calls, and pumps all that is open on the rank.
///
/// Its ranks are numbered from 0 within the group. Clones are handles to the same network, for use on
/// the rank's own thread.
#[derive(Clone)]
pub struct Network {
    pub(crate) engine: Rc<Engine>,
    pub(crate) group: Rc<engine::Group>,
    /// The place that reports give for its collective calls, if it is not their own.
    pub(crate) caller: Option<&'static Location<'static>>,
}

/// A [`Network`] of some of the job's ranks.
pub type Group = Network;

impl Network {
    pub(crate) fn of_world(engine: Rc<Engine>) -> Self {
        let group = engine.group((0..engine.layout.ranks()).map(Rank::new).collect(), engine.here);
        Self { engine, group, caller: None }
    }

    /// The group of all the job's ranks.
    pub fn world(&self) -> Group {
        Self::of_world(self.engine.clone())
    }

    /// The group of `ranks` in that order, or `None` on a rank that is not one of them. It sends
    /// nothing, so the other ranks need not call it.
    ///
    /// # Errors
    /// If a rank does not exist, or is given twice.
    pub fn select(&self, ranks: impl IntoIterator<Item = Rank>) -> Result<Option<Group>> {
        let mut is_selected = vec![false; self.ranks()];
        let member = |rank: Rank| match (
            self.member(rank)?,
            std::mem::replace(&mut is_selected[rank.index()], true),
        ) {
            (member, false) => Ok(member),
            (_, true) => Err(error!(Usage, "rank {rank} is selected twice")),
        };
        let members: Vec<_> = ranks.into_iter().map(member).collect::<Result<_>>()?;
        let here = members.iter().position(|&member| member == self.engine.here);
        Ok(here.map(|here| Self { group: self.engine.group(members, Rank::new(here)), ..self.clone() }))
    }

    /// The number that a rank of this group has in the whole job. Reports use that.
    ///
    /// # Panics
    /// If there is no such rank.
    #[inline]
    pub fn world_rank(&self, rank: Rank) -> Rank {
        self.group.members[rank.index()]
    }

    /// This group's number for a rank of the whole job, if that is in it.
    pub fn group_rank(&self, world_rank: Rank) -> Option<Rank> {
        Some(self.group.number_of(world_rank)).filter(|&rank| self.world_rank(rank) == world_rank)
    }

    #[inline]
    pub(crate) fn member(&self, rank: Rank) -> Result<Rank> {
        let missing = || match self.ranks() - 1 {
            last if self.group.is_world() => error!(Usage, "there is no rank {rank}; the last is {last}"),
            last => error!(
                Usage,
                "there is no rank {rank} in the group{}, which numbers its own from 0 to {last}",
                self.group.in_words
            ),
        };
        self.group.members.get(rank.index()).copied().ok_or_else(missing)
    }

    /// Checks that `tasks` are of a plan that this group has built.
    ///
    /// # Errors
    /// If they are not.
    pub fn check_tasks(&self, tasks: &Tasks) -> Result<()> {
        if tasks.group == self.group.id {
            return Ok(());
        }
        Err(error!(
            Usage,
            "the {tasks} are of another group's plan; build the plan on the group that uses it"
        ))
    }

    /// The same network, for a library whose collective calls should be reported at the place where
    /// the program called it.
    #[must_use]
    pub fn called_at(&self, location: &'static Location<'static>) -> Self {
        Self { caller: Some(location), ..self.clone() }
    }

    /// This rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.group.here
    }

    /// Whether this is rank 0.
    pub fn is_root(&self) -> bool {
        self.rank() == Rank::ROOT
    }

    /// How many ranks the group has.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.group.len()
    }

    /// The host of a rank, as an index into [`hosts`](Self::hosts).
    ///
    /// # Panics
    /// If there is no such rank.
    pub fn host_of(&self, rank: Rank) -> usize {
        self.group.hosts[rank.index()]
    }

    /// The ranks of each host.
    pub fn hosts(&self) -> Vec<Vec<Rank>> {
        let mut hosts = Vec::new();
        for (rank, &host) in self.group.hosts.iter().enumerate() {
            hosts.resize(hosts.len().max(host + 1), Vec::new());
            hosts[host].push(Rank::new(rank));
        }
        hosts
    }

    /// The name of the transport: `threads`, `mpi` or `sim`.
    pub fn transport(&self) -> &'static str {
        self.engine.layout.transport
    }

    /// Whether time is virtual, so that a run repeats only if no other clock or thread has a say.
    pub fn is_simulated(&self) -> bool {
        self.engine.links.borrow().transport.is_simulated()
    }

    /// Whether each rank is a process that a launcher has started, with a stdin and a stdout of its own.
    pub fn has_own_process(&self) -> bool {
        self.engine.links.borrow().transport.has_own_process()
    }

    /// Starts to catch `SIGINT` and `SIGTERM`. It is `None` in the simulator, and in a job that does not own
    /// its process, whose signals are the program's.
    ///
    /// # Errors
    /// If the system refuses the handlers.
    pub fn catch_signals(&self) -> Result<Option<Signals>> {
        (self.engine.owns_process && !self.is_simulated()).then(Signals::listen).transpose()
    }

    /// Fails the job with `error`, whatever the program then does with that.
    #[doc(hidden)]
    pub fn fail(&self, error: crate::Error) -> crate::Error {
        self.engine.fail_later(error)
    }

    /// Runs `body`, in which only handlers may post mail. Other code gets an error with the `reason`.
    #[doc(hidden)]
    pub fn without_mail<T>(&self, reason: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
        self.engine.flush_mail()?;
        self.engine.refuse_mail(Some(reason));
        let result = body();
        self.engine.refuse_mail(None);
        result
    }

    /// Counts the time of `write`, and the bytes that it gives, in a row of the profile called `name`.
    #[doc(hidden)]
    #[track_caller]
    pub fn profiled(&self, name: &str, write: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let label = Rc::new(self.engine.label(&self.group, name, Some(name.to_owned()), Location::caller()));
        let _timing = self.engine.timing(Activity::Receiver, Some(&label));
        write().inspect(|&bytes| label.counters.sent(1, bytes as usize))
    }

    /// Has `tidy` called last of all, if the program has succeeded on every rank.
    pub fn at_success(&self, tidy: impl FnOnce() + 'static) {
        self.engine.at_success.borrow_mut().push(Box::new(tidy));
    }

    /// Prints a line to stdout. Unlike those of `println!`, a launcher cannot mix it with another
    /// rank's. A rank's lines keep their order, and all are out when the job ends.
    ///
    /// Under MPI the job's rank 0 prints them when it pumps, and a rank that is far ahead waits for it.
    /// A receiver does not wait. Its lines leave in batches, at the latest when it returns.
    ///
    /// # Errors
    /// If stdout cannot be written to, or the job has failed.
    #[track_caller]
    pub fn println(&self, line: impl std::fmt::Display) -> Result<()> {
        self.engine.print(format!("{line}\n").as_bytes())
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
        TaskPlan::new(tasks, &self.group, place)
    }

    /// Advances every open operation once: it reads what has arrived, calls receivers, and sends
    /// what is due. It never waits. True if anything happened.
    ///
    /// # Errors
    /// If the job has failed, or the call comes from inside a receiver.
    pub fn progress(&self) -> Result<bool> {
        self.engine.resume_mail();
        self.engine.timed_pump()
    }

    /// Sends the part-filled buffers of every operation now. It never waits.
    ///
    /// # Errors
    /// As [`progress`](Self::progress).
    pub fn flush(&self) -> Result<()> {
        self.engine.flush_mail().and_then(|()| self.engine.flush())
    }

    /// Pumps until `done`, and sleeps when there is nothing to do. `done` may depend on anything,
    /// such as a timer or another thread, so this is never taken for a deadlock.
    ///
    /// # Errors
    /// As [`progress`](Self::progress).
    pub fn wait_until(&self, mut done: impl FnMut() -> bool) -> Result<()> {
        self.engine.resume_mail();
        self.engine.block(None, Wait::Outside, || Ok(done()))
    }

    /// Pumps until `done`, which must depend only on what other ranks send. If they all wait too,
    /// the deadlock report says that this rank waits for `what()`.
    ///
    /// # Errors
    /// As [`progress`](Self::progress), or if `done` fails.
    #[inline]
    #[track_caller]
    pub fn wait_for(&self, what: impl Fn() -> String, done: impl FnMut() -> Result<bool>) -> Result<()> {
        self.engine.resume_mail();
        self.engine.block(None, Wait::Network(&what), done)
    }

    /// Pumps for `duration`.
    ///
    /// # Errors
    /// As [`progress`](Self::progress).
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let until = self.now().saturating_add(duration);
        self.engine.resume_mail();
        self.engine.block(None, Wait::Until(until), || Ok(self.now() >= until))
    }

    /// The time since this rank started. In the simulator it is virtual.
    pub fn now(&self) -> Duration {
        self.engine.links.borrow().transport.now()
    }

    /// Picks one of `options` equally valid outcomes of a race. A real transport picks 0; in the
    /// simulator the seed picks.
    pub fn choose(&self, options: usize) -> usize {
        self.engine.choose(options)
    }

    /// Has every pump on this rank call `chore`, until it is done.
    #[track_caller]
    pub fn spawn(&self, chore: impl Chore + 'static) {
        let (kind, location, in_group) =
            ("chore".to_owned(), Location::caller(), self.group.in_words.clone());
        let label =
            Label { kind, name: None, participle: "started", location, in_group, counters: Rc::default() };
        self.engine.add_chore(Rc::new(label), Box::new(chore), true);
    }

    /// Whether this call of a receiver or a chore has overdrawn an edge. If it has more to send, it
    /// should return: it is called again when the overdraft has left.
    #[inline]
    pub fn has_overdrawn(&self) -> bool {
        self.engine.has_overdrawn()
    }

    /// Runs `body` with a [`Scope`], on which operations can have receivers that borrow.
    ///
    /// They must be finished inside it. If a mailbox is opened on it, it ends with a [`quiet`](Self::quiet).
    ///
    /// # Errors
    /// If `body` fails.
    pub fn scope<'r, T>(&self, body: impl FnOnce(&Scope<'r>) -> Result<T>) -> Result<T> {
        Scope::enter(self, |scope| body(scope).and_then(|value| scope.finish_mail().map(|()| value)))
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
        self.engine.show_progress();
    }

    /// A meter for this rank's part of some long work.
    pub fn meter(&self, label: impl Into<String>, unit: Unit) -> Meter {
        self.engine.meter(label.into(), unit)
    }

    /// What this rank has sent straight to each rank, by rank.
    pub fn traffic(&self) -> Vec<Traffic> {
        let links = self.engine.links.borrow();
        self.group.members.iter().map(|member| links.traffic[member.index()]).collect()
    }
}
