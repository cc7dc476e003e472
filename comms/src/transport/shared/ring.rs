//! A queue from one rank to another on the same host, made of nothing but atomic words.
//!
//! It is made of slots of two cache lines, since processors fetch lines in pairs. The first holds how
//! many the reader has taken. An entry takes one or more of the others: a stamp, a head, and then its
//! bytes. So a reader waits on one line, and finds a small message in that same line.

use std::sync::atomic::{AtomicU64, Ordering};

/// The words of a slot. The first is kept for a stamp in every slot, so no bytes are taken for one.
const SLOT: usize = 16;
/// The bytes that the first slot of an entry has room for, and that each further one has.
const IN_FIRST: usize = 8 * (SLOT - 1) - size_of::<Head>();
const IN_FURTHER: usize = 8 * (SLOT - 1);

pub(super) type Head = [u64; 4];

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

/// The words, all zero at first, of a ring of `SLOTS`.
pub(super) struct Ring<'a, W, const SLOTS: usize> {
    taken: &'a W,
    slots: &'a [[W; SLOT]; SLOTS],
}

/// What the one writer remembers.
#[derive(Default)]
pub(super) struct Writer {
    written: u64,
    /// How many slots it last saw that the reader had taken.
    taken: u64,
}

/// What the one reader remembers.
#[derive(Default)]
pub(super) struct Reader {
    taken: u64,
}

impl<'a, W: Word, const SLOTS: usize> Ring<'a, W, SLOTS> {
    pub(super) const WORDS: usize = SLOT * (1 + SLOTS);

    #[inline]
    pub(super) fn over(words: &'a [W]) -> Self {
        Self {
            taken: &words[0],
            slots: words[SLOT..].as_chunks().0.first_chunk().expect("a ring has its words"),
        }
    }

    #[inline]
    fn slot(&self, number: u64) -> &[W; SLOT] {
        &self.slots[number as usize % SLOTS]
    }

    /// Adds an entry, unless the ring is full. The reader sees all that was written before it.
    #[inline(always)]
    pub(super) fn push(&self, writer: &mut Writer, head: &Head, bytes: &[u8]) -> bool {
        let (first, further) = bytes.split_at(bytes.len().min(IN_FIRST));
        let end = writer.written
            + 1
            + if further.is_empty() { 0 } else { further.len().div_ceil(IN_FURTHER) as u64 };
        if end - writer.taken > SLOTS as u64 {
            writer.taken = self.taken.get(Ordering::Acquire);
            if end - writer.taken > SLOTS as u64 {
                return false;
            }
        }
        // The line that the reader polls is written last, so that it changes hands only once.
        for (number, bytes) in (writer.written + 1..).zip(further.chunks(IN_FURTHER)) {
            write(&self.slot(number)[1..], bytes);
        }
        let slot = self.slot(writer.written);
        write(&slot[1 + head.len()..], first);
        slot[1..].iter().zip(head).for_each(|(word, &value)| word.set(value, Ordering::Relaxed));
        slot[0].set((writer.written + 1) << 32 | bytes.len() as u64, Ordering::Release);
        writer.written = end;
        // A write that misses the cache holds up those behind it. The reader polls the slot before this.
        if end + 1 - writer.taken < SLOTS as u64 {
            branches::prefetch_write_data::<W, 0>(self.slot(end + 1).as_ptr());
        }
        true
    }

    /// The length of the next entry's bytes, if it is there.
    #[inline]
    pub(super) fn peek(&self, reader: &Reader) -> Option<usize> {
        let stamp = self.slot(reader.taken)[0].get(Ordering::Acquire);
        (stamp >> 32 == (reader.taken + 1) & u64::from(u32::MAX)).then_some(stamp as u32 as usize)
    }

    /// Copies the entry that [`peek`](Self::peek) has found to `out`: its head, and then its bytes.
    #[inline(always)]
    pub(super) fn pop(&self, reader: &mut Reader, length: usize, out: &mut [[u8; 8]]) {
        let (first, further) = out.split_at_mut(SLOT / 2 - 1);
        read(first, &self.slot(reader.taken)[1..]);
        if let Some(rest) = (size_of::<Head>() + length).div_ceil(8).checked_sub(first.len() + 1) {
            let (second, further) = further[..=rest].split_at_mut((SLOT / 2).min(rest + 1));
            read(second, &self.slot(reader.taken)[SLOT / 2..]);
            for out in further.chunks_mut(SLOT - 1) {
                reader.taken += 1;
                read(out, &self.slot(reader.taken)[1..]);
            }
        }
        reader.taken += 1;
        self.taken.set(reader.taken, Ordering::Release);
    }
}

#[inline(always)]
fn read(out: &mut [[u8; 8]], words: &[impl Word]) {
    out.iter_mut().zip(words).for_each(|(out, word)| *out = word.get(Ordering::Relaxed).to_le_bytes());
}

#[inline(always)]
fn write(words: &[impl Word], bytes: &[u8]) {
    let (whole, rest) = bytes.as_chunks();
    if !rest.is_empty() {
        words[whole.len()]
            .set(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), Ordering::Relaxed);
    }
    words
        .iter()
        .zip(whole)
        .rev()
        .for_each(|(word, &bytes)| word.set(u64::from_le_bytes(bytes), Ordering::Relaxed));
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

    fn pop(memory: &Memory, reader: &mut Reader) -> [[u8; 8]; 5] {
        let (ring, mut out) = (OneEntry::over(&memory.ring), [[0; 8]; SLOT]);
        let length = until(|| ring.peek(reader));
        ring.pop(reader, length, &mut out);
        *out.first_chunk().unwrap()
    }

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
                let (ring, mut writer) = (OneEntry::over(&memory.ring), Writer::default());
                for number in 1..=2 {
                    until(|| {
                        ring.push(&mut writer, &[u64::from_le_bytes([number; 8]); 4], &[number; 8])
                            .then_some(())
                    });
                }
            },
            |memory| {
                let mut reader = Reader::default();
                (1..=2).for_each(|number| assert_eq!(pop(memory, &mut reader), [[number; 8]; 5]));
            },
        );
    }

    #[test]
    fn entries_of_every_length_wrap_and_none_is_found_too_soon() {
        let words = [const { std::sync::atomic::AtomicU64::new(0) }; SLOT * 8];
        let (ring, mut writer, mut reader) =
            (Ring::<_, 7>::over(&words), Writer::default(), Reader::default());
        for length in 0..=IN_FIRST + 3 * IN_FURTHER {
            let (bytes, mut out) =
                (Vec::from_iter((0..length).map(|at| (at * length) as u8)), [[0; 8]; 4 * SLOT]);
            let entries = std::iter::repeat_with(|| ring.push(&mut writer, &[0; 4], &bytes))
                .take_while(|&fits| fits)
                .count();
            assert_eq!(entries, 7 / (length + size_of::<Head>()).div_ceil(IN_FURTHER));
            for _ in 0..entries {
                assert_eq!(ring.peek(&reader), Some(length));
                ring.pop(&mut reader, length, &mut out);
                assert_eq!(out[4..].as_flattened()[..length], bytes);
            }
            assert_eq!(ring.peek(&reader), None);
        }
    }

    #[test]
    fn a_buffer_is_never_written_while_it_is_read() {
        check(
            |memory| {
                let mut writer = Writer::default();
                for value in 1..=2 {
                    memory.buffer.set(value);
                    until(|| OneEntry::over(&memory.ring).push(&mut writer, &[0; 4], &[]).then_some(()));
                    until(|| take_back(&memory.flag).then_some(()));
                }
            },
            |memory| {
                let mut reader = Reader::default();
                for value in 1..=2 {
                    pop(memory, &mut reader);
                    assert_eq!(memory.buffer.get(), value);
                    give_back(&memory.flag);
                }
            },
        );
    }
}
