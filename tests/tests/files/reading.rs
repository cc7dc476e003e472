//! Reading files on one task and on many, for the other tests.

use std::fmt::Debug;
use std::path::Path;

use rankflow::files::{Format, RecordOf, Source, Splits};
use rankflow::{Network, Settings, try_run};

use crate::scratch::{Scratch, assert_says};

/// What `show` makes of each record, which is the same on 1 task and on 13.
#[track_caller]
pub(crate) fn shown<S: Splits>(
    source: impl Fn() -> Source<S> + Sync,
    show: impl Fn(RecordOf<'_, S>) -> String + Sync,
) -> Result<Vec<String>, String> {
    let [one, many] = [1, 13].map(|tasks| {
        let read = |net: &Network| {
            let mut records = Vec::new();
            for reader in source().open(net, &net.plan(tasks)?)? {
                reader.for_each(|record| {
                    records.push(show(record));
                    Ok(())
                })?;
            }
            Ok(records)
        };
        try_run(Settings::new().ranks(1), read).map(|all| all.concat()).map_err(|error| error.to_string())
    });
    assert!(one == many || (one.is_err() && many.is_err()), "{one:?} on one task, but {many:?} on many");
    one
}

#[track_caller]
pub(crate) fn read_path<T: Debug, S>(format: impl Fn() -> S + Sync, path: &Path) -> Result<String, String>
where
    S: Splits,
    for<'a> S::Item: rankflow::files::Lend<'a, Lent = T>,
{
    shown(|| Source::file(format(), path), |record| format!("{record:?}")).map(|records| records.join(" "))
}

/// The records of a file with this `content`, with spaces between them.
#[track_caller]
pub(crate) fn read<T: Debug, F: for<'a> Format<Record<'a> = T> + Sync + 'static>(
    format: F,
    content: impl AsRef<[u8]>,
) -> Result<String, String> {
    let scratch = Scratch::new().with("in", content);
    shown(|| Source::file(format.clone(), scratch.own()), |record| format!("{record:?}"))
        .map(|records| records.join(" "))
}

#[track_caller]
pub(crate) fn assert_refused<T: Debug>(result: Result<T, String>, expected: &[&str]) {
    let error = result.expect_err("it should have been refused");
    expected.iter().for_each(|part| assert_says(&error, part));
}
