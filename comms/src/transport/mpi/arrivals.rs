//! MPI messages on their way in.
//!
//! A large message may move only while its sender calls MPI, so one in a receive from any rank would
//! hold up all others. Only small messages go into those. A large one is announced by a small one,
//! and is received in a queue of its sender's.

use std::collections::VecDeque;
use std::ffi::c_int;

use super::abi::Handle;
use super::comm::Comm;
use super::requests::Request;
use crate::error::error;
use crate::{MpiBuffer, Rank, Result};

/// It is under the lowest usual eager limit, Open MPI's 4 KiB inside a host, so it needs no help from its sender.
pub(super) const SMALL: usize = 4000;
/// A bit of the tag of a small message that holds only the size of a large one.
pub(super) const ANNOUNCEMENT: c_int = 2;
const POSTED: usize = 4;
/// With so many receives under way from one sender, its link does not idle between them.
const DEPTH: usize = 2;
/// While so many messages wait to be read, others are left to MPI.
const MOST_READY: usize = 16;

/// The lowest bit of a tag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    Data,
    Control,
}

pub(super) struct Arrivals<H: 'static> {
    pub(super) small: Comm<H>,
    pub(super) large: Comm<H>,
    /// Receives of small messages, in the order that they match.
    posted: VecDeque<Request<H>>,
    spare: Vec<MpiBuffer>,
    queues: VecDeque<Queue<H>>,
    /// Whole messages, by lane.
    ready: [VecDeque<MpiBuffer>; 2],
    buffers: LargeBuffers,
    /// How many small messages have come.
    pub(super) count: u64,
}

/// One sender's messages on one lane, from a large one on.
struct Queue<H> {
    of: (Rank, Lane),
    started: VecDeque<Request<H>>,
    waiting: VecDeque<Waiting>,
}

enum Waiting {
    Small(MpiBuffer),
    Large(usize),
}

struct LargeBuffers {
    size: usize,
    limit: usize,
    made: usize,
    free: Vec<MpiBuffer>,
}

impl LargeBuffers {
    /// Half of them are kept for senders that have none.
    fn lend(&mut self, has_one: bool) -> Option<MpiBuffer> {
        let kept_back = if has_one { self.limit / 2 } else { 0 };
        (self.limit - self.made + self.free.len() > kept_back).then(|| {
            self.free.pop().unwrap_or_else(|| {
                self.made += 1;
                MpiBuffer::pooled(self.size)
            })
        })
    }
}

impl<H: Handle> Arrivals<H> {
    /// Collective over `comm`. For large messages of data it has up to `limit` buffers of `size` bytes.
    pub(super) fn new(comm: Comm<H>, size: usize, limit: usize) -> Result<Self> {
        Ok(Self {
            large: comm.duplicate()?,
            small: comm,
            posted: VecDeque::new(),
            spare: Vec::new(),
            queues: VecDeque::new(),
            ready: Default::default(),
            buffers: LargeBuffers { size, limit, made: 0, free: Vec::new() },
            count: 0,
        })
    }

    pub(super) fn peak_bytes(&self) -> usize {
        self.buffers.made * self.buffers.size
    }

    /// Whether any large message has yet to come whole.
    #[inline]
    pub(super) fn awaits_any(&self) -> bool {
        !self.queues.is_empty()
    }

    #[inline]
    pub(super) fn has_ready(&self) -> bool {
        self.ready.iter().any(|ready| !ready.is_empty())
    }

    /// Takes the next small message. False if there is none.
    #[inline]
    pub(super) fn listen(&mut self) -> Result<bool> {
        if self.ready[Lane::Data as usize].len() >= MOST_READY {
            return Ok(false);
        }
        while self.posted.len() < POSTED {
            let mut buffer = self.spare.pop().unwrap_or_else(|| MpiBuffer::with_capacity(SMALL));
            buffer.set_size(SMALL);
            self.posted.push_back(Request::receive(&self.small, None, buffer)?);
        }
        let Some((from, tag, size)) = self.posted[0].test_receive(self.small.api)? else { return Ok(false) };
        let mut buffer = self.posted.pop_front().expect("it has been tested").into_buffer();
        buffer.set_size(size);
        buffer.label(None, from);
        self.admit(tag, buffer).map(|()| true)
    }

    fn admit(&mut self, tag: c_int, buffer: MpiBuffer) -> Result<()> {
        self.count += 1;
        let of = (buffer.peer(), if tag & 1 == Lane::Data as c_int { Lane::Data } else { Lane::Control });
        let place = self.queues.iter().position(|queue| queue.of == of);
        let waiting = if tag & ANNOUNCEMENT != 0 {
            let size = buffer.bytes().try_into().ok().map(|size| u64::from_le_bytes(size) as usize);
            let size = size.filter(|&size| of.1 == Lane::Control || size <= self.buffers.size);
            Waiting::Large(size.ok_or_else(|| error!(Codec, "a message from rank {} is too large", of.0))?)
        } else if place.is_some() {
            Waiting::Small(MpiBuffer::copy_of(buffer.bytes(), of.0))
        } else {
            self.ready[of.1 as usize].push_back(buffer);
            return Ok(());
        };
        match place {
            Some(place) => self.queues[place].waiting.push_back(waiting),
            None => self.queues.push_back(Queue { of, started: VecDeque::new(), waiting: [waiting].into() }),
        }
        self.spare.push(buffer);
        Ok(())
    }

    /// The receives of large messages.
    pub(super) fn requests(&mut self) -> impl Iterator<Item = &mut Request<H>> {
        self.queues.iter_mut().flat_map(|queue| &mut queue.started)
    }

    /// Passes on what has come whole, and starts the receives that can have a buffer.
    pub(super) fn advance(&mut self) -> Result<()> {
        let mut served = 0;
        for (place, Queue { of: (from, lane), started, waiting }) in self.queues.iter_mut().enumerate() {
            let ready = &mut self.ready[*lane as usize];
            while let Some(request) = started.pop_front_if(|request| request.is_finished()) {
                ready.push_back(request.into_buffer());
            }
            while let Some(next) = waiting.pop_front() {
                match next {
                    Waiting::Small(buffer) if started.is_empty() => ready.push_back(buffer),
                    Waiting::Large(size)
                        if started.len() < DEPTH
                            && let Some(mut buffer) = match lane {
                                Lane::Data => self.buffers.lend(!started.is_empty()),
                                Lane::Control => Some(MpiBuffer::with_capacity(size)),
                            } =>
                    {
                        buffer.set_size(size);
                        buffer.label(None, *from);
                        started.push_back(Request::receive(
                            &self.large,
                            Some((*from, *lane as c_int)),
                            buffer,
                        )?);
                        served = place + 1;
                    }
                    _ => {
                        waiting.push_front(next);
                        break;
                    }
                }
            }
        }
        // So that buffers go round when they are short.
        self.queues.rotate_left(served);
        self.queues.retain(|queue| !queue.started.is_empty() || !queue.waiting.is_empty());
        Ok(())
    }

    /// The next whole message. Its peer is its sender.
    #[inline]
    pub(super) fn take(&mut self, lane: Lane) -> Option<MpiBuffer> {
        self.ready[lane as usize].pop_front()
    }

    /// Takes back a buffer that came on `lane`.
    #[inline]
    pub(super) fn release(&mut self, lane: Lane, buffer: MpiBuffer) {
        if buffer.size() > SMALL && lane == Lane::Data {
            self.buffers.free.push(buffer);
        } else if buffer.capacity() == SMALL && self.spare.len() < MOST_READY {
            self.spare.push(buffer);
        }
    }

    /// Collective. Every message must have come.
    pub(super) fn close(self) -> Result<()> {
        self.posted.into_iter().try_for_each(|request| request.cancel(self.small.api))?;
        self.small.free().and_then(|()| self.large.free())
    }
}
