//! The transport: shared memory inside a host, and MPI messages between hosts.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::abi::{Api, Handle};
use super::comm::{self, Comm};
use super::lane::Lane;
use super::window;
use crate::error::error;
use crate::ids::host_name;
use crate::memory::Shares;
use crate::statistics::{CallStatistics, calls};
use crate::transport::shared::Shared;
use crate::transport::{Layout, Transport, back_off};
use crate::{BufferPool, Claim, MpiBuffer, Rank, Result, Settings};

const MOST_POSTED: usize = 4;
/// A launcher may drop what it has not forwarded from stderr when MPI aborts.
const TIME_TO_FORWARD: Duration = Duration::from_millis(200);

/// A transport, and the settings fitted to its host. They may be bad or differ between ranks, since it
/// is the transport that tells the ranks so.
pub(crate) type Connected = (Box<dyn Transport>, Result<Settings>);

pub(super) struct MpiTransport<H: 'static> {
    api: &'static Api<H>,
    layout: Layout,
    start: Instant,
    sends: u64,
    /// `None` once it has closed.
    control: Option<Lane<H>>,
    /// `None` if every peer shares memory with this rank.
    messages: Option<Messages<H>>,
    shared: Option<Shared>,
    /// Which of the two is read first, in turn.
    shared_first: bool,
}

struct Messages<H: 'static> {
    lane: Lane<H>,
    pool: BufferPool,
    posted_bytes: usize,
}

impl<H: Handle> Messages<H> {
    /// Inside a host, MPI has the receiver copy a large message out of the sender's buffer.
    fn reap(&mut self, layout: &Layout) -> Result<()> {
        self.lane.reap(|buffer| {
            if layout.hosts[buffer.peer().index()] == layout.hosts[layout.here.index()] {
                self.pool.release_read(buffer);
            } else {
                self.pool.release(buffer);
            }
        })
    }
}

impl<H: Handle> MpiTransport<H> {
    /// Collective over `communicator`, which it duplicates.
    pub(super) fn on(communicator: &Comm<H>, settings: Result<Settings>) -> Result<Connected> {
        calls::reset(settings.as_ref().is_ok_and(|settings| settings.profile.is_some()));
        let control = Lane::open(communicator, std::iter::empty())?;
        let host = control.comm.on_this_host()?;
        let ranks_on_host = host.size()?.max(launched_on_host());
        let settings = settings.and_then(|settings| settings.fitted_to_host(ranks_on_host));
        let budgets = control.comm.all_gather(Settings::or_default(&settings).memory as u64)?;
        let least = budgets.into_iter().fold(u64::MAX, u64::min) as usize;
        let settings = settings.and_then(|settings| settings.with_least_memory(least).checked());
        let transport = Self::connect(communicator, control, host, &Settings::or_default(&settings))?;
        Ok((Box::new(transport), settings))
    }

    fn connect(communicator: &Comm<H>, control: Lane<H>, host: Comm<H>, settings: &Settings) -> Result<Self> {
        let layout = layout_of(&control.comm, &host)?;
        let is_one_host = host.size()? == layout.ranks();
        let mut allowance = Shares::of(settings.least_memory()).transport;

        let mut shared = None;
        if host.size()? > 1 {
            match window::open(&host, settings, if is_one_host { allowance } else { allowance / 2 })? {
                Ok(pieces) => shared = Some(Shared::new(pieces, &layout)),
                Err(why) if host.rank()? == 0 => {
                    let level = if settings.shared_memory { log::Level::Warn } else { log::Level::Info };
                    log::log!(
                        level,
                        "the ranks on {} use MPI messages, not shared memory: {why}",
                        layout.host_name
                    );
                }
                Err(_) => {}
            }
        }
        host.free()?;
        allowance -= shared.as_ref().map_or(0, Shared::bytes);

        let size = settings.buffer_bytes();
        let posted = (allowance / size / 4).clamp(1, MOST_POSTED);
        let messages = if is_one_host && shared.is_some() {
            None
        } else {
            Some(Messages {
                lane: Lane::open(communicator, (0..posted).map(|_| MpiBuffer::with_capacity(size)))?,
                pool: BufferPool::new(layout.here, layout.ranks(), size, allowance / size - posted),
                posted_bytes: posted * size,
            })
        };
        Ok(Self {
            layout,
            start: Instant::now(),
            sends: 0,
            control: Some(control),
            messages,
            shared,
            api: communicator.api,
            shared_first: false,
        })
    }

    #[inline]
    fn shared_with(&mut self, peer: Rank) -> Option<&mut Shared> {
        self.shared.as_mut().filter(|shared| shared.reaches(peer))
    }

    #[inline]
    fn receive_message(&mut self) -> Result<Option<MpiBuffer>> {
        let Some(messages) = &mut self.messages else { return Ok(None) };
        let Some((peer, mut buffer)) = messages.lane.receive()? else { return Ok(None) };
        buffer.label(None, peer);
        Ok(Some(buffer))
    }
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
        let messages = open(&mut self.messages)?;
        messages.lane.send(peer, number, buffer)?;
        messages.reap(&self.layout)
    }

    fn send_small(&mut self, peer: Rank, head: &[u64; 4], bytes: &[u8]) -> bool {
        self.shared.as_mut().is_some_and(|shared| shared.send_small(peer, head, bytes))
    }

    fn receive(&mut self) -> Result<Option<MpiBuffer>> {
        self.shared_first = !self.shared_first || self.messages.is_none();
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
            None if buffer.owner().is_some() => open(&mut self.messages)?.pool.release(buffer),
            None => open(&mut self.messages)?.lane.post(buffer)?,
        }
        Ok(())
    }

    fn send_control(&mut self, peer: Rank, message: Vec<u8>) -> Result<()> {
        let mut buffer = MpiBuffer::with_capacity(message.len());
        buffer.space().copy_from_slice(&message);
        buffer.set_size(message.len());
        open(&mut self.control)?.send(peer, 0, buffer)
    }

    fn poll(&mut self) -> Result<()> {
        if let Some(shared) = &mut self.shared {
            shared.advance();
        }
        if let Some(messages) = &mut self.messages {
            messages.reap(&self.layout)?;
        }
        open(&mut self.control)?.reap(drop)
    }

    fn receive_control(&mut self) -> Result<Option<(Rank, Vec<u8>)>> {
        Ok(open(&mut self.control)?.receive()?.map(|(peer, buffer)| (peer, buffer.bytes().to_vec())))
    }

    fn idle(&mut self, waited: Duration, limit: Duration) {
        // Only a call into MPI can tell that a message has come, and the pump makes that call.
        let shared = self.shared.as_ref().filter(|_| self.messages.is_none());
        back_off(
            waited,
            limit,
            || shared.is_none_or(|shared| shared.next_sender().is_some()),
            std::thread::sleep,
        );
    }

    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    fn peak_bytes(&self) -> usize {
        let messages =
            self.messages.as_ref().map_or(0, |messages| messages.posted_bytes + messages.pool.peak_bytes());
        messages + self.shared.as_ref().map_or(0, Shared::bytes)
    }

    fn sending(&self) -> Range<u64> {
        let messages = self.messages.as_ref().and_then(|messages| messages.lane.sends.oldest());
        let oldest = messages.into_iter().chain(self.shared.as_ref().and_then(Shared::oldest)).min();
        oldest.unwrap_or(self.sends)..self.sends
    }

    fn is_sending_to(&self, peer: Rank) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.is_sending_to(peer))
            || self.messages.as_ref().is_some_and(|messages| messages.lane.sends.has_any_for(peer))
    }

    fn calls(&self) -> Vec<CallStatistics> {
        calls::statistics()
    }

    fn close(&mut self) -> Result<()> {
        self.control.take().map_or(Ok(()), Lane::close)?;
        self.messages.take().map_or(Ok(()), |messages| messages.lane.close())
    }

    fn abort(&mut self) -> ! {
        std::thread::sleep(TIME_TO_FORWARD);
        comm::abort(self.api)
    }
}
