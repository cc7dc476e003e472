//! One simulated rank's transport.

use std::sync::Arc;
use std::time::Duration;

use super::CURRENT;
use super::world::{Lane, Parcel, World};
use crate::transport::{Layout, Transport};
use crate::{BufferPool, Claim, MpiBuffer, Rank, Result, Settings};

pub(super) struct SimTransport {
    world: Arc<World>,
    layout: Layout,
    pool: BufferPool,
}

impl SimTransport {
    pub(super) fn new(world: Arc<World>, layout: Layout, settings: &Settings) -> Self {
        Self { world, pool: layout.pool(settings), layout }
    }

    fn collect_returns(&mut self) {
        while let Some(Parcel::Return(buffer)) = self.world.receive(self.layout.here, Lane::Return) {
            self.pool.release(buffer);
        }
    }
}

impl Transport for SimTransport {
    /// This is the first call on the rank's own thread, so it is where the rank waits to start.
    fn layout(&self) -> Layout {
        self.world.enter(self.layout.here);
        CURRENT.set(Some((self.world.clone(), self.layout.here)));
        self.layout.clone()
    }

    fn acquire(&mut self, peer: Rank, claim: Claim) -> Option<MpiBuffer> {
        self.collect_returns();
        self.pool.acquire(peer, claim)
    }

    fn send(&mut self, peer: Rank, mut buffer: MpiBuffer) -> Result<()> {
        if self.world.is_eager() {
            let mut copy = MpiBuffer::with_capacity(buffer.size());
            copy.space().copy_from_slice(buffer.bytes());
            copy.set_size(buffer.size());
            self.pool.release(std::mem::replace(&mut buffer, copy));
        }
        self.world.send(self.layout.here, peer, Parcel::Data(buffer));
        Ok(())
    }

    fn receive(&mut self) -> Result<Option<MpiBuffer>> {
        match self.world.receive(self.layout.here, Lane::Data) {
            Some(Parcel::Data(buffer)) => Ok(Some(buffer)),
            _ => Ok(None),
        }
    }

    fn release(&mut self, buffer: MpiBuffer) -> Result<()> {
        match buffer.owner() {
            Some(owner) if owner == self.layout.here => self.pool.release(buffer),
            Some(owner) => self.world.send(self.layout.here, owner, Parcel::Return(buffer)),
            None => {}
        }
        Ok(())
    }

    fn send_control(&mut self, peer: Rank, message: Vec<u8>) -> Result<()> {
        self.world.send(self.layout.here, peer, Parcel::Control(self.layout.here, message));
        Ok(())
    }

    fn poll(&mut self) -> Result<()> {
        self.world.step(self.layout.here).map(|()| self.collect_returns())
    }

    fn receive_control(&mut self) -> Result<Option<(Rank, Vec<u8>)>> {
        match self.world.receive(self.layout.here, Lane::Control) {
            Some(Parcel::Control(from, message)) => Ok(Some((from, message))),
            _ => Ok(None),
        }
    }

    fn is_far(&self, peer: Rank) -> bool {
        self.layout.hosts[peer.index()] != self.layout.hosts[self.layout.here.index()]
    }

    fn idle(&mut self, _waited: Duration, limit: Duration) {
        if !limit.is_zero() {
            self.world.idle(self.layout.here, limit);
        }
    }

    fn now(&self) -> Duration {
        self.world.now(self.layout.here)
    }

    fn is_simulated(&self) -> bool {
        true
    }

    fn peak_bytes(&self) -> usize {
        self.pool.peak_bytes()
    }

    fn choose(&mut self, options: usize) -> usize {
        self.world.choose(options)
    }

    fn close(&mut self) -> Result<()> {
        self.world.leave(self.layout.here);
        Ok(())
    }
}

impl Drop for SimTransport {
    fn drop(&mut self) {
        self.world.leave(self.layout.here);
    }
}
