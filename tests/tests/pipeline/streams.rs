//! Event time, keyed state and stopping, in cases that are each about one behaviour.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use rankflow::files::{Csv, Sink, Source};
use rankflow::pipeline::{EventTime, Pipeline, Stream, Windows};
use rankflow::sim::{Simulation, work};
use rankflow::{ErrorKind, Network, Result, Settings, TaskId};
use rankflow_tests::{SMALLEST_MEMORY, smallest, sorted};

use crate::{assert_gives, on_root};

const S: fn(u64) -> Duration = Duration::from_secs;
const MS: fn(u64) -> Duration = Duration::from_millis;

/// The starts in seconds and the counts of tumbling windows, and how many pairs are late.
fn counts(pairs: Stream<'_, (u64, u64)>, size: Duration) -> Result<(Vec<(u64, u64)>, u64)> {
    let (counts, late) = pairs.event_windows(Windows::tumbling(size)?, 0, |count, _| *count += 1);
    let totals = counts.map(|(_, window, count)| (window.start.as_secs(), count)).reduce_by_key(|a, b| a + b);
    totals.collect().and(late.count()).run().map(|(totals, late)| (sorted(totals), late))
}

fn by_second(pairs: Stream<'_, (u64, u64)>, disorder: u64) -> Stream<'_, (u64, u64)> {
    pairs.event_time(S(disorder), |pair| S(pair.1)).boxed()
}

#[test]
fn what_is_late_does_not_depend_on_the_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, seconds: &mut dyn Iterator<Item = u64>| {
        let lines: String = seconds.map(|second| format!("1,{second}\n")).collect();
        std::fs::write(folder.path().join(name), format!("key,second\n{lines}")).unwrap();
    };
    ["a.csv", "b.csv", "c.csv"].into_iter().for_each(|name| write(name, &mut (0..1000).map(|at| 10 * at)));
    let stragglers = (0..9000).map(|at| if at % 2 == 0 { at } else { at / 2 });
    write("one.txt", &mut stragglers.clone());
    for ranks in 1..=4 {
        let program = |net: &Network| {
            let read =
                |glob| Pipeline::new(net).read(Source::file(Csv::new(), folder.path().join(glob))).boxed();
            assert_eq!(
                counts(by_second(read("*.csv"), 60), S(100))?,
                (on_root(net, (0..100).map(|at| (100 * at, 30))), 0)
            );
            let listed = Pipeline::new(net).iter(stragglers.clone().map(|second| (1, second))).boxed();
            let late =
                [counts(by_second(read("one.txt"), 0), S(1))?.1, counts(by_second(listed, 0), S(1))?.1];
            assert_eq!(late, [4499; 2], "on {ranks} ranks");
            Ok(())
        };
        rankflow::try_run(Settings::new().ranks(ranks), program).unwrap();
    }
}

fn days<T: EventTime + Clone + rankflow::Record + Ord + std::fmt::Debug>(
    net: &Network,
    at: fn(&str) -> T,
) -> Result<()> {
    let times = ["1969-12-31T22:59:59.999999999Z", "1969-12-31T23:00:00Z", "1970-01-01T22:00:00Z"].map(at);
    let days = Windows::tumbling(S(86_400))?.offset(at("2031-03-04T00:00:00+01:00")).with_time::<T>();
    let events = Pipeline::new(net).iter(times).event_time(Duration::ZERO, T::clone).map(|_| ((), ()));
    let (counts, late) = events.event_windows(days, 0_u64, |count, ()| *count += 1);
    let (counts, _) = counts.map(|((), day, count)| (day.start, count)).collect().and(late.count()).run()?;
    assert_eq!(
        sorted(counts),
        on_root(net, [(at("1969-12-30T23:00:00Z"), 1), (at("1969-12-31T23:00:00Z"), 2)])
    );
    Ok(())
}

#[test]
fn timestamps_before_1970_fall_into_days_that_start_at_local_midnight() {
    let program = |net: &Network| {
        days(net, |text| text.parse::<DateTime<Utc>>().unwrap())?;
        days(net, |text| text.parse::<jiff::Timestamp>().unwrap())?;
        days(net, |text| {
            SystemTime::from_nanos(text.parse::<jiff::Timestamp>().unwrap().as_nanosecond() as i64).unwrap()
        })
    };
    rankflow::try_run(Settings::new().ranks(2), program).unwrap();
}

#[test]
fn a_time_that_does_not_fit_is_an_error_that_says_why() {
    let report = |seconds: i64| {
        let program = |net: &Network| {
            let pairs =
                Pipeline::new(net).iter([(0, 0)]).event_time(S(0), |_| chrono::TimeDelta::seconds(seconds));
            counts(pairs.boxed(), S(10))
        };
        rankflow::try_run(Settings::new().ranks(1), program).unwrap_err().to_string()
    };
    assert!(
        report(-3).contains("cannot hold the time 1969-12-31") && report(-3).contains("with_time"),
        "{}",
        report(-3)
    );
    assert!(report(1_900_000_000_000).contains("check the unit"));
}

/// Each task has a record every `pause`, until the second `end`. Its value is its second.
fn live(net: &Network, pause: [Duration; 2], end: u64) -> Result<Stream<'_, (u64, u64)>> {
    let source = move |task: TaskId| {
        let mut next = Duration::ZERO;
        move || {
            work(MS(1) * u32::from(pause[task.index()].is_zero()));
            if net.now() < next {
                return Ok(Poll::Pending);
            }
            next += pause[task.index()];
            let second = net.now().as_secs();
            Ok(Poll::Ready((second < end).then_some((task.index() as u64, second))))
        }
    };
    Ok(Pipeline::with_tasks(net, 2)?.poll(source).boxed())
}

#[test]
fn windows_close_although_a_filter_drops_all_of_one_live_source() {
    for pause in [MS(100), Duration::ZERO] {
        let program = |net: &Network| {
            let kept = by_second(live(net, [MS(500), pause], 8)?.filter(|pair| pair.0 == 0).boxed(), 0);
            let (counts, late) = kept.event_windows(Windows::tumbling(S(2))?, 0_u64, |count, _| *count += 1);
            let delays = counts.map(|(_, window, _)| (net.now() - window.end).as_secs());
            assert_eq!(delays.collect().and(late.count()).run()?, (on_root(net, [0; 4]), 0));
            Ok(())
        };
        Simulation::new(Settings::new().ranks(2)).check(0..1, program).unwrap();
    }
}

#[test]
fn a_source_that_runs_ahead_waits() {
    const PART: u64 = 25_000;
    let folder = tempfile::tempdir().unwrap();
    for file in 0..40 {
        let lines: String =
            (PART / 10 * file..PART / 10 * (file + 1)).map(|at| format!("1,{at}\n")).collect();
        std::fs::write(folder.path().join(format!("{}.csv", 99 - file)), format!("key,second\n{lines}"))
            .unwrap();
    }
    // How many records of the three later parts are read before the last of the first.
    let (read, ahead) = (AtomicU64::new(0), AtomicU64::new(0));
    let note = |pair: &(u64, u64)| {
        read.fetch_add((pair.1 >= PART).into(), Relaxed);
        if pair.1 == PART - 1 {
            ahead.store(read.load(Relaxed), Relaxed);
        }
    };
    for case in 0..4 {
        let program = |net: &Network| {
            let pipeline = Pipeline::with_tasks(net, 2)?;
            let parts = |part: [u64; 2]| {
                let own =
                    move |task: TaskId| (0..PART).map(move |at| (at % 9, part[task.index()] * PART + at));
                pipeline.generate(own).inspect(note).boxed()
            };
            let pairs = match case {
                0 => by_second(parts([0, 1]), 0).union(by_second(parts([2, 3]), 0)),
                1 => by_second(parts([0, 3]).union(parts([2, 1])), 0),
                2 => by_second(parts([2, 3]), 0).partition_by_key().union(by_second(parts([0, 1]), 0)),
                _ => {
                    by_second(pipeline.read(Source::file(Csv::new(), folder.path())).inspect(note).boxed(), 0)
                }
            };
            assert_eq!(counts(pairs, S(PART))?, (on_root(net, (0..4).map(|at| (PART * at, PART))), 0));
            Ok(())
        };
        read.store(0, Relaxed);
        Simulation::new(smallest().buffer_size(4096).ranks(2)).check(0..1, program).unwrap();
        assert!(ahead.load(Relaxed) < 3 * PART / 2, "case {case}: {ahead:?}");
    }
}

#[test]
fn a_branch_that_needs_the_end_does_not_wait_for_its_sibling() {
    let program = |net: &Network| {
        let (direct, other) = Pipeline::new(net).iter((0..20_000).map(|at| (at % 5, at))).fork();
        let both = by_second(direct, 0).union(by_second(other.sort_by_key(|pair| pair.1).boxed(), 0));
        assert_eq!(counts(both, S(10_000))?, (on_root(net, [(0, 20_000), (10_000, 20_000)]), 0));
        Ok(())
    };
    rankflow_tests::on_threads(|lab| lab.run_with(smallest(), 2, program));
}

#[test]
fn the_states_of_windows_and_sessions_spill() {
    for windows in [Windows::tumbling(S(1000)).unwrap(), Windows::session(S(1000)).unwrap()] {
        let program = |net: &Network| {
            let twice =
                by_second(Pipeline::new(net).iter((0..60_000).map(|at| (at % 30_000, at / 1000))).boxed(), 0);
            let (counts, late) = twice.event_windows(windows, 0_u64, |count, _| *count += 1);
            assert_eq!(counts.filter(|window| window.2 == 2).count().and(late.count()).run()?, (30_000, 0));
            assert!(
                net.budget().spilled() > 0 && net.peak_memory() <= SMALLEST_MEMORY,
                "{}",
                net.peak_memory()
            );
            Ok(())
        };
        rankflow::try_run(smallest().buffer_size(4096).ranks(2), program).unwrap();
    }
}

#[test]
fn what_states_point_to_counts_and_large_ones_are_not_read_back_for_each_record() {
    let program = |net: &Network| {
        let pairs = by_second(Pipeline::new(net).iter((0..60_000).map(|at| (at % 20, at))).boxed(), 0);
        let (sets, late) = pairs.event_windows(Windows::tumbling(S(60_000))?, HashSet::new(), |set, at| {
            set.insert(at.to_string());
        });
        assert_eq!(sets.map(|window| window.2.len()).collect().and(late.count()).run()?, (vec![3000; 20], 0));
        assert!((1..20_000_000).contains(&net.budget().spilled()), "{}", net.budget().spilled());
        Ok(())
    };
    rankflow::try_run(Settings::new().memory(2 << 20).ranks(1), program).unwrap();
}

#[test]
fn keys_that_keep_changing_hold_memory_and_disk_level() {
    let peak = |count: u64, memory: usize| {
        let program = |net: &Network| {
            let pairs = by_second(Pipeline::new(net).iter((0..count).map(|at| (at / 2, at))).boxed(), 0);
            assert_eq!(
                pairs.deduplicate().expire_after(S(8000)).in_arrival_order().count().run()?,
                count / 2
            );
            let steps = net.statistics().operations.into_iter().filter_map(|operation| operation.stream);
            Ok((steps.map(|step| step.peak_state_bytes).sum::<u64>(), net.budget().spilled() > 0))
        };
        rankflow::try_run(Settings::new().memory(memory).buffer_size(4096).ranks(1), program).unwrap()[0]
    };
    for (memory, spills) in [(64 << 20, false), (SMALLEST_MEMORY, true)] {
        let (short, long) = (peak(40_000, memory), peak(160_000, memory));
        assert!(long.0 < 2 * short.0 && long.1 == spills, "{short:?} {long:?}");
    }
}

#[test]
fn timers_and_expiry_of_processing_time_need_no_further_input() {
    let program = |net: &Network| {
        let batches = live(net, [S(3), S(60)], 7)?.filter(|pair| pair.0 == 0).process(
            Vec::new(),
            |_, batch, second, context| {
                batch.push(second);
                context.set_processing_timer(MS(1500));
            },
        );
        let batches = batches
            .on_processing_timer(|_, batch, context| context.emit((net.now().as_secs(), batch.clone())));
        let job = batches.expire_after(S(1)).in_arrival_order().collect();
        assert_gives(net, job, [(1, vec![0]), (4, vec![3]), (7, vec![6])])
    };
    Simulation::new(Settings::new().ranks(2)).check(0..2, program).unwrap();
}

#[test]
fn merged_windows_give_back_what_an_idle_task_brings_too_late() {
    let program = |net: &Network| {
        let pairs =
            live(net, [MS(500), S(4)], 6)?.map(|(task, second)| (task, if task == 1 { 0 } else { second }));
        let (sums, late) = by_second(pairs.boxed(), 0).fold_windows(
            Windows::tumbling(S(2))?,
            0_u64,
            |n, _| *n += 1,
            |a, b| a + b,
        );
        let (sums, late) = sums
            .map(|(task, window, count)| (task, window.start.as_secs(), count))
            .collect()
            .and(late.collect())
            .run()?;
        assert_eq!(
            (sorted(sums), late),
            (on_root(net, [(0, 0, 4), (0, 2, 4), (0, 4, 4), (1, 0, 1)]), on_root(net, [(1, 0)]))
        );
        Ok(())
    };
    Simulation::new(Settings::new().ranks(2)).check(0..2, program).unwrap();
}

#[test]
fn keys_match_in_joins_of_streams_as_in_other_joins() {
    let program = |net: &Network| {
        let side = |zero: f64| {
            let pairs = Pipeline::new(net).iter([(Some(zero), 1_u64), (None, 2)]);
            pairs.event_time(S(0), |_| S(5)).boxed()
        };
        let (windowed, a) = side(0.0).window_join(side(-0.0), Windows::tumbling(S(10))?);
        let ((near, b), (latest, c)) =
            (side(0.0).interval_join(side(-0.0), S(1), S(1)), side(0.0).latest_join(side(-0.0)));
        let job = windowed
            .count()
            .and(near.count())
            .and(latest.values().collect())
            .and(a.union(b).union(c).count());
        let (((windowed, near), latest), _) = job.run()?;
        assert_eq!((windowed, near, sorted(latest)), (1, 1, on_root(net, [(1, Some(1)), (2, None)])));
        Ok(())
    };
    rankflow::try_run(Settings::new().ranks(3), program).unwrap();
}

#[test]
fn a_stopped_job_publishes_only_what_is_complete_and_says_where_it_stopped() {
    for seed in 0..3 {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let program = |net: &Network| {
            let (timed, other) = by_second(live(net, [MS(500); 2], 1000)?, 0).fork();
            let (counts, late) = timed.event_windows(Windows::tumbling(S(2))?, 0_u64, |count, _| *count += 1);
            let closed = counts.map(|(task, window, count)| (task, window.start.as_secs(), count));
            let (totals, shown) = other.reduce_by_key(|a, b| a + b).fork();
            let has_shown = Cell::new(false);
            let job = closed.write(Sink::file(Csv::new(), path("closed.csv"))).and(late.count());
            let job = job
                .and(totals.write(Sink::file(Csv::new(), path("totals.csv"))))
                .and(shown.for_each(|_| has_shown.set(true)));
            let result = job.stop_when(|| net.rank().index() == 1 && net.now() > MS(5200)).run();
            assert!(!has_shown.get());
            result.map(drop)
        };
        let error = Simulation::new(Settings::new().ranks(2)).run(seed, program).unwrap_err();
        assert_eq!(error.first().kind, ErrorKind::Interrupted, "{error}");
        assert!(
            error.to_string().contains("task 1 of the poll at")
                && error.to_string().contains("after 11 records"),
            "{error}"
        );
        let closed = std::fs::read_to_string(path("closed.csv")).unwrap();
        assert_eq!(
            sorted(closed.lines().filter(|line| line.ends_with(",4")).collect()),
            ["0,0,4", "0,2,4", "1,0,4", "1,2,4"]
        );
        assert!(closed.lines().count() <= 5 && !path("totals.csv").exists(), "{closed}");
    }
}

#[test]
fn a_clock_after_an_exchange_holds_no_source_back() {
    let program = |net: &Network| {
        let one_key = Pipeline::new(net).iter((0..30_000).map(|at| (7, at)));
        let pairs = by_second(one_key.running_reduce(u64::max).in_arrival_order().boxed(), 0);
        assert_eq!(counts(pairs, S(30_000))?, (on_root(net, [(0, 30_000)]), 0));
        Ok(())
    };
    rankflow_tests::on_threads(|lab| lab.run_with(smallest(), 2, program));
}

#[test]
fn each_branch_of_a_fork_becomes_idle_by_itself() {
    let program = |net: &Network| {
        let (all, none) = live(net, [MS(500); 2], 8)?.filter(|pair| pair.0 == 0 || pair.1 < 2).fork();
        let both = by_second(all, 0).union(by_second(none.filter(|_| false).boxed(), 0));
        let (counts, late) = both.event_windows(Windows::tumbling(S(2))?, 0_u64, |count, _| *count += 1);
        let delays = counts.map(|(_, window, _)| (net.now() - window.end).as_secs());
        assert_eq!(delays.reduce(u64::max).and(late.count()).run()?, (Some(0), 0));
        Ok(())
    };
    Simulation::new(Settings::new().ranks(2)).check(0..1, program).unwrap();
}

#[test]
fn a_timer_for_the_end_of_time_fires_and_its_records_go_on() {
    let program = |net: &Network| {
        let pairs = by_second(Pipeline::new(net).iter([(1, 1), (2, 2)]).boxed(), 0);
        let step = pairs.process((), |_, (), _, context| context.set_timer_after(Duration::MAX));
        let ends = step.on_timer(|&key, (), context| context.emit((key, 0))).in_arrival_order();
        assert_eq!(counts(ends.gather_streaming(), Duration::MAX)?, (on_root(net, [(0, 2)]), 0));
        Ok(())
    };
    rankflow_tests::on_threads(|lab| lab.run_with(Settings::new(), 2, program));
}

#[test]
fn a_hot_key_whose_state_outgrows_the_budget_is_not_written_for_each_record() {
    let program = |net: &Network| {
        let pairs = Pipeline::new(net).iter((0..100_000_u64).map(|at| (at % 2 * at, at)));
        let sizes = pairs.process(Vec::new(), |_, all, at, context| {
            all.push(at);
            context.emit(all.len());
        });
        assert_eq!(sizes.in_arrival_order().reduce(usize::max).run()?, Some(50_000));
        assert!((1..100_000_000).contains(&net.budget().spilled()), "{}", net.budget().spilled());
        Ok(())
    };
    rankflow_tests::on_threads(|lab| lab.run_with(smallest(), 1, program));
}
