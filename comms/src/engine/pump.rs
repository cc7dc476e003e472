//! The pump: one turn of everything that a rank has to do.

use std::cell::Cell;

use super::{Engine, Phase};
use crate::error::error;
use crate::protocol::segment::{Header, Kind, Segment};
use crate::statistics::Activity;
use crate::{Result, SpillQueue};

/// How many buffers one pump reads from each of the transport and the rank itself.
const BUFFERS_PER_PUMP: usize = 16;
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
    #[inline]
    pub(super) fn guarded(&self, step: impl FnOnce() -> Result<()>) -> Result<()> {
        self.check_idle()?;
        self.phase.set(Phase::Pumping);
        let guard = StopOnPanic(&self.phase);
        let result = step();
        std::mem::forget(guard);
        if self.is_pumping() {
            self.phase.set(Phase::Idle);
        }
        result.map_err(|error| self.fail_later(error))?;
        self.check_running()
    }

    /// One turn. True if anything happened.
    pub(crate) fn pump(&self) -> Result<bool> {
        let before = self.activity();
        self.guarded(|| {
            self.check_edges()?;
            self.last_pump.set(self.links.borrow().transport.now());
            self.read_control()?;
            self.check_running()?;
            self.read_data()?;
            self.advance_inboxes()?;
            self.advance_chores()?;
            self.report_progress()?;
            self.advance_outboxes(false)
        })?;
        self.moves_at_last_pump.set(self.links.borrow().moves());
        let progressed = self.activity() != before;
        self.watch_for_stall(progressed);
        Ok(progressed)
    }

    /// Pumps if anything has been sent since the last pump. So a busy sender pumps once a buffer.
    #[inline]
    pub(crate) fn pump_if_due(&self) -> Result<()> {
        if self.moves_at_last_pump.get() == self.links.borrow().moves() {
            Ok(())
        } else {
            self.pump().map(drop)
        }
    }

    #[inline]
    pub(super) fn is_overdue(&self) -> bool {
        self.links.borrow().moves() - self.moves_at_last_pump.get() > MOVES_WITHOUT_PUMP
    }

    #[inline]
    pub(crate) fn pump_if_overdue(&self) -> Result<()> {
        if self.is_overdue() && !self.is_pumping() {
            let _timing = self.timing(Activity::Transport, None);
            self.pump()?;
        }
        Ok(())
    }

    /// Sends every part-filled buffer.
    #[inline]
    pub(crate) fn flush(&self) -> Result<()> {
        self.guarded(|| self.check_edges().and_then(|()| self.advance_outboxes(true)))
    }

    pub(super) fn read_data(&self) -> Result<()> {
        for from_self in [true, false] {
            for _ in 0..BUFFERS_PER_PUMP {
                if !self.read_buffer(from_self)? {
                    break;
                }
            }
        }
        Ok(())
    }

    /// False if none has come.
    #[inline(always)]
    pub(super) fn read_buffer(&self, from_self: bool) -> Result<bool> {
        let Some(buffer) = self.links.borrow_mut().receive(from_self)? else { return Ok(false) };
        let _timing = self.timing(Activity::Transport, None);
        self.buffers_read.update(|count| count + 1);
        let mut bytes = buffer.bytes();
        while !bytes.is_empty() {
            self.dispatch(Segment::read(&mut bytes)?)?;
        }
        self.links.borrow_mut().release(buffer).map(|()| true)
    }

    #[inline(always)]
    fn dispatch(&self, segment: Segment<'_>) -> Result<()> {
        let Header { edge, from, to, kind, .. } = segment.header;
        if from.max(to).index() >= self.layout.ranks() {
            return Err(error!(Codec, "a segment from rank {from} to rank {to} is not of this job"));
        }
        if to != self.here {
            return self.links.borrow_mut().relay(segment);
        }
        if kind == Kind::Merge {
            return self.merge_mark(segment);
        }
        let inbox = self.inboxes.borrow().get(&edge).cloned();
        match inbox {
            Some(inbox) => inbox.arrive(self, &segment, true),
            None => self.keep_unopened(segment),
        }
    }

    fn keep_unopened(&self, segment: Segment<'_>) -> Result<()> {
        let ahead = segment.header.edge.wrapping_sub(self.opened() as u32);
        if ahead > u32::MAX / 2 {
            // Only a rank that opened something else sends to a closed edge. The tree reports it.
            return Ok(());
        }
        let mut unopened = self.unopened.borrow_mut();
        let queue = unopened.entry(segment.header.edge).or_insert_with(|| SpillQueue::new(&self.budget));
        queue.push(&[&segment.header_bytes(), segment.payload])
    }

    fn merge_mark(&self, segment: Segment<'_>) -> Result<()> {
        let Some((mark, rows)) = self.merges.borrow_mut().merge(segment)? else { return Ok(()) };
        let (payload, links) = (&mark.to_bytes(), &mut *self.links.borrow_mut());
        for row in rows {
            let to = self
                .routes
                .in_column(self.here, row)
                .ok_or_else(|| error!(Codec, "a mark is for no rank"))?;
            links.relay(Segment {
                header: Header { from: self.here, to, kind: Kind::Mark, ..segment.header },
                payload,
            })?;
        }
        links.flush()
    }

    fn advance_inboxes(&self) -> Result<()> {
        self.waits_outside.set(false);
        let listed = self.busy_inboxes.borrow().len();
        for _ in 0..listed {
            let Some(inbox) = self.busy_inboxes.borrow_mut().pop_front() else { break };
            inbox.listed.set(false);
            if inbox.advance(self)? {
                self.list_inbox(&inbox);
            }
        }
        Ok(())
    }

    #[inline]
    fn advance_outboxes(&self, flush: bool) -> Result<()> {
        let busy = &mut *self.busy_outboxes.borrow_mut();
        // Each gets to be first in turn, so that none takes every buffer that comes back.
        busy.rotate_left(busy.len().min(1));
        for _ in 0..busy.len() {
            let Some(outbox) = busy.pop_front() else { break };
            if outbox.advance(self, flush)? {
                busy.push_back(outbox);
                continue;
            }
            outbox.listed.set(false);
            if outbox.is_done() && self.outboxes.borrow_mut().remove(&outbox.edge.id()).is_some() {
                outbox.close(self);
                self.note_work();
            }
        }
        self.links.borrow_mut().advance(self.last_pump(), self.settings.flush_interval, flush)
    }
}
