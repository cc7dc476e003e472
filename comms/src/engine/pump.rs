//! The pump: one turn of everything that a rank has to do.

use std::cell::Cell;

use rankflow_proto::Credit;

use super::{Engine, Phase};
use crate::Result;
use crate::error::error;
use crate::protocol::segment::{Header, Kind, Segment};
use crate::statistics::Activity;

/// How many buffers one pump reads from each of the transport and the rank itself.
pub(super) const BUFFERS_PER_PUMP: usize = 16;
/// How many buffers may come and go by a short cut before a whole pump reads the control lane.
const MOVES_WITHOUT_PUMP: u64 = 128;

/// Stops the rank if a panic unwinds through the pump, which leaves its state half changed.
struct StopOnPanic<'a>(&'a Cell<Phase>);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        self.0.set(Phase::Stopped);
    }
}

impl Engine {
    /// Runs a step of the engine. An error or a panic in it fails the job.
    #[inline(always)]
    pub(crate) fn guarded<R>(&self, step: impl FnOnce() -> Result<R>) -> Result<R> {
        self.check_idle()?;
        self.pulse.phase.set(Phase::Pumping);
        let guard = StopOnPanic(&self.pulse.phase);
        let result = step();
        std::mem::forget(guard);
        if self.is_pumping() {
            self.pulse.phase.set(Phase::Idle);
        }
        let value = result.map_err(|error| self.fail_later(error))?;
        self.check_running().map(|()| value)
    }

    /// The same, for a step that a receiver may take too.
    #[inline]
    pub(crate) fn shielded<R>(&self, step: impl FnOnce() -> Result<R>) -> Result<R> {
        if self.is_pumping() { step().map_err(|error| self.fail_later(error)) } else { self.guarded(step) }
    }

    /// One turn. True if anything happened.
    pub(crate) fn pump(&self) -> Result<bool> {
        let before = self.activity();
        self.guarded(|| {
            self.check_program()?;
            self.read_control()?;
            self.check_running()?;
            self.pulse.waits_outside.set(false);
            self.read_data()?;
            self.advance_inboxes()?;
            self.advance_chores()?;
            self.report_progress()?;
            self.advance_outboxes(false)
        })?;
        self.pulse.moves_at_last_pump.set(self.links.borrow().moves());
        let progressed = self.activity() != before;
        self.watch_for_stall(progressed).map(|()| progressed)
    }

    /// Pumps if anything has been sent since the last pump. So a busy sender pumps once a buffer.
    #[inline]
    pub(crate) fn pump_if_due(&self) -> Result<()> {
        if self.moves_since_pump() > 0 { self.pump().map(drop) } else { Ok(()) }
    }

    #[inline]
    fn moves_since_pump(&self) -> u64 {
        self.links.borrow().moves() - self.pulse.moves_at_last_pump.get()
    }

    /// Whether the pump has nothing to do until another rank sends something.
    #[inline]
    pub(super) fn is_quiet(&self) -> bool {
        self.edges.borrow().are_idle()
            && !self.chores.borrow().are_busy
            && self.links.borrow().is_empty()
            && self.moves_since_pump() <= MOVES_WITHOUT_PUMP
    }

    /// Pumps if it is long since the last, or messages wait for buffers.
    #[inline(always)]
    pub(crate) fn pump_if_overdue(&self) -> Result<()> {
        let is_overdue = self.moves_since_pump() > MOVES_WITHOUT_PUMP || self.links.borrow().has_backlogs();
        if is_overdue && !self.is_pumping() { self.timed_pump().map(drop) } else { Ok(()) }
    }

    /// Pumps if it is long since the last, before a call that listens. It leaves the transport to that, which saves a copy.
    #[inline(always)]
    pub(crate) fn pump_before_listening(&self) -> Result<()> {
        if self.moves_since_pump() <= MOVES_WITHOUT_PUMP {
            return Ok(());
        }
        self.pulse.is_listening.set(true);
        self.timed_pump().map(drop)
    }

    pub(crate) fn timed_pump(&self) -> Result<bool> {
        let _timing = self.timing(Activity::Transport, None);
        self.pump()
    }

    /// Sends every part-filled buffer.
    #[inline]
    pub(crate) fn flush(&self) -> Result<()> {
        self.guarded(|| self.check_program().and_then(|()| self.advance_outboxes(true)))
    }

    pub(super) fn read_data(&self) -> Result<()> {
        for from_self in [true, false] {
            let most = if !from_self && self.pulse.is_listening.take() { 0 } else { BUFFERS_PER_PUMP };
            for _ in 0..most {
                if !self.read_buffer(from_self, |segment| self.dispatch(segment))? {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Gives `take` the segments of the next buffer. False if none has come.
    #[inline(always)]
    pub(super) fn read_buffer(
        &self,
        from_self: bool,
        take: impl FnMut(Segment<'_>) -> Result<()>,
    ) -> Result<bool> {
        let Some(buffer) = self.links.borrow_mut().receive(from_self)? else { return Ok(false) };
        let _timing = self.timing(Activity::Transport, None);
        self.read_segments(buffer.bytes(), take)?;
        self.links.borrow_mut().release(buffer).map(|()| true)
    }

    #[inline(always)]
    fn read_segments(&self, mut bytes: &[u8], mut take: impl FnMut(Segment<'_>) -> Result<()>) -> Result<()> {
        while !bytes.is_empty() {
            let segment = Segment::read(&mut bytes)?;
            let Header { from, to, .. } = segment.header;
            if from.max(to).index() >= self.layout.ranks() {
                return Err(error!(Codec, "a segment from rank {from} to rank {to} is not of this job"));
            }
            take(segment)?;
        }
        Ok(())
    }

    pub(super) fn dispatch(&self, segment: Segment<'_>) -> Result<()> {
        let Header { id, from, to, target, round, kind, .. } = segment.header;
        match kind {
            Kind::Envelope if to != self.here => self.links.borrow_mut().relays()?.transit.take(segment),
            _ if to != self.here => Err(error!(Codec, "a segment for rank {to} has come in no envelope")),
            Kind::Envelope => {
                let mut arrivals =
                    self.arrivals.try_borrow_mut().map_err(|_| error!(Codec, "an envelope is in another"))?;
                arrivals
                    .take(segment, |contents| self.read_segments(contents, |segment| self.dispatch(segment)))
            }
            Kind::Passed => self.links.borrow_mut().relays()?.outbound.confirm(from, id),
            Kind::Credit => {
                self.take_credit(Credit { id, target: target.0, bytes: round.into() });
                Ok(())
            }
            Kind::Piece | Kind::PieceWithReceipt => self.keep_piece(segment),
            Kind::Records | Kind::Part | Kind::LastPart | Kind::Mark => self.take_segment(segment),
        }
    }
}
