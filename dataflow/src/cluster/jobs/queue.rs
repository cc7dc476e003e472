//! The options of a sweep, and the forms in which its results come.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use super::FailedJob;
use super::inputs::{Inputs, Source};
use super::journal::Journal;
use super::lazy::{Lazy, Yield};
use super::roster::Roster;
use super::sweep::{Outcomes, RootParts, Sweep};
use crate::cluster::handlers::{Handlers, JobFn};
use crate::cluster::letters::Letters;
use crate::codec::decode;
use crate::{Error, ErrorKind, Record, Result};

const IN_FLIGHT_PER_WORKER: usize = 1024;

/// A job queue that has not started. [`Root::queue`](crate::cluster::Root::queue) makes one.
///
/// When a sweep ends early, workers finish the job that they are in and drop the rest. The root
/// does not wait for them, and no later sweep sees their results.
#[must_use = "a queue does nothing until it is given inputs"]
pub struct Queue<'r, J, R> {
    root: RootParts<'r>,
    job: JobFn<J, R>,
    retries: u32,
    root_works: bool,
    in_flight: Option<usize>,
    journal: Option<PathBuf>,
    journal_version: Option<String>,
    shares: Option<Vec<usize>>,
}

impl<'r, J: Record, R: Record> Queue<'r, J, R> {
    pub(in crate::cluster) fn new(
        letters: &'r mut Letters,
        handlers: &'r mut dyn Handlers,
        jobs_per_rank: &'r mut [u64],
        job: JobFn<J, R>,
    ) -> Self {
        let root = RootParts { letters, handlers, jobs_per_rank };
        Self {
            root,
            job,
            retries: 0,
            root_works: false,
            in_flight: None,
            journal: None,
            journal_version: None,
            shares: None,
        }
    }

    pub(in crate::cluster) fn in_shares(self, shares: Vec<usize>) -> Self {
        Self { shares: Some(shares), ..self.root_works(true) }
    }

    /// Tries a failed job up to this many more times, on another worker if there is one.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Whether the root runs jobs too. It hands out none while it is in one. With one rank it
    /// always does.
    pub fn root_works(self, root_works: bool) -> Self {
        Self { root_works, ..self }
    }

    /// For the lazy forms: the most inputs that have been read and not yet yielded. The default
    /// is 1,024 for each worker.
    pub fn in_flight(self, jobs: usize) -> Self {
        Self { in_flight: Some(jobs), ..self }
    }

    /// Appends each result to this file as it arrives, and skips the jobs whose results it holds.
    pub fn journal(self, path: impl AsRef<Path>) -> Self {
        Self { journal: Some(path.as_ref().to_owned()), ..self }
    }

    /// Names what the job function computes, so that its journal outlives a new build of the program.
    /// Without it a journal belongs to the build that wrote it. Put in it whatever the results depend
    /// on beside their inputs.
    pub fn journal_version(self, version: impl ToString) -> Self {
        Self { journal_version: Some(version.to_string()), ..self }
    }

    /// The results in input order. It stops at the first failure to arrive.
    ///
    /// # Errors
    /// A [`FailedJob`], or as [`map_all`](Self::map_all).
    #[track_caller]
    pub fn map(self, inputs: impl IntoIterator<Item = J>) -> Result<Vec<R>> {
        self.collect(Box::new(inputs.into_iter()), |outcome| Ok(outcome?))
    }

    /// The outcome of every job, in input order.
    ///
    /// # Errors
    /// If the journal is refused or cannot be written, an input cannot be sent, the job function
    /// belongs to another cluster, or the program has failed.
    #[track_caller]
    pub fn map_all(self, inputs: impl IntoIterator<Item = J>) -> Result<Vec<Result<R, FailedJob>>> {
        self.collect(Box::new(inputs.into_iter()), Ok)
    }

    /// Yields the results in input order, and reads `inputs` only as needed, so they may be endless.
    ///
    /// A [`FailedJob`] is an error in the place of its result, and the rest follow. Any other
    /// error is the last item. Dropping the iterator ends the sweep.
    ///
    /// # Errors
    /// As [`map_all`](Self::map_all).
    pub fn in_order(
        self,
        inputs: impl IntoIterator<Item = J, IntoIter: 'r>,
    ) -> Result<impl Iterator<Item = Result<R>>> {
        Ok(self.lazily(Box::new(inputs.into_iter()), Yield::Input)?.map(|outcome| Ok(outcome?.1)))
    }

    /// Like [`in_order`](Self::in_order), but yields each result as it arrives, with its index.
    ///
    /// # Errors
    /// As [`map_all`](Self::map_all).
    pub fn as_finished(
        self,
        inputs: impl IntoIterator<Item = J, IntoIter: 'r>,
    ) -> Result<impl Iterator<Item = Result<(usize, R)>>> {
        self.lazily(Box::new(inputs.into_iter()), Yield::Finish)
    }

    fn start<'s>(self, source: Box<dyn Source + 's>) -> Result<Sweep<'r, 's>> {
        self.root.letters.check_in_step()?;
        let (key, net) = (self.root.handlers.key(self.job.0)?, &self.root.letters.net);
        let inputs = match &self.journal {
            Some(path) => {
                let journal = Journal::open::<J, R>(path, self.journal_version, key.slot, net.now())?;
                Inputs::resuming(source, journal, net.budget())?
            }
            None => Inputs::new(source, net.budget()),
        };
        let roster = Roster::new(net.ranks(), self.root_works);
        Ok(Sweep::new(self.root, key, inputs, roster, self.retries))
    }

    fn lazily(self, source: Box<dyn Source + 'r>, order: Yield) -> Result<Lazy<'r, R>> {
        let in_flight = self.in_flight;
        if in_flight == Some(0) {
            return Err(Error::new(ErrorKind::Usage, "`in_flight` must be at least 1"));
        }
        let sweep = self.start(source)?;
        let in_flight = in_flight.unwrap_or(IN_FLIGHT_PER_WORKER * sweep.roster.workers());
        Ok(Lazy::new(sweep, order, in_flight))
    }

    #[track_caller]
    fn collect<T>(
        mut self,
        source: Box<dyn Source + '_>,
        keep: impl FnMut(Result<R, FailedJob>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let shares = self.shares.take();
        let mut sink = InOrder { done: Vec::new(), early: VecDeque::new(), keep, result: PhantomData };
        let mut sweep = self.start(source)?;
        if let Some(shares) = shares {
            sweep.deal(&shares, &mut sink)?;
        }
        while sweep.advance(&mut sink)? {}
        Ok(sink.done)
    }
}

/// Puts outcomes back in the order of their jobs.
struct InOrder<R, T, F> {
    done: Vec<T>,
    /// The places after those, while the first of them is empty.
    early: VecDeque<Option<T>>,
    keep: F,
    result: PhantomData<fn(R)>,
}

impl<R: Record, T, F: FnMut(Result<R, FailedJob>) -> Result<T>> Outcomes for InOrder<R, T, F> {
    #[inline(always)]
    fn accept(&mut self, index: usize, outcome: Result<&[u8], FailedJob>) -> Result<()> {
        let outcome =
            (self.keep)(outcome.map_or_else(|failure| Ok(Err(failure)), |result| decode(result).map(Ok))?)?;
        let ahead = index - self.done.len();
        if ahead == 0 && self.early.is_empty() {
            self.done.push(outcome);
        } else {
            self.early.resize_with(self.early.len().max(ahead + 1), || None);
            self.early[ahead] = Some(outcome);
            self.done.extend(std::iter::from_fn(|| self.early.pop_front_if(|first| first.is_some())?));
        }
        Ok(())
    }
}
