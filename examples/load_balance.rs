//! Half of the tasks send messages, and the other half share them out by how fast they take them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rankflow::{
    Batch, Bytes, Context, Error, LoadBalance, Network, Rank, Record, Result, TaskId, barrier, reduce,
};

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
    /// Write what each target gets to DIR/part-<task>; DIR must be empty or new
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
    part: Option<BufWriter<File>>,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, args: Args| {
        let plan = net.plan(args.tasks as usize)?;
        let (sources, targets) = plan.split_at(plan.len() / 2);
        let input = args.input.as_deref().map(open_input).transpose()?;
        if let Some(folder) = &args.output {
            claim_output(net, folder)?;
        }

        let start = net.now();
        let mut balance = LoadBalance::<Bytes>::between(net, &sources, &targets)
            .try_fold(|task| Target::new(net, task, args.output.as_deref()), Target::take)?;
        for source in sources.local() {
            if let Some(file) = &input {
                for_lines(file, source.index(), sources.len(), |line| balance.send(source, line))?;
            } else {
                let message = vec![b'x'; args.size as usize];
                (0..args.messages).try_for_each(|_| balance.send(source, &message))?;
            }
        }
        let mut counts = Vec::new();
        for (task, target) in balance.finish()? {
            counts.push((task, vec![target.close()?]));
        }

        let join = |left: Vec<Count>, right| left.into_iter().chain(right).collect();
        match reduce(net, &targets, plan.first(), counts, join)? {
            Some(counts) => report(net, &counts, (net.now() - start).as_secs_f64(), args.json),
            None => Ok(()),
        }
    })
}

impl Target {
    fn new(net: &Network, task: TaskId, folder: Option<&Path>) -> Result<Self> {
        let create = |path: PathBuf| {
            File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))
        };
        let part = folder.map(|folder| create(folder.join(format!("part-{task}")))).transpose()?;
        Ok(Self {
            count: Count { task, rank: net.rank(), messages: 0, bytes: 0 },
            part: part.map(BufWriter::new),
        })
    }

    fn take(&mut self, batch: Batch<Bytes>) -> Result<()> {
        for message in batch {
            self.count.messages += 1;
            self.count.bytes += message.len() as u64;
            if let Some(part) = &mut self.part {
                part.write_all(message)
                    .and_then(|()| part.write_all(b"\n"))
                    .context("cannot write a part")?;
            }
        }
        Ok(())
    }

    fn close(self) -> Result<Count> {
        self.part.map_or(Ok(()), |mut part| part.flush()).context("cannot write a part")?;
        Ok(self.count)
    }
}

fn open_input(path: &Path) -> Result<File> {
    let cannot_read = || format!("cannot read {}", path.display());
    if !fs::metadata(path).with_context(cannot_read)?.is_file() {
        return Err(Error::msg("each source reads its own part, so it must be a regular file"))
            .with_context(cannot_read);
    }
    File::open(path).with_context(cannot_read)
}

fn claim_output(net: &Network, folder: &Path) -> Result<()> {
    let entries = fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder));
    if entries.with_context(|| format!("cannot write to {}", folder.display()))?.next().is_some() {
        return Err(Error::msg(format!(
            "{} is not empty; give --output an empty or new folder",
            folder.display()
        )));
    }
    // No rank may write its parts before all have looked.
    barrier(net)
}

/// Calls `each` with the lines that start in one of `parts` equal parts of the file.
fn for_lines(
    file: &File,
    part: usize,
    parts: usize,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let size = u128::from(file.metadata()?.len());
    let [start, end] = [part, part + 1].map(|part| (size * part as u128 / parts as u128) as u64);
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let mut at = reader.seek(SeekFrom::Start(start.saturating_sub(1)))?;
    if start > 0 {
        at += reader.skip_until(b'\n')? as u64;
    }
    let mut line = Vec::new();
    while at < end && reader.read_until(b'\n', &mut line)? > 0 {
        at += line.len() as u64;
        each(line.strip_suffix(b"\n").unwrap_or(&line))?;
        line.clear();
    }
    Ok(())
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
