//! Counts in windows of event time, over a stream that need not end.

use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, Utc};
use rankflow::files::{Source, TextLines};
use rankflow::pipeline::{Pipeline, Windows};
use rankflow::{Error, Result};

/// Reads lines `TIME KEY` from stdin, and prints `START END KEY COUNT` for each window as it closes.
///
/// A time is in seconds, or like 2030-01-31T12:00:00+01:00, and in UTC if it has no offset. A space,
/// tab, comma or semicolon follows it. Late events go to stderr.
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

const SEPARATORS: [char; 4] = [' ', '\t', ',', ';'];

/// The key and the time. Either may be quoted, and a line of only separators is skipped.
fn parse_event(line: &str) -> Result<Option<(String, f64)>> {
    let line = line.trim_matches(SEPARATORS).trim_start_matches('"');
    if line.is_empty() {
        return Ok(None);
    }
    // The space after a date does not end the time.
    let after_date = NaiveDate::parse_and_remainder(line, "%F ").map_or(line, |(_date, rest)| rest);
    let key = after_date.trim_start_matches(|letter| !SEPARATORS.contains(&letter));
    let (time, key) = (line[..line.len() - key.len()].trim_end_matches('"'), key.trim_matches(SEPARATORS));
    let not_a_time = || Error::msg(format!("`{time:.60}` is not a time, like 12.5 or 2030-01-31T12:00:00Z"));
    let key = match key.strip_prefix('"').and_then(|key| key.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => key.to_owned(),
    };
    Ok(Some((key, since_1970(time).ok_or_else(not_a_time)?.as_secs_f64())))
}

fn since_1970(time: &str) -> Option<Duration> {
    if let Ok(seconds) = time.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let time: DateTime<Utc> = time.parse().or_else(|_| format!("{time}Z").parse()).ok()?;
    (time - DateTime::UNIX_EPOCH).to_std().ok()
}
