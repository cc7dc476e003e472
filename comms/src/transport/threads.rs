//! Ranks as threads. Buffers go through the rings that MPI ranks on one host use, with no copy.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select, Sender, unbounded};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::shared::{Dimensions, Pieces, Shared};
use super::{Layout, SPIN_FOR, Transport, back_off};
use crate::ids::host_name;
use crate::machine::cores;
use crate::memory::Shares;
use crate::{Claim, MpiBuffer, Rank, Result, Settings};

/// A control message and its sender, or `None` to wake the rank.
type Post = Option<(Rank, Vec<u8>)>;

/// It has cache lines of its own, since every send reads it.
#[repr(align(128))]
struct Door {
    control: Sender<Post>,
    /// A sender may see it late, which costs the rank the rest of one short sleep.
    is_asleep: AtomicBool,
    /// Where it last had to wait.
    core: AtomicUsize,
}

impl Door {
    #[inline]
    fn wake(&self) {
        if self.is_asleep.load(Ordering::Relaxed) {
            let _ = self.control.send(None);
        }
    }
}

pub(crate) struct Threads {
    layout: Layout,
    start: Instant,
    sends: u64,
    /// Whether there are enough for all.
    has_own_core: bool,
    rings: Shared,
    doors: Arc<[Door]>,
    control: Receiver<Post>,
}

/// A transport for each rank.
pub(crate) fn connect(settings: &Settings) -> Vec<Threads> {
    let ranks = settings.local_ranks();
    let shape = Dimensions::nearest(ranks, settings.buffer_bytes(), Shares::of(settings.memory).transport);
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..ranks).map(|_| unbounded()).unzip();
    let doors = Arc::from_iter(senders.into_iter().map(|control| Door {
        control,
        is_asleep: false.into(),
        core: usize::MAX.into(),
    }));
    let (start, hosts, host_name) = (Instant::now(), Arc::from(vec![0; ranks]), host_name());
    let has_own_core = ranks <= cores();
    let transport = |(rank, (pieces, control))| {
        let (here, hosts, host_name) = (Rank::new(rank), Arc::clone(&hosts), host_name.clone());
        let layout = Layout { transport: "threads", here, hosts, host_name };
        Threads {
            rings: Shared::new(pieces, &layout),
            layout,
            start,
            sends: 0,
            has_own_core,
            doors: doors.clone(),
            control,
        }
    };
    Pieces::in_process(shape).zip(receivers).enumerate().map(transport).collect()
}

impl Threads {
    /// A thread that is woken often lands on its waker's core, and two that yield to each other stay
    /// there for many milliseconds. So one moves to a core that no rank has. It is not bound there.
    fn leave_shared_core(&self) {
        let (core, here) = (sched_getcpu(), self.layout.here.index());
        let cores = || self.doors.iter().map(|door| door.core.load(Ordering::Relaxed));
        if self.doors[here].core.load(Ordering::Relaxed) != core {
            self.doors[here].core.store(core, Ordering::Relaxed);
        }
        if cores().take(here).any(|other| other == core)
            && let Ok(allowed) = sched_getaffinity(None)
        {
            let mut free = allowed;
            cores().filter(|&core| core < CpuSet::MAX_CPU).for_each(|core| free.unset(core));
            // With no free core it fails, and the rank stays.
            let _ = sched_setaffinity(None, &free).and_then(|()| sched_setaffinity(None, &allowed));
        }
    }
}

// A send fails only to a rank that has its verdict and has gone, and which needs nothing more.
impl Transport for Threads {
    fn layout(&self) -> Layout {
        self.layout.clone()
    }

    fn acquire(&mut self, peer: Rank, claim: Claim) -> Option<MpiBuffer> {
        self.rings.acquire(peer, claim)
    }

    fn send(&mut self, peer: Rank, buffer: MpiBuffer) -> Result<()> {
        self.rings.send(peer, self.sends, buffer);
        self.sends += 1;
        self.doors[peer.index()].wake();
        Ok(())
    }

    fn send_small(&mut self, peer: Rank, head: &[u64; 4], bytes: &[u8]) -> bool {
        let is_sent = self.rings.send_small(peer, head, bytes);
        self.doors[peer.index()].wake();
        is_sent
    }

    fn receive(&mut self) -> Result<Option<MpiBuffer>> {
        Ok(self.rings.receive())
    }

    fn release(&mut self, buffer: MpiBuffer) -> Result<()> {
        self.rings.release(buffer);
        Ok(())
    }

    fn send_control(&mut self, peer: Rank, message: Vec<u8>) -> Result<()> {
        let _ = self.doors[peer.index()].control.send(Some((self.layout.here, message)));
        Ok(())
    }

    fn poll(&mut self) -> Result<()> {
        self.rings.advance();
        Ok(())
    }

    fn receive_control(&mut self) -> Result<Option<(Rank, Vec<u8>)>> {
        Ok(if self.control.is_empty() { None } else { self.control.try_iter().flatten().next() })
    }

    fn idle(&mut self, waited: Duration, limit: Duration) {
        if waited >= SPIN_FOR && self.has_own_core {
            self.leave_shared_core();
        }
        let has_arrived = || self.rings.next_sender().is_some();
        back_off(waited, limit, has_arrived, |time| {
            let (is_asleep, mut door) = (&self.doors[self.layout.here.index()].is_asleep, Select::new());
            door.recv(&self.control);
            is_asleep.store(true, Ordering::SeqCst);
            let _ = door.ready_timeout(if has_arrived() { Duration::ZERO } else { time });
            is_asleep.store(false, Ordering::Relaxed);
        });
    }

    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    fn peak_bytes(&self) -> usize {
        if self.doors.len() > 1 { self.rings.bytes() } else { 0 }
    }

    fn is_sending_to(&self, peer: Rank) -> bool {
        self.rings.is_sending_to(peer)
    }

    fn sending(&self) -> Range<u64> {
        self.rings.oldest().unwrap_or(self.sends)..self.sends
    }
}
