//! What a rank does between the return of its program and the end of the job.

use std::cell::RefCell;
use std::time::Duration;

use super::{Engine, Phase, Wait};
use crate::statistics::Profile;
use crate::{Failure, JobError, Rank, Result, catch_panic};

/// How long the first rank to fail waits for busy ranks, and how long the others wait for it.
const GRACE: Duration = Duration::from_secs(2);
const LAST_GRACE: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(50);

impl Engine {
    /// Takes the program's result, and waits for the job's: its failures, the first one first.
    ///
    /// An error holds the failures known here when there can be no verdict, because the transport
    /// is broken or, if this rank owns its process, another is busy.
    pub(crate) fn conclude(&self, result: Result<()>) -> Result<Vec<Failure>, Vec<Failure>> {
        let mut has_left = false;
        let result = result.and_then(|()| {
            catch_panic(|| {
                self.finish_all()?;
                has_left = true;
                self.guarded(|| self.leave())?;
                let what = || "the other ranks, having returned".to_owned();
                self.block(None, Wait::Call(&what), || Ok(self.control.borrow().ending.verdict().is_some()))
            })?
        });
        if let Err(error) = result {
            self.fail_later(error);
        }
        self.pulse.phase.set(Phase::Stopped);
        if let Err(error) = catch_panic(|| self.close_all()) {
            self.fail_later(error);
        }
        if let Err(error) = self.await_verdict(has_left) {
            self.fail_later(error);
        }
        let ending = &self.control.borrow().ending;
        // There are some only after a failure, which is the thing to report.
        let _ = self.print_leftovers(ending.verdict().is_some());
        let convert = |failures: Vec<_>| failures.into_iter().map(Failure::from).collect();
        ending.verdict().map(|failures| convert(failures.to_vec())).ok_or_else(|| convert(ending.failures()))
    }

    /// Has the observer check, before a profiled job starts, that it can write the profile.
    pub(crate) fn prepare_report(&self) -> Result<()> {
        match (&self.instruments.observer, &self.settings.profile) {
            (Some(observer), Some(folder)) if self.here == Rank::ROOT => observer.prepare(folder),
            _ => Ok(()),
        }
    }

    /// Clears the progress bar, and hands the observer the statistics that have reached this rank.
    pub(crate) fn report(&self, error: Option<JobError>) -> Result<()> {
        let Some(observer) = &self.instruments.observer else { return Ok(()) };
        observer.clear_progress();
        let Some(folder) = &self.settings.profile else { return Ok(()) };
        let statistics = self.control.borrow().ending.statistics();
        let (transport, ranks) = (self.layout.transport, self.layout.ranks());
        observer.report(folder, &Profile { transport, ranks, statistics, error, is_running: false })
    }

    /// Waits for what the program has left running, and checks that it has left nothing undone.
    fn finish_all(&self) -> Result<()> {
        let wait_for = |awaited: &dyn Fn() -> Option<String>| {
            // The deadlock check asks for it while it has the state machines.
            let last = RefCell::new(None::<String>);
            let what = || format!("{}, having returned", last.borrow().as_deref().unwrap_or_default());
            self.block(None, Wait::Call(&what), || {
                last.replace(awaited());
                Ok(last.borrow().is_none())
            })
        };
        self.guarded(|| self.check_program()).and_then(|()| self.finish_mail())?;
        self.guarded(|| {
            self.check_program().and_then(|()| self.with_control(|control| control.agreement.close()))
        })?;
        wait_for(&|| {
            let edge = self.open_edges().first().map(|open| format!("the end of {}", open.edge.label));
            edge.or_else(|| self.groups.borrow().values().find_map(|group| group.unfinished_call()))
        })?;
        self.guarded(|| self.close_message_queues().and_then(|()| self.check_program()))?;
        wait_for(&|| self.control.borrow().agreement.awaited().or_else(|| self.unreceived()))?;
        self.finish_printing()
    }

    fn leave(&self) -> Result<()> {
        let statistics = self.settings.profile.as_ref().map(|_| self.statistics());
        self.with_control(|control| {
            control.ending.leave(statistics);
            control.ending.poll_left(&mut control.mail)
        })
    }

    fn close_all(&self) {
        self.close_edges();
        self.close_chores();
        self.close_offices();
        self.message_queues.take();
        self.pulse.overdrawn.take();
    }

    fn await_verdict(&self, has_left: bool) -> Result<()> {
        if !has_left {
            self.leave()?;
        }
        let start = self.links.borrow().transport.now();
        while self.control.borrow().ending.verdict().is_none() {
            let now = self.links.borrow().transport.now();
            self.with_control(|control| {
                control.ending.handle_time(now, &mut control.mail);
                control.ending.poll_left(&mut control.mail)
            })?;
            self.read_control()?;
            let is_first =
                self.control.borrow().ending.cause().is_some_and(|cause| cause.rank == self.here.0);
            if self.owns_process && now - start >= if is_first { GRACE } else { LAST_GRACE } {
                return Ok(());
            }
            let links = &mut *self.links.borrow_mut();
            while let Some(buffer) = links.receive(false)? {
                links.release(buffer)?;
            }
            if self.control.borrow().ending.verdict().is_none() {
                links.transport.idle(now - start, POLL);
            }
        }
        Ok(())
    }
}
