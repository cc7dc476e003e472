//! What a rank has registered, and the typed handles that name it.

use std::any::type_name;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Error, ErrorKind, Network, Result};

/// A registered command that takes an `A` and gives the root an `O`.
#[must_use = "only its handle can call a command"]
pub struct Command<A, O>(pub(super) Handle, PhantomData<fn(A) -> O>);

/// A registered job function from `J` to `R`.
#[must_use = "only its handle can run a job"]
pub struct JobFn<J, R>(pub(super) Handle, PhantomData<fn(J) -> R>);

impl<A, O> Clone for Command<A, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, O> Copy for Command<A, O> {}

impl<J, R> Clone for JobFn<J, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<J, R> Copy for JobFn<J, R> {}

#[derive(Clone, Copy)]
pub(super) struct Handle {
    registry: u64,
    key: Key,
}

/// How one rank names a command or a job function to another.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Key {
    pub(super) slot: usize,
    /// A hash of its types.
    signature: u64,
}

/// Runs a job and adds its result to the buffer. The inner error is the job's, the outer the rank's.
pub(super) type RunJob<'h> = dyn FnMut(usize, &[u8], &mut Vec<u8>) -> Result<Result<()>> + 'h;

/// A [`Registry`], whatever its state.
pub(super) trait Handlers {
    fn key(&self, handle: Handle) -> Result<Key>;
    /// Gives the root the result of all ranks.
    fn run_command(&mut self, key: Key, net: &Network, argument: &[u8]) -> Result<Option<Vec<u8>>>;
    /// Lends a job function to `body`.
    fn with_job(&mut self, key: Key, body: &mut dyn FnMut(&mut RunJob<'_>) -> Result<()>) -> Result<()>;
}

pub(super) struct Registry<'a, S> {
    pub(super) state: S,
    id: u64,
    commands: Slots<CommandFn<'a, S>>,
    jobs: Slots<BoxedJob<'a, S>>,
}

type CommandFn<'a, S> = Box<dyn FnMut(&mut S, &Network, &[u8]) -> Result<Option<Vec<u8>>> + 'a>;
type BoxedJob<'a, S> = Box<dyn FnMut(&mut S, usize, &[u8], &mut Vec<u8>) -> Result<Result<()>> + 'a>;

impl<'a, S> Registry<'a, S> {
    pub(super) fn new(state: S) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (commands, jobs) = (Slots::new("command"), Slots::new("job function"));
        Self { state, id: NEXT_ID.fetch_add(1, Ordering::Relaxed), commands, jobs }
    }

    pub(super) fn add_command<A, O>(
        &mut self,
        run: impl FnMut(&mut S, &Network, &[u8]) -> Result<Option<Vec<u8>>> + 'a,
    ) -> Command<A, O> {
        let key = self.commands.add(type_name::<fn(A) -> O>(), Box::new(run));
        Command(Handle { registry: self.id, key }, PhantomData)
    }

    pub(super) fn add_job<J, R>(
        &mut self,
        run: impl FnMut(&mut S, usize, &[u8], &mut Vec<u8>) -> Result<Result<()>> + 'a,
    ) -> JobFn<J, R> {
        let key = self.jobs.add(type_name::<fn(J) -> R>(), Box::new(run));
        JobFn(Handle { registry: self.id, key }, PhantomData)
    }
}

impl<S> Handlers for Registry<'_, S> {
    fn key(&self, handle: Handle) -> Result<Key> {
        let foreign = || Error::new(ErrorKind::Usage, "this was registered with another cluster");
        (handle.registry == self.id).then_some(handle.key).ok_or_else(foreign)
    }

    fn run_command(&mut self, key: Key, net: &Network, argument: &[u8]) -> Result<Option<Vec<u8>>> {
        self.commands.find(key)?(&mut self.state, net, argument)
    }

    fn with_job(&mut self, key: Key, body: &mut dyn FnMut(&mut RunJob<'_>) -> Result<()>) -> Result<()> {
        let run = self.jobs.find(key)?;
        body(&mut |index, input, out| run(&mut self.state, index, input, out))
    }
}

struct Slots<T> {
    noun: &'static str,
    entries: Vec<(Key, &'static str, T)>,
}

impl<T> Slots<T> {
    fn new(noun: &'static str) -> Self {
        Self { noun, entries: Vec::new() }
    }

    fn add(&mut self, types: &'static str, handler: T) -> Key {
        let key = Key { slot: self.entries.len(), signature: xxh3_64(types.as_bytes()) };
        self.entries.push((key, types, handler));
        key
    }

    fn find(&mut self, key: Key) -> Result<&mut T> {
        let found = match self.entries.get_mut(key.slot) {
            Some((own, _, handler)) if *own == key => return Ok(handler),
            Some((_, types, _)) => format!("registered it with other types, as {types}"),
            None => "has not registered it".to_owned(),
        };
        let (noun, slot) = (self.noun, key.slot);
        Err(Error::new(
            ErrorKind::Mismatch,
            format_args!(
                "the root sent {noun} {slot}, but this rank {found}; every rank must register the same \
                 {noun}s in the same order"
            ),
        ))
    }
}
