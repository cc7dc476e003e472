//! The serializer for one target: its open buffer, its credit, and what waits for more.
//!
//! A lane writes into a pooled buffer when it can have one, and that buffer is sent as it is.
//! Otherwise it writes into a small chunk of its own, which is copied into a buffer that all
//! lanes to a rank share. Large records go into shared buffers too, in parts.

use std::collections::VecDeque;

use super::Edge;
use crate::engine::Links;
use crate::memory::{Account, Cursor};
use crate::protocol::segment::{self, HEADER, Header, Kind, Segment};
use crate::{MpiBuffer, Rank, Reservation, Result, SpillQueue, TaskId};

/// A chunk of this size is part of the edge's minimum, so a lane can always have one.
pub(super) const SMALLEST_CHUNK: usize = 256;

/// What a lane works with.
pub(super) struct Tools<'a> {
    pub(super) edge: &'a Edge,
    pub(super) cursor: &'a Cursor,
    pub(super) links: &'a mut Links,
    /// The size of a chunk when the budget is not short.
    pub(super) chunk_size: usize,
    /// Whether the edge has so many lanes that whole buffers for each would not stay in the cache.
    pub(super) is_crowded: bool,
}

/// Whose records are written, in which round.
#[derive(Clone, Copy)]
pub(super) struct Writer {
    /// The local task that sends.
    pub(super) sender: TaskId,
    /// The task that the receiver is told of. A relay names the one that it forwards for.
    pub(super) source: TaskId,
    pub(super) round: u32,
}

/// Whether a record can be written at the lane's cursor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    Ready,
    /// Not until credit or buffers come back.
    Full,
    /// It must go in parts.
    TooLarge,
}

pub(super) struct Lane {
    target: TaskId,
    rank: Rank,
    /// The rank that its segments are handed to: `rank`, or a relay.
    hop: Rank,
    /// Bytes sent for which no credit has come back.
    unpaid: usize,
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
    pub(super) streaming: bool,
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
    /// What was overdrawn past the budget: blocks of segments, each followed by its cost as a `u32`.
    Spilled(SpillQueue),
}

impl Lane {
    pub(super) fn new(target: TaskId, rank: Rank, hop: Rank) -> Self {
        let backlog = VecDeque::new();
        Self {
            target,
            rank,
            hop,
            unpaid: 0,
            parked: None,
            segment: None,
            cost: 0,
            chunk: None,
            backlog,
            streaming: false,
        }
    }

    pub(super) fn repay(&mut self, bytes: usize) {
        self.unpaid = self.unpaid.saturating_sub(bytes);
    }

    /// Whether it holds data that should have left.
    #[inline]
    pub(super) fn is_backed_up(&self) -> bool {
        self.streaming || !self.backlog.is_empty()
    }

    #[inline]
    pub(super) fn has_room(&self, edge: &Edge) -> bool {
        self.unpaid < edge.window && !self.is_backed_up()
    }

    /// Whether it holds a large record of `sender` that the budget had no room for.
    pub(super) fn stages_for(&self, sender: TaskId) -> bool {
        self.backlog.iter().any(|waiting| {
            matches!(waiting, Waiting::Record { writer, _memory: None, .. } if writer.sender == sender)
        })
    }

    #[inline]
    fn header(&self, tools: &Tools<'_>, writer: Writer, kind: Kind) -> Header {
        Header {
            edge: tools.edge.id(),
            check: tools.edge.check,
            place: tools.edge.place,
            from: tools.links.here(),
            to: self.rank,
            source: writer.source,
            target: self.target,
            round: writer.round,
            kind,
        }
    }

    /// Opens a segment with room for `size` bytes. With `overdraw` it is never [`Room::Full`].
    #[inline]
    pub(super) fn open(
        &mut self,
        tools: &mut Tools<'_>,
        writer: Writer,
        size: usize,
        overdraw: bool,
    ) -> Result<Room> {
        let (need, fill) = (HEADER.saturating_add(size), tools.edge.fill);
        if need > fill {
            return Ok(Room::TooLarge);
        }
        self.close_segment(tools.edge, tools.cursor);
        if self.parked.as_ref().is_some_and(|buffer| !fits(buffer, need, fill)) {
            self.seal(tools)?;
        }
        let mut buffer = match self.parked.take() {
            Some(buffer) => buffer,
            None if !overdraw && !self.has_room(tools.edge) => return Ok(Room::Full),
            None => match self.new_buffer(tools, need, overdraw) {
                Some(buffer) => buffer,
                None => return Ok(Room::TooLarge),
            },
        };
        segment::extend(&mut buffer, HEADER);
        self.segment = Some((self.header(tools, writer, Kind::Records), buffer.size() - HEADER));
        let end = buffer.capacity().min(fill);
        tools.cursor.attach(buffer, end, writer.source);
        Ok(Room::Ready)
    }

    #[inline]
    fn new_buffer(&mut self, tools: &mut Tools<'_>, need: usize, overdraw: bool) -> Option<MpiBuffer> {
        if self.has_room(tools.edge)
            && self.hop == self.rank
            && (!tools.is_crowded || need > tools.chunk_size / 4)
            && let Some(buffer) = tools.links.lend(self.rank)
        {
            return Some(buffer);
        }
        let mut memory = tools.edge.budget.open(Account::Queues);
        let size = match tools.chunk_size.max(need) {
            size if memory.try_grow(size) => size,
            size if overdraw && !self.backlog.is_empty() => size,
            _ if need <= SMALLEST_CHUNK => SMALLEST_CHUNK,
            _ if overdraw => need,
            _ => return None,
        };
        self.chunk = Some(memory);
        let mut chunk = tools.links.spare_chunk.take_if(|spare| spare.capacity() == size);
        chunk.iter_mut().for_each(|chunk| chunk.set_size(0));
        Some(chunk.unwrap_or_else(|| MpiBuffer::with_capacity(size)))
    }

    /// A buffer for one record of `size` bytes, with its header written, if the lane has room.
    #[inline]
    pub(super) fn lend_alone(&self, tools: &mut Tools<'_>, writer: Writer, size: usize) -> Option<MpiBuffer> {
        if size > tools.edge.fill - HEADER || !self.has_room(tools.edge) || self.hop != self.rank {
            return None;
        }
        let mut buffer = tools.links.lend(self.rank)?;
        let header = self.header(tools, writer, Kind::Records).to_bytes(size);
        segment::extend(&mut buffer, HEADER + size)[..HEADER].copy_from_slice(&header);
        Some(buffer)
    }

    /// Sends what [`lend_alone`](Self::lend_alone) lent, or gives it back if it has been emptied.
    #[inline]
    pub(super) fn ship_alone(&mut self, tools: &mut Tools<'_>, buffer: MpiBuffer) -> Result<()> {
        let cost = buffer.size();
        tools.links.ship(self.rank, buffer)?;
        if cost > 0 {
            self.unpaid += cost;
            tools.edge.counters.sent(1, cost - HEADER);
            tools.edge.counters.filled(tools.edge.fill);
        }
        Ok(())
    }

    /// Goes on filling a chunk that was flushed but has not left, so that many small flushed
    /// records to a busy rank do not make their sender wait.
    pub(super) fn reclaim(&mut self, edge: &Edge, size: usize) {
        if self.backlog.len() == 1
            && self.unpaid < edge.window
            && (self.parked.is_none() && self.segment.is_none())
            && matches!(&self.backlog[0], Waiting::Chunk { bytes, .. } if fits(bytes, HEADER.saturating_add(size), edge.fill))
            && let Some(Waiting::Chunk { bytes, cost, memory }) = self.backlog.pop_front()
        {
            (self.parked, self.cost, self.chunk) = (Some(bytes), cost, Some(memory));
        }
    }

    /// Takes the buffer from the cursor, and gives its open segment a header.
    #[inline]
    pub(super) fn close_segment(&mut self, edge: &Edge, cursor: &Cursor) {
        let Some((header, start)) = self.segment.take() else { return };
        let Some((mut buffer, framed)) = cursor.detach() else { return };
        match buffer.size() - start - HEADER {
            0 => buffer.set_size(start),
            length => {
                buffer.space()[start..start + HEADER].copy_from_slice(&header.to_bytes(length));
                self.cost += HEADER + length;
                edge.counters.sent(edge.stride.map_or(framed, |stride| length / stride) as u64, length);
            }
        }
        self.parked = Some(buffer);
    }

    /// Sends the buffer being filled, or queues it if it is a chunk that cannot leave yet.
    #[inline]
    pub(super) fn seal(&mut self, tools: &mut Tools<'_>) -> Result<()> {
        self.close_segment(tools.edge, tools.cursor);
        let Some(bytes) = self.parked.take() else { return Ok(()) };
        let cost = std::mem::take(&mut self.cost);
        if cost > 0 {
            tools.edge.counters.filled(bytes.capacity().min(tools.edge.fill));
        }
        let Some(memory) = self.chunk.take() else {
            self.unpaid += cost;
            return tools.links.ship(self.rank, bytes);
        };
        self.drain(tools)?;
        if cost > 0 && memory.bytes() == 0 && !self.backlog.is_empty() {
            return self.spill(tools.edge, [bytes.bytes(), &[]], cost);
        }
        if cost > 0 {
            self.backlog.push_back(Waiting::Chunk { bytes, cost, memory });
        }
        self.drain(tools)
    }

    fn spill(&mut self, edge: &Edge, [head, rest]: [&[u8]; 2], cost: usize) -> Result<()> {
        if !matches!(self.backlog.back(), Some(Waiting::Spilled(_))) {
            self.backlog.push_back(Waiting::Spilled(SpillQueue::on_disk(&edge.budget)));
        }
        let Some(Waiting::Spilled(queue)) = self.backlog.back_mut() else {
            unreachable!("it was just added")
        };
        queue.push(&[head, rest, &(cost as u32).to_ne_bytes()])
    }

    /// Queues the `rest` of a large record on disk. The lane must have been sealed.
    pub(super) fn spill_parts(&mut self, tools: &Tools<'_>, writer: Writer, mut rest: &[u8]) -> Result<()> {
        loop {
            let payload;
            (payload, rest) = rest.split_at(rest.len().min(tools.edge.fill - HEADER));
            let header =
                self.header(tools, writer, if rest.is_empty() { Kind::LastPart } else { Kind::Part });
            self.spill(tools.edge, [&header.to_bytes(payload.len()), payload], HEADER + payload.len())?;
            tools.edge.counters.sent(rest.is_empty().into(), payload.len());
            tools.edge.counters.filled(tools.edge.fill);
            if rest.is_empty() {
                return Ok(());
            }
        }
    }

    /// Sends blocks from disk. True once the last has left.
    fn send_spilled(&mut self, tools: &mut Tools<'_>, queue: &mut SpillQueue) -> Result<bool> {
        while self.unpaid < tools.edge.window
            && let Some(block) = queue.front()?
            && let Some((segments, cost)) = block.split_last_chunk()
            && tools.links.pack_bytes(self.hop, segments)?
        {
            self.unpaid += u32::from_ne_bytes(*cost) as usize;
            queue.discard()?;
        }
        Ok(queue.is_empty())
    }

    /// Queues a large record, of which `sent` bytes have left. The lane must have been sealed.
    pub(super) fn stage(&mut self, writer: Writer, bytes: Vec<u8>, sent: usize, memory: Option<Reservation>) {
        self.backlog.push_back(Waiting::Record { writer, bytes, sent, _memory: memory });
    }

    /// Sends as much of the backlog as credit and buffers allow.
    pub(super) fn drain(&mut self, tools: &mut Tools<'_>) -> Result<()> {
        while !self.streaming
            && self.unpaid < tools.edge.window
            && let Some(mut waiting) = self.backlog.pop_front()
        {
            let has_left = match &mut waiting {
                Waiting::Chunk { bytes, cost, .. } => {
                    let packed = tools.links.pack_bytes(self.hop, bytes.bytes())?;
                    self.unpaid += if packed { *cost } else { 0 };
                    packed
                }
                Waiting::Record { writer, bytes, sent, .. } => {
                    self.send_parts(tools, *writer, bytes, sent)?
                }
                Waiting::Spilled(queue) => self.send_spilled(tools, queue)?,
            };
            if !has_left {
                self.backlog.push_front(waiting);
                break;
            }
            if let Waiting::Chunk { bytes, .. } = waiting
                && bytes.capacity() == tools.chunk_size
            {
                tools.links.spare_chunk = Some(bytes);
            }
        }
        Ok(())
    }

    /// Sends parts of a large record from offset `sent` on. True once the last has left.
    pub(super) fn send_parts(
        &mut self,
        tools: &mut Tools<'_>,
        writer: Writer,
        record: &[u8],
        sent: &mut usize,
    ) -> Result<bool> {
        let largest = tools.edge.fill - HEADER;
        while self.unpaid < tools.edge.window {
            let rest = &record[*sent..];
            let mut header = self.header(tools, writer, Kind::Part);
            let Some(buffer) = tools.links.shared_buffer(self.hop, HEADER + rest.len().min(largest / 4))?
            else {
                break;
            };
            let payload = &rest[..rest.len().min(largest).min(segment::room(buffer) - HEADER)];
            if payload.len() == rest.len() {
                header.kind = Kind::LastPart;
            }
            Segment { header, payload }.append_to(buffer);
            self.unpaid += HEADER + payload.len();
            *sent += payload.len();
            tools.edge.counters.sent((header.kind == Kind::LastPart).into(), payload.len());
            tools.edge.counters.filled(tools.edge.fill);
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
