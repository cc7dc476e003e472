//! Half of the tasks send messages, and the other half share them out by how fast they take them.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::files::{Lines, Sink, Source, Writer};
use rankflow::{Batch, Bytes, LoadBalance, Network, Rank, Record, Result, TaskId, gather};

/// Load-balances messages, or the lines of a file, from source tasks to target tasks.
#[derive(clap::Parser)]
struct Args {
    /// How many tasks; half are sources and half are targets
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u32).range(2..))]
    tasks: u32,
    /// How many messages each source sends
    #[arg(long, value_name = "N", default_value_t = 50_000, conflicts_with = "input")]
    messages: u64,
    /// The size of each message
    #[arg(long, value_name = "BYTES", default_value_t = 24, conflicts_with = "input")]
    size: u32,
    /// Send the lines of this file instead
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Write what each target gets to a file in DIR, which must be empty or new
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Print one JSON object instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Record, serde::Serialize)]
struct Count {
    task: TaskId,
    rank: Rank,
    messages: u64,
    bytes: u64,
}

struct Target {
    count: Count,
    part: Option<Writer<Lines>>,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, args: Args| {
        let plan = net.plan(args.tasks as usize)?;
        let (sources, targets) = plan.split_at(plan.len() / 2);
        let input = args.input.map(|path| Source::file(Lines, path).open(net, &sources)).transpose()?;
        let sink = args.output.map(|folder| Sink::parts(Lines, folder).open(net, &targets)).transpose()?;
        let (output, parts) = sink.unzip();
        let mut parts = parts.into_iter().flatten();

        let start = net.now();
        let target = |task| {
            let count = Count { task, rank: net.rank(), messages: 0, bytes: 0 };
            Ok(Target { count, part: parts.next() })
        };
        let mut balance =
            LoadBalance::<Bytes>::between(net, &sources, &targets).try_fold(target, Target::take)?;
        if let Some(input) = input {
            input.for_each(|source, line| balance.send(source, line))?;
        } else {
            let message = vec![b'x'; args.size as usize];
            for mut source in balance.sources() {
                (0..args.messages).try_for_each(|_| source.send(&message))?;
            }
        }
        let mut counts = Vec::new();
        for (task, Target { count, part }) in balance.finish()? {
            part.map(Writer::finish).transpose()?;
            counts.push((task, count));
        }
        output.map(|output| output.commit()).transpose()?;

        match gather(net, &targets, plan.first(), counts)? {
            Some(counts) => report(net, &counts, (net.now() - start).as_secs_f64(), args.json),
            None => Ok(()),
        }
    })
}

impl Target {
    fn take(&mut self, batch: Batch<Bytes>) -> Result<()> {
        for message in batch {
            self.count.messages += 1;
            self.count.bytes += message.len() as u64;
            self.part.iter_mut().try_for_each(|part| part.write(message))?;
        }
        Ok(())
    }
}

fn report(net: &Network, targets: &[Count], seconds: f64, json: bool) -> Result<()> {
    let messages: u64 = targets.iter().map(|count| count.messages).sum();
    let bytes: u64 = targets.iter().map(|count| count.bytes).sum();
    let (ranks, transport, mut out) = (net.ranks(), net.transport(), std::io::stdout().lock());
    if json {
        let report = serde_json::json!({
            "ranks": ranks, "transport": transport, "messages": messages, "bytes": bytes,
            "seconds": seconds, "targets": targets,
        });
        return Ok(writeln!(out, "{report}")?);
    }
    writeln!(out, "{:>6} {:>6} {:>12} {:>14}", "task", "rank", "messages", "bytes")?;
    for Count { task, rank, messages, bytes } in targets {
        writeln!(out, "{task:>6} {rank:>6} {messages:>12} {bytes:>14}")?;
    }
    let rate = messages as f64 / seconds / 1e6;
    Ok(writeln!(
        out,
        "{messages} messages in {seconds:.3} s, {rate:.1} million a second (ranks: {ranks}, {transport})"
    )?)
}
