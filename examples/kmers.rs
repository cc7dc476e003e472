//! The k-mer spectrum of some sequences, with a file format of its own.

use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::files::{Content, Format, Parsed, Source, Split};
use rankflow::pipeline::Pipeline;
use rankflow::{Error, Result};

/// Prints how many different k-mers occur once, twice, and so on. A k-mer and its reverse complement
/// are one. No k-mer holds a gap, or a letter other than A, C, G, T and U.
#[derive(clap::Parser)]
struct Args {
    /// FASTA or FASTQ files or folders, plain or gzip; `-` is stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The bases of a k-mer
    #[arg(short, default_value_t = 31, value_parser = clap::value_parser!(u8).range(1..=32))]
    k: u8,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { files, k }| {
        let format = Sequences { k: k.into(), is_fastq: false };
        let kmers = Pipeline::new(net)
            .read_with(Source::new(format, files).max_record(LONGEST_CHROMOSOME), Ok)
            .flat_map(|bases| canonical_kmers(bases, k.into()));
        let spectrum = kmers.counts().values().counts().sort().collect().run()?;
        spectrum.iter().try_for_each(|(times, kmers)| net.println(format_args!("{times}\t{kmers}")))
    })
}

/// A task whose part of a file starts inside one reads on to its end.
const LONGEST_CHROMOSOME: usize = 4 << 30;

/// The bases are 0 to 3, so that a complement is 3 less the base.
const UNKNOWN: u8 = 4;

/// The lesser of each k-mer and its reverse complement, at two bits for a base.
fn canonical_kmers(bases: Vec<u8>, k: usize) -> impl Iterator<Item = u64> {
    let (mut forward, mut reverse, mut known) = (0_u64, 0_u64, 0);
    bases.into_iter().filter_map(move |base| {
        known = if base == UNKNOWN { 0 } else { known + 1 };
        forward = (forward << 2 | u64::from(base & 3)) & u64::MAX >> (64 - 2 * k);
        reverse = reverse >> 2 | u64::from(!base & 3) << (2 * k - 2);
        (known >= k).then_some(forward.min(reverse))
    })
}

/// A record is a read of FASTQ, or a line of FASTA with as much of the next as its k-mers need.
/// So a chromosome is read piece by piece, though by one task.
#[derive(Clone)]
struct Sequences {
    k: usize,
    is_fastq: bool,
}

impl Format for Sequences {
    type Record<'a> = Vec<u8>;
    const CONTENT: Content = Content::Text;

    fn header(&mut self, bytes: &[u8], is_last: bool) -> Result<Parsed<()>> {
        match bytes.trim_ascii_start().first() {
            None if !is_last => return Ok(Parsed::Incomplete),
            None | Some(b'>' | b';') => self.is_fastq = false,
            Some(b'@') => self.is_fastq = true,
            Some(_) => return Err(Error::msg("FASTA starts with `>`, and FASTQ with `@`")),
        }
        Ok(Parsed::Record((), 0))
    }

    fn parse<'a>(&'a mut self, bytes: &'a [u8], is_last: bool) -> Result<Parsed<Vec<u8>>> {
        let mut lines = lines(bytes, is_last);
        match lines.next() {
            None => Ok(Parsed::Incomplete),
            Some(line) if line.trim_ascii().is_empty() => Ok(Parsed::Skip(line.len())),
            Some(name) if self.is_fastq => read(name, lines),
            Some(line @ [b'>' | b';', ..]) => Ok(Parsed::Skip(line.len())),
            Some(line) => self.line_of_fasta(line, lines, is_last),
        }
    }

    fn split(&self) -> Split {
        Split::Search
    }

    fn next_record(&self, _state: u8, bytes: &[u8]) -> Option<usize> {
        let mut start = 0;
        loop {
            start += lines(&bytes[start..], false).next()?.len();
            let mut next = lines(&bytes[start..], false);
            // Qualities may start with `@` too, but have no `+` two lines later.
            let is_start = match next.next()?[0] {
                b'@' if self.is_fastq => next.nth(1)?[0] == b'+',
                first => first == b'>' && !self.is_fastq,
            };
            if is_start {
                return Some(start);
            }
        }
    }
}

impl Sequences {
    fn line_of_fasta<'a>(
        &self,
        line: &[u8],
        mut following: impl Iterator<Item = &'a [u8]>,
        is_last: bool,
    ) -> Result<Parsed<Vec<u8>>> {
        let mut bases = bases_of(line, self.k)?;
        let wanted = bases.len() + self.k - 1;
        while bases.len() < wanted {
            match following.next() {
                None if !is_last => return Ok(Parsed::Incomplete),
                None | Some([b'>', ..]) => break,
                Some([b';', ..]) => {}
                Some(next) => bases.extend(letters(next).take(wanted - bases.len()).map(base)),
            }
        }
        Ok(Parsed::Record(bases, line.len()))
    }
}

fn read<'a>(name: &[u8], mut lines: impl Iterator<Item = &'a [u8]>) -> Result<Parsed<Vec<u8>>> {
    let [Some(bases), Some(plus), Some(qualities)] = [(); 3].map(|()| lines.next()) else {
        return Ok(Parsed::Incomplete);
    };
    if name[0] != b'@' || plus[0] != b'+' || bases.trim_ascii().len() != qualities.trim_ascii().len() {
        return Err(Error::msg(
            "a read is four lines: `@` and a name, bases, `+`, and a quality for each base",
        ));
    }
    Ok(Parsed::Record(bases_of(bases, 0)?, name.len() + bases.len() + plus.len() + qualities.len()))
}

/// The bases of a line, with room for so many more.
fn bases_of(line: &[u8], more: usize) -> Result<Vec<u8>> {
    if let Some(other) =
        letters(line).find(|letter| !letter.is_ascii_alphabetic() && !b"-.*".contains(letter))
    {
        return Err(Error::msg(format!("`{}` is neither a base nor a gap", other.escape_ascii())));
    }
    let mut bases = Vec::with_capacity(line.len() + more);
    bases.extend(letters(line).map(base));
    Ok(bases)
}

fn letters(line: &[u8]) -> impl Iterator<Item = u8> {
    line.iter().copied().filter(|letter| !letter.is_ascii_whitespace())
}

fn base(letter: u8) -> u8 {
    // A `match` would branch, and no processor can predict a genome.
    const BASES: [u8; 256] = {
        let mut bases = [UNKNOWN; 256];
        (bases[b'A' as usize], bases[b'C' as usize], bases[b'G' as usize]) = (0, 1, 2);
        (bases[b'T' as usize], bases[b'U' as usize]) = (3, 3);
        bases
    };
    BASES[usize::from(letter.to_ascii_uppercase())]
}

/// The whole lines, with their ends.
fn lines(mut bytes: &[u8], is_last: bool) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = match memchr::memchr2(b'\n', b'\r', bytes).map(|at| (at, &bytes[at..])) {
            Some((at, [b'\r', b'\n', ..])) => at + 2,
            Some((at, [b'\n', ..] | [_, _, ..])) => at + 1,
            _ if is_last && !bytes.is_empty() => bytes.len(),
            _ => return None,
        };
        bytes.split_off(..end)
    })
}
