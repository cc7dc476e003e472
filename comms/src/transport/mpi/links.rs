//! The transport: shared memory inside a host, and MPI messages between hosts.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::abi::{Api, Handle};
use super::comm::{self, Comm};
use super::lifeline::{self, LAUNCHERS_TURN, Lifeline};
use super::messages::Messages;
use super::window;
use crate::error::error;
use crate::ids::host_name;
use crate::memory::Shares;
use crate::statistics::{CallStatistics, calls};
use crate::transport::shared::Shared;
use crate::transport::{Layout, Transport, back_off};
use crate::{Claim, MpiBuffer, Rank, Result, Settings};

/// For how long a rank that waits asks MPI again and again, and how often between two pumps.
const FAR_SPIN: Duration = Duration::from_micros(50);
const FAR_SPINS: usize = 16;

/// A transport, and the settings fitted to its host. They may be bad or differ between ranks, since it
/// is the transport that tells the ranks so.
pub(crate) type Connected = (Box<dyn Transport>, Result<Settings>);

pub(super) struct MpiTransport<H: 'static> {
    api: &'static Api<H>,
    layout: Layout,
    lifeline: Option<Lifeline>,
    start: Instant,
    sends: u64,
    /// `None` once it has closed.
    messages: Option<Messages<H>>,
    shared: Option<Shared>,
    /// How many other ranks share no memory with this one.
    far_peers: usize,
    /// Which of the two is read first, in turn.
    shared_first: bool,
}

impl<H: Handle> MpiTransport<H> {
    /// Collective over `communicator`, which it duplicates.
    pub(super) fn on(
        communicator: &Comm<H>,
        settings: Result<Settings>,
        owns_process: bool,
    ) -> Result<Connected> {
        lifeline::check()?;
        calls::reset(settings.as_ref().is_ok_and(|settings| settings.profile.is_some()));
        let all = communicator.duplicate()?;
        let host = all.on_this_host()?;
        let (layout, ranks_on_host) = (layout_of(&all, &host)?, host.size()?);
        let settings =
            settings.and_then(|settings| settings.fitted_to_host(ranks_on_host.max(launched_on_host())));
        let budgets = all.all_gather(Settings::or_default(&settings).memory as u64)?;
        let least = budgets.into_iter().fold(u64::MAX, u64::min) as usize;
        let settings = settings.and_then(|settings| settings.with_least_memory(least).checked());

        let shared = share_memory(host, &layout, &Settings::or_default(&settings))?;
        let far_peers = layout.ranks() - if shared.is_some() { ranks_on_host } else { 1 };
        let most_far_peers = all.all_gather(far_peers as u64)?.into_iter().fold(0, u64::max) as usize;
        let settings = settings.map(|settings| settings.with_far_peers(most_far_peers));
        let usable = Settings::or_default(&settings);
        let allowance =
            Shares::of(usable.least_memory()).transport - shared.as_ref().map_or(0, Shared::bytes);
        let transport = Self {
            lifeline: (layout.ranks() > 1)
                .then(|| Lifeline::open(&all, &layout, owns_process))
                .transpose()?,
            messages: Some(Messages::new(all, &layout, usable.message_bytes(), allowance)?),
            layout,
            start: Instant::now(),
            sends: 0,
            shared,
            far_peers,
            api: communicator.api,
            shared_first: false,
        };
        Ok((Box::new(transport), settings))
    }

    #[inline]
    fn shared_with(&mut self, peer: Rank) -> Option<&mut Shared> {
        self.shared.as_mut().filter(|shared| shared.reaches(peer))
    }

    #[inline]
    fn receive_message(&mut self) -> Result<Option<MpiBuffer>> {
        self.messages.as_mut().filter(|_| self.far_peers > 0).map_or(Ok(None), Messages::receive)
    }
}

/// Collective over `host`, which it frees.
fn share_memory<H: Handle>(host: Comm<H>, layout: &Layout, settings: &Settings) -> Result<Option<Shared>> {
    let whole = Shares::of(settings.least_memory()).transport;
    let allowance = if host.size()? == layout.ranks() { whole } else { whole / 2 };
    let opened = if host.size()? > 1 { Some(window::open(&host, settings, allowance)?) } else { None };
    if let (Some(Err(why)), 0) = (&opened, host.rank()?) {
        let level = if settings.shared_memory { log::Level::Warn } else { log::Level::Info };
        log::log!(level, "the ranks on {} use MPI messages, not shared memory: {why}", layout.host_name);
    }
    host.free()?;
    Ok(opened.and_then(Result::ok).map(|pieces| Shared::new(pieces, layout)))
}

/// The launcher's count of the processes on this host, of which a communicator may hold only some.
fn launched_on_host() -> usize {
    let count = |name| std::env::var(name).ok()?.parse().ok();
    ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"].into_iter().find_map(count).unwrap_or(1)
}

fn layout_of<H: Handle>(all: &Comm<H>, host: &Comm<H>) -> Result<Layout> {
    let here = all.rank()?;
    let leaders = all.all_gather(host.all_gather(here as u64)?[0])?;
    let mut distinct = leaders.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let hosts = leaders.iter().map(|leader| distinct.partition_point(|other| other < leader)).collect();
    Ok(Layout { transport: "mpi", here: Rank::new(here), hosts, host_name: host_name() })
}

fn open<T>(part: &mut Option<T>) -> Result<&mut T> {
    part.as_mut().ok_or_else(|| error!(Transport, "the MPI transport has closed"))
}

impl<H: Handle> Transport for MpiTransport<H> {
    fn layout(&self) -> Layout {
        self.layout.clone()
    }

    fn acquire(&mut self, peer: Rank, claim: Claim) -> Option<MpiBuffer> {
        match self.shared_with(peer) {
            Some(shared) => shared.acquire(peer, claim),
            None => self.messages.as_mut()?.pool.acquire(peer, claim),
        }
    }

    fn send(&mut self, peer: Rank, buffer: MpiBuffer) -> Result<()> {
        let number = self.sends;
        self.sends += 1;
        if let Some(shared) = self.shared_with(peer) {
            shared.send(peer, number, buffer);
            return Ok(());
        }
        open(&mut self.messages)?.send(number, buffer)
    }

    fn send_small(&mut self, peer: Rank, head: &[u64; 4], bytes: &[u8]) -> bool {
        self.shared.as_mut().is_some_and(|shared| shared.send_small(peer, head, bytes))
    }

    fn receive(&mut self) -> Result<Option<MpiBuffer>> {
        self.shared_first = !self.shared_first || self.far_peers == 0;
        if !self.shared_first
            && let Some(buffer) = self.receive_message()?
        {
            return Ok(Some(buffer));
        }
        match self.shared.as_mut().and_then(Shared::receive) {
            None if self.shared_first => self.receive_message(),
            buffer => Ok(buffer),
        }
    }

    fn release(&mut self, buffer: MpiBuffer) -> Result<()> {
        match self.shared_with(buffer.peer()) {
            Some(shared) => shared.release(buffer),
            None => open(&mut self.messages)?.release(buffer),
        }
        Ok(())
    }

    fn send_control(&mut self, peer: Rank, message: Vec<u8>) -> Result<()> {
        open(&mut self.messages)?.send_control(peer, &message)
    }

    fn poll(&mut self) -> Result<()> {
        if let Some(shared) = &mut self.shared {
            shared.advance();
        }
        lifeline::check()?;
        open(&mut self.messages)?.poll()
    }

    fn receive_control(&mut self) -> Result<Option<(Rank, Vec<u8>)>> {
        Ok(open(&mut self.messages)?.receive_control())
    }

    fn is_far(&self, peer: Rank) -> bool {
        peer != self.layout.here && self.shared.as_ref().is_none_or(|shared| !shared.reaches(peer))
    }

    fn idle(&mut self, waited: Duration, limit: Duration) {
        let shared = self.shared.as_ref();
        let has_arrived = || shared.is_some_and(|shared| shared.next_sender().is_some());
        let Some(messages) = self.messages.as_mut().filter(|_| self.far_peers > 0) else {
            return back_off(waited, limit, || shared.is_none() || has_arrived(), std::thread::sleep);
        };
        // The next poll gives any error again.
        if waited >= FAR_SPIN || !(0..FAR_SPINS).any(|_| has_arrived() || messages.ask().unwrap_or(true)) {
            back_off(waited, limit, || true, std::thread::sleep);
        }
    }

    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    fn has_own_process(&self) -> bool {
        true
    }

    fn library(&self) -> Option<String> {
        Some(self.api.name())
    }

    fn peak_bytes(&self) -> usize {
        self.messages.as_ref().map_or(0, Messages::peak_bytes) + self.shared.as_ref().map_or(0, Shared::bytes)
    }

    fn sending(&self) -> Range<u64> {
        let messages = self.messages.as_ref().and_then(|messages| Some(messages.unsent().next()?.0));
        let oldest = messages.into_iter().chain(self.shared.as_ref().and_then(Shared::oldest)).min();
        oldest.unwrap_or(self.sends)..self.sends
    }

    fn is_sending_to(&self, peer: Rank) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.is_sending_to(peer))
            || self.messages.as_ref().is_some_and(|messages| messages.unsent().any(|(_, to)| to == peer))
    }

    fn calls(&self) -> Vec<CallStatistics> {
        calls::statistics()
    }

    fn close(&mut self) -> Result<()> {
        let closed = self.messages.take().map_or(Ok(()), Messages::close);
        self.lifeline = None;
        closed
    }

    fn abort(&mut self) -> ! {
        // A launcher may drop what it has not forwarded from stderr when MPI aborts.
        std::thread::sleep(LAUNCHERS_TURN);
        self.lifeline.iter().for_each(Lifeline::end_job);
        comm::abort(self.api)
    }
}
