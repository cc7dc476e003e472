//! The way between ranks on one host. A sender fills a buffer in its own piece of the window and
//! names it in the receiver's ring; the receiver reads it in place and raises its flag.
#![allow(unsafe_code, reason = "the rings decide who may touch a shared buffer")]

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;

use super::ffi::Comm;
use super::window::{Shape, Window};
use crate::transport::ring::{self, Entry, Reader, Writer};
use crate::transport::{INLINE, Layout};
use crate::{BufferPool, Claim, MpiBuffer, Rank, Result, Settings};

type Ring<'a> = ring::Ring<'a, AtomicU64, 32>;

const FEWEST_BUFFERS: usize = 8;

pub(super) struct Shared {
    window: Window,
    here: Rank,
    /// This rank's place among those of its host.
    own: usize,
    peers: Vec<Peer>,
    /// Each rank's place in `peers`, if it is another of this host.
    place_of: Vec<Option<u32>>,
    pool: BufferPool,
    bytes: usize,
    /// Buffers that their readers have not given back, with their indexes.
    out: VecDeque<(usize, MpiBuffer)>,
    /// Buffers that found their ring full, with their send's number and their peer's place.
    overflow: VecDeque<(u64, usize, MpiBuffer)>,
    /// Where an inline message is read.
    landing: Option<MpiBuffer>,
    last_read: usize,
}

struct Peer {
    rank: Rank,
    writer: Writer,
    reader: Reader,
    /// How many of its entries are in the overflow.
    waiting: usize,
}

impl Shared {
    /// Collective over `host`. It takes at most `allowance` bytes, or says why it cannot be had.
    pub(super) fn open(
        host: &Comm,
        layout: &Layout,
        settings: &Settings,
        allowance: usize,
    ) -> Result<Result<Self, String>> {
        let (here, size) = (layout.here, settings.buffer_bytes());
        let is_near = |rank: &Rank| layout.hosts[rank.index()] == layout.hosts[here.index()];
        let ranks: Vec<Rank> = (0..layout.ranks()).map(Rank::new).filter(is_near).collect();
        let rings = ranks.len() * Ring::WORDS;
        let buffers = (allowance.saturating_sub(8 * rings) / (size + 72)).min((4 * ranks.len()).max(64));
        let shape = Shape { words: rings + buffers, buffers, buffer_size: size };

        let wish = if settings.shared_memory { (size as u64) << 32 | buffers as u64 } else { 0 };
        let refusal = match host.all_gather(wish)? {
            wishes if wishes.contains(&0) => Some("RANKFLOW_SHARED_MEMORY is off"),
            wishes if wishes.iter().any(|&other| other != wish) => Some("the ranks' settings differ"),
            _ => (buffers < FEWEST_BUFFERS).then_some("RANKFLOW_MEMORY is too small for it"),
        };
        let window =
            match refusal.map_or_else(|| Window::allocate(host, shape), |why| Ok(Err(why.to_owned())))? {
                Ok(window) => window,
                Err(why) => return Ok(Err(why)),
            };

        let own = host.rank()?;
        let mut place_of = vec![None; layout.ranks()];
        for (place, rank) in ranks.iter().enumerate().filter(|&(place, _)| place != own) {
            place_of[rank.index()] = Some(place as u32);
        }
        // SAFETY: a rank starts out with the buffers of its own piece, and each is made once.
        let free = (0..buffers).map(|index| unsafe { window.buffer(own, index) }).collect();
        let peer = |rank| Peer { rank, writer: Writer::default(), reader: Reader::default(), waiting: 0 };
        Ok(Ok(Self {
            pool: BufferPool::of(here, layout.ranks(), free),
            peers: ranks.into_iter().map(peer).collect(),
            bytes: shape.bytes(),
            out: VecDeque::new(),
            overflow: VecDeque::new(),
            landing: None,
            last_read: 0,
            window,
            here,
            own,
            place_of,
        }))
    }

    /// The bytes of this rank's piece.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(super) fn place_of(&self, rank: Rank) -> Option<usize> {
        self.place_of[rank.index()].map(|place| place as usize)
    }

    /// The number of the oldest send that is not in its ring yet.
    pub(super) fn oldest(&self) -> Option<u64> {
        self.overflow.front().map(|waiting| waiting.0)
    }

    #[inline]
    fn flag(&self, piece: usize, buffer: usize) -> &AtomicU64 {
        &self.window.words(piece)[self.peers.len() * Ring::WORDS + buffer]
    }

    #[inline]
    pub(super) fn acquire(&mut self, peer: Rank, claim: Claim) -> Option<MpiBuffer> {
        for _ in 0..self.out.len() {
            let (index, buffer) = self.out.pop_front()?;
            if ring::take_back(self.flag(self.own, index)) {
                self.pool.release_read(buffer);
            } else {
                self.out.push_back((index, buffer));
            }
        }
        self.pool.acquire(peer, claim)
    }

    /// An entry's number is the buffer's size. Its words are the buffer's bytes if they fit, and
    /// otherwise its index.
    #[inline]
    pub(super) fn send(&mut self, place: usize, number: u64, mut buffer: MpiBuffer) {
        let size = buffer.size();
        let entry = match size {
            ..=INLINE => (size as u32, bytemuck::pod_read_unaligned(&buffer.space()[..INLINE])),
            _ => (size as u32, [self.window.index_of(self.own, &buffer) as u64, 0, 0, 0, 0, 0, 0]),
        };
        let unsent =
            if self.peers[place].waiting == 0 { self.push(place, &entry, buffer) } else { Some(buffer) };
        if let Some(buffer) = unsent {
            self.peers[place].waiting += 1;
            self.overflow.push_back((number, place, buffer));
        }
    }

    /// Puts an entry in its ring, or returns its buffer if the ring is full.
    #[inline]
    fn push(&mut self, place: usize, entry: &Entry, buffer: MpiBuffer) -> Option<MpiBuffer> {
        if !ring_of(&self.window, self.own, place).push(&mut self.peers[place].writer, entry) {
            return Some(buffer);
        }
        match buffer.size() {
            ..=INLINE => self.pool.release(buffer),
            _ => self.out.push_back((entry.1[0] as usize, buffer)),
        }
        None
    }

    /// Tries again the entries that found their ring full, in order for each peer.
    #[inline]
    pub(super) fn advance(&mut self) {
        if self.overflow.is_empty() {
            return;
        }
        self.peers.iter_mut().for_each(|peer| peer.waiting = 0);
        for (number, place, buffer) in std::mem::take(&mut self.overflow) {
            self.send(place, number, buffer);
        }
    }

    /// The place of a peer whose ring has an entry. Each gets its turn.
    #[inline]
    pub(super) fn next_sender(&self) -> Option<usize> {
        let mut place = self.last_read;
        for _ in 0..self.peers.len() {
            place = if place + 1 < self.peers.len() { place + 1 } else { 0 };
            if place != self.own
                && ring_of(&self.window, place, self.own).has_entry(&self.peers[place].reader)
            {
                return Some(place);
            }
        }
        None
    }

    #[inline]
    pub(super) fn receive(&mut self) -> Option<MpiBuffer> {
        let place = self.next_sender()?;
        let (size, words) = ring_of(&self.window, place, self.own).pop(&mut self.peers[place].reader)?;
        self.last_read = place;
        let mut buffer = if size as usize <= INLINE {
            let mut landing = self.landing.take().unwrap_or_else(|| MpiBuffer::with_capacity(INLINE));
            landing.space().copy_from_slice(bytemuck::bytes_of(&words));
            landing
        } else {
            // SAFETY: the entry hands it to this rank, until `release` raises its flag.
            unsafe { self.window.buffer(place, words[0] as usize) }
        };
        buffer.set_size(size as usize);
        buffer.label(None, self.peers[place].rank);
        Some(buffer)
    }

    #[inline]
    pub(super) fn release(&mut self, place: usize, buffer: MpiBuffer) {
        if buffer.owner() == Some(self.here) {
            self.pool.release(buffer);
        } else if buffer.is_on_heap() {
            self.landing = Some(buffer);
        } else {
            ring::give_back(self.flag(place, self.window.index_of(place, &buffer)));
        }
    }

    pub(super) fn close(self) -> Result<()> {
        self.window.free()
    }
}

/// The ring from one place to another, which lies in the reader's piece.
#[inline]
fn ring_of(window: &Window, from: usize, to: usize) -> Ring<'_> {
    Ring::over(&window.words(to)[from * Ring::WORDS..])
}
