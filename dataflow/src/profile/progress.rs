//! The job's progress on stderr: a bar on a terminal, and otherwise a line now and then.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::streams::StreamDigest;
use super::wording::{bytes, count, percent, printable, share, tell, time};
use crate::statistics::WorkDone;

const SECONDS_BETWEEN_LINES: u64 = 10;
/// Work that takes less gets no bar, and other ranks' last reports do not bring one back.
const BAR_AFTER: Duration = Duration::from_millis(500);
/// A rate is taken over one or two times this.
const RATE_OVER: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Screen {
    /// How many lines were due by the last call.
    lines_due: u64,
    watched: Option<Watched>,
    /// The work at two recent times, the earlier first.
    recent: [(Duration, Vec<WorkDone>); 2],
}

/// The work that is shown: when it was first seen, and how far it had come.
#[derive(Debug)]
struct Watched {
    label: String,
    since: Duration,
    done: u64,
    bar: Option<ProgressBar>,
}

impl Screen {
    /// Shows the work that began first, since what follows cannot end before it, and the steps on streams.
    pub(super) fn show(&mut self, now: Duration, all: &[WorkDone]) {
        let lines_due = now.as_secs() / SECONDS_BETWEEN_LINES;
        let is_line_due = std::mem::replace(&mut self.lines_due, lines_due) < lines_due;
        let streams = self.streams(now, all);
        // A job's last steps begin first.
        let Some(work) = all.iter().find(|work| work.stream.is_none()).or(all.last()) else {
            return self.clear();
        };
        self.watched.take_if(|watched| watched.label != work.label || watched.done > work.done);
        let watch = || Watched { label: work.label.clone(), since: now, done: work.done, bar: None };
        let watched = self.watched.get_or_insert_with(watch);
        let state = work.stream.is_none().then(|| watched.state(now, work));
        if ProgressDrawTarget::stderr().is_hidden() {
            let streams = streams.iter().map(|(label, stream)| format!("{label}: {stream}"));
            let lines = state.map(|state| format!("{}: {state}", work.label)).into_iter().chain(streams);
            tell("progress", lines.filter(|_| is_line_due));
        } else if now >= watched.since + BAR_AFTER {
            let first_step = streams.first().map(|(_, stream)| stream.to_string());
            watched.draw(work, Vec::from_iter(state.into_iter().chain(first_step)).join("; "));
        }
    }

    /// From the first step on, each with its rate over the last seconds.
    fn streams<'a>(&mut self, now: Duration, all: &'a [WorkDone]) -> Vec<(&'a str, StreamDigest)> {
        if self.recent[1].0 + RATE_OVER <= now {
            self.recent.swap(0, 1);
            self.recent[1] = (now, all.to_vec());
        }
        let (since, before) = &self.recent[0];
        let step = |work: &'a WorkDone| {
            let then = before.iter().find(|then| then.label == work.label).map_or(0, |then| then.done);
            let seconds = now.saturating_sub(*since).as_secs_f64();
            Some((&*work.label, StreamDigest::of(work.stream?, work.done.saturating_sub(then), seconds)))
        };
        all.iter().rev().filter_map(step).collect()
    }

    pub(super) fn clear(&mut self) {
        self.watched = None;
    }
}

impl Watched {
    fn draw(&mut self, work: &WorkDone, state: String) {
        let template =
            if has_total(work) { "{prefix} {wide_bar:.cyan/dim} {msg}" } else { "{prefix}: {msg}" };
        let start = || {
            ProgressBar::no_length().with_prefix(printable(&work.label)).with_finish(ProgressFinish::AndClear)
        };
        let bar = self.bar.get_or_insert_with(start);
        bar.set_style(ProgressStyle::with_template(template).expect("it is valid").progress_chars("━╸─"));
        bar.set_message(state);
        bar.update(|bar| {
            bar.set_len(work.total);
            bar.set_pos(work.done);
        });
    }

    fn state(&self, now: Duration, work: &WorkDone) -> String {
        let amount = if work.in_bytes { bytes } else { count };
        if !has_total(work) {
            return format!("{} so far", amount(work.done));
        }
        let part = percent(share(work.done as f64, work.total as f64));
        let state = format!("{} of {} ({part})", amount(work.done), amount(work.total));
        let pace = share(now.saturating_sub(self.since).as_secs_f64(), (work.done - self.done) as f64);
        match pace * (work.total - work.done) as f64 {
            left @ 1.0.. => format!("{state}, about {} left", time(left)),
            _ => state,
        }
    }
}

/// A pipe among files adds to what is done, and not to the total.
fn has_total(work: &WorkDone) -> bool {
    work.total > 0 && work.done <= work.total
}
