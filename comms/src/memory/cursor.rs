//! The write position in an open buffer: all that the fast path of `send` touches.
#![allow(unsafe_code, reason = "a record is written 1.4 times as fast at a pointer as at an offset")]

use std::cell::Cell;
use std::ptr;

use crate::codec::{Message, Record, field};
use crate::{MpiBuffer, Result, TaskId};

/// More than any buffer holds.
const TOO_LARGE: usize = 1 << 28;
/// An address past every end, to which a size can still be added. It stands while a codec writes,
/// in case the codec calls back in.
const WRITING: usize = usize::MAX - TOO_LARGE;

/// How far ahead of a write its buffer is fetched, since it has left the cache while it rested.
const AHEAD: usize = 1024;

/// Appends one source's records to a buffer. The sender and the pump share it.
pub(crate) struct Cursor {
    next: Cell<*mut u8>,
    /// An address, which is zero while there is no buffer.
    end: Cell<usize>,
    source: Cell<TaskId>,
    /// Only records that carry a length are counted. The number of others follows from their bytes.
    framed: Cell<u32>,
    buffer: Cell<Option<MpiBuffer>>,
}

/// Ends a write even if its codec panics, so that the records before it still leave.
struct Resume<'a> {
    cursor: &'a Cursor,
    at: *mut u8,
}

impl Drop for Resume<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.cursor.next.set(self.at);
    }
}

impl Cursor {
    pub(crate) fn new() -> Self {
        Self {
            next: Cell::new(ptr::dangling_mut()),
            end: Cell::new(0),
            source: Cell::new(TaskId(0)),
            framed: Cell::new(0),
            buffer: Cell::new(None),
        }
    }

    /// Lets `source` write after the buffer's bytes in use, up to the offset `end`.
    pub(crate) fn attach(&self, buffer: MpiBuffer, end: usize, source: TaskId) {
        assert!(self.next.get().addr() != WRITING, "a codec must not send");
        assert!(end <= buffer.capacity() && buffer.start().addr() + buffer.capacity() < WRITING);
        self.next.set(buffer.start().wrapping_add(buffer.size()));
        self.end.set(buffer.start().addr() + end);
        self.source.set(source);
        self.buffer.set(Some(buffer));
    }

    /// Takes the buffer back, with the number of framed records written.
    pub(crate) fn detach(&self) -> Option<(MpiBuffer, usize)> {
        let next = self.next.get().addr();
        assert!(next != WRITING, "a codec must not send, flush or pump");
        let mut buffer = self.buffer.take()?;
        buffer.set_size(next - buffer.start().addr());
        self.end.set(0);
        Some((buffer, self.framed.take() as usize))
    }

    /// Whether `source` can write `size` bytes.
    #[inline(always)]
    pub(crate) fn fits(&self, source: TaskId, size: usize) -> bool {
        size < TOO_LARGE && self.next.get().addr() + size <= self.end.get() && self.source.get() == source
    }

    /// Has `encode` fill the next `size` bytes, if that [`fits`](Self::fits). A buffer that `IS_COLD` is
    /// fetched ahead.
    #[inline(always)]
    fn write<const IS_COLD: bool>(
        &self,
        source: TaskId,
        size: usize,
        is_framed: bool,
        encode: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<bool> {
        if !self.fits(source, size) {
            return Ok(false);
        }
        let next = self.next.replace(ptr::without_provenance_mut(WRITING));
        if IS_COLD {
            branches::prefetch_write_data::<u8, 0>(next.wrapping_add(AHEAD));
        }
        let mut resume = Resume { cursor: self, at: next };
        // SAFETY: the range ends by `end`, so it lies in the attached buffer. Until `next` is set
        // again, `WRITING` turns away every other use of that buffer.
        let encoded = encode(unsafe { std::slice::from_raw_parts_mut(next, size) });
        resume.at = next.wrapping_add(if encoded.is_ok() { size } else { 0 });
        drop(resume);
        if is_framed && encoded.is_ok() {
            self.framed.update(|count| count + 1);
        }
        encoded.map(|()| true)
    }

    /// Encodes a record of `size` bytes as a field, if that [`fits`](Self::fits).
    #[inline(always)]
    pub(crate) fn write_record<T: Record, const IS_COLD: bool>(
        &self,
        source: TaskId,
        size: usize,
        message: &impl Message<T>,
    ) -> Result<bool> {
        self.write::<IS_COLD>(
            source,
            field::framed_size::<T>(size),
            field::stride::<T>().is_none(),
            #[inline(always)]
            |mut out| message.encode(field::frame::<T>(size, &mut out)?),
        )
    }

    /// Moves as many records of `stride` bytes as fit from the start of `records`. False if none do.
    pub(crate) fn copy(&self, source: TaskId, stride: usize, records: &mut &[u8]) -> bool {
        let count = records.len().min(self.end.get().saturating_sub(self.next.get().addr())) / stride;
        let (copied, rest) = records.split_at(count * stride);
        let copy = |out: &mut [u8]| {
            out.copy_from_slice(copied);
            Ok(())
        };
        let has_moved =
            count > 0 && matches!(self.write::<true>(source, copied.len(), false, copy), Ok(true));
        if has_moved {
            *records = rest;
        }
        has_moved
    }
}
