//! MPI messages: all control, and the data for ranks that share no memory with this one.

use std::ffi::c_int;

use super::abi::Handle;
use super::arrivals::{ANNOUNCEMENT, Arrivals, Lane, SMALL};
use super::comm::Comm;
use super::requests::{Request, test_all};
use crate::error::error;
use crate::transport::Layout;
use crate::{BufferPool, MpiBuffer, Rank, Result};

/// One turn takes so many small messages, so that a flood cannot keep it from returning.
const MOST_AT_ONCE: usize = 64;

pub(super) struct Messages<H: 'static> {
    pub(super) pool: BufferPool,
    /// Oldest first. Those of data have the caller's number.
    sends: Vec<(Option<u64>, Request<H>)>,
    /// How many small messages each rank has been sent.
    sent_to: Vec<u64>,
    arrivals: Arrivals<H>,
    /// Whether MPI has been asked since the last search for data came to nothing.
    is_fresh: bool,
    /// After an error the state of the requests is unknown, so they are never tested again.
    failure: Option<String>,
}

impl<H: Handle> Messages<H> {
    /// Collective over `comm`. It has buffers of `size` bytes, which take at most `allowance`.
    pub(super) fn new(comm: Comm<H>, layout: &Layout, size: usize, allowance: usize) -> Result<Self> {
        let buffers = allowance / size;
        let for_arrivals = (buffers / 3).max(1);
        Ok(Self {
            pool: BufferPool::new(layout.here, layout.ranks(), size, buffers.saturating_sub(for_arrivals)),
            sends: Vec::new(),
            sent_to: vec![0; layout.ranks()],
            arrivals: Arrivals::new(comm, size, for_arrivals)?,
            is_fresh: false,
            failure: None,
        })
    }

    pub(super) fn peak_bytes(&self) -> usize {
        self.pool.peak_bytes() + self.arrivals.peak_bytes()
    }

    /// Sends a buffer of the pool.
    pub(super) fn send(&mut self, number: u64, buffer: MpiBuffer) -> Result<()> {
        self.start(Some(number), buffer)
    }

    pub(super) fn send_control(&mut self, peer: Rank, message: &[u8]) -> Result<()> {
        self.start(None, MpiBuffer::copy_of(message, peer))
    }

    fn start(&mut self, number: Option<u64>, buffer: MpiBuffer) -> Result<()> {
        let tag = if number.is_some() { Lane::Data } else { Lane::Control } as c_int;
        if buffer.size() <= SMALL {
            return self.start_small(number, tag, buffer);
        }
        let size = MpiBuffer::copy_of(&(buffer.size() as u64).to_le_bytes(), buffer.peer());
        self.start_small(number, tag | ANNOUNCEMENT, size)?;
        let request = Request::send(&self.arrivals.large, tag, buffer)?;
        self.keep(number, request)
    }

    fn start_small(&mut self, number: Option<u64>, tag: c_int, buffer: MpiBuffer) -> Result<()> {
        self.sent_to[buffer.peer().index()] += 1;
        let request = Request::send(&self.arrivals.small, tag, buffer)?;
        self.keep(number, request)
    }

    fn keep(&mut self, number: Option<u64>, mut request: Request<H>) -> Result<()> {
        match request.test(self.arrivals.small.api)? {
            Some(_) => reuse(&mut self.pool, request),
            None => self.sends.push((number, request)),
        }
        Ok(())
    }

    /// The numbers and the peers of the sends of data that have not finished, oldest first.
    pub(super) fn unsent(&self) -> impl Iterator<Item = (u64, Rank)> {
        self.sends.iter().filter_map(|(number, request)| Some(((*number)?, request.peer())))
    }

    /// Advances all that is in flight, and takes what has been announced.
    #[inline]
    pub(super) fn poll(&mut self) -> Result<()> {
        self.is_fresh = true;
        self.unless_broken(|this| {
            for _ in 0..MOST_AT_ONCE {
                if !this.arrivals.listen()? {
                    break;
                }
            }
            this.advance()
        })
    }

    #[inline(always)]
    fn unless_broken(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(error!(Transport, "{failure}"));
        }
        step(self).inspect_err(|error| self.failure = Some(error.to_string()))
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        if self.sends.is_empty() && !self.arrivals.awaits_any() {
            return Ok(());
        }
        let api = self.arrivals.small.api;
        self.arrivals.advance()?;
        test_all(api, self.sends.iter_mut().map(|(_, request)| request).chain(self.arrivals.requests()))?;
        for (_, request) in self.sends.extract_if(.., |(_, request)| request.is_finished()) {
            reuse(&mut self.pool, request);
        }
        self.arrivals.advance()
    }

    /// The next buffer of data. Each question to MPI may be a system call, so after a poll it asks none.
    #[inline]
    pub(super) fn receive(&mut self) -> Result<Option<MpiBuffer>> {
        if let Some(buffer) = self.arrivals.take(Lane::Data) {
            return Ok(Some(buffer));
        }
        if std::mem::take(&mut self.is_fresh) {
            return Ok(None);
        }
        self.ask().map(|_| self.arrivals.take(Lane::Data))
    }

    pub(super) fn receive_control(&mut self) -> Option<(Rank, Vec<u8>)> {
        let buffer = self.arrivals.take(Lane::Control)?;
        let message = (buffer.peer(), buffer.bytes().to_vec());
        self.arrivals.release(Lane::Control, buffer);
        Some(message)
    }

    /// Takes back a buffer that was received, or lent and not sent.
    #[inline]
    pub(super) fn release(&mut self, buffer: MpiBuffer) {
        match buffer.owner() {
            Some(_) => self.pool.release(buffer),
            None => self.arrivals.release(Lane::Data, buffer),
        }
    }

    /// A short poll. True if a message has come, or a send has finished.
    #[inline]
    pub(super) fn ask(&mut self) -> Result<bool> {
        let sends = self.sends.len();
        self.unless_broken(|this| {
            if !this.arrivals.has_ready() {
                this.arrivals.listen()?;
            }
            if this.arrivals.has_ready() { Ok(()) } else { this.advance() }
        })?;
        Ok(self.arrivals.has_ready() || self.sends.len() < sends)
    }

    /// Takes in every message still on its way. One left behind would keep its sender waiting, or
    /// turn up in the next communicator that MPI gives the same context.
    pub(super) fn close(mut self) -> Result<()> {
        let expected = self.arrivals.small.sum_for_each(&self.sent_to)?;
        while self.arrivals.count < expected || self.arrivals.awaits_any() || !self.sends.is_empty() {
            self.poll()?;
            for lane in [Lane::Data, Lane::Control] {
                while let Some(buffer) = self.arrivals.take(lane) {
                    self.arrivals.release(lane, buffer);
                }
            }
            std::thread::yield_now();
        }
        self.arrivals.close()
    }
}

fn reuse<H: Handle>(pool: &mut BufferPool, sent: Request<H>) {
    let buffer = sent.into_buffer();
    if buffer.owner().is_some() {
        pool.release(buffer);
    }
}
