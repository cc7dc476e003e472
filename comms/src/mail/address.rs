//! Posting to one handler: the fast path.

use std::cell::Cell;
use std::rc::Rc;

use super::block::Heading;
use super::lanes::{OpenRun, lane_to};
use super::office::{FIRST_TICKET, Registered};
use super::{Answers, MailStream};
use crate::codec::{Message, Record, field};
use crate::engine::Parcel;
use crate::error::error;
use crate::memory::Cursor;
use crate::{Rank, Result, Scope, TaskId};

/// The way to one handler of a [`MailStream`], on every rank. The handler stays until all ranks have dropped
/// their clones, and the group has then been quiet.
#[derive(Clone)]
pub struct Address {
    cursors: Rc<[Cursor]>,
    poster: Rc<Cell<usize>>,
    writer: TaskId,
    heading: Heading,
    stream: MailStream,
    handle: Rc<()>,
}

impl MailStream {
    /// Adds a handler, which is given some records end to end, as [`field::take`] reads them. If they are questions
    /// it must answer each. `make` makes it from its own address, which does not keep it alive.
    ///
    /// # Errors
    /// If `scope` has ended, or the call comes from inside a handler.
    pub fn serve<'r, H: FnMut(&[u8], &mut Answers<'_>) -> Result<()> + 'r>(
        &self,
        scope: impl Into<Scope<'r>>,
        make: impl FnOnce(Address) -> H,
    ) -> Result<Address> {
        let office = self.0.office.clone();
        office.net.engine.check_idle().and_then(|()| self.check_unvisited("updater"))?;
        office.last_handler.update(|last| last + 1);
        let heading = Heading { handler: office.last_handler.get(), ..Heading::default() };
        if heading.handler == FIRST_TICKET {
            return Err(error!(Usage, "a group cannot open more than 2^31 mailboxes"));
        }
        let address = || Address {
            cursors: self.0.lanes.cursors.clone(),
            poster: office.poster.clone(),
            writer: OpenRun::writer(heading),
            heading,
            stream: self.clone(),
            handle: Rc::new(()),
        };
        let (mut handler, own) = (make(address()), office.clone());
        let with_answers = move |parcel: Parcel<'_>| {
            let mut answers = Answers::to(&own, parcel);
            handler(parcel.records, &mut answers).and_then(|()| answers.finish())
        };
        let (handler, address) = (scope.into().lodge(Box::new(with_answers), office.clone())?, address());
        let registered =
            Registered { handler, stream: self.0.clone(), handle: Rc::downgrade(&address.handle) };
        office.handlers.borrow_mut().insert(heading.handler, registered);
        Ok(address)
    }
}

impl Address {
    /// The stream that it is of.
    #[inline]
    pub fn stream(&self) -> &MailStream {
        &self.stream
    }

    /// The same, for questions whose answers have this ticket.
    pub(super) fn with_ticket(&self, ticket: u32) -> Self {
        let heading = Heading { ticket, ..self.heading };
        Self { writer: OpenRun::writer(heading), heading, ..self.clone() }
    }

    /// Posts a record to the handler on `rank`. It pumps while there is no room, unless a handler, a receiver or
    /// a step calls it.
    ///
    /// # Errors
    /// If there is no such rank, the record is too large or cannot be encoded, or the job has failed.
    #[inline(always)]
    #[track_caller]
    pub fn post<T: Record>(&self, rank: Rank, message: impl Message<T>) -> Result<()> {
        let (lane, size) = (lane_to(rank.index(), self.poster.get()), message.size()?);
        if self.write(lane, size, &message)? {
            return Ok(());
        }
        let (run, framed) =
            (OpenRun { heading: self.heading, stride: field::stride::<T>() }, field::framed_size::<T>(size));
        // A small record is never lent to the slow path, so it can stay in registers.
        if self.stream.0.make_room(lane, run, framed)? || matches!(field::stride::<T>(), Some(..=64)) {
            assert!(self.write(lane, size, &message)?, "room was made");
            return Ok(());
        }
        self.stream
            .0
            .send_large(lane, self.heading, framed, |mut out| field::write_message(&message, &mut out))
    }

    #[inline(always)]
    fn write<T: Record>(&self, lane: usize, size: usize, message: &impl Message<T>) -> Result<bool> {
        let Some(cursor) = self.cursors.get(lane) else { return Ok(false) };
        cursor.write_record::<T, false>(self.writer, size, message)
    }
}
