//! What rank 0 can do while the others listen.

use std::panic::Location;

use super::handlers::{Command, Handle, Handlers, JobFn, Key};
use super::jobs::Queue;
use super::letters::{Broadcast, Letters, Note, Order};
use super::map_chunks;
use crate::codec::{Item, decode, encode};
use crate::{Bytes, Error, ErrorKind, Rank, Record, Result};

/// Rank 0's hold on a listening cluster. Dropping it stops the workers, and never waits.
///
/// Only rank 0 has one, and only while the cluster listens. Each use borrows it mutably, so a
/// command cannot start while another is in use:
///
/// ```compile_fail,E0499
/// # use rankflow::cluster::{JobFn, Root};
/// fn overlap(mut root: Root, job: JobFn<u64, u64>) -> rankflow::Result<()> {
///     for result in root.queue(job).in_order(0..)? {
///         root.map(job, [result?])?;
///     }
///     Ok(())
/// }
/// ```
pub struct Root<'c> {
    letters: &'c mut Letters,
    handlers: &'c mut dyn Handlers,
    jobs_per_rank: Vec<u64>,
}

impl<'c> Root<'c> {
    pub(super) fn new(letters: &'c mut Letters, handlers: &'c mut dyn Handlers) -> Self {
        Self { jobs_per_rank: vec![0; letters.net.ranks()], letters, handlers }
    }

    /// Runs a command on every rank, this one included.
    ///
    /// # Errors
    /// If it fails on any rank, or belongs to another cluster.
    #[track_caller]
    pub fn call<A: Record, O: Record>(&mut self, command: Command<A, O>, argument: &Item<A>) -> Result<O> {
        let (key, argument) = (self.key(command.0)?, Bytes::from(encode::<A>(argument)?));
        self.order(Order::Call { key, is_scattered: false }, argument.clone())?;
        self.conclude(key, &argument)
    }

    /// Runs a command on every rank, with its part of `data` as [`map_chunks`] splits it.
    ///
    /// # Errors
    /// As [`call`](Self::call).
    #[track_caller]
    pub fn scatter<T: Record, O: Record>(&mut self, command: Command<Vec<T>, O>, data: &[T]) -> Result<O> {
        self.scatter_chunks(command, data, 1)
    }

    /// Like [`scatter`](Self::scatter), but never splits a chunk, such as the row of a matrix.
    ///
    /// # Errors
    /// As [`call`](Self::call), or if `data` is not whole chunks.
    #[track_caller]
    pub fn scatter_chunks<T: Record, O: Record>(
        &mut self,
        command: Command<Vec<T>, O>,
        data: &[T],
        chunk_size: usize,
    ) -> Result<O> {
        let key = self.key(command.0)?;
        if data.len().checked_rem(chunk_size) != Some(0) {
            let problem = format!("{} elements are not whole chunks of {chunk_size}", data.len());
            return Err(Error::new(ErrorKind::Usage, problem));
        }
        let shares = map_chunks(data.len() / chunk_size, chunk_size, self.letters.net.ranks());
        let (own, mut rest) = data.split_at(shares[0]);
        let own = encode::<Vec<T>>(own)?;
        self.order(Order::Call { key, is_scattered: true }, Bytes::new())?;
        // Parts go straight, since the tree would carry each several times.
        for (rank, &share) in shares.iter().enumerate().skip(1) {
            let part = rest.split_off(..share).expect("the shares add up");
            self.letters.send(Rank::new(rank), Note::Argument, encode::<Vec<T>>(part)?)?;
        }
        self.conclude(key, &own)
    }

    /// Hands jobs out as workers become free, and returns their results in input order.
    /// [`queue`](Self::queue) has the options and the other forms.
    ///
    /// # Errors
    /// As [`Queue::map`].
    #[track_caller]
    pub fn map<J: Record, R: Record>(
        &mut self,
        job: JobFn<J, R>,
        inputs: impl IntoIterator<Item = J>,
    ) -> Result<Vec<R>> {
        self.queue(job).map(inputs)
    }

    /// Like [`map`](Self::map), but [`map_chunks`] fixes each rank's run of jobs, this rank's too.
    ///
    /// # Errors
    /// As [`Queue::map`].
    #[track_caller]
    pub fn map_static<J: Record, R: Record>(
        &mut self,
        job: JobFn<J, R>,
        inputs: impl IntoIterator<Item = J>,
    ) -> Result<Vec<R>> {
        let inputs: Vec<J> = inputs.into_iter().collect();
        let shares = map_chunks(inputs.len(), 1, self.letters.net.ranks());
        self.queue(job).in_shares(shares).map(inputs)
    }

    /// A job queue, to set options on and then to run.
    pub fn queue<J: Record, R: Record>(&mut self, job: JobFn<J, R>) -> Queue<'_, J, R> {
        Queue::new(self.letters, self.handlers, &mut self.jobs_per_rank, job)
    }

    /// How many jobs each rank has reported since the cluster began to listen, failed ones too.
    pub fn jobs_per_rank(&self) -> &[u64] {
        &self.jobs_per_rank
    }

    fn key(&self, handle: Handle) -> Result<Key> {
        self.letters.check_in_step().and_then(|()| self.handlers.key(handle))
    }

    #[track_caller]
    fn order(&mut self, order: Order, argument: Bytes) -> Result<()> {
        (self.letters.is_broken, self.letters.turn) = (true, self.letters.turn + 1);
        self.letters.net.broadcast::<Broadcast>(Rank::ROOT, Some((order.into(), argument))).map(drop)
    }

    #[track_caller]
    fn conclude<O: Record>(&mut self, key: Key, argument: &[u8]) -> Result<O> {
        let result =
            self.handlers.run_command(key, &self.letters.net.called_at(Location::caller()), argument)?;
        self.letters.is_broken = false;
        decode(&result.expect("the root gets it"))
    }
}

impl Drop for Root<'_> {
    fn drop(&mut self) {
        // Otherwise the program fails, which stops the workers too. So it does if this fails.
        if !self.letters.is_broken {
            self.letters.turn += 1;
            let _ = self
                .letters
                .net
                .start_broadcast::<Broadcast>(Rank::ROOT, Some((Order::Stop.into(), Bytes::new())));
        }
    }
}
