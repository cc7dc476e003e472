//! Random chains of the steps that carry event times, for the random pipelines to start from.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use rankflow::pipeline::{Pipeline, Stream, Windows};

use crate::random::{Both, Pair, neighbours, through_large_records};

/// A stream, and the records that it must have, each after its time in nanoseconds.
type Timed<'r> = (Stream<'r, Pair>, Vec<(u64, Pair)>);

const NS: fn(u64) -> Duration = Duration::from_nanos;
const DISORDER: u64 = 50;

/// A stream whose values show what time each record had at the end of the chain.
pub(crate) fn stream<'r>(pipeline: &Pipeline, random: &mut Rng) -> Both<'r> {
    let (start, steps) = (source(pipeline, random), random.usize(1..5));
    let (stream, plain) = (0..steps).fold(start, |timed, _| step(pipeline, random, timed));
    let (stream, plain) = windows((stream, plain), 1, Some(1));
    (stream.gather().boxed(), plain.into_iter().map(|(_, pair)| pair).collect())
}

/// No record is late.
fn source<'r>(pipeline: &Pipeline, random: &mut Rng) -> Timed<'r> {
    let (count, keys, pace) = ([0, 3, 200, 2000][random.usize(..4)], random.u64(1..50), random.u64(1..9));
    let event = |at| (at * pace + random.u64(..DISORDER), (random.u64(..keys), random.u64(..100)));
    let events: Vec<_> = (0..count).map(event).collect();
    let timed = pipeline.iter(events.clone()).event_time(NS(DISORDER), |event| NS(event.0));
    (timed.map(|event| event.1).boxed(), events)
}

fn each<I: IntoIterator<Item = Pair>>(plain: &[(u64, Pair)], change: impl Fn(Pair) -> I) -> Vec<(u64, Pair)> {
    plain.iter().flat_map(|&(time, pair)| change(pair).into_iter().map(move |pair| (time, pair))).collect()
}

fn step<'r>(pipeline: &Pipeline, random: &mut Rng, (stream, plain): Timed<'r>) -> Timed<'r> {
    let (number, is_small) = (random.u64(2..20), plain.len() < 3000);
    match random.usize(..13) {
        0 if is_small => {
            let copies = move |(key, value): Pair| (0..value % number).map(move |copy| (key, value + copy));
            (stream.flat_map(copies).boxed(), each(&plain, copies))
        }
        1 if is_small => (stream.split(neighbours).boxed(), each(&plain, |pair| neighbours(&pair))),
        2 if is_small => (stream.broadcast(), plain.repeat(pipeline.tasks().len())),
        3 => (stream.rebalance(), plain),
        4 => (stream.partition_by_key(), plain),
        5 => (stream.gather_streaming(), plain),
        6 if is_small => (through_large_records(stream, Stream::gather_streaming), plain),
        7 => {
            let (other, more) = source(pipeline, random);
            (stream.union(other), [plain, more].concat())
        }
        8 => {
            let (left, right) = stream.fork();
            let (left, more) = step(pipeline, random, (left, plain.clone()));
            (left.union(right), [plain, more].concat())
        }
        9 => windows((stream, plain), number, None),
        10 => windows((stream, plain), 10 * number, Some(random.u64(4 * number..=10 * number))),
        _ => {
            let keep = move |pair: &Pair| !pair.1.is_multiple_of(number);
            (stream.filter(keep).boxed(), each(&plain, |pair| Some(pair).filter(keep)))
        }
    }
}

/// Sliding windows, or sessions. A result's value depends on its window's end and on its values.
fn windows(timed: Timed<'_>, size: u64, step: Option<u64>) -> Timed<'_> {
    let (stream, mut plain) = timed;
    let shape = step.map_or_else(|| Windows::session(NS(size)), |step| Windows::sliding(NS(size), NS(step)));
    let (sums, late) = stream.event_windows(shape.unwrap(), 0, |sum, value| *sum += value + 1);
    let sums = sums.map(|(key, window, sum)| (key, sum + window.end.as_nanos() as u64));

    plain.sort_by_key(|&(time, (key, _))| (key, time));
    let mut by_key_and_end = BTreeMap::<(u64, u64), u64>::new();
    for (time, (key, value)) in plain {
        let Some(step) = step else {
            let open = by_key_and_end.last_entry().filter(|last| last.key().0 == key && time < last.key().1);
            let sum = open.map_or(0, |open| open.remove());
            by_key_and_end.insert((key, time + size), sum + value + 1);
            continue;
        };
        for end in (time + 1..=time + size).filter(|end| end % step == size % step) {
            *by_key_and_end.entry((key, end)).or_default() += value + 1;
        }
    }
    let plain = by_key_and_end.into_iter().map(|((key, end), sum)| (end - 1, (key, sum + end)));
    (sums.union(late), plain.collect())
}
