//! The serializer for one target: its open buffer, its credit, and what waits for more.
//!
//! A lane writes into a pooled buffer when it can have one, and that buffer is sent as it is.
//! Otherwise it writes into a small chunk of its own, which is copied into a buffer that all
//! lanes to a rank share. Large records go into shared buffers too, in parts.

use std::collections::VecDeque;

use super::{Edge, Links, Segments};
use crate::memory::{Account, Cursor};
use crate::protocol::credit::Credit;
use crate::protocol::segment::{self, HEADER, Header, Kind, Segment};
use crate::{MpiBuffer, Rank, Reservation, Result, TaskId};

/// A chunk of this size is part of the edge's minimum, so a lane can always have one. In an envelope it
/// fills the smallest buffer.
pub(crate) const SMALLEST_CHUNK: usize = 256 - HEADER;

/// What a lane works with.
pub(crate) struct LaneContext<'a> {
    pub(crate) edge: &'a Edge,
    pub(crate) cursor: &'a Cursor,
    pub(crate) links: &'a mut Links,
    /// The size of a chunk when the budget is not short.
    pub(crate) chunk_size: usize,
    /// Whether the edge has so many lanes that whole buffers for each would not stay in the cache.
    pub(crate) is_crowded: bool,
}

/// Whose records are written, in which round.
#[derive(Clone, Copy)]
pub(crate) struct Writer {
    /// The local task that sends.
    pub(crate) sender: TaskId,
    /// The task that the receiver is told of. A relay names the one that it forwards for.
    pub(crate) source: TaskId,
    pub(crate) round: u32,
}

/// Whether a record can be written at the lane's cursor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Room {
    Ready,
    /// Not until credit or buffers come back.
    Full,
    /// It must go in parts.
    TooLarge,
}

pub(crate) struct Lane {
    target: TaskId,
    rank: Rank,
    pub(super) is_relayed: bool,
    pub(crate) credit: Credit,
    /// The buffer being filled, while the cursor does not have it.
    parked: Option<MpiBuffer>,
    /// The open segment's header and where it goes, while the cursor has the buffer.
    segment: Option<(Header, usize)>,
    /// The credit that the closed segments of the buffer being filled will take.
    cost: usize,
    /// Set while the buffer being filled is a chunk.
    chunk: Option<Reservation>,
    backlog: VecDeque<Waiting>,
    /// Set while a blocked `send` is passing on the parts of a record, which nothing may cut into.
    pub(crate) is_streaming: bool,
}

enum Waiting {
    Chunk {
        bytes: MpiBuffer,
        cost: usize,
        memory: Reservation,
    },
    Record {
        writer: Writer,
        bytes: Vec<u8>,
        sent: usize,
        _memory: Option<Reservation>,
    },
    /// What was overdrawn past the budget.
    Spilled(Box<Segments>),
}

impl Lane {
    pub(crate) fn new(target: TaskId, rank: Rank, is_relayed: bool) -> Self {
        let backlog = VecDeque::new();
        Self {
            target,
            rank,
            is_relayed,
            credit: Credit::default(),
            parked: None,
            segment: None,
            cost: 0,
            chunk: None,
            backlog,
            is_streaming: false,
        }
    }

    /// Whether it holds data that should have left.
    #[inline]
    pub(crate) fn is_backed_up(&self) -> bool {
        self.is_streaming || !self.backlog.is_empty()
    }

    #[inline]
    fn has_credit(&self, edge: &Edge) -> bool {
        self.credit.unpaid() < edge.window
    }

    #[inline]
    pub(crate) fn has_room(&self, edge: &Edge) -> bool {
        self.has_credit(edge) && !self.is_backed_up()
    }

    /// Whether it holds a large record of `sender` that the budget had no room for.
    pub(crate) fn stages_for(&self, sender: TaskId) -> bool {
        self.backlog.iter().any(|waiting| {
            matches!(waiting, Waiting::Record { writer, _memory: None, .. } if writer.sender == sender)
        })
    }

    #[inline]
    fn header(&self, context: &LaneContext<'_>, writer: Writer, kind: Kind) -> Header {
        Header {
            id: context.edge.id,
            from: context.links.here(),
            to: self.rank,
            source: writer.source,
            target: self.target,
            round: writer.round,
            kind,
        }
    }

    /// Opens a segment with room for `size` bytes. With `overdraw` it is never [`Room::Full`].
    #[inline]
    pub(crate) fn open(
        &mut self,
        context: &mut LaneContext<'_>,
        writer: Writer,
        size: usize,
        overdraw: bool,
    ) -> Result<Room> {
        let (need, fill) = (HEADER.saturating_add(size), context.edge.fill);
        if need > context.edge.common_fill {
            return Ok(Room::TooLarge);
        }
        self.close_segment(context.edge, context.cursor);
        if self.parked.as_ref().is_some_and(|buffer| !fits(buffer, need, fill)) {
            self.seal(context)?;
        }
        let mut buffer = match self.parked.take() {
            Some(buffer) => buffer,
            None if !overdraw && !self.has_room(context.edge) => return Ok(Room::Full),
            None => match self.new_buffer(context, need, overdraw) {
                Some(buffer) => buffer,
                None => return Ok(Room::TooLarge),
            },
        };
        segment::extend(&mut buffer, HEADER);
        self.segment = Some((self.header(context, writer, Kind::Records), buffer.size() - HEADER));
        let end = buffer.capacity().min(fill);
        context.cursor.attach(buffer, end, writer.source);
        Ok(Room::Ready)
    }

    #[inline]
    fn new_buffer(
        &mut self,
        context: &mut LaneContext<'_>,
        need: usize,
        overdraw: bool,
    ) -> Option<MpiBuffer> {
        if self.has_room(context.edge)
            && !self.is_relayed
            && (!context.is_crowded || need > context.chunk_size / 4)
            && let Some(buffer) = context.links.lend(self.rank)
        {
            return Some(buffer);
        }
        let mut memory = context.edge.budget.open(Account::Queues);
        let size = match context.chunk_size.max(need) {
            size if memory.try_grow(size) => size,
            size if overdraw && !self.backlog.is_empty() => size,
            _ if need <= SMALLEST_CHUNK => SMALLEST_CHUNK,
            _ if overdraw => need,
            _ => return None,
        };
        self.chunk = Some(memory);
        let mut chunk = context.links.spare_chunk.take_if(|spare| spare.capacity() == size);
        chunk.iter_mut().for_each(|chunk| chunk.set_size(0));
        Some(chunk.unwrap_or_else(|| MpiBuffer::with_capacity(size)))
    }

    /// Goes on filling a chunk that was flushed but has not left, so that many small flushed
    /// records to a busy rank do not make their sender wait.
    pub(crate) fn reclaim(&mut self, edge: &Edge, size: usize) {
        if self.backlog.len() == 1
            && self.has_credit(edge)
            && (self.parked.is_none() && self.segment.is_none())
            && matches!(&self.backlog[0], Waiting::Chunk { bytes, .. } if fits(bytes, HEADER.saturating_add(size), edge.fill))
            && let Some(Waiting::Chunk { bytes, cost, memory }) = self.backlog.pop_front()
        {
            (self.parked, self.cost, self.chunk) = (Some(bytes), cost, Some(memory));
        }
    }

    /// Takes the buffer from the cursor, and gives its open segment a header.
    #[inline]
    pub(crate) fn close_segment(&mut self, edge: &Edge, cursor: &Cursor) {
        let Some((header, start)) = self.segment.take() else { return };
        let Some((mut buffer, framed)) = cursor.detach() else { return };
        match buffer.size() - start - HEADER {
            0 => buffer.set_size(start),
            length => {
                buffer.space()[start..start + HEADER].copy_from_slice(&header.to_bytes(length));
                self.cost += HEADER + length;
                edge.count_sent(edge.stride.map_or(framed, |stride| length / stride) as u64, length);
            }
        }
        self.parked = Some(buffer);
    }

    /// Sends the buffer being filled, or queues it if it is a chunk that cannot leave yet.
    #[inline]
    pub(crate) fn seal(&mut self, context: &mut LaneContext<'_>) -> Result<()> {
        self.close_segment(context.edge, context.cursor);
        let Some(bytes) = self.parked.take() else { return Ok(()) };
        let cost = std::mem::take(&mut self.cost);
        if cost > 0 {
            context.edge.label.counters.filled(bytes.capacity().min(context.edge.fill));
        }
        let Some(memory) = self.chunk.take() else {
            self.credit.spend(cost);
            return context.links.ship(self.rank, bytes);
        };
        self.drain(context)?;
        if cost > 0 && memory.bytes() == 0 && !self.backlog.is_empty() {
            let mut segments = bytes.bytes();
            while !segments.is_empty() {
                self.spill(context.edge, Segment::read(&mut segments)?)?;
            }
            return Ok(());
        }
        if cost > 0 {
            self.backlog.push_back(Waiting::Chunk { bytes, cost, memory });
        }
        self.drain(context)
    }

    fn spill(&mut self, edge: &Edge, segment: Segment<'_>) -> Result<()> {
        if let Some(Waiting::Spilled(segments)) = self.backlog.back_mut() {
            return segments.push(segment);
        }
        self.backlog.push_back(Waiting::Spilled(Box::new(Segments::new(&edge.budget))));
        self.spill(edge, segment)
    }

    /// Queues the `rest` of a large record on disk. The lane must have been sealed.
    pub(crate) fn spill_parts(
        &mut self,
        context: &LaneContext<'_>,
        writer: Writer,
        mut rest: &[u8],
    ) -> Result<()> {
        loop {
            let payload;
            (payload, rest) = rest.split_at(rest.len().min(context.edge.common_fill - HEADER));
            let header =
                self.header(context, writer, if rest.is_empty() { Kind::LastPart } else { Kind::Part });
            self.spill(context.edge, Segment { header, payload })?;
            context.edge.label.counters.sent(rest.is_empty().into(), payload.len());
            context.edge.label.counters.filled(context.edge.common_fill);
            if rest.is_empty() {
                return Ok(());
            }
        }
    }

    /// Queues a large record, of which `sent` bytes have left. The lane must have been sealed.
    pub(crate) fn stage(&mut self, writer: Writer, bytes: Vec<u8>, sent: usize, memory: Option<Reservation>) {
        self.backlog.push_back(Waiting::Record { writer, bytes, sent, _memory: memory });
    }

    /// Sends as much of the backlog as credit and buffers allow.
    pub(crate) fn drain(&mut self, context: &mut LaneContext<'_>) -> Result<()> {
        while !self.is_streaming
            && self.has_credit(context.edge)
            && let Some(mut waiting) = self.backlog.pop_front()
        {
            let has_left = match &mut waiting {
                Waiting::Chunk { bytes, cost, .. } => {
                    let packed =
                        context.links.pack_bytes(self.is_relayed, self.rank, [bytes.bytes(), &[]])?;
                    self.credit.spend(if packed { *cost } else { 0 });
                    packed
                }
                Waiting::Record { writer, bytes, sent, .. } => {
                    self.send_parts(context, *writer, bytes, sent)?
                }
                Waiting::Spilled(segments) => segments.drain(|segment| {
                    let packed =
                        self.has_credit(context.edge) && context.links.pack(self.is_relayed, segment)?;
                    self.credit.spend(if packed { segment.cost() } else { 0 });
                    Ok(packed)
                })?,
            };
            if !has_left {
                self.backlog.push_front(waiting);
                break;
            }
            if let Waiting::Chunk { bytes, .. } = waiting
                && bytes.capacity() == context.chunk_size
            {
                context.links.spare_chunk = Some(bytes);
            }
        }
        Ok(())
    }

    /// Sends parts of a large record from offset `sent` on. True once the last has left.
    pub(crate) fn send_parts(
        &mut self,
        context: &mut LaneContext<'_>,
        writer: Writer,
        record: &[u8],
        sent: &mut usize,
    ) -> Result<bool> {
        let Edge { fill, common_fill, .. } = *context.edge;
        while self.has_credit(context.edge) {
            let rest = &record[*sent..];
            let (mut space, mut room) = (common_fill, common_fill);
            if !self.is_relayed {
                let least = (HEADER + rest.len()).min(common_fill / 4);
                let Some(buffer) = context.links.shared_buffer(self.rank, least)? else { break };
                (space, room) = (fill.min(buffer.capacity()), fill.min(segment::room(buffer)));
            }
            let payload = &rest[..rest.len().min(room - HEADER)];
            let kind = if payload.len() == rest.len() { Kind::LastPart } else { Kind::Part };
            let header = self.header(context, writer, kind);
            if !context.links.pack(self.is_relayed, Segment { header, payload })? {
                break;
            }
            self.credit.spend(HEADER + payload.len());
            *sent += payload.len();
            context.edge.label.counters.sent((header.kind == Kind::LastPart).into(), payload.len());
            context.edge.label.counters.filled(space);
            if header.kind == Kind::LastPart {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[inline]
fn fits(buffer: &MpiBuffer, need: usize, fill: usize) -> bool {
    segment::aligned(buffer.size()).saturating_add(need) <= buffer.capacity().min(fill)
}
