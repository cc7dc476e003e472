//! Work that has started, and that the program waits for later.

use crate::{Error, ErrorKind, Network, Result};

/// A send, a receive or a collective call that has started, and that gives a `T` when it is complete.
///
/// Any pump advances it. If it is dropped, a receive leaves its message to the next, and the others
/// go on.
#[must_use = "a request tells when it is complete only if it is tested or waited for"]
pub struct Request<T> {
    net: Network,
    pending: Box<dyn Pending<T>>,
}

/// The work behind a request.
pub(crate) trait Pending<T> {
    /// Does what it can without a pump, and says whether it is complete.
    fn poll(&self) -> Result<bool>;

    /// What it waits for, in words.
    fn goal(&self) -> String;

    /// Called only once it is complete.
    fn take(&self) -> T;

    #[track_caller]
    fn wait(&self, net: &Network) -> Result<T> {
        net.wait_for(|| self.goal(), || self.poll())?;
        net.engine.pump_if_overdue().map(|()| self.take())
    }
}

impl<T> Request<T> {
    #[inline]
    pub(crate) fn new(net: &Network, pending: impl Pending<T> + 'static) -> Self {
        Self { net: net.clone(), pending: Box::new(pending) }
    }

    /// Whether it is complete. It never waits or pumps.
    ///
    /// # Errors
    /// If the job fails.
    pub fn is_complete(&self) -> Result<bool> {
        self.pending.poll()
    }

    /// Pumps once if need be, and says whether it is complete, so that [`wait`](Self::wait) would
    /// not.
    ///
    /// # Errors
    /// If the job has failed, or the call comes from inside a receiver.
    pub fn test(&mut self) -> Result<bool> {
        Ok(self.pending.poll()? || self.net.progress().and_then(|_| self.pending.poll())?)
    }

    /// Waits until it is complete.
    ///
    /// # Errors
    /// As [`test`](Self::test).
    #[inline]
    #[track_caller]
    pub fn wait(self) -> Result<T> {
        self.pending.wait(&self.net)
    }
}

/// Waits until one of `requests` is complete. Removes it, and returns its index and its value.
///
/// # Errors
/// If there are no requests, or as [`Request::test`].
#[track_caller]
pub fn wait_any<T>(requests: &mut Vec<Request<T>>) -> Result<(usize, T)> {
    let first = requests.first().ok_or_else(|| Error::new(ErrorKind::Usage, "`wait_any` needs a request"))?;
    let (net, others, mut complete) = (first.net.clone(), requests.len() - 1, Vec::new());
    let any_is_complete = || {
        for (index, request) in requests.iter().enumerate() {
            complete.extend(request.pending.poll()?.then_some(index));
        }
        Ok(!complete.is_empty())
    };
    net.wait_for(|| format!("{}, or one of {others} other requests", first.pending.goal()), any_is_complete)?;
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
