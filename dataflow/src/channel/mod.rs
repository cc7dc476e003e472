//! Typed messages from one rank to another, on the same edges and pump as the operations.

mod mailbox;
mod outgoing;
mod receipts;
mod request;

use std::cell::RefCell;
use std::rc::Rc;

pub use request::{Request, wait_all, wait_any};

use crate::codec::Item;
use crate::edge::EdgeSpec;
use crate::{Error, ErrorKind, Network, Rank, Record, Result};
use mailbox::{Delivery, Mailbox, Slot};
use outgoing::Outgoing;
use receipts::Receipts;

/// Messages of `T` between any two ranks. It takes the place of an MPI tag: on one channel,
/// messages from one rank to another never overtake each other.
///
/// Every rank opens it, in the same order as its operations. It closes when its clones and
/// requests have been dropped on every rank, and a message that is still unreceived then fails the
/// job. Messages that wait to be received count toward the budget, and spill beyond it.
///
/// Where a method takes `from`, pass a [`Rank`], or `None` for any rank.
///
/// ```
/// use rankflow::{Channel, Rank, Settings};
///
/// rankflow::try_run(Settings::new().ranks(3), |net| {
///     let greetings = Channel::<String>::open(net)?;
///     let next = Rank::new((net.rank().index() + 1) % net.ranks());
///     greetings.send(next, "hello")?;
///     let (from, greeting) = greetings.recv_any()?;
///     assert_eq!((greeting.as_str(), (from.index() + 1) % net.ranks()), ("hello", net.rank().index()));
///     Ok(())
/// })
/// .unwrap();
/// ```
pub struct Channel<T: Record>(Rc<Ends<T>>);

struct Ends<T: Record> {
    net: Network,
    outgoing: Rc<Outgoing<T>>,
    mailbox: Rc<RefCell<Mailbox<T>>>,
    receipts: Rc<Receipts>,
}

/// A message that is waiting to be received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// Its sender.
    pub from: Rank,
    /// The size of its encoding.
    pub bytes: usize,
}

impl<T: Record> Clone for Channel<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Record> Drop for Ends<T> {
    fn drop(&mut self) {
        self.receipts.close();
    }
}

/// A receive that has started. It keeps the channel open.
struct Receive<T: Record> {
    slot: Rc<Slot<T>>,
    ends: Rc<Ends<T>>,
}

impl<T: Record> request::Pending<(Rank, T)> for Receive<T> {
    fn is_complete(&self) -> bool {
        self.slot.borrow().is_some()
    }

    fn into_value(self: Box<Self>) -> (Rank, T) {
        self.slot.take().expect("it is complete").1
    }
}

impl<T: Record> Drop for Receive<T> {
    fn drop(&mut self) {
        if let Some(matched) = self.slot.take() {
            self.ends.mailbox.borrow_mut().give_back(matched);
        }
    }
}

/// Unless it says otherwise, a method fails if a rank does not exist, a message is too large or
/// cannot be encoded, or the job has failed.
#[allow(clippy::missing_errors_doc, reason = "the block's doc lists them")]
impl<T: Record> Channel<T> {
    /// Opens a channel. It never waits.
    #[track_caller]
    pub fn open(net: &Network) -> Result<Self> {
        Self::open_as(net, |spec| spec)
    }

    /// Opens a channel with a name, for reports.
    #[track_caller]
    pub fn open_named(net: &Network, name: &str) -> Result<Self> {
        Self::open_as(net, |spec| spec.named(name))
    }

    #[track_caller]
    fn open_as(net: &Network, options: impl FnOnce(EdgeSpec) -> EdgeSpec) -> Result<Self> {
        let ranks = net.plan(net.ranks())?;
        let spec = options(EdgeSpec::new("channel", &ranks, &ranks));
        let receipts = Receipts::open(net, &spec)?;
        let mailbox = Rc::new(RefCell::new(Mailbox::new(net, &spec.budget(net), receipts.clone())));
        let (edge, results) = spec.open(net, |_| Ok(Delivery(mailbox.clone())))?;
        results.detach();
        Ok(Self(Rc::new(Ends {
            net: net.clone(),
            outgoing: Outgoing::new(net, &spec, edge),
            mailbox,
            receipts,
        })))
    }

    /// Sends a message eagerly: it returns once the message is buffered and on its way.
    #[inline]
    #[track_caller]
    pub fn send(&self, to: Rank, message: &Item<T>) -> Result<()> {
        self.0.outgoing.send(self.existing(to)?, message)
    }

    /// Sends a message synchronously: it returns once a receive has matched it.
    #[track_caller]
    pub fn send_sync(&self, to: Rank, message: &Item<T>) -> Result<()> {
        self.start_send_sync(to, message)?.wait()
    }

    /// Starts an eager send. It copies the message, and never waits.
    pub fn start_send(&self, to: Rank, message: &Item<T>) -> Result<Request<()>> {
        let (count, ends) = (self.0.outgoing.start(self.existing(to)?, message)?, self.0.clone());
        Ok(Request::new(&self.0.net, request::Goal::Room(to), move || ends.outgoing.has_buffered(to, count)))
    }

    /// Starts a synchronous send. It copies the message, and never waits.
    pub fn start_send_sync(&self, to: Rank, message: &Item<T>) -> Result<Request<()>> {
        let (count, ends) = (self.0.outgoing.start(self.existing(to)?, message)?, self.0.clone());
        ends.receipts.ask(to, count)?;
        Ok(Request::new(&self.0.net, request::Goal::Match(to), move || ends.receipts.has_matched(to, count)))
    }

    /// Waits for the next message from one rank.
    #[inline]
    #[track_caller]
    pub fn recv(&self, from: Rank) -> Result<T> {
        self.wait(Some(from), Mailbox::take).map(|(_, message)| message)
    }

    /// Waits for the next message from any rank.
    #[track_caller]
    pub fn recv_any(&self) -> Result<(Rank, T)> {
        self.wait(None, Mailbox::take)
    }

    /// The next message, if one has arrived. It never waits or pumps.
    pub fn try_recv(&self, from: impl Into<Option<Rank>>) -> Result<Option<(Rank, T)>> {
        self.0.mailbox.borrow_mut().take(self.existing_or_any(from.into())?)
    }

    /// Starts a receive. Receives match in the order that they start, and dropping one cancels it.
    /// If it had matched a message, the next receive gets that.
    pub fn start_recv(&self, from: impl Into<Option<Rank>>) -> Result<Request<(Rank, T)>> {
        let (from, ends) = (self.existing_or_any(from.into())?, self.0.clone());
        let slot = ends.mailbox.borrow_mut().post(from)?;
        Ok(Request::new(&self.0.net, request::Goal::Message(from), Receive { slot, ends }))
    }

    /// Waits for a message, and describes it without receiving it.
    #[track_caller]
    pub fn probe(&self, from: impl Into<Option<Rank>>) -> Result<Envelope> {
        self.wait(from.into(), Mailbox::peek)
    }

    /// Describes the next message, if one has arrived. It never waits or pumps.
    pub fn try_probe(&self, from: impl Into<Option<Rank>>) -> Result<Option<Envelope>> {
        self.0.mailbox.borrow_mut().peek(self.existing_or_any(from.into())?)
    }

    #[inline]
    #[track_caller]
    fn wait<R>(
        &self,
        from: Option<Rank>,
        look: impl Fn(&mut Mailbox<T>, Option<Rank>) -> Result<Option<R>>,
    ) -> Result<R> {
        let (from, mailbox) = (self.existing_or_any(from)?, &self.0.mailbox);
        self.0
            .net
            .wait_for(|| request::Goal::Message(from).to_string(), || Ok(mailbox.borrow().has(from)))?;
        Ok(look(&mut mailbox.borrow_mut(), from)?.expect("the wait ended when it came"))
    }

    #[inline]
    fn existing(&self, rank: Rank) -> Result<Rank> {
        match self.0.net.ranks() {
            ranks if rank.index() < ranks => Ok(rank),
            ranks => Err(Error::new(
                ErrorKind::Usage,
                format_args!("there is no rank {rank}; the last is {}", ranks - 1),
            )),
        }
    }

    #[inline]
    fn existing_or_any(&self, rank: Option<Rank>) -> Result<Option<Rank>> {
        rank.map(|rank| self.existing(rank)).transpose()
    }
}
