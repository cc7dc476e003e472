//! What the clones of a channel and its requests share. Ranks here are those of its group.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::posted::Posted;
use crate::codec::{Codec, Excerpt, Item, Record, item};
use crate::engine::{MessageQueue, Origin, Transfer, Wait, never_received};
use crate::flow::Step;
use crate::payload::{Encoding, Joiner, build};
use crate::protocol::piece::{Postmark, STREAMED};
use crate::request::Pending;
use crate::{Network, Rank, Result};

/// A message of up to this size is copied if its receiver is busy, so that its sender need not wait.
const SMALL: usize = 4 << 10;
/// Such copies may fill this many buffers.
const BACKLOG_BUFFERS: usize = 8;

pub(super) struct Ends<T: Record> {
    pub(super) net: Network,
    pub(super) queue: Rc<MessageQueue>,
    origin: Origin,
    posted: RefCell<Posted<T>>,
    has_chore: Cell<bool>,
    /// The job's rank whose next message a blocking call is taking.
    listening_to: Cell<Option<Rank>>,
}

impl<T: Record> Ends<T> {
    pub(super) fn new(net: &Network, queue: Rc<MessageQueue>, origin: Origin) -> Self {
        let (posted, has_chore, listening_to) =
            (RefCell::new(Posted::new()), Cell::new(false), Cell::new(None));
        Self { net: net.clone(), queue, origin, posted, has_chore, listening_to }
    }

    #[inline(always)]
    fn begin<'a>(
        &'a self,
        to: Rank,
        bytes: &'a [u8],
        signature: u32,
        wants_receipt: bool,
    ) -> Result<Transfer<'a>> {
        let (engine, postmark) =
            (&self.net.engine, Postmark { site: self.origin.site, signature, wants_receipt });
        engine.check_running().and_then(|()| engine.settings.check_size(bytes.len()))?;
        Ok(engine.begin_message((&self.queue, &self.origin.label), to, postmark, (bytes, T::Codec::ELEMENT)))
    }

    #[inline]
    fn has_room(&self, to: Rank) -> bool {
        let engine = &self.net.engine;
        match engine.links.borrow().backlog(to) {
            0 => true,
            backlog => backlog < BACKLOG_BUFFERS * engine.settings.buffer_bytes(),
        }
    }

    #[inline]
    #[track_caller]
    pub(super) fn send(&self, to: Rank, message: &Item<T>) -> Result<()> {
        let (engine, to) = (&self.net.engine, self.net.member(to)?);
        let bytes = Encoding::of::<T>(message, &engine.budget)?;
        if engine.is_pumping() || bytes.len() <= SMALL && self.has_room(to) {
            engine.post_pieces(&mut self.begin(to, &bytes, 0, false)?)?;
        } else {
            // The last pieces for a far rank may still need this one's pump after the call.
            let signature = if engine.is_far(to) { 0 } else { STREAMED };
            engine.stream_pieces(&mut self.begin(to, &bytes, signature, false)?, &self.origin.label)?;
        }
        engine.pump_if_overdue()
    }

    #[inline]
    #[track_caller]
    pub(super) fn receive_value(self: &Rc<Self>, from: Option<Rank>) -> Result<(Rank, T)> {
        if !self.posted.borrow().is_clear_for(from) {
            return Receiving::start(self, from)?.wait(&self.net);
        }
        self.listen_for_value(from)
    }

    #[inline]
    #[track_caller]
    fn listen_for_value(&self, from: Option<Rank>) -> Result<(Rank, T)> {
        let mut message = None;
        let sender = self.listen(from, T::Codec::ELEMENT, |excerpt| build(&mut message, excerpt))?;
        Ok((sender, message.expect("the wait ended when it came")))
    }

    /// Waits for a message, and gives it to `take` in excerpts of whole `element`s.
    #[inline]
    #[track_caller]
    pub(super) fn receive(
        self: &Rc<Self>,
        from: Option<Rank>,
        element: Option<usize>,
        take: impl FnMut(Excerpt<'_>) -> Result<()>,
    ) -> Result<Rank> {
        if self.posted.borrow().is_clear_for(from) {
            return self.listen(from, element, take);
        }
        let (sender, message) = self.receive_value(from)?;
        self.show(&message, take).map(|()| sender)
    }

    /// Gives `take` a message that has already been made a value.
    #[cold]
    fn show(&self, message: &T, take: impl FnOnce(Excerpt<'_>) -> Result<()>) -> Result<()> {
        let bytes = &Encoding::of::<T>(item(message), &self.net.engine.budget)?;
        self.net.engine.guarded(|| take(Excerpt { bytes, offset: 0, more: 0 }))
    }

    #[inline]
    #[track_caller]
    fn listen(
        &self,
        from: Option<Rank>,
        element: Option<usize>,
        mut take: impl FnMut(Excerpt<'_>) -> Result<()>,
    ) -> Result<Rank> {
        let engine = &self.net.engine;
        engine.check_idle()?;
        self.listening_to.set(from.map(|rank| self.net.member(rank)).transpose()?);
        engine.pump_before_listening()?;
        let mut joiner = Joiner::new(element, &engine.budget);
        let mut returned = None;
        engine.block(Some(&self.origin.label), Wait::Network(&|| self.awaited(from)), || {
            // A receiver may have dropped a receive meanwhile, whose message is the older.
            if !joiner.has_begun() {
                returned = self.posted.borrow_mut().take_returned(from);
            }
            Ok(returned.is_some()
                || engine.guarded(|| self.take_pieces(&self.listening_to, true, &mut joiner, &mut take))?)
        })?;
        let sender = self.listening_to.take();
        if let Some((_, (sender, message))) = returned {
            return self.show(&message, take).map(|()| sender);
        }
        Ok(from.unwrap_or_else(|| self.net.group.number_of(sender.unwrap_or(Rank::ROOT))))
    }

    #[inline]
    fn take_pieces(
        &self,
        sender: &Cell<Option<Rank>>,
        listen: bool,
        joiner: &mut Joiner<'_>,
        mut take: impl FnMut(Excerpt<'_>) -> Result<()>,
    ) -> Result<bool> {
        self.net.engine.receive_pieces((&self.queue, &self.origin.label), sender, listen, |piece| {
            self.net.group.check_site(&self.origin, piece).and_then(|()| joiner.add(piece, &mut take))
        })
    }

    pub(super) fn awaited(&self, from: Option<Rank>) -> String {
        let sender = from.map_or("any rank".to_owned(), |rank| format!("rank {}", self.net.world_rank(rank)));
        format!("a message from {sender}{}", self.net.group.in_words)
    }

    /// A rank whose next message has come whole, and is `wanted`.
    fn ready_sender(&self, from: Option<Rank>, wanted: impl Fn(Rank) -> bool) -> Result<Option<Rank>> {
        let from = from.map(|rank| self.net.member(rank)).transpose()?;
        // It is in use only while the program looks at a message.
        let Ok(incoming) = self.queue.incoming.try_borrow() else { return Ok(None) };
        let is_ready = |&member: &Rank| incoming.has_whole(member) && self.listening_to.get() != Some(member);
        let first = if from.is_none() { self.net.choose(incoming.senders.len()) } else { 0 };
        let anyone = incoming.senders.range(first..).chain(incoming.senders.range(..first)).copied();
        let senders = from.into_iter().chain(anyone.take_while(|_| from.is_none()));
        Ok(senders.filter(is_ready).map(|member| self.net.group.number_of(member)).find(|&rank| wanted(rank)))
    }

    fn take_whole(&self, rank: Rank) -> Result<(Rank, T)> {
        let (engine, sender, mut message) =
            (&self.net.engine, Cell::new(Some(self.net.world_rank(rank))), None);
        let joiner = &mut Joiner::new(T::Codec::ELEMENT, &engine.budget);
        engine
            .shielded(|| self.take_pieces(&sender, false, joiner, |excerpt| build(&mut message, excerpt)))?;
        Ok((rank, message.expect("it had come whole")))
    }

    /// Gives the receives that have started what has come for them.
    #[inline]
    fn match_posted(&self) -> Result<()> {
        if self.queue.incoming.try_borrow().is_ok_and(|incoming| incoming.senders.is_empty()) {
            return Ok(());
        }
        let is_wanted = |rank| self.posted.borrow().first_for(rank).is_some();
        while self.posted.borrow().is_waiting()
            && let Some(rank) = self.ready_sender(None, is_wanted)?
        {
            let message = self.take_whole(rank)?;
            self.posted.borrow_mut().deliver(message);
        }
        Ok(())
    }

    pub(super) fn try_receive(&self, from: Option<Rank>) -> Result<Option<(Rank, T)>> {
        self.match_posted()?;
        if let Some((_, message)) = self.posted.borrow_mut().take_returned(from) {
            return Ok(Some(message));
        }
        self.ready_sender(from, |_| true)?.map(|rank| self.take_whole(rank)).transpose()
    }

    /// The sender and the size of the next message.
    pub(super) fn peek(&self, from: Option<Rank>) -> Result<Option<(Rank, usize)>> {
        self.match_posted()?;
        if let Some((_, (rank, message))) = self.posted.borrow().returned(from).next() {
            return Ok(Some((*rank, T::Codec::size(item(message))?)));
        }
        let Some(rank) = self.ready_sender(from, |_| true)? else { return Ok(None) };
        self.queue
            .incoming
            .borrow_mut()
            .peek(self.net.world_rank(rank), |piece| (rank, piece.bytes.len() + piece.more))
    }
}

impl<T: Record> Drop for Ends<T> {
    fn drop(&mut self) {
        let (engine, posted) = (&self.net.engine, self.posted.borrow());
        if let Some((_, (sender, _))) = posted.returned(None).next().filter(|_| !self.queue.is_lossy.get()) {
            let problem = never_received(self.net.world_rank(*sender), posted.returned(None).count());
            engine.abandon(&self.origin.label, problem);
        }
        // It fails only if the job has.
        let _ = engine.close_message_queue(&self.queue);
    }
}

/// A send that has started.
pub(super) struct Sending<T: Record> {
    ends: Rc<Ends<T>>,
    /// The job's rank.
    to: Rank,
    receipt: Option<u64>,
}

impl<T: Record> Sending<T> {
    pub(super) fn start(
        ends: &Rc<Ends<T>>,
        to: Rank,
        message: &Item<T>,
        is_synchronous: bool,
    ) -> Result<Self> {
        let (engine, to) = (&ends.net.engine, ends.net.member(to)?);
        let bytes = Encoding::of::<T>(message, &engine.budget)?;
        let transfer = &mut ends.begin(to, &bytes, 0, is_synchronous)?;
        engine.post_pieces(transfer)?;
        Ok(Self { ends: ends.clone(), to, receipt: is_synchronous.then_some(transfer.receipt) })
    }
}

impl<T: Record> Pending<()> for Sending<T> {
    fn poll(&self) -> Result<bool> {
        Ok(match self.receipt {
            Some(receipt) => self.ends.queue.outgoing.borrow_mut().to(self.to).credit.has_repaid(receipt),
            None => self.ends.has_room(self.to),
        })
    }

    fn goal(&self) -> String {
        match self.receipt {
            Some(_) => format!("rank {} to receive its message", self.to),
            None => format!("room to send to rank {}", self.to),
        }
    }

    fn take(&self) {}
}

/// A receive that has started.
pub(super) struct Receiving<T: Record> {
    ends: Rc<Ends<T>>,
    from: Option<Rank>,
    number: u64,
}

impl<T: Record> Receiving<T> {
    pub(super) fn start(ends: &Rc<Ends<T>>, from: Option<Rank>) -> Result<Self> {
        from.map(|rank| ends.net.member(rank)).transpose()?;
        let receiving = Self { ends: ends.clone(), from, number: ends.posted.borrow_mut().post(from) };
        // A synchronous send must complete while this rank waits for something else.
        if !ends.has_chore.replace(true) {
            let weak = Rc::downgrade(ends);
            let chore = move || {
                let Some(ends) = weak.upgrade() else { return Ok(Step::Done) };
                ends.match_posted()?;
                ends.has_chore.set(ends.posted.borrow().is_waiting());
                Ok(if ends.has_chore.get() { Step::Waiting } else { Step::Done })
            };
            ends.net.engine.add_chore(ends.origin.label.clone(), Box::new(chore), false);
        }
        ends.match_posted().map(|()| receiving)
    }
}

impl<T: Record> Pending<(Rank, T)> for Receiving<T> {
    fn poll(&self) -> Result<bool> {
        self.ends.match_posted().map(|()| self.ends.posted.borrow().is_complete(self.number))
    }

    fn goal(&self) -> String {
        self.ends.awaited(self.from)
    }

    fn take(&self) -> (Rank, T) {
        self.ends.posted.borrow_mut().take(self.number).expect("it is complete")
    }

    fn wait(&self, net: &Network) -> Result<(Rank, T)> {
        if self.ends.posted.borrow().is_next(self.from, self.number) {
            self.ends.posted.borrow_mut().cancel(self.from, self.number);
            return self.ends.listen_for_value(self.from);
        }
        net.wait_for(|| self.goal(), || self.poll()).map(|()| self.take())
    }
}

impl<T: Record> Drop for Receiving<T> {
    fn drop(&mut self) {
        self.ends.posted.borrow_mut().cancel(self.from, self.number);
    }
}
