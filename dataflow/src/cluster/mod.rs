//! One root with workers: commands, the job queue and quantiles.
//!
//! Code cannot be sent, so every rank makes a [`Cluster`] and registers the same jobs and commands
//! with it. Then all [`listen`](Cluster::listen). That keeps the workers busy, and gives rank 0 the
//! [`Root`] through which it puts them to work.
//!
//! ```
//! use rankflow::{Settings, cluster::Cluster};
//!
//! rankflow::try_run(Settings::new().ranks(3), |net| {
//!     let mut cluster = Cluster::new(net)?;
//!     let square = cluster.job(|n: u64| Ok(n * n));
//!     let Some(mut root) = cluster.listen()? else { return Ok(()) };
//!     assert_eq!(root.map(square, 1..=4)?, [1, 4, 9, 16]);
//!     Ok(())
//! })
//! .unwrap();
//! ```

mod chunks;
mod handlers;
mod jobs;
mod letters;
mod quantile;
mod root;

pub use chunks::map_chunks;
pub use handlers::{Command, JobFn};
pub use jobs::{FailedJob, Queue};
pub use quantile::Numbers;
pub use root::Root;

use crate::codec::{decode, encode, field, item};
use crate::{Context, Network, Rank, Record, Result, catch_panic};
use handlers::{Handlers, Registry};
use jobs::Worker;
use letters::{Broadcast, Letters, Note, Order};

/// One rank's jobs and commands, and the state `S` that it keeps between them. The closures may
/// borrow anything that lives for `'a`, such as the network.
///
/// Every rank makes it, in the same order as its operations, and registers the same things in the
/// same order.
pub struct Cluster<'a, S = ()> {
    letters: Letters,
    registry: Registry<'a, S>,
}

impl Cluster<'_> {
    /// A cluster with no state. It never waits.
    ///
    /// # Errors
    /// If the budget is too small, or another rank opened something else.
    #[track_caller]
    pub fn new(net: &Network) -> Result<Self> {
        Self::with_state(net, ())
    }
}

impl<'a, S> Cluster<'a, S> {
    /// A cluster in which this rank keeps `state`. It never waits.
    ///
    /// # Errors
    /// As [`new`](Cluster::new).
    #[track_caller]
    pub fn with_state(net: &Network, state: S) -> Result<Self> {
        Ok(Self { letters: Letters::open(net)?, registry: Registry::new(state) })
    }

    /// This rank's state.
    pub fn state(&mut self) -> &mut S {
        &mut self.registry.state
    }

    /// Registers a job function. Its errors and panics reach the root as a [`FailedJob`].
    pub fn job<J: Record, R: Record>(&mut self, mut run: impl FnMut(J) -> Result<R> + 'a) -> JobFn<J, R> {
        self.job_with_state(move |_, _, input| run(input))
    }

    /// Registers a job function that also gets the rank's state, and the job's index in the input.
    pub fn job_with_state<J: Record, R: Record>(
        &mut self,
        mut run: impl FnMut(&mut S, usize, J) -> Result<R> + 'a,
    ) -> JobFn<J, R> {
        self.registry.add_job(move |state, index, input, out| {
            Ok(attempt(input, out, |input| run(state, index, input)))
        })
    }

    /// Registers a job function that gets what `set_up` made, and the job's index in the input.
    ///
    /// A rank runs `set_up` once, before its first such job. An error in it fails the program: a
    /// worker that cannot work would otherwise take every job and fail it.
    pub fn job_with_setup<W: 'a, J: Record, R: Record>(
        &mut self,
        mut set_up: impl FnMut(&mut S) -> Result<W> + 'a,
        mut run: impl FnMut(&mut W, usize, J) -> Result<R> + 'a,
    ) -> JobFn<J, R> {
        let mut tools = None;
        self.registry.add_job(move |state, index, input, out| {
            let tools = match &mut tools {
                Some(tools) => tools,
                None => tools.insert(set_up(state).context("cannot set up for jobs")?),
            };
            Ok(attempt(input, out, |input| run(tools, index, input)))
        })
    }

    /// Registers a command whose values are gathered in rank order.
    ///
    /// Every rank runs it, so it may open operations. For the same reason an error in it fails the
    /// program; put what the root should recover from in the value.
    pub fn command<A: Record, R: Record>(
        &mut self,
        mut run: impl FnMut(&mut S, A) -> Result<R> + 'a,
    ) -> Command<A, Vec<R>> {
        self.registry.add_command(move |state, net, argument| {
            net.gather(Rank::ROOT, run(state, decode(argument)?)?)?
                .map(|values| encode::<Vec<R>>(&values))
                .transpose()
        })
    }

    /// Registers a [`command`](Self::command) whose values are reduced, in rank order. `combine`
    /// must be associative, and need not commute.
    pub fn reducing_command<A: Record, R: Record>(
        &mut self,
        mut run: impl FnMut(&mut S, A) -> Result<R> + 'a,
        mut combine: impl FnMut(R, R) -> R + 'a,
    ) -> Command<A, R> {
        self.registry.add_command(move |state, net, argument| {
            let total = net.reduce(Rank::ROOT, run(state, decode(argument)?)?, &mut combine)?;
            total.map(|total| encode::<R>(item(&total))).transpose()
        })
    }

    /// On rank 0, returns the [`Root`] at once. On the others, serves it until it is dropped, and
    /// returns `None`. Every rank calls it, as often as the program likes.
    ///
    /// # Errors
    /// If a command or a set-up fails, ranks registered different things, or the program has failed.
    #[track_caller]
    pub fn listen(&mut self) -> Result<Option<Root<'_>>> {
        let (letters, handlers): (_, &mut dyn Handlers) = (&mut self.letters, &mut self.registry);
        if letters.net.is_root() {
            return Ok(Some(Root::new(letters, handlers)));
        }
        let (net, mut worker) = (letters.net.clone(), Worker::default());
        loop {
            let order = net.start_broadcast::<Broadcast>(Rank::ROOT, None)?;
            loop {
                let mut letter = None;
                let has_come = || {
                    letter = if order.is_complete()? { return Ok(true) } else { letters.take(|_| true)? };
                    Ok(letter.is_some())
                };
                net.wait_for(|| "a command or a job from the root".to_owned(), has_come)?;
                let Some(letter) = letter else { break };
                worker.serve(letter, letters, handlers)?;
            }
            let (order, mut argument) = order.wait()?;
            letters.turn += 1;
            let Order::Call { key, is_scattered } = order.value else { return Ok(None) };
            if is_scattered {
                argument = letters.wait("its part of the data", |letter| letter.note == Note::Argument)?.body;
            }
            handlers.run_command(key, &net.called_at(std::panic::Location::caller()), &argument)?;
        }
    }
}

/// Runs one job, and adds its result to `out` as a field of bytes.
#[inline]
fn attempt<J: Record, R: Record>(
    input: &[u8],
    out: &mut Vec<u8>,
    run: impl FnOnce(J) -> Result<R>,
) -> Result<()> {
    catch_panic(|| field::append_as_bytes::<R>(item(&run(decode(input)?)?), out))?
}
