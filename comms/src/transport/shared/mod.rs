//! The way between ranks on one host. A sender fills a buffer in its own piece of memory and
//! names it in the receiver's ring; the receiver reads it in place and raises its flag.
#![allow(unsafe_code, reason = "the rings decide who may touch a shared buffer")]

mod pieces;
mod ring;

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;

pub(super) use pieces::{Dimensions, Pieces};
use ring::{Head, Reader, Writer};

use super::Layout;
use crate::{BufferPool, Claim, MpiBuffer, Rank};

type Ring<'a> = ring::Ring<'a, AtomicU64, 64>;

/// A buffer of up to this many bytes is copied into the ring, where it takes up to four slots.
const INLINE: usize = 480;
const HEAD: usize = size_of::<Head>();

/// A rank's *place* is its number among the peers, which are the other ranks of its host.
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
    /// The last buffer of a peer's that was given back.
    spent: Option<MpiBuffer>,
    last_read: usize,
}

struct Peer {
    rank: Rank,
    piece: usize,
    outgoing: Ring<'static>,
    writer: Writer,
    incoming: Ring<'static>,
    reader: Reader,
    /// How many of its entries are in the overflow.
    waiting: usize,
}

impl Shared {
    pub(super) fn new(pieces: Pieces, layout: &Layout) -> Self {
        let (here, own) = (layout.here, pieces.own);
        let is_near = |rank: &Rank| layout.hosts[rank.index()] == layout.hosts[here.index()];
        let peer = |(piece, rank)| {
            // SAFETY: they are kept beside the pieces, and never handed out.
            let (outgoing, incoming) = unsafe { (pieces.ring(own, piece), pieces.ring(piece, own)) };
            Peer {
                rank,
                piece,
                outgoing,
                writer: Writer::default(),
                incoming,
                reader: Reader::default(),
                waiting: 0,
            }
        };
        let near = (0..layout.ranks()).map(Rank::new).filter(is_near).enumerate();
        let peers: Vec<_> = near.filter(|&(piece, _)| piece != own).map(peer).collect();
        let mut place_of = vec![None; layout.ranks()];
        peers.iter().zip(0..).for_each(|(peer, place)| place_of[peer.rank.index()] = Some(place));
        // SAFETY: a rank starts out with the buffers of its own piece, and each is made once.
        let buffers =
            (0..pieces.shape.buffers).map(|index| unsafe { pieces.buffer(own, index, None) }).collect();
        Self {
            pool: BufferPool::of(here, layout.ranks(), buffers),
            peers,
            out: VecDeque::new(),
            overflow: VecDeque::new(),
            landing: None,
            spent: None,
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
    #[inline]
    pub(super) fn reaches(&self, rank: Rank) -> bool {
        self.place_of[rank.index()].is_some()
    }

    pub(super) fn is_sending_to(&self, rank: Rank) -> bool {
        self.place_of[rank.index()].is_some_and(|place| self.peers[place as usize].waiting > 0)
    }

    /// The number of the oldest send that is not in its ring yet.
    pub(super) fn oldest(&self) -> Option<u64> {
        self.overflow.front().map(|waiting| waiting.0)
    }

    #[inline]
    pub(super) fn acquire(&mut self, peer: Rank, claim: Claim) -> Option<MpiBuffer> {
        self.pool.acquire(peer, claim).or_else(|| {
            self.reclaim(usize::MAX);
            self.pool.acquire(peer, claim)
        })
    }

    /// Takes back buffers that have been read, oldest first, until it has met `most_unread` others.
    fn reclaim(&mut self, most_unread: usize) {
        let mut at = 0;
        while at < most_unread
            && let Some(&(index, _)) = self.out.get(at)
        {
            match ring::take_back(self.pieces.flag(self.pieces.own, index))
                .then(|| self.out.remove(at))
                .flatten()
            {
                Some((_, buffer)) => self.pool.release_read(buffer),
                None => at += 1,
            }
        }
    }

    /// As [`Transport::send_small`](super::Transport::send_small).
    #[inline(always)]
    pub(super) fn send_small(&mut self, peer: Rank, head: &Head, bytes: &[u8]) -> bool {
        let Some(place) = self.place_of[peer.index()] else { return false };
        let Peer { outgoing, writer, waiting, .. } = &mut self.peers[place as usize];
        HEAD + bytes.len() <= INLINE && *waiting == 0 && outgoing.push(writer, head, bytes)
    }

    /// It looks at the flags only afterwards, since that misses the cache.
    #[inline]
    pub(super) fn send(&mut self, peer: Rank, number: u64, buffer: MpiBuffer) {
        self.advance();
        self.enter(self.place_of(peer), number, buffer);
        self.reclaim(self.peers.len());
    }

    /// An entry is the buffer's bytes if they fit. Otherwise it names the buffer, and its last word is
    /// zero, as that of a segment's header never is.
    fn enter(&mut self, place: usize, number: u64, buffer: MpiBuffer) {
        let peer = &mut self.peers[place];
        let inline = buffer.bytes().split_first_chunk::<HEAD>().filter(|_| buffer.size() <= INLINE);
        let index = if inline.is_none() { self.pieces.index_of(self.pieces.own, &buffer) } else { 0 };
        let (head, bytes) = match inline {
            Some((head, bytes)) => (bytemuck::cast::<_, Head>(*head).map(u64::from_le), bytes),
            None => ([index as u64, buffer.size() as u64, 0, 0], &[][..]),
        };
        if peer.waiting > 0 || !peer.outgoing.push(&mut peer.writer, &head, bytes) {
            peer.waiting += 1;
            self.overflow.push_back((number, place, buffer));
        } else if inline.is_some() {
            self.pool.release(buffer);
        } else {
            self.out.push_back((index, buffer));
        }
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

    /// The place of a peer whose ring has an entry, and the length of that. Each gets its turn.
    #[inline(always)]
    pub(super) fn next_sender(&self) -> Option<(usize, usize)> {
        let mut place = self.last_read;
        for _ in 0..self.peers.len() {
            place = if place + 1 < self.peers.len() { place + 1 } else { 0 };
            if let Some(length) = self.peers[place].incoming.peek(&self.peers[place].reader) {
                return Some((place, length));
            }
        }
        None
    }

    #[inline(always)]
    pub(super) fn receive(&mut self) -> Option<MpiBuffer> {
        let (place, length) = self.next_sender()?;
        self.last_read = place;
        let peer = &mut self.peers[place];
        let mut buffer = self.landing.take().unwrap_or_else(|| MpiBuffer::with_capacity(INLINE));
        let (words, mut size) = (buffer.space().as_chunks_mut().0, HEAD + length);
        peer.incoming.pop(&mut peer.reader, length, words);
        if words[3] == [0; 8] {
            let index = u64::from_le_bytes(words[0]) as usize;
            size = u64::from_le_bytes(words[1]) as usize;
            // SAFETY: the entry hands it to this rank, until `release` raises its flag.
            let named = unsafe { self.pieces.buffer(peer.piece, index, self.spent.take()) };
            self.landing = Some(std::mem::replace(&mut buffer, named));
        }
        buffer.set_size(size);
        buffer.label(None, peer.rank);
        Some(buffer)
    }

    #[inline(always)]
    pub(super) fn release(&mut self, buffer: MpiBuffer) {
        if buffer.owner() == Some(self.here) {
            self.pool.release(buffer);
        } else if buffer.is_on_heap() {
            self.landing = Some(buffer);
        } else {
            let piece = self.peers[self.place_of(buffer.peer())].piece;
            ring::give_back(self.pieces.flag(piece, self.pieces.index_of(piece, &buffer)));
            self.spent = Some(buffer);
        }
    }
}
