//! Ranks as threads. Buffers change hands over channels, with no copy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select, Sender, unbounded};

use super::{INLINE, Layout, Transport, back_off, host_name};
use crate::{BufferPool, Claim, MpiBuffer, Rank, Result, Settings};

enum Parcel {
    Buffer(MpiBuffer),
    Inline { bytes: [u8; INLINE], size: u8 },
}

/// The ways into one rank.
struct Door {
    data: Sender<Parcel>,
    control: Sender<(Rank, Vec<u8>)>,
    /// Its own buffers, once they have been read.
    returns: Sender<MpiBuffer>,
}

pub(crate) struct Threads {
    layout: Layout,
    start: Instant,
    pool: BufferPool,
    doors: Arc<[Door]>,
    data: Receiver<Parcel>,
    control: Receiver<(Rank, Vec<u8>)>,
    returns: Receiver<MpiBuffer>,
    /// Where an inline parcel is read.
    landing: Option<MpiBuffer>,
}

/// A transport for each rank.
pub(crate) fn connect(hosts: &Arc<[usize]>, settings: &Settings) -> Vec<Threads> {
    let open = |_| {
        let (data, control, returns) = (unbounded(), unbounded(), unbounded());
        (Door { data: data.0, control: control.0, returns: returns.0 }, (data.1, control.1, returns.1))
    };
    let (doors, insides): (Vec<_>, Vec<_>) = hosts.iter().map(open).unzip();
    let (doors, start, host_name) = (Arc::<[Door]>::from(doors), Instant::now(), host_name());
    let transport = |(rank, (data, control, returns))| {
        let layout = Layout {
            transport: "threads",
            here: Rank::new(rank),
            hosts: hosts.clone(),
            host_name: host_name.clone(),
        };
        Threads {
            pool: layout.pool(settings),
            layout,
            start,
            doors: doors.clone(),
            data,
            control,
            returns,
            landing: None,
        }
    };
    insides.into_iter().enumerate().map(transport).collect()
}

// A send fails only to a rank that has its verdict and has gone, and which needs nothing more.
impl Transport for Threads {
    fn layout(&self) -> Layout {
        self.layout.clone()
    }

    fn acquire(&mut self, peer: Rank, claim: Claim) -> Option<MpiBuffer> {
        while !self.returns.is_empty()
            && let Ok(buffer) = self.returns.try_recv()
        {
            self.pool.release_read(buffer);
        }
        self.pool.acquire(peer, claim)
    }

    fn send(&mut self, peer: Rank, mut buffer: MpiBuffer) -> Result<()> {
        let parcel = match buffer.size() {
            size @ ..=INLINE => {
                let bytes = bytemuck::pod_read_unaligned(&buffer.space()[..INLINE]);
                self.pool.release(buffer);
                Parcel::Inline { bytes, size: size as u8 }
            }
            _ => Parcel::Buffer(buffer),
        };
        let _ = self.doors[peer.index()].data.send(parcel);
        Ok(())
    }

    fn receive(&mut self) -> Result<Option<MpiBuffer>> {
        Ok(self.data.try_recv().ok().map(|parcel| match parcel {
            Parcel::Buffer(buffer) => buffer,
            Parcel::Inline { bytes, size } => {
                let mut landing = self.landing.take().unwrap_or_else(|| MpiBuffer::with_capacity(INLINE));
                landing.space().copy_from_slice(&bytes);
                landing.set_size(size.into());
                landing
            }
        }))
    }

    fn release(&mut self, buffer: MpiBuffer) -> Result<()> {
        match buffer.owner() {
            Some(owner) => drop(self.doors[owner.index()].returns.send(buffer)),
            None => self.landing = Some(buffer),
        }
        Ok(())
    }

    fn send_control(&mut self, peer: Rank, message: Vec<u8>) -> Result<()> {
        let _ = self.doors[peer.index()].control.send((self.layout.here, message));
        Ok(())
    }

    fn receive_control(&mut self) -> Result<Option<(Rank, Vec<u8>)>> {
        Ok(self.control.try_recv().ok())
    }

    fn idle(&mut self, waited: Duration, limit: Duration) {
        let sleep = |time| {
            let mut either = Select::new();
            either.recv(&self.data);
            either.recv(&self.control);
            let _ = either.ready_timeout(time);
        };
        back_off(waited, limit, || !(self.data.is_empty() && self.control.is_empty()), sleep);
    }

    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    fn peak_bytes(&self) -> usize {
        self.pool.peak_bytes()
    }
}
