//! A mailbox: a handler on every rank.

use std::marker::PhantomData;

use super::{Address, MailStream};
use crate::codec::{Item, Record, View, field};
use crate::{Rank, Result, Scope};

/// A handler on each rank of a group, to which the program, a step or any handler may post records.
///
/// What one rank's program posts to another rank arrives in order, and so does what its handlers post.
/// [`Network::quiet`](crate::Network::quiet) waits until all has been handled. Clones are handles to the same
/// mailbox.
pub struct Mailbox<T> {
    address: Address,
    records: PhantomData<fn(T)>,
}

impl<T> Clone for Mailbox<T> {
    fn clone(&self) -> Self {
        Self { address: self.address.clone(), records: PhantomData }
    }
}

impl<T: Record> Mailbox<T> {
    /// Opens it on every rank of the group. `net` is a `&Network`, or a [`Scope`] if `handler` borrows.
    ///
    /// `handler` gets each record, and the mailbox itself. It runs inside rankflow's calls, and may post but
    /// not wait.
    ///
    /// # Errors
    /// If another rank opens something else, or the call comes from inside a handler. An error in `handler`
    /// fails the job.
    #[track_caller]
    pub fn open<'r>(
        net: impl Into<Scope<'r>>,
        mut handler: impl FnMut(View<'_, T>, &Self) -> Result<()> + 'r,
    ) -> Result<Self> {
        let scope = net.into();
        let stream = MailStream::open::<Self>(&scope, "mailbox")?;
        let address = stream.serve(scope, |address| {
            let own = Self { address, records: PhantomData };
            move |mut records, _| {
                while !records.is_empty() {
                    handler(field::read::<T>(&mut records)?, &own)?;
                }
                Ok(())
            }
        })?;
        stream.watch();
        stream.quiet("open").map(|()| Self { address, records: PhantomData })
    }

    /// Posts a record to the handler on `rank`. The program waits here while that rank is behind. A handler never
    /// does: what it posts is queued, on disk past the budget.
    ///
    /// # Errors
    /// If there is no such rank, the record is too large or cannot be encoded, or the job has failed.
    #[inline(always)]
    #[track_caller]
    pub fn post(&self, rank: Rank, record: &Item<T>) -> Result<()> {
        self.address.post::<T>(rank, record)
    }
}
