//! The `kmers` example, against a count of strings.

use std::collections::BTreeMap;
use std::fmt::Write;

use rankflow_tests::{Launch, example};

use crate::assert_fails;

/// Overlapping parts of one genome, from both strands, with a few unknown bases.
fn sequences() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let letter = |_| {
        if random.usize(..300) == 0 {
            'N'
        } else {
            random.choice("ACGT".chars().collect::<Vec<_>>()).unwrap()
        }
    };
    let genome = String::from_iter((0..20_000).map(letter));
    let part = |number: usize| {
        let (start, length) = (random.usize(..15_000), [0, 5, 150, 4000][number % 4]);
        if random.bool() {
            genome[start..][..length].to_owned()
        } else {
            complement(&genome[start..][..length])
        }
    };
    (0..120).map(part).collect()
}

fn complement(bases: &str) -> String {
    bases.chars().rev().map(|base| "TGCAN".as_bytes()["ACGTN".find(base).unwrap()] as char).collect()
}

fn spectrum(sequences: &[String], k: usize) -> String {
    let (mut counts, mut spectrum) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
    for sequence in sequences {
        for kmer in (k..=sequence.len()).map(|end| &sequence[end - k..end]).filter(|kmer| !kmer.contains('N'))
        {
            *counts.entry(complement(kmer).min(kmer.to_owned())).or_default() += 1;
        }
    }
    counts.into_values().for_each(|times| *spectrum.entry(times).or_default() += 1);
    spectrum.iter().fold(String::new(), |text, (times, kmers)| text + &format!("{times}\t{kmers}\n"))
}

fn fasta(sequences: &[String], width: usize) -> String {
    let mut text = String::new();
    for sequence in sequences {
        text += ">a CAT\n";
        sequence.as_bytes().chunks(width).for_each(|line| writeln!(text, "{}", line.escape_ascii()).unwrap());
    }
    text
}

fn fastq(sequences: &[String]) -> String {
    sequences.iter().fold(String::new(), |text, bases| {
        text + &format!("@read\n{bases}\n+\n{}\n", "@".repeat(bases.len()))
    })
}

fn run(launch: Launch, text: &str, k: usize) -> std::process::Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    launch.command(example("kmers")).arg(file.path()).args(["-k", &k.to_string()]).output().unwrap()
}

#[test]
fn the_spectrum_is_the_same_in_each_format_and_on_any_ranks() {
    let sequences = sequences();
    let (wrapped, reads) = (fasta(&sequences, 60), fastq(&sequences));
    let cases = [
        (wrapped.clone(), 31, Launch::Mpi(3)),
        (wrapped.to_lowercase().replace('\n', "\r\n\r\n"), 31, Launch::Threads(7)),
        (format!("\u{feff}\n{}", wrapped.replace('\n', "\r").replace('T', "U")), 32, Launch::Sim(3)),
        (fasta(&sequences, 7).trim_end().to_owned(), 31, Launch::Threads(5)),
        (reads.clone(), 1, Launch::Threads(1)),
        (reads.replace('\n', "\r\n"), 31, Launch::Threads(7)),
    ];
    for (text, k, launch) in cases {
        let output = run(launch, &text, k);
        assert!(output.stdout == spectrum(&sequences, k).as_bytes(), "{launch:?}: {output:?}");
    }
}

#[test]
fn other_files_are_refused_with_their_line() {
    let cases = [
        ("ACGT\n", "FASTA starts with `>`"),
        (">a\nACGT\n12 ACGT\n", "line 3: `1` is neither a base nor a gap"),
        ("@a\nAC\n+\nII\n@b\nAC\nGT\n+\nIIII\n", "line 5: a read is four lines"),
        ("@a\nACGT\n+\nII", "line 1: a read is four lines"),
    ];
    cases.into_iter().for_each(|(text, expected)| assert_fails(&run(Launch::Threads(1), text, 2), expected));
}
