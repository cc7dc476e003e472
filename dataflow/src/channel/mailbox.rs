//! Matching messages that have arrived with receives that have started.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use super::Envelope;
use super::receipts::Receipts;
use crate::codec::{Codec, Encoded, item};
use crate::rank_tasks::rank_of;
use crate::{Budget, Error, ErrorKind, Network, Rank, Receiver, Record, RecordQueue, Result, Step, TaskId};

/// Where a started receive gets its message.
pub(super) type Slot<T> = RefCell<Option<Matched<T>>>;

/// A message that a started receive has matched, after its number in the order of matching.
pub(super) type Matched<T> = (u64, (Rank, T));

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
    matches: u64,
    /// Messages whose receives were dropped. They are older than all that are queued.
    returned: BTreeMap<u64, (Rank, T)>,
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
            matches: 0,
            returned: BTreeMap::new(),
        }
    }

    #[inline]
    pub(super) fn has(&self, from: Option<Rank>) -> bool {
        from.map_or(!self.senders.is_empty(), |rank| !self.queues[rank.index()].is_empty())
            || self.find_returned(from).is_some()
    }

    #[inline]
    fn find_returned(&self, from: Option<Rank>) -> Option<u64> {
        if self.returned.is_empty() {
            return None;
        }
        self.returned
            .iter()
            .find(|(_, (rank, _))| from.is_none_or(|from| from == *rank))
            .map(|(&number, _)| number)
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
        if let Some(number) = self.find_returned(from) {
            return Ok(self.returned.remove(&number));
        }
        let Some(place) = self.find(from) else { return Ok(None) };
        let rank = self.senders[place];
        // First, so that a message stays if its codec fails or panics.
        let message = self.queues[rank.index()].pop()?;
        if place == 0 {
            self.senders.pop_front()
        } else {
            self.senders.remove(place)
        };
        if !self.queues[rank.index()].is_empty() {
            self.senders.push_back(rank);
        }
        self.receipts.count_match(rank)?;
        Ok(message.map(|message| (rank, message)))
    }

    fn take_matched(&mut self, from: Option<Rank>) -> Result<Option<Matched<T>>> {
        self.matches += 1;
        let number = self.find_returned(from).unwrap_or(self.matches);
        Ok(self.take(from)?.map(|message| (number, message)))
    }

    /// Takes back the message of a receive that was dropped, for the next that wants it.
    pub(super) fn give_back(&mut self, (number, (rank, message)): Matched<T>) {
        while let Some(receive) = self.first_receive_for(rank) {
            if let Some(slot) = receive.upgrade() {
                return drop(slot.replace(Some((number, (rank, message)))));
            }
        }
        self.returned.insert(number, (rank, message));
    }

    pub(super) fn peek(&mut self, from: Option<Rank>) -> Result<Option<Envelope>> {
        if let Some((from, message)) = self.find_returned(from).map(|number| &self.returned[&number]) {
            return Ok(Some(Envelope { from: *from, bytes: T::Codec::size(item(message))? }));
        }
        let Some(from) = self.find(from).map(|place| self.senders[place]) else { return Ok(None) };
        let mut envelope = None;
        self.queues[from.index()].pop_with(|bytes| {
            envelope = Some(Envelope { from, bytes: bytes.len() });
            Ok(None::<()>)
        })?;
        Ok(envelope)
    }

    pub(super) fn post(&mut self, from: Option<Rank>) -> Result<Rc<Slot<T>>> {
        let message = self.take_matched(from)?;
        let is_matched = message.is_some();
        let slot = Rc::new(RefCell::new(message));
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
                slot.replace(self.take_matched(Some(rank))?);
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
        let returned = mailbox.returned.values().map(|(rank, _)| rank);
        let Some(sender) = mailbox.senders.iter().chain(returned).min() else { return Ok(Step::Done) };
        let what = match mailbox.queues.iter().map(RecordQueue::len).sum::<usize>() + mailbox.returned.len() {
            1 => format!("a message from rank {sender} was"),
            count => format!("{count} messages, at least one from rank {sender}, were"),
        };
        Err(Error::new(ErrorKind::Unfinished, format_args!("{what} never received")))
    }

    fn into_output(self) {}
}
