//! `wordcount-peer FILE...` prints what the `wordcount` example does, on one thread. With `--top` first, it
//! prints only the first ten lines, as `top_words` does.
//!
//! It reads blocks that stay in the cache, finds words 64 bytes at a time, and keeps a word of up
//! to 15 bytes inside its table entry, so that a look-up follows no pointer.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use hashbrown::HashMap;

const BLOCK: usize = 128 << 10;
/// Spaces after the text of a block, so that any word and any 64 bytes can be loaded whole.
const PADDING: usize = 128;

#[derive(Default)]
struct Counts {
    /// A word's bytes, then zeros, then its length in the last byte.
    short: HashMap<(u64, u64), u64>,
    long: HashMap<Vec<u8>, u64>,
}

impl Counts {
    fn add_file(&mut self, mut file: File) -> io::Result<()> {
        let (mut buffer, mut unfinished) = (Vec::new(), Vec::new());
        loop {
            buffer.clear();
            buffer.append(&mut unfinished);
            let is_last = (&mut file).take(BLOCK.max(buffer.len()) as u64).read_to_end(&mut buffer)? == 0;
            if !is_last {
                let whole = buffer.iter().rposition(|&byte| is_space(byte)).unwrap_or(0);
                unfinished.extend(buffer.drain(whole..));
            }
            buffer.resize(buffer.len() + PADDING, b' ');
            self.add_block(&buffer);
            if is_last {
                return Ok(());
            }
        }
    }

    fn add_block(&mut self, text: &[u8]) {
        let mut edges = Vec::with_capacity(text.len());
        let mut in_word = 0;
        for (index, chunk) in text.as_chunks().0.iter().enumerate() {
            let letters = letters(chunk);
            let mut changes = letters ^ (letters << 1 | in_word);
            in_word = letters >> 63;
            edges.extend((0..changes.count_ones()).map(|_| {
                let edge = index * 64 + changes.trailing_zeros() as usize;
                changes &= changes - 1;
                edge
            }));
        }
        for &[start, end] in edges.as_chunks().0 {
            let length = end - start;
            if length < 16 {
                let bytes = u128::from_le_bytes(*text[start..].first_chunk().expect("there is padding"));
                let key = bytes & ((1 << (8 * length)) - 1) | (length as u128) << 120;
                *self.short.entry((key as u64, (key >> 64) as u64)).or_default() += 1;
            } else {
                *self.long.entry_ref(&text[start..end]).or_default() += 1;
            }
        }
    }

    fn print(&self, is_top: bool) -> io::Result<()> {
        let unpack = |(&(low, high), &count): (&(u64, u64), &u64)| {
            ((u128::from(high) << 64 | u128::from(low)).to_le_bytes(), count)
        };
        let short: Vec<_> = self.short.iter().map(unpack).collect();
        let words = short.iter().map(|(key, count)| (&key[..usize::from(key[15])], *count));
        let words = words.chain(self.long.iter().map(|(word, count)| (&word[..], *count)));
        let mut ranked: Vec<_> = words.map(|(word, count)| (Reverse(count), prefix(word), word)).collect();
        if is_top && ranked.len() > 10 {
            ranked.select_nth_unstable(10);
            ranked.truncate(10);
        }
        ranked.sort_unstable();
        let mut out = BufWriter::with_capacity(BLOCK, io::stdout().lock());
        for (Reverse(count), _, word) in ranked {
            out.write_all(word)?;
            writeln!(out, "\t{count}")?;
        }
        out.flush()
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// A bit for each byte that is part of a word.
fn letters(chunk: &[u8; 64]) -> u64 {
    let flags = chunk.map(|byte| u8::from(!is_space(byte)));
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | gather(eight))
}

/// The first bytes as a number in the same order, which settles most comparisons.
fn prefix(word: &[u8]) -> u64 {
    let mut first = [0; 8];
    first.iter_mut().zip(word).for_each(|(place, byte)| *place = *byte);
    u64::from_be_bytes(first)
}

fn main() -> io::Result<()> {
    let mut counts = Counts::default();
    let mut args = std::env::args_os().skip(1).peekable();
    let is_top = args.next_if_eq("--top").is_some();
    for path in args {
        counts.add_file(File::open(path)?)?;
    }
    counts.print(is_top)
}
