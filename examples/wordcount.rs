//! Word count. Lines and words are borrowed from the read buffer, so neither is allocated.

use std::cmp::Reverse;
use std::io::{BufWriter, Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::files::{Lines, Source};
use rankflow::keyed::Order;
use rankflow::pipeline::Pipeline;

/// Prints each word and its count, most frequent first, with ties in byte order.
#[derive(clap::Parser)]
struct Args {
    /// Files or folders, plain or gzip; `-` is stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print only the first N words
    #[arg(long, value_name = "N")]
    top: Option<usize>,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { files, top }| {
        let counts = Pipeline::new(net).read(Source::new(Lines, files)).words().counts();
        let by_count = Order::by_key(|&(_word, count): &(&[u8], u64)| Reverse(count));
        let ranked = match top {
            Some(top) => counts.top_k(top, |a, b| (b.1, &a.0).cmp(&(a.1, &b.0))).boxed(),
            None => counts.sort_with(by_count.then(Order::of_keys(Order::natural()))).gather().boxed(),
        };
        let mut out = BufWriter::new(stdout());
        ranked
            .try_for_each(|(word, count)| Ok(out.write_all(&word).and(writeln!(out, "\t{count}"))?))
            .run()?;
        Ok(out.flush()?)
    })
}
