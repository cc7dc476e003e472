//! Noticing that a rank has died, which MPI does not say and not every launcher acts on.
//!
//! Each rank holds an idle TCP connection to the next, which the kernel closes when that process
//! ends. A rank that ends in order says so first.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::abi::Handle;
use super::comm::Comm;
use crate::transport::Layout;
use crate::{Error, ErrorKind, Failure, JobError, Rank, Result};

/// How long a connection may take. A firewall that drops it costs the start this much.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a launcher has to end the job itself, or to forward a report. If it kills all ranks,
/// their deaths are no news.
pub(super) const LAUNCHERS_TURN: Duration = Duration::from_millis(250);
const HOST_NAME_WORDS: usize = 8;
const DIED: &str = "its process has died; it was killed, as for lack of memory, or it crashed or exited";

/// What a rank says last: this, or what has ended the job.
const GOODBYE: &str = "goodbye";

/// After a loss, MPI can neither run a job nor be finalized.
static LOSS: OnceLock<String> = OnceLock::new();

/// An error once a rank has died.
#[inline]
pub(super) fn check() -> Result<()> {
    LOSS.get().map_or(Ok(()), |loss| Err(Error::new(ErrorKind::Transport, loss)))
}

pub(super) struct Lifeline(Arc<Ends>);

struct Ends {
    to_watcher: Option<TcpStream>,
    watched: Option<TcpStream>,
    is_over: AtomicBool,
}

impl Lifeline {
    /// Collective over `all`. If it `owns_process`, a death ends this one too, however busy it is.
    pub(super) fn open<H: Handle>(all: &Comm<H>, layout: &Layout, owns_process: bool) -> Result<Self> {
        let (here, ranks) = (layout.here.index(), layout.ranks());
        let (watcher, watched) = ((here + ranks - 1) % ranks, (here + 1) % ranks);
        let [watchers_host, watched_host] = host_names(all, layout, [watcher, watched])?;
        let address =
            if watchers_host == layout.host_name { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        let listener = TcpListener::bind((address, 0));
        let port = listener.as_ref().ok().and_then(|it| it.local_addr().ok()).map_or(0, |it| it.port());
        // A password, with the port in its low bits.
        let ticket = (fastrand::Rng::new().u64(..) ^ u64::from(std::process::id())) << 16 | u64::from(port);

        let host = if watched_host == layout.host_name { "127.0.0.1" } else { &watched_host };
        let call = connect(host, all.all_gather(ticket)?[watched]);
        let is_called = all.all_gather(call.is_ok().into())?[watcher] != 0;
        let to_watcher = listener.ok().filter(|_| is_called).and_then(|it| accept(&it, ticket).ok());
        let is_answered = all.all_gather(to_watcher.is_some().into())?[watched] != 0;
        if !is_answered {
            log::info!(
                "rank {here} cannot reach rank {watched} on {watched_host}, so only the launcher sees if that dies"
            );
        }
        let watched_end = call.ok().filter(|_| is_answered);
        let ends = Arc::new(Ends { to_watcher, watched: watched_end, is_over: AtomicBool::new(false) });
        let (rank, message, own) = (Rank::new(watched), DIED.to_owned(), ends.clone());
        let death =
            Failure { rank, host: watched_host, operation: None, kind: ErrorKind::Transport, message };
        // With no thread there is no watch, as with no connection.
        let _ =
            std::thread::Builder::new().name("lifeline".into()).spawn(move || own.watch(death, owns_process));
        Ok(Self(ends))
    }

    /// Has all other ranks end, in case the launcher does not see to that.
    pub(super) fn end_job(&self) {
        self.0.is_over.store(true, Ordering::Relaxed);
        self.0.say_last("another rank has ended the job");
    }
}

impl Ends {
    fn say_last(&self, words: &str) {
        if let Some(mut stream) = self.to_watcher.as_ref() {
            // The watcher may have gone first.
            let _ = stream.write_all(words.as_bytes()).and_then(|()| stream.shutdown(Shutdown::Write));
        }
    }

    fn watch(&self, death: Failure, owns_process: bool) {
        let (Some(mut stream), mut words) = (self.watched.as_ref(), String::new()) else { return };
        // A death closes the connection in order. A reset is the network's, and says nothing of the rank.
        let has_ended = stream.read_to_string(&mut words).is_ok();
        if !has_ended || words == GOODBYE || self.is_over.load(Ordering::Relaxed) {
            return;
        }
        if words.is_empty() {
            std::thread::sleep(LAUNCHERS_TURN);
            let report = JobError::new(vec![death], None);
            if owns_process {
                report.print_once();
                std::thread::sleep(LAUNCHERS_TURN);
            }
            words = report.to_string();
        }
        self.say_last(&words);
        if owns_process {
            std::process::exit(1);
        }
        LOSS.get_or_init(|| words);
    }
}

impl Drop for Lifeline {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
        self.0.say_last(GOODBYE);
        self.0.watched.iter().for_each(|stream| drop(stream.shutdown(Shutdown::Read)));
    }
}

/// Collective over `all`.
fn host_names<H: Handle>(all: &Comm<H>, layout: &Layout, of: [usize; 2]) -> Result<[String; 2]> {
    if layout.hosts.iter().all(|&host| host == 0) {
        return Ok(of.map(|_| layout.host_name.clone()));
    }
    let (mut own, mut names) = (layout.host_name.clone().into_bytes(), [Vec::new(), Vec::new()]);
    own.resize(8 * HOST_NAME_WORDS, 0);
    for &word in own.as_chunks().0 {
        let words = all.all_gather(u64::from_le_bytes(word))?;
        names.iter_mut().zip(of).for_each(|(name, rank)| name.extend(words[rank].to_le_bytes()));
    }
    Ok(names.map(|name| String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned()))
}

fn connect(host: &str, ticket: u64) -> io::Result<TcpStream> {
    let address = (host, ticket as u16).to_socket_addrs()?.find(|address| address.is_ipv4());
    let mut stream = TcpStream::connect_timeout(&address.ok_or(io::ErrorKind::NotFound)?, PATIENCE)?;
    stream.write_all(&ticket.to_le_bytes()).map(|()| stream)
}

/// The caller that shows the ticket.
fn accept(listener: &TcpListener, ticket: u64) -> io::Result<TcpStream> {
    let deadline = Instant::now() + PATIENCE;
    listener.set_nonblocking(true)?;
    while Instant::now() < deadline {
        let Ok((mut stream, _)) = listener.accept() else {
            std::thread::sleep(Duration::from_millis(1));
            continue;
        };
        let mut shown = [0; 8];
        stream.set_read_timeout(Some(PATIENCE))?;
        if stream.read_exact(&mut shown).is_ok() && u64::from_le_bytes(shown) == ticket {
            return Ok(stream);
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}
