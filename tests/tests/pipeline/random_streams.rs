//! Every shape of window, join and timer against a plain version, over disorder, files, ranks and budgets.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::TimeDelta;
use fastrand::Rng;
use rankflow::files::{Csv, Source};
use rankflow::pipeline::{KeyContext, Pipeline, Side, Stream, Window, Windows};
use rankflow::{Network, Rank, Result, Settings};
use rankflow_tests::{on_every_transport, seeds, smallest, sorted};

use crate::on_root;
use crate::plain_streams::{Action, Event, IN_ORDER, Row, Shape, action, by_key, chain, with_timers};

const KINDS: u64 = 10;
const AT: fn(i64) -> TimeDelta = TimeDelta::milliseconds;

fn long(milliseconds: i64) -> Duration {
    Duration::from_millis(milliseconds as u64)
}

/// Keys are text, so that some are long.
fn name(key: u64) -> String {
    format!("{key:0width$}", width = key as usize % 3 * 12)
}

fn number(name: &str) -> u64 {
    name.parse().unwrap()
}

/// Files over the same time, or one after another. Some begin before 1970.
fn files(random: &mut Rng, keys: u64) -> Vec<Vec<Event>> {
    let (count, mut seen) = ([0, 1, 2, 3, 14][random.usize(..5)], BTreeSet::new());
    let (length, shift) = (if keys > 100 { 5000 } else { 400 } / count.max(1), random.i64(..).rem_euclid(2));
    let density = if keys > 100 { 100 } else { 1 };
    let file = |at: i64| {
        let event = |line: i64| {
            (
                (at * shift * length + line) / density - 30 + random.i64(0..20),
                random.u64(..keys),
                random.u64(..50),
            )
        };
        (0..length).map(event).filter(|event| seen.insert((event.0, event.1))).collect()
    };
    (0..count).map(file).collect()
}

fn stream<'r>(pipeline: &Pipeline, folder: PathBuf, disorder: i64) -> Stream<'r, (String, u64)> {
    let events = pipeline
        .read(Source::file(Csv::<Event>::new(), folder))
        .event_time(long(disorder), |event| AT(event.0));
    events.map(|(_, key, value)| (name(key), value)).boxed()
}

fn save(folder: &Path, files: &[Vec<Event>]) -> Result<()> {
    std::fs::create_dir(folder)?;
    for (at, file) in files.iter().enumerate() {
        let lines: String = file.iter().map(|(time, key, value)| format!("{time},{key},{value}\n")).collect();
        std::fs::write(folder.join(format!("{at}.csv")), format!("time,key,value\n{lines}"))?;
    }
    Ok(())
}

fn row(key: &str, window: Window<TimeDelta>, value: u64) -> Row {
    (number(key), window.start.num_milliseconds(), window.end.num_milliseconds(), value)
}

/// A row for each record, whose first time is the one that the record carries.
fn with_their_times(results: Stream<'_, (String, u64)>) -> Stream<'_, Row> {
    let show = |key: &String, (): &mut (), value, context: &mut KeyContext<'_, Row>| {
        context.emit((number(key), context.time::<TimeDelta>().num_milliseconds(), 0, value));
    };
    results.process((), show).in_arrival_order().boxed()
}

fn act(key: &str, state: &mut u64, value: Option<u64>, context: &mut KeyContext<'_, Row>) {
    let time = context.time::<TimeDelta>().num_milliseconds();
    *state += value.unwrap_or(1);
    context.emit((number(key), time, value.is_none().into(), *state));
    match action(*state, time, value.is_none()) {
        Action::Set(time) => context.set_timer(AT(time)),
        Action::Cancel(time) => context.cancel_timer(AT(time)),
        Action::CancelAll => context.cancel_timers(),
        Action::Forget => context.forget(),
        Action::Nothing => {}
    }
}

fn either(late: Stream<'_, (String, Side<u64, u64>)>) -> Stream<'_, (String, u64)> {
    late.map_values(|(Side::Left(value) | Side::Right(value))| value).boxed()
}

fn check(net: &Network, seed: u64) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    check_in(net, seed, &net.broadcast(Rank::ROOT, net.is_root().then(|| scratch.path().to_owned()))?, Ok)
}

/// Its input is in `folder`, where an earlier run may have left it.
pub(crate) fn check_in(
    net: &Network,
    seed: u64,
    folder: &Path,
    prepare: impl FnOnce(Pipeline) -> Result<Pipeline>,
) -> Result<()> {
    let random = &mut Rng::with_seed(seed);
    let (keys, disorder, tasks) = ([1, 7, 2500][random.usize(..3)], random.i64(0..25), random.usize(1..5));
    let (size, other) = (random.i64(1..40), random.i64(0..15));
    let shape = match random.usize(..3) {
        0 => Shape::Sliding { size, step: size, offset: other - 7 },
        1 => Shape::Sliding { size, step: random.i64(size / 5 + 1..=size), offset: other },
        _ => Shape::Session { gap: size },
    };
    let windows = match shape {
        Shape::Sliding { size, step, offset } => Windows::sliding(long(size), long(step))?.offset(AT(offset)),
        Shape::Session { gap } => Windows::session(long(gap))?,
    };
    let (windows, kind) = (windows.with_time::<TimeDelta>(), seed % KINDS);
    let (lefts, rights) =
        (files(random, keys), if (3..=5).contains(&kind) { files(random, keys) } else { Vec::new() });
    if net.is_root() && !folder.join("left").exists() {
        save(&folder.join("left"), &lefts).and(save(&folder.join("right"), &rights))?;
    }
    net.barrier()?;
    let pipeline = prepare(Pipeline::with_tasks(net, tasks)?)?;
    let (left, right) =
        (stream(&pipeline, folder.join("left"), disorder), stream(&pipeline, folder.join("right"), disorder));

    let sieve = if kind <= 3 { shape } else { IN_ORDER };
    let ((ours, mut late), (theirs, more_late)) =
        (sieve.sift(&lefts, disorder), sieve.sift(&rights, disorder));
    late.extend(more_late);
    let folded = |fold: fn(Vec<u64>) -> u64| {
        Vec::from_iter(
            shape
                .windows(ours.clone())
                .into_iter()
                .map(|((key, start, end), values)| (key, start, end, fold(values))),
        )
    };
    let digest: fn(Vec<u64>) -> u64 = |values| values.into_iter().fold(0, chain);
    let theirs_by_key = by_key(theirs.clone());
    let partners = |key| theirs_by_key.get(&key).into_iter().flatten().copied();

    let (rows, found_late, expected): (_, _, Vec<Row>) = match kind {
        0 => {
            let (closed, late) = left.event_windows(windows, 0, |sum, value| *sum += value);
            (
                closed.map(|(key, window, sum)| row(&key, window, sum)).boxed(),
                late,
                folded(|values| values.iter().sum()),
            )
        }
        1 => {
            // Only sessions promise an order.
            let arrange =
                move |values| if let Shape::Session { .. } = shape { values } else { sorted(values) };
            let (closed, late) = left.event_windows(windows, Vec::new(), |all, &value| all.push(value));
            let plain = shape
                .windows(ours.clone())
                .into_iter()
                .map(|((key, start, end), all)| (key, start, end, digest(arrange(all))));
            (
                closed.map(move |(key, window, all)| row(&key, window, digest(arrange(all)))).boxed(),
                late,
                plain.collect(),
            )
        }
        2 => {
            let (closed, late) = left.fold_windows(windows, 0, |sum, value| *sum += value, |a, b| a + b);
            (
                closed.map(|(key, window, sum)| row(&key, window, sum)).boxed(),
                late,
                folded(|values| values.iter().sum()),
            )
        }
        3 => {
            let (joined, late) = left.window_join(right, windows);
            let sided =
                |events: &[Event], side| Vec::from_iter(events.iter().map(|it| (it.0, it.1, (side, it.2))));
            let mut plain = Vec::new();
            for ((key, start, end), both) in
                shape.windows(sorted([sided(&ours, 0), sided(&theirs, 1)].concat()))
            {
                let (lefts, rights): (Vec<_>, Vec<_>) = both.into_iter().partition(|it| it.0 == 0);
                plain.extend(
                    lefts.iter().flat_map(|left| {
                        rights.iter().map(|right| (key, start, end, 100 * left.1 + right.1))
                    }),
                );
            }
            (
                joined.map(|(key, window, (left, right))| row(&key, window, 100 * left + right)).boxed(),
                either(late),
                plain,
            )
        }
        4 => {
            let (joined, late) = left.interval_join(right, long(other), long(size - 1));
            let matches = |&(time, key, left): &Event| {
                let near = partners(key).filter(move |right| (time - other..time + size).contains(&right.0));
                near.map(move |right| (key, time.max(right.0), 0, 100 * left + right.1))
            };
            let rows = with_their_times(joined.map_values(|(left, right)| 100 * left + right).boxed());
            (rows, either(late), ours.iter().flat_map(matches).collect())
        }
        5 => {
            let (joined, late) = left.latest_join(right);
            let latest = |&(time, key, left): &Event| {
                (
                    key,
                    time,
                    0,
                    100 * left + partners(key).rfind(|right| right.0 <= time).map_or(99, |right| right.1),
                )
            };
            let rows =
                with_their_times(joined.map_values(|(left, right)| 100 * left + right.unwrap_or(99)).boxed());
            (rows, either(late), ours.iter().map(latest).collect())
        }
        6 | 7 => {
            let step = left.process(0, |key, state, value, context| act(key, state, Some(value), context));
            let step =
                step.on_timer(|key, state, context| act(key, state, None, context)).expire_after(long(size));
            let last_watermark = lefts.iter().flatten().map(|event| event.0 - disorder).max().unwrap_or(0);
            let (rows, late) = step.in_event_order();
            (rows, late, with_timers(ours, size, last_watermark))
        }
        8 => {
            let (firsts, late) = left.deduplicate().expire_after(long(size)).in_event_order();
            let is_first = |all: &[(i64, u64)], at: usize| at == 0 || all[at - 1].0 + size <= all[at].0;
            let plain = by_key(ours).into_iter().flat_map(|(key, all)| {
                let firsts = (0..all.len()).filter(|&at| is_first(&all, at));
                Vec::from_iter(firsts.map(|at| (key, all[at].0, 0, all[at].1)))
            });
            (with_their_times(firsts), late, plain.collect())
        }
        _ => {
            let (running, late) = left.running_reduce(chain).in_event_order();
            let plain = by_key(ours).into_iter().flat_map(|(key, all)| {
                let mut digest = 0;
                all.into_iter().map(move |(time, value)| {
                    digest = chain(digest, value);
                    (key, time, 0, digest)
                })
            });
            (with_their_times(running), late, plain.collect())
        }
    };
    let (rows, found_late) = rows.collect().and(found_late.collect()).run()?;
    let late = late.into_iter().map(|(_, key, value)| (name(key), value));
    assert!(
        sorted(found_late) == sorted(on_root(net, late)),
        "seed {seed}, {shape:?}: other records are late"
    );
    let (rows, expected) = (sorted(rows), sorted(on_root(net, expected)));
    let same = rows.iter().zip(&expected).take_while(|(row, other)| row == other).count().saturating_sub(4);
    let around = |all: &[Row]| (all.len(), Vec::from_iter(all.iter().skip(same).take(8).copied()));
    assert_eq!(
        around(&rows),
        around(&expected),
        "seed {seed}: {shape:?}, {tasks} tasks, {keys} keys, disorder {disorder}"
    );
    net.barrier()
}

#[test]
fn windows_joins_and_timers_agree_with_plain_versions() {
    on_every_transport(|lab| {
        for (ranks, settings) in [(2, Settings::new()), (3, smallest())] {
            let first = 1000 * KINDS * ranks as u64;
            lab.run_with(settings, ranks, |net| (first..first + KINDS).try_for_each(|seed| check(net, seed)));
        }
    });
}

#[test]
fn random_streams_agree_on_any_ranks_and_budget() {
    // In this one a record comes at the last watermark, and its timer sets another.
    for seed in seeds(120).chain([2096]) {
        let random = &mut Rng::with_seed(!seed);
        let settings = if random.bool() { smallest() } else { Settings::new() }.ranks(random.usize(1..5));
        rankflow::sim::Simulation::new(settings).check(seed..seed + 1, |net| check(net, seed)).unwrap();
    }
}
