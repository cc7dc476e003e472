//! One lane of MPI messages, data or control, on a communicator of its own.

use super::abi::Handle;
use super::comm::Comm;
use super::requests::{Receives, Sends};
use crate::{MpiBuffer, Rank, Result};

pub(super) struct Lane<H: 'static> {
    pub(super) comm: Comm<H>,
    pub(super) sends: Sends<H>,
    receives: Receives<H>,
    /// Whether receives are posted ahead. If not, each is posted to fit a message that has come.
    posts_ahead: bool,
    sent_to: Vec<u64>,
    received: u64,
}

impl<H: Handle> Lane<H> {
    /// A lane that keeps `ahead` posted, or with none takes messages of any size.
    pub(super) fn open(original: &Comm<H>, ahead: impl ExactSizeIterator<Item = MpiBuffer>) -> Result<Self> {
        let comm = original.duplicate()?;
        let sent_to = vec![0; comm.size()?];
        let (sends, receives) = (Sends::new(), Receives::new());
        let mut lane = Self { comm, sends, receives, posts_ahead: ahead.len() > 0, sent_to, received: 0 };
        ahead.into_iter().try_for_each(|buffer| lane.post(buffer))?;
        Ok(lane)
    }

    pub(super) fn send(&mut self, peer: Rank, number: u64, buffer: MpiBuffer) -> Result<()> {
        self.sent_to[peer.index()] += 1;
        self.sends.start(&self.comm, peer, number, buffer)
    }

    /// Hands back the buffers of the sends that have finished.
    #[inline]
    pub(super) fn reap(&mut self, reuse: impl FnMut(MpiBuffer)) -> Result<()> {
        self.sends.reap(self.comm.api, reuse)
    }

    pub(super) fn post(&mut self, buffer: MpiBuffer) -> Result<()> {
        self.receives.post(&self.comm, buffer)
    }

    #[inline]
    pub(super) fn receive(&mut self) -> Result<Option<(Rank, MpiBuffer)>> {
        if !self.posts_ahead {
            self.receives.post_if_waiting(&self.comm)?;
        }
        let message = self.receives.take(self.comm.api)?;
        self.received += u64::from(message.is_some());
        Ok(message)
    }

    /// Takes in every message still on its way. One left behind would keep its sender waiting, or
    /// turn up in the next communicator that MPI gives the same context.
    pub(super) fn close(mut self) -> Result<()> {
        let expected = self.comm.sum_for_each(&self.sent_to)?;
        while self.received < expected || self.sends.oldest().is_some() {
            self.reap(drop)?;
            match self.receive()? {
                Some((_, buffer)) if self.posts_ahead => self.post(buffer)?,
                Some(_) => {}
                None => std::thread::yield_now(),
            }
        }
        self.receives.cancel(self.comm.api)?;
        self.comm.free()
    }
}
