//! Messages from one rank to another, which channels and collective calls are made of.
//!
//! A message is cut into pieces straight from the sender's memory. A call that waits for one reads
//! the transport itself, and so gets each piece in its buffer. Only what comes sooner is copied.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use super::pump::BUFFERS_PER_PUMP;
use super::{Engine, Wait};
use crate::error::error;
use crate::flow::{Dispatcher, Incoming, Label, Outgoing};
use crate::protocol::piece::{Piece, Postmark};
use crate::protocol::segment::{HEADER, Segment};
use crate::statistics::Activity;
use crate::{Rank, Result};

/// Inside a host a message goes in about this many pieces, so that its two copies overlap.
const PIECES: usize = 8;
const PIECE_SIZES: (usize, usize) = (8 << 10, 64 << 10);
/// Closed message queues are remembered, to name them, until there are this many.
const MOST_CLOSED: usize = 1024;

/// The messages of one channel, or of one group's collective calls.
pub(crate) struct MessageQueue {
    id: u64,
    /// The bytes that this rank may send another before that has received them.
    window: Cell<usize>,
    /// A channel's, once this rank has opened it.
    label: OnceCell<Rc<Label>>,
    is_closed: Cell<bool>,
    /// Whether messages may be left when it closes.
    pub(crate) is_lossy: Cell<bool>,
    /// It stays borrowed while the program looks at a message that has waited.
    pub(crate) incoming: RefCell<Incoming>,
    pub(crate) outgoing: RefCell<Outgoing>,
}

#[derive(Default)]
pub(super) struct MessageQueues {
    by_id: BTreeMap<u64, Rc<MessageQueue>>,
    closed: usize,
    /// The ids of forgotten ones that are lossy, since a message may still come for those.
    discarding: BTreeSet<u64>,
    /// Whether the program has returned, so that it will receive nothing more.
    are_closed: bool,
}

/// A message on its way out.
pub(crate) struct Transfer<'a> {
    queue: &'a MessageQueue,
    to: Rank,
    postmark: Postmark,
    rest: &'a [u8],
    piece_size: usize,
    /// It has been received when so many bytes have been repaid.
    pub(crate) receipt: u64,
}

impl MessageQueue {
    #[inline]
    pub(crate) fn window(&self) -> usize {
        self.window.get()
    }
}

impl<'a> Transfer<'a> {
    #[inline(always)]
    fn next_piece(&self, from: Rank) -> Segment<'a> {
        let (bytes, more) = self.rest.split_at(self.rest.len().min(self.piece_size));
        Piece { from, postmark: self.postmark, bytes, more: more.len() }.to_segment(self.queue.id, self.to)
    }

    /// Passes a piece that has left, and says whether it was the last.
    #[inline]
    fn pass(&mut self, piece: Segment<'_>) -> bool {
        self.rest = &self.rest[piece.payload.len()..];
        self.rest.is_empty()
    }
}

impl Engine {
    fn queue(&self, id: u64) -> Rc<MessageQueue> {
        let message_queues = &mut *self.message_queues.borrow_mut();
        let new = || {
            let is_discarding = message_queues.discarding.contains(&id);
            MessageQueue {
                id,
                window: Cell::new(usize::MAX),
                label: OnceCell::new(),
                is_closed: Cell::new(message_queues.are_closed || is_discarding),
                is_lossy: Cell::new(is_discarding),
                incoming: RefCell::default(),
                outgoing: RefCell::default(),
            }
        };
        message_queues.by_id.entry(id).or_insert_with(|| Rc::new(new())).clone()
    }

    /// The message queue may already hold what other ranks have sent.
    pub(crate) fn open_message_queue(
        &self,
        id: u64,
        window: usize,
        label: Option<&Rc<Label>>,
    ) -> Rc<MessageQueue> {
        let queue = self.queue(id);
        queue.window.set(window);
        label.map(|label| queue.label.get_or_init(|| label.clone()));
        queue
    }

    /// Starts a message to one of the job's ranks. Its pieces are whole multiples of `element` bytes
    /// if they can be.
    #[inline(always)]
    pub(crate) fn begin_message<'a>(
        &self,
        (queue, label): (&'a MessageQueue, &Label),
        to: Rank,
        postmark: Postmark,
        (bytes, element): (&'a [u8], Option<usize>),
    ) -> Transfer<'a> {
        let mut piece_size = self.settings.buffer_bytes() - HEADER;
        if bytes.len() > PIECE_SIZES.0.min(piece_size) {
            piece_size = self.piece_size(queue, to, bytes.len(), element);
        }
        label.counters.sent(1, bytes.len());
        label.counters.filled(bytes.len().max(piece_size));
        let receipt = queue.outgoing.borrow_mut().to(to).begin(bytes.len());
        Transfer { queue, to, postmark, rest: bytes, piece_size, receipt }
    }

    #[inline(never)]
    fn piece_size(&self, queue: &MessageQueue, to: Rank, length: usize, element: Option<usize>) -> usize {
        let size = if self.is_far(to) {
            self.settings.message_bytes() - HEADER
        } else {
            (self.settings.buffer_bytes() - HEADER).min((length / PIECES).clamp(PIECE_SIZES.0, PIECE_SIZES.1))
        };
        let size = size.min(queue.window() / 2);
        size - element.filter(|element| (1..=size).contains(element)).map_or(0, |element| size % element)
    }

    pub(crate) fn is_far(&self, rank: Rank) -> bool {
        self.links.borrow().transport.is_far(rank)
    }

    /// Sends as many pieces as buffers and the `window` allow. True once the last has left.
    #[inline(always)]
    pub(crate) fn send_pieces(&self, transfer: &mut Transfer<'_>, window: usize) -> Result<bool> {
        let _timing = self.timing(Activity::Transport, None);
        let unpaid = transfer.queue.outgoing.borrow_mut().to(transfer.to).credit.unpaid();
        while unpaid.saturating_sub(transfer.rest.len()) < window {
            let piece = transfer.next_piece(self.here);
            if !self.links.borrow_mut().send_alone(piece)? {
                break;
            }
            if transfer.pass(piece) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sends the rest without waiting. What finds no buffer is copied, and leaves at a later pump.
    #[inline(always)]
    pub(crate) fn post_pieces(&self, transfer: &mut Transfer<'_>) -> Result<()> {
        let _timing = self.timing(Activity::Transport, None);
        let outgoing = &mut *transfer.queue.outgoing.borrow_mut();
        loop {
            let piece = transfer.next_piece(self.here);
            let posted = outgoing.to(transfer.to).post(&mut self.links.borrow_mut(), piece);
            posted.map_err(|error| self.fail_later(error))?;
            if transfer.pass(piece) {
                return Ok(());
            }
        }
    }

    /// Sends the rest, and pumps while there is no buffer for it.
    #[track_caller]
    pub(crate) fn stream_pieces(&self, transfer: &mut Transfer<'_>, label: &Rc<Label>) -> Result<()> {
        let (outgoing, to) = (&transfer.queue.outgoing, transfer.to);
        let mut has_waited = false;
        self.block(Some(label), Wait::Room(&|| format!("room to send to rank {to} on {label}")), || {
            let is_sent = self.send_pieces(transfer, usize::MAX).map_err(|error| self.fail_later(error))?;
            if !is_sent && !std::mem::replace(&mut has_waited, true) {
                outgoing.borrow_mut().to(to).defer_others(&self.budget);
            }
            Ok(is_sent)
        })?;
        let posted = outgoing.borrow_mut().to(to).post_deferred(&mut self.links.borrow_mut());
        posted.map_err(|error| self.fail_later(error))
    }

    /// Gives `take` the pieces that have come of the next message from a rank of the job. True once
    /// it has had the last. With no rank in `from`, the first message that is sure to come decides.
    ///
    /// Only a call that the program itself waits in may `listen` to the transport.
    #[inline(always)]
    pub(crate) fn receive_pieces(
        &self,
        (queue, label): (&MessageQueue, &Label),
        from: &Cell<Option<Rank>>,
        listen: bool,
        mut take: impl FnMut(Piece<'_>) -> Result<()>,
    ) -> Result<bool> {
        self.pulse.is_listening.update(|is_listening| is_listening && !listen);
        if !queue.incoming.borrow().senders.is_empty()
            && self.receive_kept((queue, label), from, &mut take)?
        {
            return Ok(true);
        }
        for turn in 0..if listen { BUFFERS_PER_PUMP } else { 0 } {
            let mut is_whole = false;
            let has_come = self.read_buffer(
                from.get() == Some(self.here),
                #[inline(always)]
                |segment| {
                    let header = segment.header;
                    let piece = Piece::of(segment);
                    let is_wanted = || match from.get() {
                        Some(from) => from == header.from,
                        None => piece.is_prompt() && !queue.incoming.borrow().senders.contains(&header.from),
                    };
                    if is_whole || header.id != queue.id || !header.kind.is_piece() || !is_wanted() {
                        return self.dispatch(segment);
                    }
                    from.set(Some(piece.from));
                    take(piece)?;
                    is_whole = piece.is_last();
                    self.acknowledge((queue, label), Piece { bytes: &[], ..piece }, piece.bytes.len())
                },
            )?;
            if is_whole {
                return Ok(true);
            }
            if !has_come {
                // The first spin is here, since what comes then has the shortest way to go.
                if turn > 0 || !self.is_quiet() {
                    break;
                }
                self.links.borrow_mut().transport.idle(Duration::ZERO, Duration::ZERO);
            }
        }
        self.pulse
            .is_listening
            .update(|is_listening| is_listening || listen && from.get() != Some(self.here));
        Ok(false)
    }

    #[inline(never)]
    fn receive_kept(
        &self,
        (queue, label): (&MessageQueue, &Label),
        from: &Cell<Option<Rank>>,
        take: &mut dyn FnMut(Piece<'_>) -> Result<()>,
    ) -> Result<bool> {
        let any = || {
            let incoming = &mut *queue.incoming.borrow_mut();
            incoming.prompt_sender(self.choose(incoming.senders.len()))
        };
        let Some(sender) = from.get().map_or_else(any, |from| Ok(Some(from)))? else { return Ok(false) };
        let mut take = |piece: Piece<'_>| {
            from.set(Some(sender));
            take(piece).map(|()| (Piece { bytes: &[], ..piece }, piece.bytes.len()))
        };
        loop {
            let Some((piece, length)) = queue.incoming.borrow_mut().pop(sender, &mut take)? else {
                return Ok(false);
            };
            self.note_work();
            self.acknowledge((queue, label), piece, length)?;
            if piece.is_last() {
                return Ok(true);
            }
        }
    }

    /// Counts a piece whose `length` bytes have been taken, and returns its credit.
    #[inline(always)]
    fn acknowledge(
        &self,
        (queue, label): (&MessageQueue, &Label),
        piece: Piece<'_>,
        length: usize,
    ) -> Result<()> {
        let counts = &mut *label.counters.edit();
        counts.records_received += u64::from(piece.is_last());
        counts.bytes_received += length as u64;
        counts.buffers_received += 1;
        let is_urgent = piece.is_last() && piece.postmark.wants_receipt;
        let due =
            queue.incoming.borrow_mut().owe(piece.from, piece.cost() + length, queue.window(), is_urgent);
        due.map_or(Ok(()), |bytes| self.repay_sender(queue, piece.from, bytes))
    }

    fn repay_sender(&self, queue: &MessageQueue, sender: Rank, bytes: usize) -> Result<()> {
        self.give_credit(queue.id, self.here.0, sender, bytes)
    }

    pub(super) fn repay_message_queue(&self, id: u64, receiver: Rank, bytes: u64) {
        if let Some(queue) = self.message_queues.borrow().by_id.get(&id) {
            queue.outgoing.borrow_mut().to(receiver).credit.repay(bytes);
        }
    }

    /// Keeps a piece that no call waits for.
    pub(super) fn keep_piece(&self, segment: Segment<'_>) -> Result<()> {
        let queue = self.queue(segment.header.id);
        let budget =
            queue.label.get().map_or(self.budget.clone(), |label| self.budget.of(label.counters.clone()));
        queue.incoming.borrow_mut().keep(&budget, segment)?;
        if queue.is_closed.get() { self.clear_out(&queue) } else { Ok(()) }
    }

    /// Gives back all the credit of a closed message queue, which tells the senders that nothing is amiss.
    fn clear_out(&self, queue: &MessageQueue) -> Result<()> {
        if !queue.is_lossy.get() && !queue.incoming.borrow().senders.is_empty() {
            return self.report_unreceived(queue);
        }
        let owed = queue.incoming.borrow_mut().clear()?;
        owed.into_iter().try_for_each(|(sender, bytes)| self.repay_sender(queue, sender, bytes))
    }

    fn report_unreceived(&self, queue: &MessageQueue) -> Result<()> {
        let incoming = &mut *queue.incoming.borrow_mut();
        let Some(&sender) = incoming.senders.iter().min() else { return Ok(()) };
        if let Some(label) = queue.label.get() {
            self.abandon(label, never_received(sender, incoming.messages()));
            return Ok(());
        }
        let groups = self.groups.borrow();
        let group = groups.get(&queue.id);
        let near = groups.values().flat_map(|group| group.locations());
        let call = incoming.peek(sender, |piece| piece.postmark.site.describe(near))?.unwrap_or_default();
        Err(error!(
            Unfinished,
            "rank {} returned without its part in {call}{}, from which rank {sender} has sent it a message{}; every \
             rank must make the same calls",
            self.here,
            group.map_or("", |group| &group.in_words),
            group.map(|group| group.sites.borrow().hint()).unwrap_or_default()
        ))
    }

    /// This rank will receive no more from a message queue.
    pub(crate) fn close_message_queue(&self, queue: &MessageQueue) -> Result<()> {
        if queue.is_closed.replace(true) {
            return Ok(());
        }
        self.check_running().and_then(|()| self.clear_out(queue))?;
        let MessageQueues { by_id, closed, discarding, .. } = &mut *self.message_queues.borrow_mut();
        *closed += 1;
        if closed.is_multiple_of(MOST_CLOSED) {
            by_id.retain(|&id, queue| {
                let is_needed = !queue.is_closed.get() || queue.outgoing.borrow().debtor().is_some();
                discarding.extend((!is_needed && queue.is_lossy.get()).then_some(id));
                is_needed
            });
        }
        Ok(())
    }

    pub(super) fn close_message_queues(&self) -> Result<()> {
        self.message_queues.borrow_mut().are_closed = true;
        let all: Vec<_> = self.message_queues.borrow().by_id.values().cloned().collect();
        all.iter().try_for_each(|queue| self.close_message_queue(queue))
    }

    /// In words, a message of this rank's that may not have been received.
    pub(super) fn unreceived(&self) -> Option<String> {
        self.message_queues.borrow().by_id.values().find_map(|queue| {
            let on = queue.label.get().map(|label| format!(" on {label}")).unwrap_or_default();
            Some(format!("rank {} to be done with its messages{on}", queue.outgoing.borrow().debtor()?))
        })
    }
}

pub(crate) fn never_received(sender: Rank, messages: usize) -> String {
    match messages {
        ..=1 => format!("a message from rank {sender} was never received"),
        count => format!("{count} messages, at least one from rank {sender}, were never received"),
    }
}
