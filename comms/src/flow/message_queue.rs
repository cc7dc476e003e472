//! The two halves of a message queue, which holds the messages of one channel or of one group's
//! collective calls. A rank has an entry only for the peers that it has exchanged any with.

use std::collections::{BTreeMap, VecDeque};

use super::{Links, PerRank, Segments};
use crate::protocol::credit::{Credit, Owed};
use crate::protocol::piece::{Piece, cost_of_message};
use crate::protocol::segment::Segment;
use crate::{Budget, Rank, Result};

/// What has come before it was asked for.
#[derive(Default)]
pub(crate) struct Incoming {
    queues: BTreeMap<Rank, Queue>,
    /// The ranks whose queues hold anything. Each goes to the back when it has been served.
    pub(crate) senders: VecDeque<Rank>,
    owed: PerRank<Owed>,
}

struct Queue {
    pieces: Segments,
    /// How many last pieces it holds.
    messages: usize,
}

impl Incoming {
    pub(crate) fn keep(&mut self, budget: &Budget, segment: Segment<'_>) -> Result<()> {
        let piece = Piece::of(segment);
        let queue = self
            .queues
            .entry(piece.from)
            .or_insert_with(|| Queue { pieces: Segments::new(budget), messages: 0 });
        if queue.pieces.is_empty() {
            self.senders.push_back(piece.from);
        }
        queue.messages += usize::from(piece.is_last());
        queue.pieces.push(segment)
    }

    /// Whether the last piece of a message from `rank` has come.
    pub(crate) fn has_whole(&self, rank: Rank) -> bool {
        self.queues.get(&rank).is_some_and(|queue| queue.messages > 0)
    }

    pub(crate) fn messages(&self) -> usize {
        self.queues.values().map(|queue| queue.messages).sum()
    }

    /// Shows `look` the first piece from `rank`, which stays.
    pub(crate) fn peek<R>(&mut self, rank: Rank, look: impl FnOnce(Piece<'_>) -> R) -> Result<Option<R>> {
        let Some(queue) = self.queues.get_mut(&rank) else { return Ok(None) };
        queue.pieces.offer(|segment| Ok((false, look(Piece::of(segment)))))
    }

    /// A sender whose next message has come or is sure to, looking from the `first`-th on.
    pub(crate) fn prompt_sender(&mut self, first: usize) -> Result<Option<Rank>> {
        for at in (first..self.senders.len()).chain(0..first) {
            let rank = self.senders[at];
            if self.has_whole(rank) || self.peek(rank, |piece| piece.is_prompt())? == Some(true) {
                return Ok(Some(rank));
            }
        }
        Ok(None)
    }

    /// Hands `take` the first piece from `rank`.
    #[inline]
    pub(crate) fn pop<R>(
        &mut self,
        rank: Rank,
        take: impl FnOnce(Piece<'_>) -> Result<R>,
    ) -> Result<Option<R>> {
        let Some(queue) = self.queues.get_mut(&rank) else { return Ok(None) };
        let mut is_last = false;
        let taken = queue.pieces.offer(|segment| {
            is_last = Piece::of(segment).is_last();
            Ok((true, take(Piece::of(segment))?))
        })?;
        queue.messages -= usize::from(is_last);
        if taken.is_some() && (is_last || queue.pieces.is_empty()) {
            if self.senders.pop_front_if(|first| *first == rank).is_none() {
                self.senders.retain(|&sender| sender != rank);
            }
            self.senders.extend((!queue.pieces.is_empty()).then_some(rank));
        }
        Ok(taken)
    }

    /// Counts what has been received from `rank`, and returns the credit to send it now.
    #[inline(always)]
    pub(crate) fn owe(&mut self, rank: Rank, bytes: usize, window: usize, is_urgent: bool) -> Option<usize> {
        self.owed.entry(rank).add(bytes, window, is_urgent)
    }

    /// Drops what it holds, and gives all the credit that it then owes.
    pub(crate) fn clear(&mut self) -> Result<Vec<(Rank, usize)>> {
        let Self { queues, mut owed, .. } = std::mem::take(self);
        for (rank, mut queue) in queues {
            let owed = owed.entry(rank);
            queue
                .pieces
                .drain(|segment| Ok(owed.add(Piece::of(segment).cost(), usize::MAX, false).is_none()))?;
        }
        Ok(owed.iter_mut().filter_map(|(rank, owed)| Some((rank, owed.add(0, usize::MAX, true)?))).collect())
    }
}

/// What has been sent and not yet received.
#[derive(Default)]
pub(crate) struct Outgoing(PerRank<Peer>);

#[derive(Default)]
pub(crate) struct Peer {
    pub(crate) credit: Credit,
    /// While a call waits in the middle of a message, what receivers send to that rank meanwhile.
    deferred: Option<Box<Segments>>,
}

impl Outgoing {
    #[inline(always)]
    pub(crate) fn to(&mut self, rank: Rank) -> &mut Peer {
        self.0.entry(rank)
    }

    /// A rank that has yet to give all its credit back.
    pub(crate) fn debtor(&self) -> Option<Rank> {
        self.0.iter().find(|(_, peer)| peer.credit.unpaid() > 0).map(|(rank, _)| rank)
    }
}

impl Peer {
    /// Starts a message. It has been received when the bytes that this returns have been repaid.
    #[inline]
    pub(crate) fn begin(&mut self, size: usize) -> u64 {
        self.credit.spend(cost_of_message(size))
    }

    /// Sends a piece without waiting, behind any message that is under way.
    #[inline(always)]
    pub(crate) fn post(&mut self, links: &mut Links, piece: Segment<'_>) -> Result<()> {
        match &mut self.deferred {
            Some(deferred) => deferred.push(piece),
            None => links.post(piece),
        }
    }

    pub(crate) fn defer_others(&mut self, budget: &Budget) {
        self.deferred = Some(Box::new(Segments::new(budget)));
    }

    pub(crate) fn post_deferred(&mut self, links: &mut Links) -> Result<()> {
        let Some(mut deferred) = self.deferred.take() else { return Ok(()) };
        deferred.drain(|piece| links.post(piece).map(|()| true)).map(drop)
    }
}
