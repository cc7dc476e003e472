//! The control lane: it feeds the protocol's state machines, and posts what they answer.

use std::collections::BTreeMap;
use std::time::Duration;

use prost::Message as _;
use rankflow_proto::control::Kind;
use rankflow_proto::{self as proto, Blocked, Credit, Hello, WIRE_VERSION};

use super::{Engine, Phase, Wait};
use crate::error::error;
use crate::flow::Dispatcher;
use crate::ids::name_ranks;
use crate::protocol::Mail;
use crate::protocol::agreement::Agreement;
use crate::protocol::ending::Ending;
use crate::protocol::handshake::Handshake;
use crate::protocol::roll_call::RollCall;
use crate::protocol::tree::Tree;
use crate::protocol::watchdog::Watchdog;
use crate::statistics::{RankStatistics, WorkReports};
use crate::transport::Layout;
use crate::{Error, ErrorKind, Failure, Rank, Result, Settings, TaskId};

/// How a [`Stopped`](ErrorKind::Stopped) error begins.
const STOPPED: &str = "the job has stopped";

pub(super) struct Control {
    handshake: Handshake,
    pub(super) agreement: Agreement,
    watchdog: Watchdog,
    roll_call: RollCall,
    pub(super) ending: Ending,
    pub(super) tally: WorkReports,
    /// On rank 0, what each rank last said of itself, for the profile of a job that goes on.
    pub(super) so_far: BTreeMap<Rank, RankStatistics>,
    pub(super) mail: Mail,
}

impl Control {
    pub(super) fn new(layout: &Layout, settings: &Settings, build: u64) -> Self {
        let tree = Tree { here: layout.here, root: Rank::ROOT, ranks: layout.ranks() };
        Self {
            handshake: Handshake::new(
                tree,
                Hello { wire_version: WIRE_VERSION, settings: settings.shared(), build },
            ),
            agreement: Agreement::new(layout.here),
            watchdog: Watchdog::new(tree),
            roll_call: RollCall::new(layout.here, layout.ranks()),
            ending: Ending::new(tree),
            tally: WorkReports::default(),
            so_far: BTreeMap::new(),
            mail: Mail::new(),
        }
    }
}

/// Whether a message could unblock a rank. Reports and the deadlock check's own cannot.
fn counts(kind: &Kind) -> bool {
    !matches!(
        kind,
        Kind::Probe(_)
            | Kind::Blocked(_)
            | Kind::Work(_)
            | Kind::SoFar(_)
            | Kind::RollCall(_)
            | Kind::Present(_)
    )
}

impl Engine {
    /// Waits until all ranks have compared their builds and settings.
    pub(crate) fn shake_hands(&self) -> Result<()> {
        self.guarded(|| {
            self.with_control(|control| {
                control.handshake.arrive(&mut control.mail);
                Ok(())
            })
        })?;
        self.block(None, Wait::Network(&|| "the others to start".to_owned()), || {
            Ok(self.control.borrow().handshake.is_done())
        })
    }

    /// Runs a step of the state machines, and posts their mail.
    pub(super) fn with_control(&self, step: impl FnOnce(&mut Control) -> Result<()>) -> Result<()> {
        let control = &mut *self.control.borrow_mut();
        let result = step(control);
        control.mail.drain(..).try_for_each(|(to, kind)| self.post(to, kind)).and(result)
    }

    pub(super) fn post(&self, to: Rank, kind: Kind) -> Result<()> {
        let links = &mut *self.links.borrow_mut();
        links.sent += u64::from(counts(&kind));
        links.traffic[to.index()].controls += 1;
        links.transport.send_control(to, proto::Control { kind: Some(kind) }.encode_to_vec())
    }

    /// `taker` is the task that has taken the bytes, or for a message queue this rank.
    pub(super) fn give_credit(&self, id: u64, taker: u32, to: Rank, bytes: usize) -> Result<()> {
        let credit = Credit { id, target: taker, bytes: bytes as u64 };
        if to != self.here {
            return self.post(to, Kind::Credit(credit));
        }
        self.take_credit(credit);
        Ok(())
    }

    pub(super) fn take_credit(&self, credit: Credit) {
        if !self.repay_edge(credit.id, TaskId(credit.target), credit.bytes) {
            self.repay_message_queue(credit.id, Rank(credit.target), credit.bytes);
        }
        self.note_work();
    }

    #[inline]
    pub(super) fn read_control(&self) -> Result<()> {
        self.links.borrow_mut().poll()?;
        loop {
            let Some((from, bytes)) = self.links.borrow_mut().transport.receive_control()? else {
                return Ok(());
            };
            let kind = proto::Control::decode(&bytes[..]).ok().and_then(|control| control.kind);
            let kind = kind.ok_or_else(|| error!(Codec, "a control message from rank {from} is damaged"))?;
            self.links.borrow_mut().received += u64::from(counts(&kind));
            self.with_control(|control| {
                self.handle(control, from, kind)?;
                if control.ending.cause().is_some() {
                    self.pulse.phase.set(Phase::Stopped);
                }
                control.ending.poll_left(&mut control.mail)
            })?;
        }
    }

    fn handle(&self, control: &mut Control, from: Rank, kind: Kind) -> Result<()> {
        let mail = &mut control.mail;
        match kind {
            Kind::Failed(failure) => control.ending.handle_failed(failure, mail),
            Kind::Stop(failure) => control.ending.handle_stop(from, failure),
            Kind::Left(left) => control.ending.handle_left(from, left),
            Kind::Verdict(verdict) => control.ending.handle_verdict(verdict, mail),
            // What was printed before a failure may explain it. A closed stdout is then no news.
            Kind::Lines(lines) if self.pulse.phase.get() == Phase::Stopped => {
                drop(self.handle_lines(from, &lines))
            }
            Kind::Printed(_) => self.handle_printed()?,
            // After a failure, disagreements are only its echoes.
            _ if self.pulse.phase.get() == Phase::Stopped => {}
            Kind::Hello(hello) => control.handshake.handle_hello(from, &hello, mail)?,
            Kind::Welcome(_) => control.handshake.handle_welcome(mail),
            Kind::Opened(edge) => control.agreement.handle_opened(from, edge)?,
            Kind::Credit(credit) => self.take_credit(credit),
            Kind::Work(report) => control.tally.handle(from, report.work),
            Kind::SoFar(statistics) => drop(control.so_far.insert(from, statistics)),
            Kind::Lines(lines) => self.handle_lines(from, &lines)?,
            Kind::RollCall(_) => control.roll_call.handle_call(from, self.last_pump(), mail),
            Kind::Present(_) => control.roll_call.handle_answer(from, self.last_pump()),
            Kind::Probe(_) => control.watchdog.handle_probe(mail),
            Kind::Blocked(answer) => control.watchdog.handle_blocked(answer),
        }
        Ok(())
    }

    /// This rank has been blocked on the network since `since`, waiting for `what`.
    pub(super) fn watch_for_deadlock(&self, since: Duration, what: &dyn Fn() -> String) -> Result<()> {
        if !self.links.borrow().transport.sending().is_empty() {
            return Ok(());
        }
        let answer = || {
            let links = self.links.borrow();
            let waits = vec![proto::Wait { what: what(), ranks: vec![self.here.0] }];
            Blocked { sent: links.sent, received: links.received, activity: self.activity(), waits }
        };
        let now = self.last_pump();
        // Waiting for a rank that computes is no stall, and a deadlock gets a report of its own.
        self.excuse_stall();
        self.guarded(|| {
            self.with_control(|control| control.watchdog.poll_blocked(since, now, answer, &mut control.mail))
        })
    }

    /// This rank has had no traffic since `since`, which is long ago.
    #[cold]
    pub(super) fn call_the_roll(&self, since: Duration) -> Result<()> {
        let (now, mut silent) = (self.last_pump(), Vec::new());
        self.guarded(|| {
            self.with_control(|control| {
                silent = control.roll_call.poll(since, now, &mut control.mail);
                Ok(())
            })
        })?;
        if silent.is_empty() {
            return Ok(());
        }
        let (here, seconds, silent) = (self.here, (now - since).as_secs(), name_ranks(&silent));
        let warning = format!(
            "rank {here} has had no traffic for {seconds} s, and no answer from {silent}, which may be computing, \
             stopped or cut off"
        );
        if self.owns_process && log::max_level() == log::LevelFilter::Off {
            eprintln!("warning: {warning}");
        }
        log::warn!("{warning}");
        Ok(())
    }

    /// Stops this rank and, unless `error` only echoes another rank's failure, makes it the job's.
    #[cold]
    pub(crate) fn fail_later(&self, error: Error) -> Error {
        self.pulse.phase.set(Phase::Stopped);
        let (message, control) = (error.to_string(), &mut *self.control.borrow_mut());
        // A program may have unwrapped the error, or put its text in one of its own.
        let is_echo = error.kind() == ErrorKind::Stopped || message.contains(STOPPED);
        if !is_echo || control.ending.cause().is_none() {
            let abandoned = || self.pulse.abandoned.borrow().as_ref().map(|(label, _)| label.clone());
            let operation = self.pulse.running.take().or_else(abandoned).map(|label| label.to_string());
            let failure = Failure {
                rank: self.here,
                host: self.layout.host_name.clone(),
                operation,
                kind: error.kind(),
                message,
            };
            control.ending.fail(failure.into(), self.last_pump(), &mut control.mail);
        }
        // If this fails, so does the next use of the transport, which is reported.
        let _ = control.mail.drain(..).try_for_each(|(to, kind)| self.post(to, kind));
        error
    }

    /// The error of every call after a failure.
    #[cold]
    pub(super) fn stopped(&self) -> Error {
        match self.control.borrow().ending.cause() {
            Some(cause) => {
                error!(Stopped, "{STOPPED}, because rank {} failed: {}", cause.rank, cause.message)
            }
            None => error!(Stopped, "{STOPPED}: it has ended, or a receiver has panicked"),
        }
    }
}
