//! Random pipelines, against the same chain on plain iterators.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rankflow::pipeline::{Pipeline, Stream, Windows};
use rankflow::sim::Simulation;
use rankflow::{Bytes, Network, Result, Settings};
use rankflow_tests::{on_every_transport, placed};

use crate::{random_timed, sorted};

pub(crate) type Pair = (u64, u64);
/// A stream, and the records that it must have.
pub(crate) type Both<'r> = (Stream<'r, Pair>, Vec<Pair>);

fn groups(pairs: &[Pair]) -> BTreeMap<u64, Vec<u64>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    pairs.iter().for_each(|&(key, value)| groups.entry(key).or_default().push(value));
    groups
}

pub(crate) fn neighbours(&(key, value): &Pair) -> [Pair; 2] {
    [(key, value), (key + 1, value)]
}

/// Pads the pairs for one exchange, a few of them to more than a buffer.
pub(crate) fn through_large_records<'r>(
    pairs: Stream<'r, Pair>,
    exchange: impl FnOnce(Stream<'r, (Pair, Bytes)>) -> Stream<'r, (Pair, Bytes)>,
) -> Stream<'r, Pair> {
    let padding = |(key, value): Pair| {
        vec![key as u8; if (key + value) % 97 == 1 { 20_000 } else { key as usize % 99 }]
    };
    let padded = exchange(pairs.map(move |pair| (pair, padding(pair).into())).boxed());
    padded.filter(move |(pair, bytes)| *bytes == padding(*pair)).map(|padded| padded.0).boxed()
}

fn source<'r>(pipeline: &Pipeline, random: &mut Rng) -> Both<'r> {
    if random.usize(..3) == 0 {
        return random_timed::stream(pipeline, random);
    }
    let (count, keys) = ([0, 3, 200, 3000][random.usize(..4)], [1, 10, 1000][random.usize(..3)]);
    let pairs: Vec<Pair> = (0..count).map(|_| (random.u64(..keys), random.u64(..100))).collect();
    (pipeline.iter(pairs.clone()).boxed(), pairs)
}

fn chain<'r>(pipeline: &Pipeline, random: &mut Rng, both: Both<'r>, steps: usize) -> Both<'r> {
    (0..steps).fold(both, |both, _| step(pipeline, random, both))
}

fn step<'r>(pipeline: &Pipeline, random: &mut Rng, (stream, plain): Both<'r>) -> Both<'r> {
    let (number, tasks) = (random.u64(2..20), pipeline.tasks().len());
    let (is_small, pairs) = (plain.len() < 4000, plain.iter().copied());
    match random.usize(..21) {
        0 => {
            let swap = move |(key, value): Pair| (value % number, key);
            (stream.map(swap).boxed(), pairs.map(swap).collect())
        }
        1 if is_small => {
            let copies = move |(key, value): Pair| (0..value % number).map(move |copy| (key + copy, value));
            (stream.flat_map(copies).boxed(), pairs.flat_map(copies).collect())
        }
        2 => (stream.rebalance(), plain),
        3 if is_small => (stream.broadcast(), plain.repeat(tasks)),
        4 => (stream.partition_by_key(), plain),
        5 => {
            let sums = groups(&plain).into_iter().map(|(key, values)| (key, values.iter().sum()));
            (stream.reduce_by_key(|a, b| a + b).boxed(), sums.collect())
        }
        6 => {
            let most = groups(&plain).into_iter().map(|(key, values)| (key, *values.iter().max().unwrap()));
            (stream.group_by_key(|_, values| values.max().unwrap()).boxed(), most.collect())
        }
        7 => (stream.distinct().boxed(), BTreeSet::from_iter(plain).into_iter().collect()),
        8 => (stream.sort_by_key(|pair| pair.1).boxed(), plain),
        9 => {
            let first = sorted(plain).into_iter().take(number as usize);
            (stream.top_k(number as usize, Ord::cmp).boxed(), first.collect())
        }
        10 => {
            let (other, more) = source(pipeline, random);
            (stream.union(other), [plain, more].concat())
        }
        11 | 12 => {
            let (left, right) = stream.fork();
            let (left, right) =
                (step(pipeline, random, (left, plain.clone())), step(pipeline, random, (right, plain)));
            let matches = groups(&right.1);
            let rows = left
                .1
                .iter()
                .flat_map(|&(key, a)| matches.get(&key).into_iter().flatten().map(move |b| (key, a ^ b)));
            if number % 2 == 0 || rows.clone().nth(20_000).is_some() {
                return (left.0.union(right.0), [left.1, right.1].concat());
            }
            (left.0.join(right.0).map_values(|(a, b)| a ^ b).boxed(), rows.collect())
        }
        13 => (stream.gather().boxed(), plain),
        14 => (stream.gather_streaming(), plain),
        15 if is_small => (stream.split(neighbours).boxed(), plain.iter().flat_map(neighbours).collect()),
        16 if is_small => (through_large_records(stream, Stream::rebalance), plain),
        17 if is_small => {
            (through_large_records(stream, |padded| padded.sort_by_key(|it| it.0).boxed()), plain)
        }
        18 => {
            let sizes =
                stream.count_windows(Windows::tumbling(number as usize).unwrap(), 0, |size, _| *size += 1);
            let of_key = |(key, values): (u64, Vec<u64>)| {
                Vec::from_iter(values.chunks(number as usize).map(|window| (key, window.len() as u64)))
            };
            (sizes.boxed(), groups(&plain).into_iter().flat_map(of_key).collect())
        }
        _ => {
            let keep = move |pair: &Pair| !pair.1.is_multiple_of(number);
            (stream.filter(keep).boxed(), pairs.filter(keep).collect())
        }
    }
}

/// A step that keeps some of the records.
fn selection<'r>(pipeline: &Pipeline, random: &mut Rng, (stream, mut plain): Both<'r>) -> Both<'r> {
    let number = random.usize(..20);
    match random.usize(..4) {
        0 => (stream.enumerate().values().boxed(), plain),
        1 => (stream.sort().take(number).boxed(), sorted(plain).into_iter().take(number).collect()),
        kind => {
            let (other, more) = source(pipeline, random);
            let keys = groups(&more);
            plain.retain(|pair| keys.contains_key(&pair.0) == (kind == 2));
            (if kind == 2 { stream.semi_join(other).boxed() } else { stream.anti_join(other).boxed() }, plain)
        }
    }
}

fn check(net: &Network, seed: u64) -> Result<()> {
    check_with(net, seed, Ok)
}

pub(crate) fn check_with(
    net: &Network,
    seed: u64,
    prepare: impl FnOnce(Pipeline) -> Result<Pipeline>,
) -> Result<()> {
    let random = &mut Rng::with_seed(seed);
    let pipeline = prepare(Pipeline::on(net, &*placed(net, random.usize(1..6), seed)?)?)?;
    let (start, steps) = (source(&pipeline, random), random.usize(1..7));
    let mut both = chain(&pipeline, random, start, steps);
    if random.bool() {
        let selected = selection(&pipeline, random, both);
        both = step(&pipeline, random, selected);
    }
    let (stream, plain) = both;
    let job = stream.cache();
    let (plan, cached) = (job.to_string(), job.run()?);
    let has_first = pipeline.tasks().is_local(pipeline.tasks().as_slice()[0]);
    let expected = if has_first { sorted(plain) } else { Vec::new() };
    let found = cached.stream().sort().collect().run()?;
    let same = found.iter().zip(&expected).take_while(|(found, expected)| found == expected).count();
    assert!(
        found == expected,
        "seed {seed}: {} records for {}, the first {same} right, from {plan}",
        found.len(),
        expected.len()
    );
    Ok(())
}

fn in_the_simulator(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let settings = match seed % 3 {
            0 => Settings::new(),
            1 => Settings::new().memory(2 << 20).buffer_size(256).relay_above(3),
            _ => Settings::new().memory(2 << 20).buffer_size(4096),
        };
        let simulation = Simulation::new(settings.ranks(1 + seed as usize % 5)).ranks_per_host(2);
        simulation.check(seed..seed + 1, |net| check(net, seed)).unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn random_pipelines_agree_with_iterators_in_the_simulator() {
    in_the_simulator(rankflow_tests::seeds(120));
}

#[test]
fn windows_that_close_at_the_end_are_not_late_after_a_union() {
    in_the_simulator(1318..1319);
}

#[test]
fn windows_may_take_the_memory_that_other_steps_leave() {
    in_the_simulator(19_496..19_497);
}

#[test]
fn random_pipelines_agree_on_every_transport() {
    on_every_transport(|lab| {
        lab.run_with(Settings::new().memory(4 << 20), 3, |net| {
            (5000..5008).try_for_each(|seed| check(net, seed))
        });
    });
}
