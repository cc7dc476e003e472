//! Answering questions.

use super::block::{ANSWERS, BLOCK_HEADER, Heading, RUN_HEADER, Run};
use super::lanes::{BY_HANDLER, lane_to};
use super::office::Office;
use crate::Result;
use crate::codec::{Item, Message, Record, field};
use crate::engine::Parcel;

const HEADERS: usize = BLOCK_HEADER + RUN_HEADER;

/// Takes the answers to some questions of one asker, in their order.
pub struct Answers<'a> {
    office: &'a Office,
    lane: usize,
    ticket: u32,
    block: Vec<u8>,
    used: usize,
    full: usize,
}

impl<'a> Answers<'a> {
    pub(super) fn to(office: &'a Office, parcel: Parcel<'_>) -> Self {
        let mut block = office.answers.take();
        block.resize(office.block_size, 0);
        let lane = lane_to(parcel.from.index(), BY_HANDLER);
        Self { office, lane, ticket: parcel.ticket, block, used: HEADERS, full: office.block_size }
    }

    /// Adds the next.
    ///
    /// # Errors
    /// If it is too large or cannot be encoded.
    #[inline(always)]
    pub fn push<A: Record>(&mut self, answer: impl Message<A>) -> Result<()> {
        let size = field::framed_size::<A>(answer.size()?);
        field::write_message(&answer, &mut self.room(size)?)
    }

    /// Adds so many, each of which `answer` gives for its number. For plain answers it is one tight loop.
    ///
    /// # Errors
    /// As [`push`](Self::push), or if `answer` fails.
    #[inline(always)]
    pub fn push_each<'v, A: Record>(
        &mut self,
        count: usize,
        mut answer: impl FnMut(usize) -> Result<&'v Item<A>>,
    ) -> Result<()> {
        let Some(stride) = field::stride::<A>().filter(|stride| HEADERS + stride <= self.full) else {
            return (0..count).try_for_each(|number| self.push::<A>(answer(number)?));
        };
        let most = (self.full - HEADERS) / stride;
        for first in (0..count).step_by(most) {
            let room = self.room(most.min(count - first) * stride)?;
            for (number, mut out) in (first..).zip(room.chunks_exact_mut(stride)) {
                field::write::<A>(answer(number)?, &mut out)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn room(&mut self, size: usize) -> Result<&mut [u8]> {
        if self.used + size > self.full {
            self.send()?;
            self.block.resize(self.full.max(HEADERS + size), 0);
        }
        self.used += size;
        Ok(&mut self.block[self.used - size..self.used])
    }

    #[cold]
    fn send(&mut self) -> Result<()> {
        let block = &mut self.block[..std::mem::replace(&mut self.used, HEADERS)];
        if block.len() == HEADERS {
            return Ok(());
        }
        Run::seal(&mut block[BLOCK_HEADER..], Heading { handler: ANSWERS, ticket: self.ticket, count: 0 });
        self.office.send(self.lane, block)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.send()?;
        self.block.truncate(self.full);
        self.block.shrink_to_fit();
        self.office.answers.set(self.block);
        Ok(())
    }
}
