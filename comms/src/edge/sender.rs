//! Sending on an edge: the verbs, and their fast path.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::rc::Rc;

use super::Round;
use crate::codec::{self, Codec, Encoded, Message, Raw, Record, field};
use crate::engine::{Engine, OpenEdge, WhenFull};
use crate::error::error;
use crate::flow::{Edge, Room, SMALLEST_CHUNK};
use crate::memory::Cursors;
use crate::protocol::segment::HEADER;
use crate::settings::too_large;
use crate::{Result, TaskId};

/// Sends records of `T` from this rank's sources.
///
/// A *lane* is the way to one target: an index into [`targets`](Self::targets). The rank's part
/// of the stream ends when the last clone is dropped, or at [`end`](Self::end).
pub struct EdgeSender<T> {
    cursors: Cursors,
    max_message: usize,
    pub(super) shared: Rc<Shared>,
    record: PhantomData<fn(T)>,
}

/// What the clones of a sender share. The stream ends when it is dropped.
pub(super) struct Shared {
    engine: Rc<Engine>,
    pub(super) open: Rc<OpenEdge>,
    sources: Vec<TaskId>,
}

impl Shared {
    // It keeps the two loads out of the caller's loop.
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn make_room(
        &self,
        tasks: (TaskId, TaskId),
        lane: usize,
        size: usize,
        when_full: WhenFull,
    ) -> Result<Room> {
        self.engine.make_room(&self.open, tasks, lane, size, when_full)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.engine.end_stream(&self.open);
    }
}

impl<T> Clone for EdgeSender<T> {
    fn clone(&self) -> Self {
        Self { cursors: self.cursors.clone(), shared: self.shared.clone(), ..*self }
    }
}

impl<T: Record> EdgeSender<T> {
    /// Whether every record fits the smallest chunk, so that the path for large ones compiles away.
    const IS_SMALL: bool = matches!(T::Codec::SIZE, Some(size) if HEADER + size < SMALLEST_CHUNK);

    pub(super) fn new(engine: &Rc<Engine>, open: Rc<OpenEdge>, sources: Vec<TaskId>) -> Self {
        Self {
            cursors: open.outbox.borrow().cursors.clone(),
            max_message: engine.settings.max_message,
            shared: Rc::new(Shared { engine: engine.clone(), open: open.clone(), sources }),
            record: PhantomData,
        }
    }

    pub(crate) fn edge(&self) -> &Rc<Edge> {
        &self.shared.open.edge
    }

    /// This rank's sources, in their order.
    pub fn sources(&self) -> &[TaskId] {
        &self.shared.sources
    }

    /// The target of each lane: all of the edge's targets by position or, if the edge is
    /// [`linked`](super::EdgeSpec::linked), those that this rank links to. A rank with no source
    /// has no lanes.
    pub fn targets(&self) -> &[TaskId] {
        &self.shared.open.targets
    }

    /// How many lanes there are.
    #[inline]
    pub fn lanes(&self) -> usize {
        self.cursors.len()
    }

    /// The lane to `target`.
    ///
    /// # Errors
    /// If this rank has none.
    #[inline]
    pub fn lane_to(&self, target: TaskId) -> Result<usize> {
        let open = &self.shared.open;
        let missing = || error!(Usage, "task {target} is not a target of {}", open.edge.label);
        open.lane_of(target).ok_or_else(missing)
    }

    /// Sends a record, and pumps while the lane has no room.
    ///
    /// Inside a receiver it overdraws the lane instead, and that receiver gets no more input until
    /// the overdraft has left.
    ///
    /// # Errors
    /// If `source` is not a local source, there is no such lane, the record is too large or cannot
    /// be encoded, or the job has failed.
    #[inline(always)]
    #[track_caller]
    pub fn send(&self, source: TaskId, lane: usize, message: impl Message<T>) -> Result<()> {
        self.put(source, source, lane, &message, WhenFull::Wait).map(drop)
    }

    /// Sends a record if the lane has room. It never waits or pumps.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline(always)]
    pub fn try_send(&self, source: TaskId, lane: usize, message: impl Message<T>) -> Result<bool> {
        self.put(source, source, lane, &message, WhenFull::Refuse)
    }

    /// Sends a record down the first lane with room, from the one whose [`turn`](Self::turn) it is,
    /// and gives the next lane the turn. It waits as [`send`](Self::send) does if none has room.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline(always)]
    #[track_caller]
    pub fn send_any(&self, source: TaskId, message: impl Message<T>) -> Result<()> {
        let size = self.measure(&message)?;
        if self.cursors.in_turn(|cursor| cursor.write_record::<T, true>(source, size, &message))? {
            return Ok(());
        }
        let Shared { engine, open, .. } = &*self.shared;
        let lane = engine.free_lane(open, source, self.turn(), field::framed_size::<T>(size))?;
        self.set_turn(lane + 1);
        self.put(source, source, lane, &message, WhenFull::Wait).map(drop)
    }

    /// The lane that [`send_any`](Self::send_any) tries first. Each clone has its own turn.
    #[inline]
    pub fn turn(&self) -> usize {
        self.cursors.turn()
    }

    /// Gives `lane` the turn. Past the last lane, it goes to the first.
    #[inline]
    pub fn set_turn(&self, lane: usize) {
        self.cursors.set_turn(lane);
    }

    /// Sends `records` down one lane, with one copy for each buffer if they are plain.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[track_caller]
    pub fn send_slice(&self, source: TaskId, lane: usize, records: &[T]) -> Result<()> {
        if let Some(bytes) = T::Codec::slice_bytes(records) {
            return self.forward(source, source, lane, Encoded::new(bytes)?);
        }
        for record in records {
            self.send(source, lane, codec::item(record))?;
        }
        Ok(())
    }

    /// Sends records without decoding them, from the local source `sender`. Their receiver is told
    /// that they come from `origin`, which is how a relay stays out of sight.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[track_caller]
    pub fn forward(
        &self,
        sender: TaskId,
        origin: TaskId,
        lane: usize,
        records: Encoded<'_, T>,
    ) -> Result<()> {
        let stride = field::stride::<T>().filter(|&stride| Self::IS_SMALL && stride <= self.max_message);
        let Shared { engine, open, .. } = &*self.shared;
        // An open segment of `origin` may be another sender's, in another round.
        let close_segment = || if sender == origin { Ok(()) } else { engine.close_segment(open, lane) };
        close_segment()?;
        if let (Some(stride), Some(mut bytes)) = (stride, records.joined()) {
            while !bytes.is_empty() {
                if !self.cursors.get(lane).is_some_and(|cursor| cursor.copy(origin, stride, &mut bytes)) {
                    engine.make_room(open, (sender, origin), lane, stride, WhenFull::Wait)?;
                }
            }
        } else {
            for record in records.iter() {
                self.put(sender, origin, lane, &Raw(record), WhenFull::Wait)?;
            }
        }
        close_segment()
    }

    #[inline(always)]
    fn measure(&self, message: &impl Message<T>) -> Result<usize> {
        let size = message.size()?;
        if !Self::IS_SMALL && size > self.max_message {
            return Err(too_large(size, self.max_message));
        }
        Ok(size)
    }

    /// The fast path.
    #[inline(always)]
    fn write(&self, source: TaskId, lane: usize, size: usize, message: &impl Message<T>) -> Result<bool> {
        let Some(cursor) = self.cursors.get(lane) else { return Ok(false) };
        cursor.write_record::<T, true>(source, size, message)
    }

    // The slow path never sees a small record and is no loop, so the caller's values can stay in
    // registers.
    #[inline(always)]
    #[track_caller]
    fn put(
        &self,
        sender: TaskId,
        source: TaskId,
        lane: usize,
        message: &impl Message<T>,
        when_full: WhenFull,
    ) -> Result<bool> {
        let size = self.measure(message)?;
        if self.write(source, lane, size, message)? {
            return Ok(true);
        }
        match self.shared.make_room((sender, source), lane, field::framed_size::<T>(size), when_full)? {
            Room::Full => Ok(false),
            Room::TooLarge if !Self::IS_SMALL => {
                let encode = || {
                    message
                        .bytes()
                        .map_or_else(|| codec::to_vec(message).map(Cow::Owned), |bytes| Ok(bytes.into()))
                };
                self.shared.engine.send_large(
                    &self.shared.open,
                    (sender, source),
                    lane,
                    size,
                    &encode,
                    when_full,
                )
            }
            _ => {
                assert!(self.write(source, lane, size, message)?, "room was made");
                Ok(true)
            }
        }
    }

    /// Sends part-filled buffers now. It never waits.
    ///
    /// # Errors
    /// If the job has failed.
    #[inline]
    pub fn flush(&self) -> Result<()> {
        self.shared.engine.advance_outbox(&self.shared.open, true)
    }

    /// Ends the round of one source. It never waits.
    ///
    /// # Errors
    /// If `source` is not a local source, or the job has failed.
    pub fn end_round(&self, source: TaskId) -> Result<()> {
        self.shared.engine.end_round(&self.shared.open, Some(source), false)
    }

    /// Ends the round of a relay's source, from its [`end_round`](super::Receiver::end_round)
    /// hook, in the way that the round upstream was ended.
    ///
    /// # Errors
    /// As [`end_round`](Self::end_round).
    pub fn pass_round(&self, source: TaskId, round: Round) -> Result<()> {
        self.shared.engine.end_round(&self.shared.open, Some(source), round.paced)
    }

    /// Ends the stream of this rank's sources, for every clone. It never waits.
    pub fn end(&self) {
        self.shared.engine.end_stream(&self.shared.open);
    }
}
