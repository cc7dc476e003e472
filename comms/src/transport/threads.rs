//! Ranks as threads. Buffers change hands with no copy.
//!
//! While each rank has a core, they go through the rings that MPI ranks on one host use, which are
//! the fastest to poll. With more ranks they go over channels, which can wake a rank that sleeps.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select, Sender, unbounded};

use super::shared::{Pieces, Shape, Shared};
use super::{Layout, Transport, back_off, host_name};
use crate::machine::cores;
use crate::memory::Shares;
use crate::{BufferPool, Claim, MpiBuffer, Rank, Result, Settings};

/// The channels into one rank.
struct Door {
    data: Sender<MpiBuffer>,
    control: Sender<(Rank, Vec<u8>)>,
    /// Its own buffers, once they have been read.
    returns: Sender<MpiBuffer>,
}

pub(crate) struct Threads {
    layout: Layout,
    start: Instant,
    sends: u64,
    /// If there are rings, the pool and the channels for buffers are not used.
    rings: Option<Shared>,
    pool: BufferPool,
    doors: Arc<[Door]>,
    data: Receiver<MpiBuffer>,
    control: Receiver<(Rank, Vec<u8>)>,
    returns: Receiver<MpiBuffer>,
}

/// A transport for each rank.
pub(crate) fn connect(settings: &Settings) -> Vec<Threads> {
    let ranks = settings.local_ranks();
    let shape = Shape::new(ranks, settings.buffer_bytes(), Shares::of(settings.memory).transport);
    let mut pieces = shape.filter(|_| (2..=cores()).contains(&ranks)).map(Pieces::in_process);
    let open = |_| {
        let (data, control, returns) = (unbounded(), unbounded(), unbounded());
        (Door { data: data.0, control: control.0, returns: returns.0 }, (data.1, control.1, returns.1))
    };
    let (doors, insides): (Vec<_>, Vec<_>) = (0..ranks).map(open).unzip();
    let (doors, start) = (Arc::<[Door]>::from(doors), Instant::now());
    let root = Layout {
        transport: "threads",
        here: Rank::ROOT,
        hosts: vec![0; ranks].into(),
        host_name: host_name(),
    };
    let transport = |(rank, (data, control, returns))| {
        let layout = Layout { here: Rank::new(rank), ..root.clone() };
        let rings = pieces.as_mut().and_then(Iterator::next).map(|pieces| Shared::new(pieces, &layout));
        let (pool, doors) = (layout.pool(settings), doors.clone());
        Threads { layout, start, sends: 0, rings, pool, doors, data, control, returns }
    };
    insides.into_iter().enumerate().map(transport).collect()
}

// A send fails only to a rank that has its verdict and has gone, and which needs nothing more.
impl Transport for Threads {
    fn layout(&self) -> Layout {
        self.layout.clone()
    }

    fn acquire(&mut self, peer: Rank, claim: Claim) -> Option<MpiBuffer> {
        if let Some(rings) = &mut self.rings {
            return rings.acquire(peer, claim);
        }
        self.returns.try_iter().for_each(|buffer| self.pool.release_read(buffer));
        self.pool.acquire(peer, claim)
    }

    fn send(&mut self, peer: Rank, buffer: MpiBuffer) -> Result<()> {
        match &mut self.rings {
            Some(rings) => rings.send(peer, self.sends, buffer),
            None => drop(self.doors[peer.index()].data.send(buffer)),
        }
        self.sends += 1;
        Ok(())
    }

    fn receive(&mut self) -> Result<Option<MpiBuffer>> {
        Ok(self.rings.as_mut().map_or_else(|| self.data.try_recv().ok(), Shared::receive))
    }

    fn release(&mut self, buffer: MpiBuffer) -> Result<()> {
        match (&mut self.rings, buffer.owner()) {
            (Some(rings), _) => rings.release(buffer),
            (None, Some(owner)) => drop(self.doors[owner.index()].returns.send(buffer)),
            (None, None) => {}
        }
        Ok(())
    }

    fn send_control(&mut self, peer: Rank, message: Vec<u8>) -> Result<()> {
        let _ = self.doors[peer.index()].control.send((self.layout.here, message));
        Ok(())
    }

    fn receive_control(&mut self) -> Result<Option<(Rank, Vec<u8>)>> {
        self.rings.iter_mut().for_each(Shared::advance);
        Ok(self.control.try_recv().ok())
    }

    fn idle(&mut self, waited: Duration, limit: Duration) {
        let sleep = |time| {
            let mut either = Select::new();
            either.recv(&self.data);
            either.recv(&self.control);
            let _ = either.ready_timeout(time);
        };
        let has_arrived = || match &self.rings {
            Some(rings) => rings.next_sender().is_some(),
            None => !(self.data.is_empty() && self.control.is_empty()),
        };
        back_off(waited, limit, has_arrived, sleep);
    }

    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    fn peak_bytes(&self) -> usize {
        self.rings.as_ref().map_or(self.pool.peak_bytes(), Shared::bytes)
    }

    fn sending(&self) -> Range<u64> {
        self.rings.as_ref().and_then(Shared::oldest).unwrap_or(self.sends)..self.sends
    }
}
