//! The way between ranks on one host. A sender fills a buffer in its own piece of memory and
//! names it in the receiver's ring; the receiver reads it in place and raises its flag.
#![allow(unsafe_code, reason = "the rings decide who may touch a shared buffer")]

mod pieces;
mod ring;

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;

pub(super) use pieces::{Pieces, Shape};
use ring::{Entry, Reader, Writer};

use super::Layout;
use crate::{BufferPool, Claim, MpiBuffer, Rank};

type Ring<'a> = ring::Ring<'a, AtomicU64, 32>;

/// A buffer of up to this many bytes is copied into its ring entry.
const INLINE: usize = size_of::<[u64; 7]>();

/// A rank's *place* is its number among those of its host.
pub(super) struct Shared {
    pieces: Pieces,
    here: Rank,
    peers: Vec<Peer>,
    /// Each rank's place in `peers`, if it is another of this host.
    place_of: Vec<Option<u32>>,
    pool: BufferPool,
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
    pub(super) fn new(pieces: Pieces, layout: &Layout) -> Self {
        let (here, own) = (layout.here, pieces.own);
        let is_near = |rank: &Rank| layout.hosts[rank.index()] == layout.hosts[here.index()];
        let ranks: Vec<Rank> = (0..layout.ranks()).map(Rank::new).filter(is_near).collect();
        let mut place_of = vec![None; layout.ranks()];
        for (place, rank) in ranks.iter().enumerate().filter(|&(place, _)| place != own) {
            place_of[rank.index()] = Some(place as u32);
        }
        // SAFETY: a rank starts out with the buffers of its own piece, and each is made once.
        let buffers = (0..pieces.shape.buffers).map(|index| unsafe { pieces.buffer(own, index) }).collect();
        let peer = |rank| Peer { rank, writer: Writer::default(), reader: Reader::default(), waiting: 0 };
        Self {
            pool: BufferPool::of(here, layout.ranks(), buffers),
            peers: ranks.into_iter().map(peer).collect(),
            out: VecDeque::new(),
            overflow: VecDeque::new(),
            landing: None,
            last_read: 0,
            pieces,
            here,
            place_of,
        }
    }

    /// The bytes of this rank's piece.
    pub(super) fn bytes(&self) -> usize {
        self.pieces.shape.bytes()
    }

    #[inline]
    fn place_of(&self, peer: Rank) -> usize {
        self.place_of[peer.index()].expect("it is on this host") as usize
    }

    /// Whether `rank` is another of this host.
    #[cfg(feature = "mpi")]
    #[inline]
    pub(super) fn reaches(&self, rank: Rank) -> bool {
        self.place_of[rank.index()].is_some()
    }

    /// The number of the oldest send that is not in its ring yet.
    pub(super) fn oldest(&self) -> Option<u64> {
        self.overflow.front().map(|waiting| waiting.0)
    }

    #[inline]
    pub(super) fn acquire(&mut self, peer: Rank, claim: Claim) -> Option<MpiBuffer> {
        for _ in 0..self.out.len() {
            let (index, buffer) = self.out.pop_front()?;
            if ring::take_back(self.pieces.flag(self.pieces.own, index)) {
                self.pool.release_read(buffer);
            } else {
                self.out.push_back((index, buffer));
            }
        }
        self.pool.acquire(peer, claim)
    }

    #[inline]
    pub(super) fn send(&mut self, peer: Rank, number: u64, buffer: MpiBuffer) {
        self.advance();
        self.enter(self.place_of(peer), number, buffer);
    }

    /// An entry's number is the buffer's size. Its words are the buffer's bytes if they fit, and
    /// otherwise its index.
    #[inline]
    fn enter(&mut self, place: usize, number: u64, mut buffer: MpiBuffer) {
        let size = buffer.size();
        let entry = match size {
            ..=INLINE => (size as u32, bytemuck::pod_read_unaligned(&buffer.space()[..INLINE])),
            _ => (size as u32, [self.pieces.index_of(self.pieces.own, &buffer) as u64, 0, 0, 0, 0, 0, 0]),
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
        if !self.pieces.ring(self.pieces.own, place).push(&mut self.peers[place].writer, entry) {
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
            self.enter(place, number, buffer);
        }
    }

    /// The place of a peer whose ring has an entry. Each gets its turn.
    #[inline]
    pub(super) fn next_sender(&self) -> Option<usize> {
        let mut place = self.last_read;
        for _ in 0..self.peers.len() {
            place = if place + 1 < self.peers.len() { place + 1 } else { 0 };
            if place != self.pieces.own
                && self.pieces.ring(place, self.pieces.own).has_entry(&self.peers[place].reader)
            {
                return Some(place);
            }
        }
        None
    }

    #[inline]
    pub(super) fn receive(&mut self) -> Option<MpiBuffer> {
        let place = self.next_sender()?;
        let (size, words) = self.pieces.ring(place, self.pieces.own).pop(&mut self.peers[place].reader)?;
        self.last_read = place;
        let mut buffer = if size as usize <= INLINE {
            let mut landing = self.landing.take().unwrap_or_else(|| MpiBuffer::with_capacity(INLINE));
            landing.space().copy_from_slice(bytemuck::bytes_of(&words));
            landing
        } else {
            // SAFETY: the entry hands it to this rank, until `release` raises its flag.
            unsafe { self.pieces.buffer(place, words[0] as usize) }
        };
        buffer.set_size(size as usize);
        buffer.label(None, self.peers[place].rank);
        Some(buffer)
    }

    #[inline]
    pub(super) fn release(&mut self, buffer: MpiBuffer) {
        if buffer.owner() == Some(self.here) {
            self.pool.release(buffer);
        } else if buffer.is_on_heap() {
            self.landing = Some(buffer);
        } else {
            let place = self.place_of(buffer.peer());
            ring::give_back(self.pieces.flag(place, self.pieces.index_of(place, &buffer)));
        }
    }
}
