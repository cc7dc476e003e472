//! Word count. Lines and words are borrowed from the read buffer, so neither is allocated.

use std::cmp::Reverse;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::files::{Lines, OutputFormat, Sink, Source};
use rankflow::keyed::Order;
use rankflow::pipeline::Pipeline;
use rankflow::{Bytes, Result};
use rankflow_examples::Checkpointing;

/// Prints each word and its count, most frequent first, with ties in byte order.
#[derive(clap::Parser)]
struct Args {
    /// Files or folders, plain or gzip; `-` is stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print only the first N words
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    checkpointing: Checkpointing,
}

#[derive(Clone)]
struct WordsWithCounts;

impl OutputFormat for WordsWithCounts {
    type Item = (Bytes, u64);
    const EXTENSION: &'static str = "tsv";

    fn write(&mut self, (word, count): &(Bytes, u64), out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(word);
        Ok(writeln!(out, "\t{count}")?)
    }
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { files, top, checkpointing }| {
        let pipeline = checkpointing.of(Pipeline::new(net))?;
        let counts = pipeline.read(Source::new(Lines, files)).words().counts();
        let by_count = Order::by_key(|&(_word, count): &(&[u8], u64)| Reverse(count));
        let ranked = match top {
            Some(top) => counts.top_k(top, |a, b| (b.1, &a.0).cmp(&(a.1, &b.0))).boxed(),
            None => counts.sort_with(by_count.then(Order::of_keys(Order::natural()))).boxed(),
        };
        ranked.write(Sink::stdout(WordsWithCounts)).run()
    })
}
