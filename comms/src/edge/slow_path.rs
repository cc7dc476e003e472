//! What a send does when its record does not fit. It is the same for every record type.

use std::borrow::Cow;
use std::rc::Rc;

use super::Outbox;
use super::lane::{Room, Writer};
use crate::engine::{Engine, Wait};
use crate::error::error;
use crate::memory::Account;
use crate::statistics::Activity;
use crate::{Result, TaskId};

/// What the clones of a sender share. The stream ends when it is dropped.
pub(super) struct Shared {
    pub(super) engine: Rc<Engine>,
    pub(super) outbox: Rc<Outbox>,
}

/// What to do when a lane is full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WhenFull {
    /// Pump until it has room. Inside a receiver, which cannot pump, overdraw instead.
    Wait,
    Refuse,
}

impl Shared {
    #[inline]
    pub(super) fn writer(&self, sender: TaskId, source: TaskId, lane: usize) -> Result<Writer> {
        self.engine.check_running()?;
        let writer = self.outbox.writer(&self.engine, sender, source)?;
        match self.outbox.targets.len() {
            lanes if lane < lanes => Ok(writer),
            lanes => {
                Err(error!(Usage, "there is no target {lane} among the {lanes} of {}", self.outbox.edge))
            }
        }
    }

    pub(super) fn close_segment(&self, lane: usize, needed: bool) -> Result<()> {
        if !needed || lane >= self.outbox.targets.len() || self.outbox.has_ended() {
            return Ok(());
        }
        self.outbox.write(&self.engine, lane, |lane, tools| {
            lane.close_segment(tools.edge, tools.cursor);
            Ok(())
        })
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(super) fn make_room(
        &self,
        sender: TaskId,
        source: TaskId,
        lane: usize,
        size: usize,
        when_full: WhenFull,
    ) -> Result<Room> {
        let Self { engine, outbox } = self;
        let _timing = engine.timing(Activity::Transport, None);
        let may_wait = when_full == WhenFull::Wait && !engine.is_pumping();
        let overdraw = when_full == WhenFull::Wait && !may_wait;
        let open = || outbox.open(engine, lane, self.writer(sender, source, lane)?, size, overdraw);
        loop {
            let mut room = open()?;
            if may_wait && room == Room::Full {
                self.wait_for_room(Some(lane), || {
                    room = open()?;
                    Ok(room != Room::Full)
                })?;
            } else if may_wait && room == Room::Ready {
                engine.pump_if_due()?;
            }
            // That pump may have flushed the lane.
            if room != Room::Ready || outbox.cursors[lane].fits(source, size) {
                return Ok(room);
            }
        }
    }

    /// The first lane from `first` on that can take a record of `size` bytes.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(super) fn free_lane(&self, source: TaskId, first: usize, size: usize) -> Result<usize> {
        let Self { engine, outbox } = self;
        let _timing = engine.timing(Activity::Transport, None);
        let mut free = first;
        let mut search = || {
            let writer = self.writer(source, source, first)?;
            for lane in (first..outbox.targets.len()).chain(0..first) {
                let has_room = outbox.cursors[lane].fits(source, size)
                    || match outbox.open(engine, lane, writer, size, false)? {
                        Room::TooLarge => self.seal(lane)?,
                        room => room == Room::Ready,
                    };
                if has_room {
                    free = lane;
                    return Ok(true);
                }
            }
            Ok(false)
        };
        if engine.is_pumping() {
            search()?;
        } else {
            engine.pump_if_due()?;
            self.wait_for_room(None, search)?;
        }
        Ok(free)
    }

    /// Seals a lane, so that a large record can follow, and says whether it has room for one.
    fn seal(&self, lane: usize) -> Result<bool> {
        self.outbox
            .write(&self.engine, lane, |lane, tools| lane.seal(tools).map(|()| lane.has_room(tools.edge)))
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(super) fn send_large<'a>(
        &self,
        sender: TaskId,
        source: TaskId,
        lane: usize,
        size: usize,
        encode: &dyn Fn() -> Result<Cow<'a, [u8]>>,
        when_full: WhenFull,
    ) -> Result<bool> {
        let Self { engine, outbox } = self;
        let _timing = engine.timing(Activity::Transport, None);
        if when_full == WhenFull::Wait && !engine.is_pumping() {
            self.wait_for_room(Some(lane), || {
                self.writer(sender, source, lane).and_then(|_| self.seal(lane))
            })?;
            return self.stream(self.writer(sender, source, lane)?, lane, &encode()?).map(|()| true);
        }
        let (writer, has_room) = (self.writer(sender, source, lane)?, self.seal(lane)?);
        let memory = outbox.edge.budget.take(Account::Queues, size);
        let must_spill = memory.is_none() && outbox.stages_for(sender);
        if when_full == WhenFull::Refuse && (!has_room || must_spill) {
            return Ok(false);
        }
        let record = encode()?;
        outbox.write(engine, lane, |lane, tools| {
            let mut sent = 0;
            if !(has_room && lane.send_parts(tools, writer, &record, &mut sent)?) {
                match record {
                    _ if must_spill => lane.spill_parts(tools, writer, &record[sent..])?,
                    Cow::Borrowed(bytes) => lane.stage(writer, bytes[sent..].to_vec(), 0, memory),
                    Cow::Owned(bytes) => lane.stage(writer, bytes, sent, memory),
                }
            }
            Ok(true)
        })
    }

    /// Sends a large record part by part, straight from the caller's memory.
    #[track_caller]
    fn stream(&self, writer: Writer, lane: usize, record: &[u8]) -> Result<()> {
        let mut sent = 0;
        self.wait_for_room(Some(lane), || {
            self.outbox.write(&self.engine, lane, |lane, tools| {
                lane.streaming = !lane.send_parts(tools, writer, record, &mut sent)?;
                Ok(!lane.streaming)
            })
        })?;
        self.engine.pump_if_due()
    }

    #[track_caller]
    fn wait_for_room(&self, lane: Option<usize>, done: impl FnMut() -> Result<bool>) -> Result<()> {
        let Outbox { edge, targets, .. } = &*self.outbox;
        let what = || match lane {
            Some(lane) => format!("room to send to task {} on {edge}", targets[lane]),
            None => format!("room to send to any target on {edge}"),
        };
        self.engine.block_on(Some(edge), Wait::Room(&what), done)
    }

    pub(super) fn end_round(&self, source: Option<TaskId>, paced: bool) -> Result<()> {
        self.engine.check_running()?;
        self.outbox.end_round(&self.engine, source, paced)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.outbox.end(&self.engine);
    }
}
