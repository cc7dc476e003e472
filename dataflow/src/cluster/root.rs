//! What rank 0 can do while the others listen.

use super::handlers::{Command, Handle, Handlers, Job, Key};
use super::jobs::Queue;
use super::link::{Call, Link, Note};
use super::{map_chunks, tree};
use crate::codec::{Item, decode, encode};
use crate::{Bytes, Error, ErrorKind, Rank, Record, Result};

/// Rank 0's hold on a listening cluster. Dropping it stops the workers, and never waits.
///
/// Only rank 0 has one, and only while the cluster listens. Each use borrows it mutably, so a
/// command cannot start while another is in use:
///
/// ```compile_fail,E0499
/// # use rankflow::cluster::{Job, Root};
/// fn overlap(mut root: Root, job: Job<u64, u64>) -> rankflow::Result<()> {
///     for result in root.queue(job).in_order(0..)? {
///         root.map(job, [result?])?;
///     }
///     Ok(())
/// }
/// ```
pub struct Root<'c> {
    link: &'c mut Link,
    handlers: &'c mut dyn Handlers,
    jobs_per_rank: Vec<u64>,
}

impl<'c> Root<'c> {
    pub(super) fn new(link: &'c mut Link, handlers: &'c mut dyn Handlers) -> Self {
        Self { jobs_per_rank: vec![0; link.net.ranks()], link, handlers }
    }

    /// Runs a command on every rank, this one included.
    ///
    /// # Errors
    /// If it fails on any rank, or belongs to another cluster.
    #[track_caller]
    pub fn call<A: Record, O: Record>(&mut self, command: Command<A, O>, argument: &Item<A>) -> Result<O> {
        let call = Call { key: self.key(command.0)?, is_scattered: false };
        let argument = encode::<A>(argument)?;
        self.link.is_broken = true;
        self.link.pass_on(Note::Call(call), &argument)?;
        decode(&self.conclude(call, &argument)?)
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
        let call = Call { key: self.key(command.0)?, is_scattered: true };
        if data.len().checked_rem(chunk_size) != Some(0) {
            let problem = format!("{} elements are not whole chunks of {chunk_size}", data.len());
            return Err(Error::new(ErrorKind::Usage, problem));
        }
        let shares = map_chunks(data.len() / chunk_size, chunk_size, self.link.net.ranks());
        let (own, mut rest) = data.split_at(shares[0]);
        let own = encode::<Vec<T>>(own)?;
        self.link.is_broken = true;
        self.link.pass_on(Note::Call(call), &[])?;
        // Parts go straight, since the tree would carry each several times.
        for (rank, &share) in shares.iter().enumerate().skip(1) {
            let part = rest.split_off(..share).expect("the shares add up");
            self.link.send(Rank::new(rank), Note::Part, &encode::<Vec<T>>(part)?)?;
        }
        decode(&self.conclude(call, &own)?)
    }

    /// Hands jobs out as workers become free, and returns their results in input order.
    /// [`queue`](Self::queue) has the options and the other forms.
    ///
    /// # Errors
    /// As [`Queue::map`].
    #[track_caller]
    pub fn map<J: Record, R: Record>(
        &mut self,
        job: Job<J, R>,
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
        job: Job<J, R>,
        inputs: impl IntoIterator<Item = J>,
    ) -> Result<Vec<R>> {
        let inputs: Vec<J> = inputs.into_iter().collect();
        let shares = map_chunks(inputs.len(), 1, self.link.net.ranks());
        self.queue(job).in_shares(shares).map(inputs)
    }

    /// A job queue, to set options on and then to run.
    pub fn queue<J: Record, R: Record>(&mut self, job: Job<J, R>) -> Queue<'_, J, R> {
        Queue::new(self.link, self.handlers, &mut self.jobs_per_rank, job)
    }

    /// How many jobs each rank has reported since the cluster began to listen, failed ones too.
    pub fn jobs_per_rank(&self) -> &[u64] {
        &self.jobs_per_rank
    }

    fn key(&self, handle: Handle) -> Result<Key> {
        self.link.check_in_step().and_then(|()| self.handlers.key(handle))
    }

    #[track_caller]
    fn conclude(&mut self, call: Call, argument: &[u8]) -> Result<Bytes> {
        let value = tree::answer(self.link, self.handlers, call.key, argument)?;
        self.link.is_broken = false;
        Ok(value)
    }
}

impl Drop for Root<'_> {
    fn drop(&mut self) {
        // It fails only if the program has, which stops the workers too.
        let _ = self.link.pass_on(Note::Stop, &[]);
    }
}
