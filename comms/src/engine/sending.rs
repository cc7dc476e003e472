//! What a send does when its record does not fit. It is the same for every record type.

use std::borrow::Cow;
use std::rc::Rc;

use super::{Engine, OpenEdge, Wait};
use crate::flow::{Lane, LaneContext, Links, Outbox, Room, Writer};
use crate::memory::Account;
use crate::statistics::Activity;
use crate::{Result, TaskId};

/// What to do when a lane is full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenFull {
    /// Pump until it has room. Inside a receiver, which cannot pump, overdraw instead.
    Wait,
    Refuse,
}

impl Engine {
    #[inline]
    fn writer(&self, open: &OpenEdge, sender: TaskId, source: TaskId, lane: usize) -> Result<Writer> {
        self.check_running()?;
        let writer = open.outbox.borrow().writer(self.here, sender, source, lane)?;
        open.resumes.take().upgrade().iter().for_each(|stopped| self.reach_round(stopped, None));
        Ok(writer)
    }

    /// Lets `work` write to a lane, and has the pump look after what it leaves there.
    #[inline]
    fn on_outbox<R>(
        &self,
        open: &Rc<OpenEdge>,
        lane: usize,
        work: impl FnOnce(&mut Outbox, &mut Links) -> Result<R>,
    ) -> Result<R> {
        let outbox = &mut *open.outbox.borrow_mut();
        let result = work(outbox, &mut self.links.borrow_mut());
        self.list_outbox(open);
        if outbox.is_backed_up(lane) {
            self.note_overdraft(&open.edge);
        }
        result.map_err(|error| self.fail_later(error))
    }

    fn on_lane<R>(
        &self,
        open: &Rc<OpenEdge>,
        lane: usize,
        work: impl FnOnce(&mut Lane, &mut LaneContext<'_>) -> Result<R>,
    ) -> Result<R> {
        self.on_outbox(open, lane, |outbox, links| outbox.write(links, lane, work))
    }

    #[inline]
    fn open_lane(
        &self,
        open: &Rc<OpenEdge>,
        lane: usize,
        writer: Writer,
        size: usize,
        overdraw: bool,
    ) -> Result<Room> {
        self.on_outbox(open, lane, |outbox, links| outbox.open(links, lane, writer, size, overdraw))
    }

    /// Makes the lane's next record start a segment.
    pub(crate) fn close_segment(&self, open: &Rc<OpenEdge>, lane: usize) -> Result<()> {
        if lane >= open.targets.len() || open.outbox.borrow().has_ended() {
            return Ok(());
        }
        self.on_lane(open, lane, |lane, context| {
            lane.close_segment(context.edge, context.cursor);
            Ok(())
        })
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(crate) fn make_room(
        &self,
        open: &Rc<OpenEdge>,
        (sender, source): (TaskId, TaskId),
        lane: usize,
        size: usize,
        when_full: WhenFull,
    ) -> Result<Room> {
        let _timing = self.timing(Activity::Transport, None);
        let may_wait = when_full == WhenFull::Wait && !self.is_pumping();
        let overdraw = when_full == WhenFull::Wait && !may_wait;
        let try_open =
            || self.open_lane(open, lane, self.writer(open, sender, source, lane)?, size, overdraw);
        loop {
            let mut room = try_open()?;
            if may_wait && room == Room::Full {
                self.wait_for_room(open, Some(lane), || {
                    room = try_open()?;
                    Ok(room != Room::Full)
                })?;
            } else if may_wait && room == Room::Ready {
                self.pump_if_due()?;
            }
            // That pump may have flushed the lane.
            if room != Room::Ready || open.outbox.borrow().cursors[lane].fits(source, size) {
                return Ok(room);
            }
        }
    }

    /// The first lane from `first` on that can take a record of `size` bytes.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(crate) fn free_lane(
        &self,
        open: &Rc<OpenEdge>,
        source: TaskId,
        first: usize,
        size: usize,
    ) -> Result<usize> {
        let _timing = self.timing(Activity::Transport, None);
        let mut free = first;
        let mut search = || {
            let writer = self.writer(open, source, source, first)?;
            for lane in (first..open.targets.len()).chain(0..first) {
                let fits = open.outbox.borrow().cursors[lane].fits(source, size);
                let has_room = fits
                    || match self.open_lane(open, lane, writer, size, false)? {
                        Room::TooLarge => self.seal(open, lane)?,
                        room => room == Room::Ready,
                    };
                if has_room {
                    free = lane;
                    return Ok(true);
                }
            }
            Ok(false)
        };
        if self.is_pumping() {
            search()?;
        } else {
            self.pump_if_due()?;
            self.wait_for_room(open, None, search)?;
        }
        Ok(free)
    }

    /// Seals a lane, so that a large record can follow, and says whether it has room for one.
    fn seal(&self, open: &Rc<OpenEdge>, lane: usize) -> Result<bool> {
        self.on_lane(open, lane, |lane, context| lane.seal(context).map(|()| lane.has_room(context.edge)))
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(crate) fn send_large<'a>(
        &self,
        open: &Rc<OpenEdge>,
        (sender, source): (TaskId, TaskId),
        lane: usize,
        size: usize,
        encode: &dyn Fn() -> Result<Cow<'a, [u8]>>,
        when_full: WhenFull,
    ) -> Result<bool> {
        let _timing = self.timing(Activity::Transport, None);
        let writer = || self.writer(open, sender, source, lane);
        if when_full == WhenFull::Wait && !self.is_pumping() {
            self.wait_for_room(open, Some(lane), || writer().and_then(|_| self.seal(open, lane)))?;
            let (writer, record) = (writer()?, encode()?);
            open.edge.count_large();
            return self.stream(open, writer, lane, &record).map(|()| true);
        }
        let (writer, has_room) = (writer()?, self.seal(open, lane)?);
        let memory = open.edge.budget.take(Account::Queues, size);
        let must_spill = memory.is_none() && open.outbox.borrow().stages_for(sender);
        if when_full == WhenFull::Refuse && (!has_room || must_spill) {
            return Ok(false);
        }
        let record = encode()?;
        open.edge.count_large();
        self.on_lane(open, lane, |lane, context| {
            let mut sent = 0;
            if !(has_room && lane.send_parts(context, writer, &record, &mut sent)?) {
                match record {
                    _ if must_spill => lane.spill_parts(context, writer, &record[sent..])?,
                    Cow::Borrowed(bytes) => lane.stage(writer, bytes[sent..].to_vec(), 0, memory),
                    Cow::Owned(bytes) => lane.stage(writer, bytes, sent, memory),
                }
            }
            Ok(true)
        })
    }

    /// Sends a large record part by part, straight from the caller's memory.
    #[track_caller]
    fn stream(&self, open: &Rc<OpenEdge>, writer: Writer, lane: usize, record: &[u8]) -> Result<()> {
        let mut sent = 0;
        self.wait_for_room(open, Some(lane), || {
            self.on_lane(open, lane, |lane, context| {
                lane.is_streaming = !lane.send_parts(context, writer, record, &mut sent)?;
                Ok(!lane.is_streaming)
            })
        })?;
        self.pump_if_due()
    }

    #[track_caller]
    fn wait_for_room(
        &self,
        open: &OpenEdge,
        lane: Option<usize>,
        done: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        let label = &open.edge.label;
        let what = || match lane {
            Some(lane) => format!("room to send to task {} on {label}", open.targets[lane]),
            None => format!("room to send to any target on {label}"),
        };
        self.block(Some(label), Wait::Room(&what), done)
    }

    /// Sends what an edge has due, or with `flush` all that can go.
    pub(crate) fn advance_outbox(&self, open: &OpenEdge, flush: bool) -> Result<()> {
        self.check_running()?;
        let _timing = self.timing(Activity::Transport, None);
        let advanced = open.outbox.borrow_mut().advance(&mut self.links.borrow_mut(), flush);
        advanced.map(drop).map_err(|error| self.fail_later(error))
    }

    /// Ends the round of one source, or of all that are local.
    pub(crate) fn end_round(&self, open: &Rc<OpenEdge>, only: Option<TaskId>, paced: bool) -> Result<()> {
        self.check_running()?;
        open.outbox.borrow_mut().end_round(self.here, only, paced)?;
        self.list_outbox(open);
        self.advance_outbox(open, false)
    }

    /// Ends the stream of every local source. The mark leaves at the next pump, unless the sender
    /// was dropped by an error, which then comes first.
    pub(crate) fn end_stream(&self, open: &Rc<OpenEdge>) {
        open.outbox.borrow_mut().end();
        self.list_outbox(open);
    }
}
