//! A queue from one rank to another on the same host, made of nothing but atomic words.
//!
//! The first cache line holds how many entries the reader has taken. Each further line is an
//! entry: a stamp, then seven words. So a reader waits on one line, and finds a small message in
//! that same line.

use std::sync::atomic::{AtomicU64, Ordering};

/// The words of a cache line.
const LINE: usize = 8;
/// Every other line stays empty, since processors fetch lines in pairs.
const STRIDE: usize = 2 * LINE;

/// A number below 2^32, and seven words.
pub(super) type Entry = (u32, [u64; LINE - 1]);

/// An atomic word: the standard one, or the model checker's.
pub(super) trait Word {
    fn get(&self, order: Ordering) -> u64;
    fn set(&self, value: u64, order: Ordering);
}

impl Word for AtomicU64 {
    #[inline]
    fn get(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    #[inline]
    fn set(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }
}

/// The words, all zero at first, of a ring of `ENTRIES`.
pub(super) struct Ring<'a, W, const ENTRIES: usize>(&'a [W]);

/// What the one writer remembers.
#[derive(Default)]
pub(super) struct Writer {
    written: u64,
    /// How many entries it last saw that the reader had taken.
    taken: u64,
}

/// What the one reader remembers.
#[derive(Default)]
pub(super) struct Reader {
    taken: u64,
}

impl<'a, W: Word, const ENTRIES: usize> Ring<'a, W, ENTRIES> {
    pub(super) const WORDS: usize = STRIDE * (1 + ENTRIES);

    #[inline]
    pub(super) fn over(words: &'a [W]) -> Self {
        Self(&words[..Self::WORDS])
    }

    #[inline]
    fn line(&self, entry: u64) -> &[W] {
        &self.0[STRIDE * (1 + entry as usize % ENTRIES)..][..LINE]
    }

    /// Adds an entry, unless the ring is full. The reader sees all that was written before it.
    #[inline]
    pub(super) fn push(&self, writer: &mut Writer, (number, words): &Entry) -> bool {
        if writer.written - writer.taken == ENTRIES as u64 {
            writer.taken = self.0[0].get(Ordering::Acquire);
            if writer.written - writer.taken == ENTRIES as u64 {
                return false;
            }
        }
        let line = self.line(writer.written);
        line[1..].iter().zip(words).for_each(|(slot, &word)| slot.set(word, Ordering::Relaxed));
        writer.written += 1;
        line[0].set(writer.written << 32 | u64::from(*number), Ordering::Release);
        true
    }

    #[inline]
    pub(super) fn has_entry(&self, reader: &Reader) -> bool {
        self.peek(reader).is_some()
    }

    /// The number of the next entry, if it is there.
    #[inline]
    fn peek(&self, reader: &Reader) -> Option<u32> {
        let stamp = self.line(reader.taken)[0].get(Ordering::Acquire);
        (stamp >> 32 == (reader.taken + 1) & u64::from(u32::MAX)).then_some(stamp as u32)
    }

    #[inline]
    pub(super) fn pop(&self, reader: &mut Reader) -> Option<Entry> {
        let number = self.peek(reader)?;
        let line = self.line(reader.taken);
        let words = std::array::from_fn(|word| line[1 + word].get(Ordering::Relaxed));
        reader.taken += 1;
        self.0[0].set(reader.taken, Ordering::Release);
        Some((number, words))
    }
}

/// The reader of a buffer says that it is done with it.
#[inline]
pub(super) fn give_back(flag: &impl Word) {
    flag.set(1, Ordering::Release);
}

/// Whether the owner of a buffer may write to it again. It is true once for each [`give_back`].
#[inline]
pub(super) fn take_back(flag: &impl Word) -> bool {
    let is_back = flag.get(Ordering::Acquire) == 1;
    if is_back {
        flag.set(0, Ordering::Relaxed);
    }
    is_back
}

#[cfg(test)]
mod tests {
    use loom::cell::Cell;
    use loom::sync::atomic::AtomicU64;
    use loom::thread;

    use super::*;

    impl Word for AtomicU64 {
        fn get(&self, order: Ordering) -> u64 {
            self.load(order)
        }

        fn set(&self, value: u64, order: Ordering) {
            self.store(value, order);
        }
    }

    /// Loom runs its threads one at a time on the caller's, so they can share a `Cell`, and it
    /// reports every use of one that the atomics do not order.
    struct Memory {
        ring: Vec<AtomicU64>,
        flag: AtomicU64,
        buffer: Cell<u64>,
    }

    type OneEntry<'a> = Ring<'a, AtomicU64, 1>;

    fn check(write: fn(&Memory), read: fn(&Memory)) {
        loom::model(move || {
            let ring = (0..OneEntry::WORDS).map(|_| AtomicU64::new(0)).collect();
            let memory = std::rc::Rc::new(Memory { ring, flag: AtomicU64::new(0), buffer: Cell::new(0) });
            let theirs = memory.clone();
            let writer = thread::spawn(move || write(&theirs));
            read(&memory);
            writer.join().unwrap();
        });
    }

    fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
        loop {
            match attempt() {
                Some(value) => return value,
                None => thread::yield_now(),
            }
        }
    }

    #[test]
    fn entries_arrive_whole_and_in_order_as_the_ring_wraps() {
        check(
            |memory| {
                let mut writer = Writer::default();
                for number in 1..=2 {
                    let entry = (number, [u64::from(number); 7]);
                    until(|| OneEntry::over(&memory.ring).push(&mut writer, &entry).then_some(()));
                }
            },
            |memory| {
                let mut reader = Reader::default();
                for number in 1..=2 {
                    assert_eq!(
                        until(|| OneEntry::over(&memory.ring).pop(&mut reader)),
                        (number, [u64::from(number); 7])
                    );
                }
            },
        );
    }

    #[test]
    fn a_buffer_is_never_written_while_it_is_read() {
        check(
            |memory| {
                let mut writer = Writer::default();
                for value in 1..=2 {
                    memory.buffer.set(value);
                    until(|| OneEntry::over(&memory.ring).push(&mut writer, &Entry::default()).then_some(()));
                    until(|| take_back(&memory.flag).then_some(()));
                }
            },
            |memory| {
                let mut reader = Reader::default();
                for value in 1..=2 {
                    until(|| OneEntry::over(&memory.ring).has_entry(&reader).then_some(()));
                    OneEntry::over(&memory.ring).pop(&mut reader).unwrap();
                    assert_eq!(memory.buffer.get(), value);
                    give_back(&memory.flag);
                }
            },
        );
    }
}
