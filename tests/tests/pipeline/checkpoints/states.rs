//! States that outgrow the budget, in every phase; and what a checkpoint costs.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rankflow::keyed::JoinKind;
use rankflow::pipeline::{Pipeline, Stream, Windows};
use rankflow::{ErrorKind, Network, Result, Settings, sim};
use rankflow_tests::{SMALLEST_MEMORY, seeds, smallest};

use super::{Site, budgets, names_in, slowly};

const KINDS: u64 = 10;
const COUNT: u64 = 24_000;
const NS: fn(u64) -> Duration = Duration::from_nanos;

type Pair = (String, u64);

fn pair(number: u64, keys: u64) -> Pair {
    (format!("{:030}", number * 7919 % keys), number)
}

fn pairs<'r>(pipeline: &Pipeline, count: u64, keys: u64) -> Stream<'r, Pair> {
    pipeline.iter(0..count).inspect(slowly).map(move |number| pair(number, keys)).boxed()
}

fn timed<'r>(pipeline: &Pipeline, keys: u64) -> Stream<'r, Pair> {
    pairs(pipeline, COUNT, keys).event_time(NS(COUNT / 3), |pair| NS(pair.1)).boxed()
}

fn groups(count: u64, keys: u64) -> BTreeMap<String, Vec<u64>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    (0..count)
        .map(|number| pair(number, keys))
        .for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}

fn sums(keys: u64) -> Vec<Pair> {
    groups(COUNT, keys).into_iter().map(|(key, values)| (key, values.iter().sum())).collect()
}

fn weight((key, value): &Pair) -> u64 {
    (key.parse::<u64>().unwrap() + 1)
        .wrapping_mul(value + 1)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(23)
}

fn check(net: &Network, site: &Site, seed: u64) -> Result<()> {
    let (pipeline, keys) = (&site.pipeline(net, 1 + (seed / KINDS % 3) as usize)?, COUNT / 2 + 1);
    let all = || (0..COUNT).map(|number| pair(number, keys));
    let (stream, plain): (Stream<'_, Pair>, Vec<Pair>) = match seed % KINDS {
        0 => {
            let mut plain = Vec::from_iter(all());
            plain.sort();
            let numbered = pairs(pipeline, COUNT, keys)
                .sort()
                .enumerate()
                .map(|(at, (key, value))| (key, at * COUNT + value));
            (
                numbered.boxed(),
                plain.into_iter().zip(0..).map(|((key, value), at)| (key, at * COUNT + value)).collect(),
            )
        }
        1 => (pairs(pipeline, COUNT, keys).reduce_by_key(|a, b| a + b).boxed(), sums(keys)),
        2 => (pairs(pipeline, COUNT, keys).group_by_key(|_, values| values.sum()).boxed(), sums(keys)),
        3 => {
            let (left, right) = (pairs(pipeline, COUNT, keys), pairs(pipeline, COUNT / 2, 2 * keys));
            let row = |(key, left, right): (_, Option<u64>, Option<u64>)| {
                (key, left.unwrap_or(7) * COUNT + right.unwrap_or(7))
            };
            let (lefts, rights, mut plain) = (groups(COUNT, keys), groups(COUNT / 2, 2 * keys), Vec::new());
            let side = |all: &BTreeMap<_, Vec<u64>>, key| {
                all.get(key).map_or(vec![None], |own| own.iter().copied().map(Some).collect())
            };
            for key in lefts.keys().chain(rights.keys().filter(|key| !lefts.contains_key(*key))) {
                for left in side(&lefts, key) {
                    plain.extend(side(&rights, key).into_iter().map(|right| row((key.clone(), left, right))));
                }
            }
            (left.join_with(JoinKind::Full, right).map(row).boxed(), plain)
        }
        // One key has all, so it is joined by sorting.
        4 => (
            pairs(pipeline, COUNT / 2, 1).semi_join(pairs(pipeline, COUNT / 2, 1)).boxed(),
            (0..COUNT / 2).map(|it| pair(it, 1)).collect(),
        ),
        5 => (pairs(pipeline, COUNT, keys).gather().boxed(), all().collect()),
        6 => {
            let (closed, late) =
                timed(pipeline, keys)
                    .event_windows(Windows::tumbling(NS(2 * COUNT))?, 0, |sum, it| *sum += it);
            (closed.map(|(key, _, sum)| (key, sum)).union(late), sums(keys))
        }
        7 => {
            let (closed, late) =
                timed(pipeline, keys).event_windows(Windows::session(NS(keys + 1))?, 0, |sum, it| *sum += it);
            (closed.map(|(key, _, sum)| (key, sum)).union(late), sums(keys))
        }
        8 => {
            let (firsts, late) =
                timed(pipeline, keys).deduplicate().expire_after(NS(keys / 2)).in_event_order();
            (firsts.union(late).gather_streaming(), all().collect())
        }
        _ => {
            let cached = pairs(pipeline, COUNT, keys).cache().run()?;
            assert_eq!(cached.stream().inspect(slowly).count().run()?, COUNT);
            (cached.stream().boxed(), all().collect())
        }
    };
    let add = |sum: &mut (u64, u64), pair: Pair| *sum = (sum.0 + 1, sum.1.wrapping_add(weight(&pair)));
    let found = stream.inspect(slowly).fold((0, 0), add, |a, b| (a.0 + b.0, a.1.wrapping_add(b.1))).run()?;
    assert_eq!(
        found,
        (plain.len() as u64, plain.iter().map(weight).fold(0, u64::wrapping_add)),
        "seed {seed}"
    );
    Ok(())
}

#[test]
fn spilled_states_go_on_in_every_phase_on_another_budget() {
    let (seeds, mut resumed) = (seeds(3 * KINDS), 0);
    for seed in seeds.clone() {
        resumed += Site::new().survive(seed, &budgets(SMALLEST_MEMORY), |net, site| check(net, site, seed));
    }
    assert!(resumed >= seeds.count(), "only {resumed} runs were resumed");
}

#[test]
fn what_has_spilled_is_written_once_and_removed_when_nothing_needs_it() {
    let (mut site, written, most) = (Site::new(), Mutex::new(BTreeMap::new()), AtomicU64::new(0));
    site.every = Duration::from_millis(4);
    let look = || {
        let size =
            |name: String| Some((name.clone(), fs::metadata(site.checkpoints().join(name)).ok()?.len()));
        let now = Vec::from_iter(names_in(&site.checkpoints()).into_iter().filter_map(size));
        most.fetch_max(
            now.iter().filter(|file| file.0.ends_with(".state")).count() as u64,
            Ordering::Relaxed,
        );
        written.lock().unwrap().extend(now);
        false
    };
    let count = 4 * COUNT;
    site.run(smallest().ranks(1), |net| {
        let held =
            site.pipeline(net, 1)?.iter(0..count).inspect(slowly).map(|number| [number; 8]).enumerate();
        held.inspect(slowly).count().stop_when(look).run().map(|found| assert_eq!(found, count))
    })
    .unwrap();
    let written = written.into_inner().unwrap();
    assert!(written.keys().filter(|name| name.ends_with(".manifest")).count() > 20, "{written:?}");
    assert!((60 * count..75 * count).contains(&written.values().sum()), "{written:?}");
    assert!(most.into_inner() <= 3);
}

#[test]
fn a_slow_step_neither_starves_checkpoints_nor_has_its_input_pile_up() {
    let (mut site, done) = (Site::new(), AtomicU64::new(0));
    site.every = Duration::from_millis(100);
    let crawl = |_: &u64| {
        sim::work(Duration::from_millis(1));
        done.fetch_add(1, Ordering::Relaxed);
    };
    let error = site.run(Settings::new().ranks(2).memory(8 << 20), |net| {
        let slow = site.pipeline(net, 2)?.generate(|_| 0_u64..).rebalance().inspect(crawl);
        slow.count().stop_when(|| net.now() > Duration::from_secs(10)).run().map(drop)
    });
    let error = error.unwrap_err();
    assert_eq!(error.first().kind, ErrorKind::Suspended, "{error}");
    let last = site.manifests().pop().unwrap();
    let number: u64 = last.file_stem().unwrap().to_str().unwrap().parse().unwrap();
    assert!(number >= 15 && done.into_inner() > 19_000, "{number} checkpoints");
    let size = |name| fs::metadata(site.checkpoints().join(name)).unwrap().len();
    assert!(names_in(&site.checkpoints()).into_iter().map(size).sum::<u64>() < 6 << 20);
}

#[test]
fn a_record_that_makes_very_many_holds_a_checkpoint_up_and_fills_no_disk() {
    let site = Site::new();
    site.run(smallest().ranks(2), |net| {
        let many =
            site.pipeline(net, 2)?.iter(0..4_u64).flat_map(|_| 0..50_000_u64).rebalance().inspect(slowly);
        assert_eq!(many.count().run()?, 200_000);
        assert!(net.budget().spilled() < 200_000, "{}", net.budget().spilled());
        Ok(())
    })
    .unwrap();
}

#[test]
fn timers_of_processing_time_go_on_where_the_clock_was() {
    let (site, fired) = (Site::new(), Mutex::new(Vec::new()));
    let site = Site { every: Duration::from_millis(500), ..site };
    let run = |seconds: u64| {
        let program = |net: &Network| {
            let pipeline = site.pipeline(net, 1)?;
            let ticks = pipeline.generate(|_| 0_u64..).inspect(|_| sim::work(Duration::from_millis(1)));
            let step =
                ticks.filter(|&tick| tick == 0).map(|tick| (tick, ())).process((), |_, (), (), context| {
                    context.set_processing_timer(Duration::from_secs(5));
                });
            let alarms = step.on_processing_timer(|_, (), context| context.emit(())).in_arrival_order();
            let job = alarms.for_each(|()| fired.lock().unwrap().push(net.now().as_secs()));
            job.stop_when(|| net.now().as_secs() >= seconds).run()
        };
        assert_eq!(
            site.run(Settings::new().ranks(1), program).unwrap_err().first().kind,
            ErrorKind::Suspended
        );
    };
    run(3);
    run(4);
    assert!(matches!(fired.lock().unwrap()[..], [1 | 2]), "{fired:?}");
}

#[test]
fn the_last_watermark_of_a_stream_that_had_ended_still_counts() {
    // In these it is in flight while a checkpoint is taken.
    for seed in seeds(20).chain([101_245, 101_605, 102_038]) {
        Site::new().survive(seed, &budgets(SMALLEST_MEMORY), |net, site| {
            let (pipeline, ms) = (site.pipeline(net, 2)?, Duration::from_millis);
            let early = pipeline.iter([0, 10_000]).event_time(Duration::ZERO, move |&time| ms(time));
            let slow =
                pipeline.iter(0..2000).inspect(slowly).event_time(Duration::ZERO, move |&time| ms(time));
            let ticks = early.union(slow).filter(|&time| time == 0).map(|_| (0_u8, ()));
            let ticks = ticks.process((), move |_, (), (), context| context.set_timer(ms(1000))).on_timer(
                move |_, (), context| {
                    context.emit(());
                    context.set_timer_after(ms(1000));
                },
            );
            let (ticks, late) = ticks.in_event_order();
            assert_eq!(ticks.count().and(late.count()).run()?, (11, 0), "seed {seed}");
            Ok(())
        });
    }
}

#[test]
fn a_reduce_meets_the_values_of_one_task_in_their_order() {
    for seed in seeds(30) {
        Site::new().survive(seed, &budgets(SMALLEST_MEMORY), |net, site| {
            let numbers =
                site.pipeline(net, 4)?.generate(|task| (0..600_u32).map(move |at| (task.index(), at)));
            let runs = numbers.inspect(slowly).map(|(task, at)| ((task, at % 3), vec![at]));
            let lists = runs.reduce_by_key(|one, other| [one, other].concat());
            let in_order =
                lists.filter(|((_, first), list)| list.iter().copied().eq((*first..600).step_by(3)));
            assert_eq!(in_order.count().run()?, 12, "seed {seed}");
            Ok(())
        });
    }
}
