//! Typed messages from one rank to another.

mod destination;
mod ends;
mod posted;

use std::any::type_name;
use std::panic::Location;
use std::rc::Rc;

pub use destination::Destination;
use ends::{Ends, Receiving, Sending};
use rankflow_proto::Descriptor;
use xxhash_rust::xxh3::xxh3_64;

use crate::codec::{Codec, Item, Record, View, without_modules};
use crate::protocol::sites::Verb;
pub use crate::request::{Request, wait_all, wait_any};
use crate::{Network, Rank, Result};

/// Messages of `T` between any two ranks. It takes the place of an MPI tag: on one channel,
/// messages from one rank to another never overtake each other.
///
/// Every rank opens it, in the same order as its operations. It closes when its clones and
/// requests have been dropped on every rank, and a message that is still unreceived then fails the
/// job. Messages that wait to be received count toward the budget, and spill beyond it.
///
/// Where a method takes `from`, pass a [`Rank`], or `None` for any rank.
pub struct Channel<T: Record>(Rc<Ends<T>>);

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

/// Unless it says otherwise, a method fails if a rank does not exist, a message is too large or
/// cannot be encoded, or the job has failed.
#[allow(clippy::missing_errors_doc, reason = "the block's doc lists them")]
impl<T: Record> Channel<T> {
    /// Opens a channel. It never waits.
    #[track_caller]
    pub fn open(net: &Network) -> Result<Self> {
        Self::open_as(net, None)
    }

    /// Opens a channel with a name, for reports.
    #[track_caller]
    pub fn open_named(net: &Network, name: &str) -> Result<Self> {
        Self::open_as(net, Some(name.to_owned()))
    }

    #[track_caller]
    fn open_as(net: &Network, name: Option<String>) -> Result<Self> {
        let (engine, group) = (&net.engine, &net.group);
        engine.check_idle()?;
        let label = Rc::new(engine.label(group, Verb::Channel.name(), name, Location::caller()));
        let shape = xxh3_64(format!("channel {} {:?}", type_name::<T>(), T::Codec::SIZE).as_bytes());
        let signature = format!("channel<{}>", without_modules(type_name::<T>()));
        let (_, id) =
            engine.announce(group, &label, shape, Descriptor { signature, ..Descriptor::default() })?;
        let queue = engine.open_message_queue(id, usize::MAX, Some(&label));
        let origin = engine.origin(group, Verb::Channel, shape as u32, label)?;
        Ok(Self(Rc::new(Ends::new(net, queue, origin))))
    }

    /// Sends a message eagerly: it returns once the message is buffered and on its way.
    #[inline]
    #[track_caller]
    pub fn send(&self, to: Rank, message: &Item<T>) -> Result<()> {
        self.0.send(to, message)
    }

    /// Sends a message synchronously: it returns once a receive has matched it.
    #[track_caller]
    pub fn send_sync(&self, to: Rank, message: &Item<T>) -> Result<()> {
        self.start_send_sync(to, message)?.wait()
    }

    /// Starts an eager send. It copies the message, and never waits.
    pub fn start_send(&self, to: Rank, message: &Item<T>) -> Result<Request<()>> {
        Ok(Request::new(&self.0.net, Sending::start(&self.0, to, message, false)?))
    }

    /// Starts a synchronous send. It copies the message, and never waits.
    pub fn start_send_sync(&self, to: Rank, message: &Item<T>) -> Result<Request<()>> {
        Ok(Request::new(&self.0.net, Sending::start(&self.0, to, message, true)?))
    }

    /// Waits for the next message from one rank.
    #[inline]
    #[track_caller]
    pub fn recv(&self, from: Rank) -> Result<T> {
        self.0.receive_value(Some(from)).map(|(_, message)| message)
    }

    /// Waits for the next message from any rank.
    #[track_caller]
    pub fn recv_any(&self) -> Result<(Rank, T)> {
        self.0.receive_value(None)
    }

    /// Waits for the next message, puts it in the caller's memory, and returns its sender.
    ///
    /// A `Vec` or a `String` keeps its capacity. A slice must have the message's length, or the job
    /// fails.
    #[inline]
    #[track_caller]
    pub fn recv_into(
        &self,
        from: impl Into<Option<Rank>>,
        into: &mut (impl Destination<T> + ?Sized),
    ) -> Result<Rank> {
        self.0.receive(from.into(), T::Codec::ELEMENT, |excerpt| into.accept(excerpt))
    }

    /// Waits for the next message, and returns what `look` makes of its [`View`]. A message that fits
    /// one buffer is not copied. Like a receiver, `look` may send but not wait.
    #[inline]
    #[track_caller]
    pub fn recv_with<R>(
        &self,
        from: impl Into<Option<Rank>>,
        look: impl FnOnce(View<'_, T>) -> R,
    ) -> Result<R> {
        let (mut look, mut result) = (Some(look), None);
        self.0.receive(from.into(), None, |whole| {
            T::Codec::view(whole.bytes).map(|view| result = look.take().map(|look| look(view)))
        })?;
        Ok(result.expect("the wait ended when it came"))
    }

    /// The next message, if one has arrived. It never waits or pumps.
    pub fn try_recv(&self, from: impl Into<Option<Rank>>) -> Result<Option<(Rank, T)>> {
        self.0.try_receive(from.into())
    }

    /// Starts a receive. Receives match in the order that they start, and dropping one cancels it.
    /// If it had matched a message, the next receive gets that.
    pub fn start_recv(&self, from: impl Into<Option<Rank>>) -> Result<Request<(Rank, T)>> {
        Ok(Request::new(&self.0.net, Receiving::start(&self.0, from.into())?))
    }

    /// Says that messages which this rank never receives are no mistake. They are dropped when it
    /// closes the channel.
    pub fn discard_unreceived(&self) {
        self.0.queue.is_lossy.set(true);
    }

    /// Waits for a message, and describes it without receiving it.
    #[track_caller]
    pub fn probe(&self, from: impl Into<Option<Rank>>) -> Result<Envelope> {
        let (from, mut envelope) = (from.into(), None);
        let has_come = || {
            envelope = self.try_probe(from)?;
            Ok(envelope.is_some())
        };
        self.0.net.wait_for(|| self.0.awaited(from), has_come)?;
        Ok(envelope.expect("the wait ended when it came"))
    }

    /// Describes the next message, if one has arrived. It never waits or pumps.
    pub fn try_probe(&self, from: impl Into<Option<Rank>>) -> Result<Option<Envelope>> {
        Ok(self.0.peek(from.into())?.map(|(from, bytes)| Envelope { from, bytes }))
    }
}
