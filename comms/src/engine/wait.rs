//! Blocking calls: loops over the pump that know what they wait for.

use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use super::Engine;
use crate::flow::{Dispatcher, Label};
use crate::protocol::roll_call::RollCall;
use crate::statistics::Activity;
use crate::{Rank, Result};

/// The longest that a rank sleeps if only a message can end its wait, and if anything may.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_millis(10);
const SHORTEST_POLL: Duration = Duration::from_micros(50);
/// How long a rank waits before its receivers are told of a lull.
const LULL: Duration = Duration::from_millis(1);
/// How many spins in a row may bring nothing before a blocking call starts to pump.
const SPINS: usize = 4;
const FIRST_STALL_WARNING: Duration = Duration::from_secs(60);

/// What a blocking call waits for.
#[derive(Clone, Copy)]
pub(crate) enum Wait<'a> {
    /// Something that only another rank can bring about.
    Network(&'a dyn Fn() -> String),
    /// The same, in a `send`. It flushes only if it has nothing else to do.
    Room(&'a dyn Fn() -> String),
    /// The same as the first, in words that need no place in the program after them.
    Call(&'a dyn Fn() -> String),
    /// Something that may come from outside the job.
    Outside,
    /// A time.
    Until(Duration),
}

/// When a rank last got anything done, and how often that has been logged.
#[derive(Clone, Copy, Default)]
pub(super) struct Stall {
    since: Duration,
    /// The same time, or when the rank last had a reason to do nothing.
    unexcused_since: Duration,
    warnings: u32,
}

impl Engine {
    /// Pumps until `done`, and charges the time to `label`.
    #[inline]
    #[track_caller]
    pub(crate) fn block(
        &self,
        label: Option<&Rc<Label>>,
        wait: Wait<'_>,
        mut done: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        self.check_idle()?;
        if done()? { Ok(()) } else { self.block_longer(label, wait, Location::caller(), &mut done) }
    }

    fn block_longer(
        &self,
        label: Option<&Rc<Label>>,
        wait: Wait<'_>,
        caller: &Location<'_>,
        done: &mut dyn FnMut() -> Result<bool>,
    ) -> Result<()> {
        let activity =
            if matches!(wait, Wait::Room(_)) { Activity::WaitingForCredit } else { Activity::WaitingForData };
        let _timing = self.timing(activity, label);
        self.note_work();
        if matches!(wait, Wait::Network(_) | Wait::Call(_)) && self.spin_until(done)? {
            return Ok(());
        }
        self.pump_until(label, wait, caller, done)
    }

    /// Spins for a moment on the transport alone, since a reply often comes sooner than a pump
    /// would return.
    #[inline]
    fn spin_until(&self, done: &mut dyn FnMut() -> Result<bool>) -> Result<bool> {
        let (mut spins, mut moves) = (0, self.links.borrow().moves());
        while spins < SPINS && self.is_quiet() {
            self.links.borrow_mut().transport.idle(Duration::ZERO, Duration::ZERO);
            if !self.pulse.is_listening.get() {
                self.guarded(|| self.read_buffer(false, |segment| self.dispatch(segment)))?;
            }
            if done()? {
                return Ok(true);
            }
            let before = std::mem::replace(&mut moves, self.links.borrow().moves());
            spins = if moves == before { spins + 1 } else { 0 };
        }
        Ok(false)
    }

    fn pump_until(
        &self,
        label: Option<&Rc<Label>>,
        wait: Wait<'_>,
        caller: &Location<'_>,
        done: &mut dyn FnMut() -> Result<bool>,
    ) -> Result<()> {
        if !matches!(wait, Wait::Room(_)) {
            self.flush()?;
        }
        let (mut idle_since, mut lull_since) = (None, None);
        loop {
            let before = self.activity();
            self.pump()?;
            if done()? {
                return Ok(());
            }
            if self.activity() == before {
                self.flush()?;
            }
            if self.activity() != before {
                idle_since = None;
                continue;
            }
            if idle_since.is_none() && matches!(wait, Wait::Network(_) | Wait::Call(_)) {
                self.explain_wait(label);
            }
            let since = *idle_since.get_or_insert(self.last_pump());
            if self.last_pump() - since >= LULL && lull_since.replace(since) != Some(since) {
                self.guarded(|| self.lull())?;
                continue;
            }
            self.idle(wait, caller, since)?;
            // The rest of the pump can wait until after the reply to whatever woke us has left.
            let before = self.activity();
            self.guarded(|| self.read_data())?;
            if done()? {
                return Ok(());
            }
            if self.activity() != before {
                idle_since = None;
            }
        }
    }

    fn idle(&self, wait: Wait<'_>, caller: &Location<'_>, since: Duration) -> Result<()> {
        let now = self.last_pump();
        let poll = ((now - since) / 8).clamp(SHORTEST_POLL, LONGEST_POLL);
        let limit = match wait {
            _ if self.links.borrow().has_timers() => (4 * poll).min(LONGEST_POLL),
            Wait::Until(time) if self.pulse.waits_outside.get() => time.saturating_sub(now).min(poll),
            Wait::Until(time) => time.saturating_sub(now),
            Wait::Outside => poll,
            // A rank that has only just stopped leaves the deadlock check for later, to stay quick.
            _ if self.pulse.waits_outside.get() || now == since => poll,
            Wait::Network(what) | Wait::Room(what) => {
                let place = || format!("{}, at {}:{}", what(), caller.file(), caller.line());
                self.watch_for_deadlock(since, &place).map(|()| LONGEST_SLEEP)?
            }
            Wait::Call(what) => self.watch_for_deadlock(since, what).map(|()| LONGEST_SLEEP)?,
        };
        self.links.borrow_mut().transport.idle(now - since, limit);
        Ok(())
    }

    /// Pumps until the transport is done with what has been sent, so that it arrives even if this
    /// rank now computes for a long time.
    #[inline(always)]
    pub(crate) fn finish_sends(&self, group: &[Rank]) -> Result<()> {
        if self.links.borrow().has_sent_buffers { self.await_sends(group) } else { Ok(()) }
    }

    /// A busy rank outside the group must not hold it up.
    fn await_sends(&self, group: &[Rank]) -> Result<()> {
        let last = self.links.borrow().transport.sending().end;
        self.block(None, Wait::Outside, || {
            let links = &mut *self.links.borrow_mut();
            let sending = links.transport.sending();
            links.has_sent_buffers = !sending.is_empty();
            let is_awaited = |&rank: &Rank| rank != self.here && links.transport.is_sending_to(rank);
            Ok(sending.start >= last || group.len() < self.layout.ranks() && !group.iter().any(is_awaited))
        })
    }

    /// Pumps until what is under way in two hops no longer needs this rank.
    #[track_caller]
    pub(crate) fn settle_relays(&self, label: &Rc<Label>) -> Result<()> {
        let now = self.last_pump();
        let limit = self.links.borrow_mut().relays()?.begin_settling(now);
        let is_settled = || Ok(self.last_pump() >= limit || self.links.borrow_mut().relays()?.is_settled());
        self.block(Some(label), Wait::Outside, is_settled)
    }

    /// Ends a collective call, which may have needed no pump. One on a single rank moves nothing, so
    /// no pump would ever be overdue, and a loop of them would starve all else.
    #[inline(always)]
    pub(crate) fn finish_call(&self, group: &[Rank]) -> Result<()> {
        self.finish_sends(group)?;
        if group.len() > 1 && self.links.borrow().is_empty() {
            return self.pump_if_overdue();
        }
        self.flush().and_then(|()| self.timed_pump()).map(drop)
    }

    #[inline]
    pub(super) fn last_pump(&self) -> Duration {
        self.links.borrow().last_pump
    }

    /// Picks one of several valid outcomes of a race.
    pub(crate) fn choose(&self, options: usize) -> usize {
        if options > 1 { self.links.borrow_mut().transport.choose(options) } else { 0 }
    }

    pub(super) fn excuse_stall(&self) {
        self.pulse.stall.update(|stall| Stall { unexcused_since: self.last_pump(), warnings: 0, ..stall });
    }

    #[inline]
    pub(super) fn watch_for_stall(&self, progressed: bool) -> Result<()> {
        let (stall, now) = (self.pulse.stall.get(), self.last_pump());
        if progressed {
            self.pulse.stall.set(Stall { since: now, unexcused_since: now, warnings: 0 });
        } else if RollCall::is_due(now - stall.since) {
            self.warn_of_stall(stall, now);
            self.call_the_roll(stall.since)?;
        }
        Ok(())
    }

    fn warn_of_stall(&self, stall: Stall, now: Duration) {
        let Stall { unexcused_since: since, warnings, .. } = stall;
        if now - since >= FIRST_STALL_WARNING * (1 << warnings.min(16)) {
            self.pulse.stall.set(Stall { warnings: warnings + 1, ..stall });
            let open: Vec<_> =
                self.open_edges().iter().take(4).map(|open| open.edge.label.to_string()).collect();
            let open = if open.is_empty() { "no operation".to_owned() } else { open.join("; ") };
            log::warn!(
                "rank {} has had no traffic for {} s; it receives on {open}",
                self.here,
                (now - since).as_secs()
            );
        }
    }
}
