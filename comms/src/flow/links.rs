//! A rank's ways to the others: the transport, the way to itself, and the buffers that segments
//! for one peer share.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Segments;
use super::relays::Relays;
use crate::codec::copy;
use crate::error::error;
use crate::memory::Shares;
use crate::protocol::routes::Routes;
use crate::protocol::segment::{self, Header, Kind, Segment};
use crate::settings::FlushTimer;
use crate::transport::{Layout, Transport};
use crate::{Budget, BufferPool, Claim, MpiBuffer, Rank, Result, Settings};

/// What one rank has handed its transport for another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Buffers of data and marks.
    pub buffers: u64,
    /// The bytes in use in them.
    pub bytes: u64,
    /// Control messages.
    pub controls: u64,
}

pub(crate) struct Links {
    pub(crate) transport: Box<dyn Transport>,
    here: Rank,
    budget: Budget,
    loopback_pool: BufferPool,
    looped_back: VecDeque<MpiBuffer>,
    /// The shared buffer that is being filled for each peer.
    filling: BTreeMap<Rank, MpiBuffer>,
    /// When the pump first found any there.
    filling_since: Option<Duration>,
    flush_timer: FlushTimer,
    /// Whether anything has found no buffer since the last pump.
    is_short: bool,
    /// Pieces of messages that wait for a buffer.
    backlogs: BTreeMap<Rank, Segments>,
    /// `None` in a job too small for two hops.
    relays: Option<Box<Relays>>,
    pub(crate) last_pump: Duration,
    /// The last chunk that a lane emptied, for the next that needs one.
    pub(crate) spare_chunk: Option<MpiBuffer>,
    pub(crate) traffic: Vec<Traffic>,
    /// Messages that could unblock a rank, for the deadlock check.
    pub(crate) sent: u64,
    pub(crate) received: u64,
    packed: u64,
    /// False only if the transport is known to be done with all buffers.
    pub(crate) has_sent_buffers: bool,
}

impl Links {
    pub(crate) fn new(
        transport: Box<dyn Transport>,
        layout: &Layout,
        routes: Routes,
        settings: &Settings,
        budget: &Budget,
    ) -> Self {
        let (here, size) = (layout.here, settings.buffer_bytes());
        Self {
            transport,
            here,
            budget: budget.clone(),
            loopback_pool: BufferPool::new(
                here,
                layout.ranks(),
                size,
                Shares::of(settings.memory).loopback / size,
            ),
            looped_back: VecDeque::new(),
            filling: BTreeMap::new(),
            filling_since: None,
            flush_timer: settings.flush_timer(None),
            is_short: false,
            backlogs: BTreeMap::new(),
            relays: routes.relays().then(|| Box::new(Relays::new(here, routes, settings, budget))),
            last_pump: Duration::ZERO,
            spare_chunk: None,
            traffic: vec![Traffic::default(); layout.ranks()],
            sent: 0,
            received: 0,
            packed: 0,
            has_sent_buffers: false,
        }
    }

    #[inline]
    pub(crate) fn here(&self) -> Rank {
        self.here
    }

    /// Starts a pump.
    #[inline]
    pub(crate) fn poll(&mut self) -> Result<()> {
        self.last_pump = self.transport.now();
        self.transport.poll()
    }

    /// A number that grows whenever anything is packed, sent or received.
    #[inline]
    pub(crate) fn activity(&self) -> u64 {
        self.moves() + self.packed
    }

    /// How many buffers and control messages have been sent or received.
    #[inline]
    pub(crate) fn moves(&self) -> u64 {
        self.sent + self.received
    }

    /// Whether it holds nothing that the pump has to pass on.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.looped_back.is_empty() && self.backlogs.is_empty() && !self.has_timers()
    }

    /// Whether it will send something with time alone.
    #[inline]
    pub(crate) fn has_timers(&self) -> bool {
        !self.filling.is_empty() || self.relays.as_ref().is_some_and(|relays| relays.has_timers())
    }

    /// The most bytes of buffers that have been in use.
    pub(crate) fn peak_bytes(&self) -> usize {
        self.loopback_pool.peak_bytes() + self.transport.peak_bytes()
    }

    #[inline]
    fn acquire(&mut self, peer: Rank, claim: Claim) -> Option<MpiBuffer> {
        if peer == self.here {
            self.loopback_pool.acquire(peer, claim)
        } else {
            self.transport.acquire(peer, claim)
        }
    }

    /// A whole buffer for one lane to `rank`, if the pool can spare it.
    #[inline]
    pub(crate) fn lend(&mut self, rank: Rank) -> Option<MpiBuffer> {
        self.acquire(rank, Claim::Fill)
    }

    /// Sends a lent buffer, after anything that was packed for `rank` before it.
    #[inline]
    pub(crate) fn ship(&mut self, rank: Rank, buffer: MpiBuffer) -> Result<()> {
        if !self.filling.is_empty()
            && let Some(earlier) = self.filling.remove(&rank)
        {
            self.send(rank, earlier)?;
        }
        self.send(rank, buffer)
    }

    #[inline]
    fn send(&mut self, peer: Rank, buffer: MpiBuffer) -> Result<()> {
        if buffer.size() == 0 {
            return self.release(buffer);
        }
        self.count(peer, buffer.size());
        if peer == self.here {
            self.looped_back.push_back(buffer);
            return Ok(());
        }
        self.has_sent_buffers = true;
        self.transport.send(peer, buffer)
    }

    #[inline]
    fn count(&mut self, peer: Rank, bytes: usize) {
        self.sent += 1;
        let traffic = &mut self.traffic[peer.index()];
        traffic.buffers += 1;
        traffic.bytes += bytes as u64;
    }

    /// The shared buffer for `peer`, with room for `size` bytes.
    pub(crate) fn shared_buffer(&mut self, peer: Rank, size: usize) -> Result<Option<&mut MpiBuffer>> {
        if self.filling.get(&peer).is_none_or(|buffer| segment::room(buffer) < size) {
            if let Some(full) = self.filling.remove(&peer) {
                self.send(peer, full)?;
            }
            let Some(buffer) = self.acquire(peer, Claim::Send) else {
                self.is_short = true;
                return Ok(None);
            };
            self.filling.insert(peer, buffer);
        }
        Ok(self.filling.get_mut(&peer))
    }

    /// Copies a segment into a shared buffer, or into an envelope. False if there is no room.
    pub(crate) fn pack(&mut self, is_relayed: bool, segment: Segment<'_>) -> Result<bool> {
        self.pack_bytes(is_relayed, segment.header.to, [&segment.header_bytes(), segment.payload])
    }

    /// The same, for whole segments whose bytes are in two places.
    pub(crate) fn pack_bytes(
        &mut self,
        is_relayed: bool,
        to: Rank,
        [first, rest]: [&[u8]; 2],
    ) -> Result<bool> {
        let size = first.len() + rest.len();
        let is_packed = if is_relayed {
            self.relays()?.outbound.send(to, [first, rest])?
        } else if let Some(buffer) = self.shared_buffer(to, size)? {
            let (start, end) = segment::extend(buffer, size).split_at_mut(first.len());
            start.copy_from_slice(first);
            copy(end, rest);
            true
        } else {
            false
        };
        self.packed += u64::from(is_packed);
        Ok(is_packed)
    }

    pub(crate) fn relays(&mut self) -> Result<&mut Relays> {
        self.relays
            .as_deref_mut()
            .ok_or_else(|| error!(Codec, "a segment is for a relay, and this job has none"))
    }

    /// Packs the envelopes that are due, or with `flush` all of this rank's. True if there were any.
    pub(super) fn pack_envelopes(&mut self, flush: bool) -> Result<bool> {
        let Some(mut relays) = self.relays.take() else { return Ok(false) };
        let (now, before) = (self.last_pump, self.packed);
        let mut pack = |hop, envelope: Segment<'_>| {
            self.pack_bytes(false, hop, [&envelope.header_bytes(), envelope.payload])
        };
        let result =
            relays.outbound.advance(now, flush, &mut pack).and_then(|()| relays.transit.advance(now, pack));
        self.relays = Some(relays);
        result.map(|()| self.packed != before)
    }

    #[cold]
    fn advance_relays(&mut self, flush: bool) -> Result<()> {
        if self.pack_envelopes(flush)? {
            self.send_shared()?;
        }
        let sending = self.transport.sending();
        for (sender, count) in self.relays()?.transit.confirmations(sending) {
            self.post(Segment {
                header: Header::between(self.here, sender, Kind::Passed, count),
                payload: &[],
            })?;
        }
        Ok(())
    }

    /// Sends a segment in a buffer of its own. False if there is none, or others wait ahead of it.
    #[inline(always)]
    pub(crate) fn send_alone(&mut self, segment: Segment<'_>) -> Result<bool> {
        let (to, head) = (segment.header.to, segment.header.to_words(segment.payload.len()));
        let is_first = to != self.here && self.filling.is_empty() && self.backlogs.is_empty();
        if is_first && self.transport.send_small(to, &head, segment.payload) {
            self.count(to, segment.cost());
            return Ok(true);
        }
        self.send_in_buffer(segment)
    }

    fn send_in_buffer(&mut self, segment: Segment<'_>) -> Result<bool> {
        let to = segment.header.to;
        if self.backlog(to) > 0 {
            return Ok(false);
        }
        let Some(mut buffer) = self.acquire(to, Claim::Send) else {
            return self.send_shared().map(|()| false);
        };
        segment.append_to(&mut buffer);
        self.ship(to, buffer).map(|()| true)
    }

    /// Sends a segment now if it can, and else at a later pump.
    #[inline(always)]
    pub(crate) fn post(&mut self, segment: Segment<'_>) -> Result<()> {
        if self.send_alone(segment)? { Ok(()) } else { self.queue(segment) }
    }

    fn queue(&mut self, segment: Segment<'_>) -> Result<()> {
        self.backlogs.entry(segment.header.to).or_insert_with(|| Segments::new(&self.budget)).push(segment)
    }

    #[inline]
    pub(crate) fn has_backlogs(&self) -> bool {
        !self.backlogs.is_empty()
    }

    /// The bytes that wait for a buffer to `rank`.
    #[inline]
    pub(crate) fn backlog(&self, rank: Rank) -> usize {
        if self.backlogs.is_empty() { 0 } else { self.backlogs.get(&rank).map_or(0, Segments::cost) }
    }

    /// Packs the segments that waited, and flushes if told to or when the timer is due.
    #[inline]
    pub(crate) fn advance(&mut self, flush: bool) -> Result<()> {
        let (now, had_backlogs) = (self.last_pump, !self.backlogs.is_empty());
        if self.relays.is_some() {
            self.advance_relays(flush)?;
        }
        if had_backlogs {
            for (rank, mut backlog) in std::mem::take(&mut self.backlogs) {
                if !backlog.drain(|segment| self.pack(false, segment))? {
                    self.backlogs.insert(rank, backlog);
                }
            }
        }
        if self.filling.is_empty() {
            self.filling_since = None;
            return Ok(());
        }
        let waited = now - *self.filling_since.get_or_insert(now);
        // Only buffers that leave come back.
        let is_pressing = std::mem::take(&mut self.is_short) || had_backlogs || flush;
        if is_pressing || self.flush_timer.is_due(waited, self.filling.len()) {
            self.send_shared()
        } else {
            Ok(())
        }
    }

    /// Sends this rank's envelopes and the shared buffers, however full.
    #[inline]
    pub(crate) fn flush(&mut self) -> Result<()> {
        if self.relays.is_some() {
            self.pack_envelopes(true)?;
        }
        self.send_shared()
    }

    #[inline]
    fn send_shared(&mut self) -> Result<()> {
        self.filling_since = None;
        while let Some((peer, buffer)) = self.filling.pop_first() {
            self.send(peer, buffer)?;
        }
        Ok(())
    }

    /// The next buffer from this rank itself, or else from the transport.
    #[inline(always)]
    pub(crate) fn receive(&mut self, from_self: bool) -> Result<Option<MpiBuffer>> {
        let buffer = if from_self { self.looped_back.pop_front() } else { self.transport.receive()? };
        self.received += u64::from(buffer.is_some());
        Ok(buffer)
    }

    #[inline(always)]
    pub(crate) fn release(&mut self, buffer: MpiBuffer) -> Result<()> {
        if buffer.owner() == Some(self.here) && buffer.peer() == self.here {
            self.loopback_pool.release(buffer);
            return Ok(());
        }
        self.transport.release(buffer)
    }

    /// Drops every buffer that it holds, before the transport closes.
    pub(crate) fn clear(&mut self) {
        self.filling.clear();
        self.looped_back.clear();
        self.backlogs.clear();
        self.relays = None;
    }
}
