//! Writing records and reading them back, for the other tests.

use std::fmt::Debug;
use std::path::Path;

use rankflow::files::{Format, OutputFormat, Sink, Source};
use rankflow::{Network, Result, Settings, try_run};

use crate::scratch::{Scratch, read_all};
use crate::sinks::{content, write};

/// A format of records that it can both write and read.
pub(crate) trait Both<T>:
    'static + Sync + OutputFormat<Item = T> + for<'a> Format<Record<'a> = T>
{
}

impl<T, F: 'static + Sync + OutputFormat<Item = T> + for<'a> Format<Record<'a> = T>> Both<T> for F {}

/// `records` in equal runs for `tasks` tasks, of which the first has none if there are several.
pub(crate) fn dealt<T>(records: &[T], tasks: usize) -> Vec<&[T]> {
    let end = |task: usize| if tasks == 1 { records.len() } else { records.len() * task / (tasks - 1) };
    (0..tasks).map(|task| &records[task.checked_sub(1).map_or(0, end)..end(task)]).collect()
}

/// Checks one file and parts, written by `tasks` tasks.
pub(crate) fn reads_back_in<T: Debug>(
    net: &Network,
    folder: &Path,
    format: &impl Both<T>,
    records: &[T],
    tasks: usize,
) -> Result<()> {
    let [file, parts] = ["file", "parts"].map(|name| folder.join(name));
    for (sink, path) in
        [(Sink::file(format.clone(), &file), &file), (Sink::parts(format.clone(), &parts), &parts)]
    {
        write(net, sink.overwrite(true), &dealt(records, tasks))?;
        let found = read_all(net, 3, &Source::file(format.clone(), path), |record| format!("{record:?}"))?;
        assert_eq!(found, Vec::from_iter(records.iter().map(|record| format!("{record:?}"))));
    }
    Ok(())
}

/// The one file that `records` make, after checking that they read back equal.
#[track_caller]
pub(crate) fn reads_back<T: Debug + Sync>(format: impl Both<T>, records: &[T]) -> String {
    let scratch = Scratch::new();
    for tasks in [1, 4] {
        let job = |net: &Network| reads_back_in(net, scratch.own(), &format, records, tasks);
        try_run(Settings::new().ranks(1), job).unwrap();
    }
    content(scratch.own().join("file"))
}

/// The error that writing gives, which must leave nothing.
#[track_caller]
pub(crate) fn refusal<F: OutputFormat + Sync, T: std::borrow::Borrow<F::Item> + Sync>(
    format: F,
    by_task: &[&[T]],
) -> String {
    let scratch = Scratch::new();
    let job = |net: &Network| write(net, Sink::file(format.clone(), scratch.own().join("out")), by_task);
    let error = try_run(Settings::new().ranks(1), job).expect_err("the write should have failed");
    assert_eq!(scratch.own().read_dir().unwrap().count(), 0);
    error.to_string()
}
