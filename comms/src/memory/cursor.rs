//! The write position in an open buffer: all that the fast path of `send` touches.
#![allow(unsafe_code, reason = "a `RefCell` and a second bounds check per record slow `shuffle`")]

use std::cell::Cell;

use crate::{MpiBuffer, Result, TaskId};

/// The position's low half is the offset and its high half counts records, so one addition
/// advances both.
const ONE_RECORD: u64 = 1 << 32;
/// An offset past every end. It stands while a codec writes, in case the codec calls back in.
const WRITING: u64 = u32::MAX as u64;

/// Appends one source's records to a buffer. The sender and the pump share it.
#[repr(C, align(64))]
pub(crate) struct Cursor {
    start: Cell<*mut u8>,
    position: Cell<u64>,
    /// Zero while there is no buffer.
    end: Cell<u32>,
    source: Cell<TaskId>,
    buffer: Cell<Option<MpiBuffer>>,
}

impl Cursor {
    pub(crate) fn new() -> Self {
        Self {
            start: Cell::new(std::ptr::dangling_mut()),
            position: Cell::new(0),
            end: Cell::new(0),
            source: Cell::new(TaskId(0)),
            buffer: Cell::new(None),
        }
    }

    /// Lets `source` write after the buffer's bytes in use, up to the offset `end`.
    pub(crate) fn attach(&self, buffer: MpiBuffer, end: usize, source: TaskId) {
        assert!(self.position.get() != WRITING, "a codec must not send");
        assert!(end <= buffer.capacity() && buffer.capacity() < WRITING as usize);
        self.start.set(buffer.start());
        self.position.set(buffer.size() as u64);
        self.end.set(end as u32);
        self.source.set(source);
        self.buffer.set(Some(buffer));
    }

    /// Takes the buffer back, with the number of records written. A buffer stays here for good
    /// if a codec panicked in it.
    pub(crate) fn detach(&self) -> Option<(MpiBuffer, u64)> {
        let position = self.position.get();
        if position == WRITING {
            return None;
        }
        let mut buffer = self.buffer.take()?;
        buffer.set_size(position as u32 as usize);
        self.end.set(0);
        Some((buffer, position / ONE_RECORD))
    }

    #[inline(always)]
    fn offset(&self) -> usize {
        self.position.get() as u32 as usize
    }

    /// Whether `source` can write `size` bytes.
    #[inline(always)]
    pub(crate) fn fits(&self, source: TaskId, size: usize) -> bool {
        self.offset().saturating_add(size) <= self.end.get() as usize && self.source.get() == source
    }

    /// Has `encode` fill the next `size` bytes with one record, if that [`fits`](Self::fits).
    #[inline(always)]
    pub(crate) fn write(
        &self,
        source: TaskId,
        size: usize,
        encode: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<bool> {
        if !self.fits(source, size) {
            return Ok(false);
        }
        let (position, offset) = (self.position.get(), self.offset());
        self.position.set(WRITING);
        // SAFETY: the range is empty or ends by `end`, so it lies in the attached buffer. Until
        // the position is set again, `WRITING` turns away every other use of that buffer.
        let out = unsafe { std::slice::from_raw_parts_mut(self.start.get().add(offset), size) };
        let encoded = encode(out);
        let written = if encoded.is_ok() { ONE_RECORD + size as u64 } else { 0 };
        self.position.set(position + written);
        encoded.map(|()| true)
    }

    /// Moves as many records of `stride` bytes as fit from the start of `records`. False if none do.
    pub(crate) fn copy(&self, source: TaskId, stride: usize, records: &mut &[u8]) -> bool {
        let count = records.len().min((self.end.get() as usize).saturating_sub(self.offset())) / stride;
        let (copied, rest) = records.split_at(count * stride);
        let copy = |out: &mut [u8]| {
            out.copy_from_slice(copied);
            Ok(())
        };
        if count == 0 || !matches!(self.write(source, copied.len(), copy), Ok(true)) {
            return false;
        }
        self.position.update(|position| position + (count as u64 - 1) * ONE_RECORD);
        *records = rest;
        true
    }
}
