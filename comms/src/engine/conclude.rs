//! What a rank does between the return of its program and the end of the job.

use std::time::Duration;

use super::{Engine, Phase, Wait};
use crate::job::catch_panic;
use crate::statistics::Profile;
use crate::{Failure, JobError, Result};

/// How long the first rank to fail waits for busy ranks, and how long the others wait for it.
const GRACE: Duration = Duration::from_secs(2);
const LAST_GRACE: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(50);

impl Engine {
    /// Takes the program's result, and waits for the job's: its failures, the first one first.
    ///
    /// An error holds the failures known here when there can be no verdict, because the transport
    /// is broken or, if this rank is `impatient`, another is busy.
    pub(crate) fn conclude(&self, result: Result<()>, impatient: bool) -> Result<Vec<Failure>, Vec<Failure>> {
        let mut has_left = false;
        let result = result.and_then(|()| {
            catch_panic(|| {
                self.finish_edges()?;
                has_left = true;
                self.guarded(|| self.leave())?;
                let what = || "the other ranks, having returned".to_owned();
                self.block(Wait::Returned(&what), || Ok(self.control.borrow().ending.verdict().is_some()))
            })?
        });
        if let Err(error) = result {
            self.fail_later(error);
        }
        self.phase.set(Phase::Stopped);
        if let Err(error) = catch_panic(|| self.close_edges()) {
            self.fail_later(error);
        }
        if let Err(error) = self.await_verdict(has_left, impatient) {
            self.fail_later(error);
        }
        let ending = &self.control.borrow().ending;
        let convert = |failures: Vec<_>| failures.into_iter().map(Failure::from).collect();
        ending.verdict().map(|failures| convert(failures.to_vec())).ok_or_else(|| convert(ending.failures()))
    }

    /// Clears the progress bar, and hands the observer the statistics that have reached this rank.
    pub(crate) fn report(&self, error: Option<JobError>) -> Result<()> {
        let Some(observer) = &self.settings.observer else { return Ok(()) };
        observer.clear_progress();
        let Some(folder) = &self.settings.profile else { return Ok(()) };
        let statistics = self.control.borrow().ending.statistics();
        let (transport, ranks) = (self.layout.transport, self.layout.ranks());
        observer.report(folder, &Profile { transport, ranks, statistics, error })
    }

    /// Checks that the program left nothing unfinished, and waits for the detached edges.
    fn finish_edges(&self) -> Result<()> {
        self.guarded(|| {
            self.check_edges().and_then(|()| self.with_control(|control| control.agreement.close()))
        })?;
        let open = || {
            let receiving = self.inboxes.borrow().values().next().map(|inbox| inbox.edge.clone());
            receiving.or_else(|| self.outboxes.borrow().values().next().map(|outbox| outbox.edge.clone()))
        };
        let what = || open().map(|edge| format!("the end of {edge}, having returned")).unwrap_or_default();
        self.block(Wait::Returned(&what), || Ok(open().is_none()))
    }

    fn leave(&self) -> Result<()> {
        let statistics = self.settings.profile.as_ref().map(|_| self.statistics());
        self.with_control(|control| {
            control.ending.leave(control.calls.to_vec(), statistics);
            control.poll_left()
        })
    }

    /// Drops all receivers, senders' buffers and held segments.
    fn close_edges(&self) {
        self.outboxes.take().into_values().for_each(|outbox| outbox.close(self));
        self.links.borrow_mut().clear();
        self.inboxes.take().into_values().for_each(|inbox| inbox.close(self));
        self.chores.take();
        self.busy_outboxes.take();
        self.busy_inboxes.take();
        self.overdrawn.take();
        self.unopened.take();
    }

    fn await_verdict(&self, has_left: bool, impatient: bool) -> Result<()> {
        if !has_left {
            self.leave()?;
        }
        let start = self.links.borrow().transport.now();
        while self.control.borrow().ending.verdict().is_none() {
            let now = self.links.borrow().transport.now();
            self.with_control(|control| {
                control.ending.handle_time(now, &mut control.mail);
                control.poll_left()
            })?;
            self.read_control()?;
            let is_first =
                self.control.borrow().ending.cause().is_some_and(|cause| cause.rank == self.here.0);
            if impatient && now - start >= if is_first { GRACE } else { LAST_GRACE } {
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
