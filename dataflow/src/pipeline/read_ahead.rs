//! An iterator that blocks, run on a thread that keeps only a little ahead.
//!
//! Its items need not be records, so their bytes cannot be counted. But filling memory takes time,
//! so the time that the items took to make bounds their bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use crossbeam_channel::{Receiver, TryRecvError};

use crate::Result;

/// Faster than a thread can fill new memory.
const BYTES_PER_NANOSECOND: u64 = 16;
/// How many items the thread is ahead, if they are slow to make and if they are quick.
const FEWEST: u64 = 4;
const MOST: u64 = 1024;

pub(super) struct ReadAhead<T> {
    /// Each with its weight: the bytes that it may have.
    items: Receiver<(T, u64)>,
    weight: Arc<AtomicU64>,
    limit: u64,
    thread: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> ReadAhead<T> {
    /// It keeps within `bytes` and a few items.
    pub(super) fn start(items: impl IntoIterator<Item = T> + Send + 'static, bytes: usize) -> Result<Self> {
        let (limit, weight) = ((bytes as u64).max(MOST), Arc::new(AtomicU64::new(0)));
        let ((sender, receiver), ahead) = (crossbeam_channel::unbounded(), weight.clone());
        let read = move || {
            let mut since = Instant::now();
            for item in items {
                let now = Instant::now();
                let could_fill =
                    (now - std::mem::replace(&mut since, now)).as_nanos() as u64 * BYTES_PER_NANOSECOND;
                let weight = could_fill.clamp(limit / MOST, limit / FEWEST);
                let is_full = ahead.fetch_add(weight, Ordering::AcqRel) + weight >= limit;
                if sender.send((item, weight)).is_err() {
                    return;
                }
                if is_full {
                    while ahead.load(Ordering::Acquire) > limit / 2 {
                        thread::park();
                    }
                    since = Instant::now();
                }
            }
        };
        Ok(Self { items: receiver, weight, limit, thread: Some(thread::Builder::new().spawn(read)?) })
    }
}

impl<T> ReadAhead<T> {
    /// A panic on the thread goes on here.
    pub(super) fn poll(&mut self) -> Poll<Option<T>> {
        match self.items.try_recv() {
            Ok((item, weight)) => {
                let (before, half) = (self.weight.fetch_sub(weight, Ordering::AcqRel), self.limit / 2);
                if before > half && before - weight <= half {
                    self.wake();
                }
                Poll::Ready(Some(item))
            }
            Err(TryRecvError::Empty) => Poll::Pending,
            Err(TryRecvError::Disconnected) => match self.thread.take().map(JoinHandle::join) {
                Some(Err(panic)) => std::panic::resume_unwind(panic),
                _ => Poll::Ready(None),
            },
        }
    }

    fn wake(&self) {
        self.thread.iter().for_each(|thread| thread.thread().unpark());
    }
}

/// Lets the thread end at its next item.
impl<T> Drop for ReadAhead<T> {
    fn drop(&mut self) {
        self.items = crossbeam_channel::never();
        self.weight.store(0, Ordering::Release);
        self.wake();
    }
}
