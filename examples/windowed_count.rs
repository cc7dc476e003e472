//! Counts in windows of event time, over a stream that need not end.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use chrono::TimeDelta;
use rankflow::files::{Sink, Source, TextLines};
use rankflow::pipeline::{Pipeline, Windows};
use rankflow_examples::Checkpointing;
use rankflow_examples::timed_lines::{parse_event, parse_time, seconds};

/// Reads lines `TIME KEY`, and prints `START END KEY COUNT` for each window as it closes.
///
/// A time is in seconds, or like 2030-01-31T12:00:00+01:00, and in UTC if it has no offset. A space,
/// tab, comma or semicolon follows it. Late events go to stderr.
#[derive(clap::Parser)]
struct Args {
    /// Files, folders or globs, each file in about the order of its times
    #[arg(default_value = "-")]
    inputs: Vec<PathBuf>,
    /// Go on reading them as they grow, until Ctrl-C
    #[arg(long)]
    follow: bool,
    /// The length of a window
    #[arg(long, default_value = "1m", value_parser = humantime::parse_duration)]
    size: Duration,
    /// How often a window starts, if they are to overlap
    #[arg(long, value_parser = humantime::parse_duration)]
    step: Option<Duration>,
    /// A time at which a window starts, such as a local midnight
    #[arg(long, default_value = "0", allow_hyphen_values = true, value_parser = parse_time)]
    offset: TimeDelta,
    /// Count in sessions, which end after a pause of this length
    #[arg(long, value_parser = humantime::parse_duration, conflicts_with_all = ["size", "step", "offset"])]
    gap: Option<Duration>,
    /// How far an event may be behind earlier ones of its file
    #[arg(long, default_value = "0s", value_parser = humantime::parse_duration)]
    disorder: Duration,
    /// A folder that gets a file of counts now and then, in place of stdout
    #[arg(long)]
    output: Option<PathBuf>,
    /// How long after its first count such a file appears
    #[arg(long, default_value = "1m", value_parser = humantime::parse_duration, requires = "output")]
    roll_after: Duration,
    #[command(flatten)]
    checkpointing: Checkpointing,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, args: Args| {
        let Args { size, step, offset, gap, disorder, .. } = args;
        let windows = gap.map_or_else(|| Windows::sliding(size, step.unwrap_or(size)), Windows::session)?;
        let pipeline = args.checkpointing.of(Pipeline::new(net))?;
        let lines = Source::new(TextLines::new().parse_with(parse_event), &args.inputs);
        let events = if args.follow { pipeline.follow(lines).boxed() } else { pipeline.read(lines).boxed() };
        let (counts, late) = events.event_time(disorder, |(_key, time)| *time).event_windows(
            windows.offset(offset).with_time::<TimeDelta>(),
            0_u64,
            |count, _time| *count += 1,
        );

        let rows = counts.gather_streaming().map(|(key, window, count)| {
            format!("{}\t{}\t{key}\t{count}", seconds(window.start), seconds(window.end))
        });
        let show = match &args.output {
            Some(folder) => rows.write(Sink::rolling(TextLines::new(), folder).roll_after(args.roll_after)),
            None => rows.try_for_each(|row| Ok(writeln!(stdout(), "{row}")?)),
        };
        let warn =
            late.gather_streaming().for_each(|(key, time)| eprintln!("late\t{}\t{key}", seconds(time)));
        show.and(warn).run().map(drop)
    })
}
