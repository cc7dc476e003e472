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
mod link;
mod quantile;
mod root;
mod tree;

pub use chunks::map_chunks;
pub use handlers::{Command, Job};
pub use jobs::{FailedJob, Queue};
pub use quantile::Numbers;
pub use root::Root;

use crate::codec::{decode, encode, item};
use crate::{Bytes, Context, Network, Record, Result, catch_panic};
use handlers::{Handlers, Registry};
use jobs::Worker;
use link::{Link, Note};

/// One rank's jobs and commands, and the state `S` that it keeps between them. The closures may
/// borrow anything that lives for `'a`, such as the network.
///
/// Every rank makes it, in the same order as its operations, and registers the same things in the
/// same order.
pub struct Cluster<'a, S = ()> {
    link: Link,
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
        Ok(Self { link: Link::open(net)?, registry: Registry::new(state) })
    }

    /// This rank's state.
    pub fn state(&mut self) -> &mut S {
        &mut self.registry.state
    }

    /// Registers a job function. Its errors and panics reach the root as a [`FailedJob`].
    pub fn job<J: Record, R: Record>(&mut self, mut run: impl FnMut(J) -> Result<R> + 'a) -> Job<J, R> {
        self.job_with_state(move |_, _, input| run(input))
    }

    /// Registers a job function that also gets the rank's state, and the job's index in the input.
    pub fn job_with_state<J: Record, R: Record>(
        &mut self,
        mut run: impl FnMut(&mut S, usize, J) -> Result<R> + 'a,
    ) -> Job<J, R> {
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
    ) -> Job<J, R> {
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
        self.registry.add_command(
            move |state, argument| encode::<Vec<R>>(&[run(state, decode(argument)?)?]),
            |lists| Ok(lists.concat()),
        )
    }

    /// Registers a [`command`](Self::command) whose values are reduced, in rank order. `combine`
    /// must be associative, and need not commute.
    pub fn reducing_command<A: Record, R: Record>(
        &mut self,
        mut run: impl FnMut(&mut S, A) -> Result<R> + 'a,
        mut combine: impl FnMut(R, R) -> R + 'a,
    ) -> Command<A, R> {
        let merge = move |values: &[Bytes]| {
            let add = |total, value: &Bytes| decode(value).map(|value| combine(total, value));
            encode::<R>(item(&values[1..].iter().try_fold(decode(&values[0])?, add)?))
        };
        self.registry
            .add_command(move |state, argument| encode::<R>(item(&run(state, decode(argument)?)?)), merge)
    }

    /// On rank 0, returns the [`Root`] at once. On the others, serves it until it is dropped, and
    /// returns `None`. Every rank calls it, as often as the program likes.
    ///
    /// # Errors
    /// If a command or a set-up fails, ranks registered different things, or the program has failed.
    #[track_caller]
    pub fn listen(&mut self) -> Result<Option<Root<'_>>> {
        let (link, handlers): (_, &mut dyn Handlers) = (&mut self.link, &mut self.registry);
        if link.net.is_root() {
            return Ok(Some(Root::new(link, handlers)));
        }
        let mut worker = Worker::default();
        loop {
            let letter = link.wait("a command or a job from the root", |_| true)?;
            match letter.note {
                Note::Stop => return link.pass_on(Note::Stop, &[]).map(|()| None),
                Note::Call(call) => {
                    link.pass_on(letter.note, &letter.body)?;
                    let argument = if call.is_scattered {
                        link.wait("its part of the data", |letter| letter.note == Note::Part)?.body
                    } else {
                        letter.body
                    };
                    tree::answer(link, handlers, call.key, &argument)?;
                }
                _ => worker.serve(letter, link, handlers)?,
            }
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
    catch_panic(|| jobs::append_framed::<R>(item(&run(decode(input)?)?), out))?
}
