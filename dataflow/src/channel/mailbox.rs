//! Matching messages that have arrived with receives that have started.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use super::Envelope;
use super::receipts::Receipts;
use crate::codec::Encoded;
use crate::rank_tasks::rank_of;
use crate::{Budget, Error, ErrorKind, Network, Rank, Receiver, Record, RecordQueue, Result, Step, TaskId};

/// Where a started receive gets its message.
type Slot<T> = Cell<Option<(Rank, T)>>;

/// A receive's number in the order of starting, and its slot unless it has been cancelled.
type Posted<T> = (u64, Weak<Slot<T>>);

/// A message is queued only if no started receive wants it.
pub(super) struct Mailbox<T> {
    net: Network,
    receipts: Rc<Receipts>,
    queues: Vec<RecordQueue<T>>,
    /// The ranks that have a message queued, longest waiting first.
    senders: VecDeque<Rank>,
    /// Started receives, by the rank that they want.
    posted: BTreeMap<Option<Rank>, VecDeque<Posted<T>>>,
    posts: u64,
}

impl<T: Record> Mailbox<T> {
    pub(super) fn new(net: &Network, budget: &Budget, receipts: Rc<Receipts>) -> Self {
        let queues = (0..net.ranks()).map(|_| RecordQueue::new(budget)).collect();
        Self {
            net: net.clone(),
            receipts,
            queues,
            senders: VecDeque::new(),
            posted: BTreeMap::new(),
            posts: 0,
        }
    }

    #[inline]
    pub(super) fn has(&self, from: Option<Rank>) -> bool {
        from.map_or(!self.senders.is_empty(), |rank| !self.queues[rank.index()].is_empty())
    }

    /// The place in `senders` of the rank to receive from.
    #[inline]
    fn find(&self, from: Option<Rank>) -> Option<usize> {
        match from {
            Some(rank) if self.queues[rank.index()].is_empty() => None,
            Some(rank) => self.senders.iter().position(|&sender| sender == rank),
            None => (!self.senders.is_empty()).then(|| self.net.choose(self.senders.len())),
        }
    }

    #[inline(always)]
    pub(super) fn take(&mut self, from: Option<Rank>) -> Result<Option<(Rank, T)>> {
        let Some(place) = self.find(from) else { return Ok(None) };
        let removed = if place == 0 { self.senders.pop_front() } else { self.senders.remove(place) };
        let rank = removed.expect("it was found");
        self.receipts.count_match(rank)?;
        let queue = &mut self.queues[rank.index()];
        if queue.len() > 1 {
            self.senders.push_back(rank);
        }
        Ok(queue.pop()?.map(|message| (rank, message)))
    }

    pub(super) fn peek(&mut self, from: Option<Rank>) -> Result<Option<Envelope>> {
        let Some(from) = self.find(from).map(|place| self.senders[place]) else { return Ok(None) };
        let mut envelope = None;
        self.queues[from.index()].pop_with(|bytes| {
            envelope = Some(Envelope { from, bytes: bytes.len() });
            Ok(None::<()>)
        })?;
        Ok(envelope)
    }

    pub(super) fn post(&mut self, from: Option<Rank>) -> Result<Rc<Slot<T>>> {
        let message = self.take(from)?;
        let is_matched = message.is_some();
        let slot = Rc::new(Cell::new(message));
        if !is_matched {
            self.posts += 1;
            let receives = self.posted.entry(from).or_default();
            while receives.pop_back_if(|(_, slot)| slot.strong_count() == 0).is_some() {}
            receives.push_back((self.posts, Rc::downgrade(&slot)));
        }
        Ok(slot)
    }

    #[inline]
    fn arrive(&mut self, rank: Rank, messages: Encoded<'_, T>) -> Result<()> {
        if self.queues[rank.index()].is_empty() {
            self.senders.push_back(rank);
        }
        self.queues[rank.index()].push_encoded(messages)?;
        while !self.posted.is_empty()
            && !self.queues[rank.index()].is_empty()
            && let Some(receive) = self.first_receive_for(rank)
        {
            if let Some(slot) = receive.upgrade() {
                slot.set(self.take(Some(rank))?);
            }
        }
        Ok(())
    }

    fn first_receive_for(&mut self, rank: Rank) -> Option<Weak<Slot<T>>> {
        let started = |wanted| Some((self.posted.get(&wanted)?.front()?.0, wanted));
        let (_, wanted) = [Some(rank), None].into_iter().filter_map(started).min()?;
        let receives = self.posted.get_mut(&wanted)?;
        let (_, slot) = receives.pop_front()?;
        if receives.is_empty() {
            self.posted.remove(&wanted);
        }
        Some(slot)
    }
}

/// The receiver that fills a mailbox.
pub(super) struct Delivery<T>(pub(super) Rc<RefCell<Mailbox<T>>>);

impl<T: Record> Receiver<T> for Delivery<T> {
    type Output = ();

    #[inline]
    fn receive_encoded(&mut self, source: TaskId, messages: Encoded<'_, T>) -> Result<usize> {
        self.0.borrow_mut().arrive(rank_of(source), messages).map(|()| messages.len())
    }

    /// The stream ends only after this rank has closed the channel, so no receive can follow.
    fn end_stream(&mut self) -> Result<Step> {
        let mailbox = self.0.borrow();
        let Some(sender) = mailbox.senders.iter().min() else { return Ok(Step::Done) };
        let what = match mailbox.queues.iter().map(RecordQueue::len).sum() {
            1 => format!("a message from rank {sender} was"),
            count => format!("{count} messages, at least one from rank {sender}, were"),
        };
        Err(Error::new(ErrorKind::Unfinished, format_args!("{what} never received")))
    }

    fn into_output(self) {}
}
