//! Handles to sends and receives that have started.

use std::fmt;

use crate::{Error, ErrorKind, Network, Rank, Result};

/// What a request waits for.
#[derive(Clone, Copy)]
pub(super) enum Goal {
    Room(Rank),
    Match(Rank),
    Message(Option<Rank>),
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Room(rank) => write!(f, "room to send to rank {rank}"),
            Self::Match(rank) => write!(f, "rank {rank} to receive its message"),
            Self::Message(Some(rank)) => write!(f, "a message from rank {rank}"),
            Self::Message(None) => write!(f, "a message from any rank"),
        }
    }
}

/// A send or a receive that has started, and that gives a `T` when it is complete.
///
/// Any pump advances it. If it is dropped, a send goes on, and a receive leaves its message to the
/// next.
#[must_use = "a request tells when it is complete only if it is tested or waited for"]
pub struct Request<T> {
    net: Network,
    goal: Goal,
    pending: Box<dyn Pending<T>>,
}

/// The work behind a request.
pub(super) trait Pending<T> {
    fn is_complete(&self) -> bool;

    /// Called only once it is complete.
    fn into_value(self: Box<Self>) -> T;
}

/// A send is only a test of whether it is complete.
impl<F: Fn() -> bool> Pending<()> for F {
    fn is_complete(&self) -> bool {
        self()
    }

    fn into_value(self: Box<Self>) {}
}

impl<T> Request<T> {
    pub(super) fn new(net: &Network, goal: Goal, pending: impl Pending<T> + 'static) -> Self {
        Self { net: net.clone(), goal, pending: Box::new(pending) }
    }

    fn is_complete(&self) -> bool {
        self.pending.is_complete()
    }

    /// Pumps once if need be, and says whether it is complete, so that [`wait`](Self::wait) would
    /// not wait.
    ///
    /// # Errors
    /// If the job has failed, or the call comes from inside a receiver.
    pub fn test(&mut self) -> Result<bool> {
        Ok(self.is_complete() || self.net.progress().map(|_| self.is_complete())?)
    }

    /// Pumps until it is complete.
    ///
    /// # Errors
    /// As [`test`](Self::test).
    #[track_caller]
    pub fn wait(self) -> Result<T> {
        self.net.wait_for(|| self.goal.to_string(), || Ok(self.is_complete()))?;
        Ok(self.pending.into_value())
    }
}

/// Waits until one of `requests` is complete. Removes it, and returns its index and its value.
///
/// # Errors
/// If there are no requests, or as [`Request::test`].
#[track_caller]
pub fn wait_any<T>(requests: &mut Vec<Request<T>>) -> Result<(usize, T)> {
    let first = requests.first().ok_or_else(|| Error::new(ErrorKind::Usage, "`wait_any` needs a request"))?;
    let (net, goal, others) = (first.net.clone(), first.goal, requests.len() - 1);
    let mut complete = Vec::new();
    let any_is_complete = || {
        complete.extend((0..requests.len()).filter(|&index| requests[index].is_complete()));
        Ok(!complete.is_empty())
    };
    net.wait_for(|| format!("{goal}, or one of {others} other requests"), any_is_complete)?;
    let index = complete[net.choose(complete.len())];
    requests.remove(index).wait().map(|value| (index, value))
}

/// Waits until all `requests` are complete, and returns their values in order.
///
/// # Errors
/// As [`Request::test`].
#[track_caller]
pub fn wait_all<T>(requests: impl IntoIterator<Item = Request<T>>) -> Result<Vec<T>> {
    // All must start before any is waited for, and a lazy iterator starts them as it goes.
    let requests: Vec<_> = requests.into_iter().collect();
    let mut values = Vec::with_capacity(requests.len());
    for request in requests {
        values.push(request.wait()?);
    }
    Ok(values)
}
