//! Counts in windows of event time, over a stream that need not end.

use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::Duration;

use rankflow::files::{Source, TextLines};
use rankflow::pipeline::{Pipeline, Windows};
use rankflow::{Error, Result};

/// Reads lines `TIME KEY` from stdin, and prints `START END KEY COUNT` for each window as it closes.
///
/// A time is in seconds, or like 2030-01-31T12:00:00Z, and a space, tab, comma or semicolon follows
/// it. Late events go to stderr.
#[derive(clap::Parser)]
struct Args {
    /// The length of a window
    #[arg(long, default_value = "1m", value_parser = humantime::parse_duration)]
    size: Duration,
    /// How often a window starts, if they are to overlap
    #[arg(long, value_parser = humantime::parse_duration)]
    step: Option<Duration>,
    /// Count in sessions, which end after a pause of this length
    #[arg(long, value_parser = humantime::parse_duration, conflicts_with_all = ["size", "step"])]
    gap: Option<Duration>,
    /// How far an event may be behind earlier ones
    #[arg(long, default_value = "0s", value_parser = humantime::parse_duration)]
    disorder: Duration,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { size, step, gap, disorder }| {
        let windows = gap.map_or_else(|| Windows::sliding(size, step.unwrap_or(size)), Windows::session)?;
        let (counts, late) = Pipeline::new(net)
            .read(Source::stdin(TextLines::new().parse_with(parse_event)))
            .event_time(disorder, |(_key, seconds)| Duration::from_secs_f64(*seconds))
            .event_windows(windows, 0_u64, |count, _seconds| *count += 1);

        let print = counts.gather_streaming().try_for_each(|(key, window, count)| {
            let (start, end) = (window.start.as_secs_f64(), window.end.as_secs_f64());
            Ok(writeln!(stdout(), "{start}\t{end}\t{key}\t{count}")?)
        });
        let warn = late.gather_streaming().for_each(|(key, seconds)| eprintln!("late\t{seconds}\t{key}"));
        print.and(warn).run().map(drop)
    })
}

fn parse_event(line: &str) -> Result<Option<(String, f64)>> {
    let (time, key) = line.trim().split_once([' ', '\t', ',', ';']).unwrap_or((line.trim(), ""));
    let seconds = seconds(time).ok_or_else(|| Error::msg(format!("{time:?} is not a time")))?;
    Ok(Some((key.trim_start().to_owned(), seconds)))
}

fn seconds(time: &str) -> Option<f64> {
    let since_1970 = || humantime::parse_rfc3339_weak(time).ok()?.duration_since(std::time::UNIX_EPOCH).ok();
    let number = time.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    number.or_else(since_1970).map(|time| time.as_secs_f64())
}
