//! The sending half of an operation.

use crate::codec::{self, Item};
use crate::edge::EdgeSender;
use crate::{Record, Result, TaskId};

/// The rule that picks each record's target.
pub trait Route<T: Record> {
    /// The lane of `edge` for the record.
    ///
    /// # Errors
    /// If the record has no target.
    fn lane(&mut self, edge: &EdgeSender<T>, source: TaskId, record: &Item<T>) -> Result<usize>;

    /// What [`Sender::send`] does.
    ///
    /// # Errors
    /// As [`Sender::send`].
    #[inline(always)]
    #[track_caller]
    fn send(&mut self, edge: &EdgeSender<T>, source: TaskId, record: &Item<T>) -> Result<()> {
        edge.send(source, self.lane(edge, source, record)?, record)
    }

    /// What [`Sender::try_send`] does.
    ///
    /// # Errors
    /// As [`Sender::send`].
    #[inline(always)]
    fn try_send(&mut self, edge: &EdgeSender<T>, source: TaskId, record: &Item<T>) -> Result<bool> {
        edge.try_send(source, self.lane(edge, source, record)?, record)
    }

    /// Sends a record that is already encoded, unless it must see the record itself. Its errors are
    /// those of [`Sender::send`].
    #[inline(always)]
    fn send_encoded(&mut self, _edge: &EdgeSender<T>, _source: TaskId, _record: &[u8]) -> Option<Result<()>> {
        None
    }

    /// What [`Sender::send_slice`] does.
    ///
    /// # Errors
    /// As [`Sender::send`].
    #[inline]
    #[track_caller]
    fn send_slice(&mut self, edge: &EdgeSender<T>, source: TaskId, records: &[T]) -> Result<()> {
        for record in records {
            self.send(edge, source, codec::item(record))?;
        }
        Ok(())
    }
}

/// The route of an operation in which any record may go to any target.
#[diagnostic::on_unimplemented(
    message = "this operation picks each record's target itself; `send_to` is for a `Partition`"
)]
pub trait AnyTarget {}

/// Sends this rank's records into an operation. Its part of the stream ends when the last clone
/// is dropped, or at [`end`](Self::end).
pub struct Sender<T, W> {
    pub(crate) edge: EdgeSender<T>,
    pub(crate) route: W,
}

impl<T, W: Clone> Clone for Sender<T, W> {
    fn clone(&self) -> Self {
        Self { edge: self.edge.clone(), route: self.route.clone() }
    }
}

impl<T: Record, W: Route<T>> Sender<T, W> {
    /// Sends a record from a local source, and pumps while it waits for room.
    ///
    /// Inside a receiver it does not wait. It overdraws, and that receiver gets no more input until
    /// the overdraft has left.
    ///
    /// # Errors
    /// If `source` is not a local source, the record is too large or cannot be encoded, or the job
    /// has failed.
    #[inline(always)]
    #[track_caller]
    pub fn send(&mut self, source: TaskId, record: &Item<T>) -> Result<()> {
        self.route.send(&self.edge, source, record)
    }

    /// Like [`send`](Self::send), to `target` in place of the one that the operation would pick.
    ///
    /// # Errors
    /// As [`send`](Self::send), or if `target` is not one of the operation's.
    #[inline(always)]
    #[track_caller]
    pub fn send_to(&self, source: TaskId, target: TaskId, record: &Item<T>) -> Result<()>
    where
        W: AnyTarget,
    {
        self.edge.send(source, self.edge.lane_to(target)?, record)
    }

    /// Sends a record if there is room for it, and says whether there was. It never waits or pumps.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline(always)]
    pub fn try_send(&mut self, source: TaskId, record: &Item<T>) -> Result<bool> {
        self.route.try_send(&self.edge, source, record)
    }

    /// Sends each record of a slice. Where all go to one target, plain ones are copied in bulk.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline]
    #[track_caller]
    pub fn send_slice(&mut self, source: TaskId, records: &[T]) -> Result<()> {
        self.route.send_slice(&self.edge, source, records)
    }

    /// Sends each record of an iterator.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline]
    #[track_caller]
    pub fn send_all(&mut self, source: TaskId, records: impl IntoIterator<Item = T>) -> Result<()> {
        for record in records {
            self.send(source, codec::item(&record))?;
        }
        Ok(())
    }
}

impl<T: Record, W> Sender<T, W> {
    /// A sender that sends on `edge` where `route` says.
    pub fn new(edge: EdgeSender<T>, route: W) -> Self {
        Self { edge, route }
    }

    /// The edge that it sends on.
    #[inline]
    pub fn edge(&self) -> &EdgeSender<T> {
        &self.edge
    }

    /// Sends part-filled buffers now. It never waits.
    ///
    /// # Errors
    /// If the job has failed.
    #[inline]
    pub fn flush(&self) -> Result<()> {
        self.edge.flush()
    }

    /// Ends the round of one source. It never waits. A target sees the end of a round once every
    /// source has ended it.
    ///
    /// # Errors
    /// If `source` is not a local source, or the job has failed.
    pub fn end_round(&self, source: TaskId) -> Result<()> {
        self.edge.end_round(source)
    }

    /// Ends the stream of this rank's sources, for every clone. It never waits.
    pub fn end(&self) {
        self.edge.end();
    }
}
