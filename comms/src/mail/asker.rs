//! Asking questions. Each rank answers in the order asked, so a question carries no return address.

use std::rc::Rc;

use super::Address;
use super::office::Inbox;
use crate::codec::{Record, field};
use crate::engine::Wait;
use crate::error::error;
use crate::{Rank, Result};

/// Posts questions to one handler, and has the answers from each rank.
pub struct Asker {
    address: Address,
    ticket: u32,
    inbox: Rc<Inbox>,
    /// The answers of each rank that are being read, and how many of their bytes have been.
    reading: Box<[(Vec<u8>, usize)]>,
    bytes: usize,
}

impl Asker {
    /// One that has asked nothing.
    pub fn new(address: &Address) -> Self {
        let (office, inbox) = (&address.stream().0.office, Rc::<Inbox>::default());
        let (ticket, reading) = (office.next_ticket(), vec![Default::default(); office.net.ranks()].into());
        office.askers.borrow_mut().insert(ticket, inbox.clone());
        Self { address: address.with_ticket(ticket), ticket, inbox, reading, bytes: 0 }
    }

    /// Where questions are [posted](Address::post).
    #[inline(always)]
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// # Errors
    /// If the call comes from inside the pump.
    pub fn check_may_wait(&self) -> Result<()> {
        let stream = self.address.stream();
        if !stream.net().engine.is_pumping() {
            return Ok(());
        }
        let advice = "a pipeline has the step `lookup`, and a handler can post to an updater of it";
        Err(error!(
            Usage,
            "a handler, a receiver or a step cannot wait for an answer of {}; {advice}", stream.0.label
        ))
    }

    /// Sends what has been asked, and pumps once, so that this rank answers others too.
    ///
    /// # Errors
    /// If the job has failed, or the call comes from inside a handler.
    pub fn send(&self) -> Result<()> {
        let net = self.address.stream().net();
        self.check_may_wait()?;
        net.flush().and_then(|()| net.progress()).map(drop)
    }

    /// Fails the job at the next pump, unless an error comes first.
    pub fn abandon(&self, problem: &str) {
        let stream = self.address.stream();
        stream.net().engine.abandon(&stream.0.label, problem);
    }

    /// Whether the next answer of `rank` has come.
    ///
    /// # Errors
    /// If it has spilled and cannot be read.
    #[inline(always)]
    pub fn has_answer(&mut self, rank: Rank) -> Result<bool> {
        let (answers, read) = &self.reading[rank.index()];
        if *read < answers.len() { Ok(true) } else { self.refill(rank) }
    }

    #[cold]
    fn refill(&mut self, rank: Rank) -> Result<bool> {
        let inbox = &mut *self.inbox.borrow_mut();
        let Some(queue) = inbox.get_mut(&rank).filter(|queue| !queue.is_empty()) else { return Ok(false) };
        let (answers, read) = &mut self.reading[rank.index()];
        queue.take_front(answers)?;
        (*read, self.bytes) = (0, self.bytes + answers.len());
        Ok(true)
    }

    /// It is called when less than one answer of `rank` is left to read.
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn wait_for(&mut self, rank: Rank) -> Result<()> {
        let (answers, read) = &self.reading[rank.index()];
        if *read < answers.len() {
            return Err(field::cut_off());
        } else if self.refill(rank)? {
            return Ok(());
        }
        let stream = self.address.stream().clone();
        let (net, label) = (stream.net(), &stream.0.label);
        let what = || format!("an answer from rank {} of {label}", net.world_rank(rank));
        net.engine.block(Some(label), Wait::Network(&what), || self.has_answer(rank))
    }

    /// The encoding of the next answer of `rank`. It pumps until that has come.
    ///
    /// # Errors
    /// If the job fails, or it has to wait inside a handler.
    #[inline(always)]
    #[track_caller]
    pub fn take<A: Record>(&mut self, rank: Rank) -> Result<&[u8]> {
        let (answers, read) = loop {
            let (answers, read) = &self.reading[rank.index()];
            if branches::likely(answers.len().saturating_sub(*read) >= field::stride::<A>().unwrap_or(1)) {
                break &mut self.reading[rank.index()];
            }
            self.wait_for(rank)?;
        };
        if let Some(stride) = field::stride::<A>() {
            let start = std::mem::replace(read, *read + stride);
            // They have left the cache while later windows were asked.
            branches::prefetch_read_data::<u8, 0>(answers.as_ptr().wrapping_add(start + 512));
            return answers.get(start..*read).ok_or_else(field::cut_off);
        }
        let mut rest = &answers[*read..];
        let answer = field::take::<A>(&mut rest)?;
        *read = answers.len() - rest.len();
        Ok(answer)
    }

    /// About the bytes of the answers that have been taken since the last call.
    pub fn take_bytes(&mut self) -> usize {
        std::mem::take(&mut self.bytes)
    }
}

impl Drop for Asker {
    fn drop(&mut self) {
        self.address.stream().0.office.askers.borrow_mut().remove(&self.ticket);
    }
}
