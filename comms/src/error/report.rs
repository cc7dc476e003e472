//! The one report of a job that failed.

use std::fmt;
use std::io::Write as _;

use rankflow_proto::{self as proto, FailureKind};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::ids::name_ranks;
use crate::{Error, ErrorKind, Rank};

const CAUSES_SHOWN: usize = 8;
/// The statuses that a shell gives for a tool which a signal has ended.
const ENDED_BY_SIGINT: u8 = 130;
const ENDED_BY_SIGTERM: u8 = 143;
const ENDED_BY_SIGPIPE: u8 = 141;
/// `EX_TEMPFAIL`.
const RUN_AGAIN: u8 = 75;

/// Why one rank failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// The rank.
    pub rank: Rank,
    /// The name of its host.
    pub host: String,
    /// The operation whose receiver was running, or else one that the failure left open.
    pub operation: Option<String>,
    /// The kind of cause.
    pub kind: ErrorKind,
    /// The cause. For a panic it has the file and line.
    pub message: String,
}

/// Why a job failed. It displays as the report that `run` prints.
#[derive(Clone, thiserror::Error)]
pub struct JobError {
    failures: Vec<Failure>,
    /// The simulator's seed and ranks.
    replay: Option<(u64, usize)>,
    /// Whether any rank has printed it.
    printed: bool,
}

impl JobError {
    pub(crate) fn new(failures: Vec<Failure>, replay: Option<(u64, usize)>) -> Self {
        Self { failures, replay, printed: false }
    }

    /// The failure that stopped the job.
    pub fn first(&self) -> &Failure {
        &self.failures[0]
    }

    /// That one, then those of other ranks by rank. A rank that only stopped has none.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// The seed that replays it, if it happened in the simulator.
    pub fn seed(&self) -> Option<u64> {
        self.replay.map(|(seed, _)| seed)
    }

    /// Whether the job failed only because whoever read stdout has gone, as `head` does.
    fn is_closed_stdout(&self) -> bool {
        let broken_pipe = std::io::Error::from(Errno::PIPE).to_string();
        let stdout = std::io::stdout();
        let mut polled = [PollFd::new(&stdout, PollFlags::empty())];
        self.failures.iter().all(|failure| failure.message.contains(&broken_pipe))
            && poll(&mut polled, Some(&Timespec::default())).is_ok_and(|closed| closed > 0)
    }

    pub(crate) fn status(&self) -> u8 {
        match self.first() {
            _ if self.is_closed_stdout() => ENDED_BY_SIGPIPE,
            Failure { kind: ErrorKind::Interrupted, message, .. }
                if message.starts_with("the job was stopped by SIGINT") =>
            {
                ENDED_BY_SIGINT
            }
            Failure { kind: ErrorKind::Interrupted, .. } => ENDED_BY_SIGTERM,
            Failure { kind: ErrorKind::Suspended, .. } => RUN_AGAIN,
            _ => 1,
        }
    }

    pub(crate) fn print_once(&self) {
        if !self.printed && !self.is_closed_stdout() {
            // One write, so that a launcher does not cut other output into it.
            let is_stop = matches!(self.first().kind, ErrorKind::Interrupted | ErrorKind::Suspended);
            let topic = if is_stop { "" } else { "error: " };
            let _ = std::io::stderr().write_all(format!("{topic}{self}\n").as_bytes());
        }
    }

    pub(crate) fn printed_if(self, is_reporter: bool) -> Self {
        if is_reporter {
            self.print_once();
        }
        Self { printed: true, ..self }
    }
}

/// An error from before any rank ran.
impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        let host = crate::ids::host_name();
        Self::new(
            vec![Failure {
                rank: Rank::ROOT,
                host,
                operation: None,
                kind: error.kind(),
                message: error.to_string(),
            }],
            None,
        )
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut causes: Vec<(&Failure, Vec<u32>)> = Vec::new();
        for failure in &self.failures {
            match causes.iter_mut().find(|(known, _)| known.message == failure.message) {
                Some((_, others)) => others.push(failure.rank.0),
                None => causes.push((failure, Vec::new())),
            }
        }
        for (index, (failure, others)) in causes.iter().take(CAUSES_SHOWN).enumerate() {
            if index > 0 {
                f.write_str("\nalso: ")?;
            }
            let Failure { rank, host, operation, kind, message } = failure;
            // These are nobody's fault, or already name their ranks.
            if matches!(
                kind,
                ErrorKind::Deadlock
                    | ErrorKind::Mismatch
                    | ErrorKind::Interrupted
                    | ErrorKind::Suspended
                    | ErrorKind::Checkpoint
            ) || *kind == ErrorKind::Settings && *rank == Rank::ROOT
            {
                f.write_str(message)?;
                continue;
            }
            write!(f, "rank {rank} on {host} failed: {message}")?;
            if let Some(operation) = operation.as_ref().filter(|operation| !message.contains(*operation)) {
                write!(f, "\n  operation: {operation}")?;
            }
            if !others.is_empty() {
                write!(f, "\n  and so did {}", name_ranks(others))?;
            }
        }
        if let Some(more @ 1..) = causes.len().checked_sub(CAUSES_SHOWN) {
            write!(f, "\nalso: {more} more causes")?;
        }
        match self.replay {
            Some((seed, ranks)) => write!(
                f,
                "\nreplay it with RANKFLOW_TRANSPORT=sim RANKFLOW_RANKS={ranks} RANKFLOW_SEED={seed}"
            ),
            None => Ok(()),
        }
    }
}

/// The report, which reads better than its fields when a test unwraps it.
impl fmt::Debug for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

macro_rules! same_kinds {
    ($($kind:ident),*) => {
        impl From<Failure> for proto::Failure {
            fn from(Failure { rank, host, operation, kind, message }: Failure) -> Self {
                let kind = match kind { $(ErrorKind::$kind => FailureKind::$kind),* };
                Self { rank: rank.0, host, operation, kind: kind.into(), message }
            }
        }

        impl From<proto::Failure> for Failure {
            fn from(failure: proto::Failure) -> Self {
                let kind = match failure.kind() { $(FailureKind::$kind => ErrorKind::$kind),* };
                let proto::Failure { rank, host, operation, message, .. } = failure;
                Self { rank: Rank(rank), host, operation, kind, message }
            }
        }
    };
}

same_kinds!(
    Program,
    Panic,
    Settings,
    Usage,
    Mismatch,
    Codec,
    Memory,
    Spill,
    Transport,
    Unfinished,
    Deadlock,
    Stopped,
    Interrupted,
    Suspended,
    Checkpoint
);
