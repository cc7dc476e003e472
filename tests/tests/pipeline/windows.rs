//! Windows, against plain versions.

use std::collections::{BTreeMap, VecDeque};
use std::task::Poll;
use std::time::Duration;

use rankflow::pipeline::{Pipeline, Stream, Window, Windows};
use rankflow::sim::Simulation;
use rankflow::{ErrorKind, Network, Result, Settings};
use rankflow_tests::{SMALLEST_MEMORY, on_every_transport, smallest};

use crate::{assert_gives, on_root, sorted};

/// A key and a time in milliseconds.
type Event = (u64, u64);
/// A key, a start, an end and a count.
type Counted = (u64, u64, u64, u64);

const MS: fn(u64) -> Duration = Duration::from_millis;

#[derive(Clone, Copy)]
enum Shape {
    Sliding { size: u64, step: u64 },
    Session { gap: u64 },
}

fn timed(events: Stream<'_, Event>, disorder: u64) -> Stream<'_, Event> {
    events.event_time(MS(disorder), |event| MS(event.1)).boxed()
}

fn flat((key, window, count): (u64, Window, u64)) -> Counted {
    (key, window.start.as_millis() as u64, window.end.as_millis() as u64, count)
}

fn counted(events: Stream<'_, Event>, shape: Shape) -> Result<(Stream<'_, Counted>, Stream<'_, Event>)> {
    let windows = match shape {
        Shape::Sliding { size, step } => Windows::sliding(MS(size), MS(step))?,
        Shape::Session { gap } => Windows::session(MS(gap))?,
    };
    let (counts, late) = events.event_windows(windows, 0, |count, _| *count += 1);
    Ok((counts.map(flat).boxed(), late))
}

/// The windows and the late events of some sources.
fn plainly(sources: &[Vec<Event>], shape: Shape, disorder: u64) -> (Vec<Counted>, Vec<Event>) {
    let ends = |time: u64| -> Vec<u64> {
        match shape {
            Shape::Sliding { size, step } => {
                (time + 1..=time + size).filter(|end| end % step == size % step).collect()
            }
            Shape::Session { .. } => vec![time + 1],
        }
    };
    let (mut on_time, mut late) = (Vec::new(), Vec::new());
    for source in sources {
        let mut latest = 0;
        for &(key, time) in source {
            latest = time.max(latest);
            if ends(time)[0] + disorder <= latest { &mut late } else { &mut on_time }.push((key, time));
        }
    }
    let mut windows = BTreeMap::<(u64, u64), (u64, u64)>::new();
    for (key, time) in sorted(on_time) {
        match shape {
            Shape::Sliding { size, .. } => {
                ends(time).into_iter().for_each(|end| {
                    windows.entry((key, end)).or_insert((end.saturating_sub(size), 0)).1 += 1
                });
            }
            Shape::Session { gap } => {
                let open = windows.last_entry().filter(|last| last.key().0 == key && time < last.key().1);
                let (start, count) = open.map_or((time, 0), |open| open.remove());
                windows.insert((key, time + gap), (start, count + 1));
            }
        }
    }
    (
        sorted(windows.into_iter().map(|((key, end), (start, count))| (key, start, end, count)).collect()),
        sorted(late),
    )
}

fn random_events(net: &Network, seed: u64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    let (size, disorder, tasks) = (random.u64(1..30), random.u64(..15), random.usize(1..4));
    let shapes = [
        Shape::Sliding { size, step: size },
        Shape::Sliding { size, step: random.u64(1..=size) },
        Shape::Session { gap: size },
    ];
    let shape = shapes[seed as usize % 3];
    let mut source = || -> Vec<Event> {
        let pace = random.u64(1..4);
        (0..random.u64(..500)).map(|at| (random.u64(..5), at * pace + random.u64(..20))).collect()
    };
    let sources: Vec<Vec<Event>> = (0..2 * tasks).map(|_| source()).collect();

    let (pipeline, all) = (Pipeline::with_tasks(net, tasks)?, &sources);
    let half = |first: usize| {
        timed(pipeline.generate(move |task| all[first + task.index()].clone()).boxed(), disorder)
    };
    let events = half(0).flat_map(|event| [event]).union(half(tasks));
    let (counts, late) = counted(if seed.is_multiple_of(2) { events } else { events.rebalance() }, shape)?;
    let (counts, late) = counts.gather_streaming().collect().and(late.collect()).run()?;

    assert!(counts.is_sorted_by_key(|window| window.2), "windows come as they close");
    let expected = plainly(&sources, shape, disorder);
    assert_eq!(
        (sorted(counts), sorted(late)),
        (on_root(net, expected.0), on_root(net, expected.1)),
        "seed {seed}"
    );
    Ok(())
}

fn by_count(net: &Network) -> Result<()> {
    let values = |key: u64| (0..10 * key).collect::<Vec<u64>>();
    for (size, step) in [(1, 1), (4, 4), (5, 2), (50, 7)] {
        let pairs = Pipeline::new(net)
            .iter(0..4)
            .flat_map(|key| values(key).into_iter().map(move |value| (key, value)));
        let windows =
            pairs.count_windows(Windows::sliding(size, step)?, Vec::new(), |kept, &value| kept.push(value));
        let plain = |key| {
            let starts = values(key).into_iter().step_by(step);
            starts.map(move |start| (key, values(key).into_iter().skip(start as usize).take(size).collect()))
        };
        assert_gives(net, windows.collect(), (0..4).flat_map(plain))?;
    }
    Ok(())
}

#[test]
fn windows_and_late_records_agree_with_plain_versions() {
    on_every_transport(|lab| {
        for ranks in [1, 3] {
            let first = 9 * ranks as u64;
            lab.run(ranks, |net| {
                (first..first + 9).try_for_each(|seed| random_events(net, seed)).and_then(|()| by_count(net))
            });
        }
    });
}

#[test]
fn records_that_a_step_queues_keep_their_event_times() {
    fn below(&end: &u64) -> std::ops::Range<u64> {
        0..end
    }
    let program = |net: &Network| {
        let seconds = Pipeline::new(net).iter([20_000]).split(below);
        let pairs = seconds
            .event_time(Duration::ZERO, |&second| Duration::from_secs(second))
            .flat_map(|_| [(0_u8, ())]);
        let (counts, late) =
            pairs.event_windows(Windows::tumbling(MS(1_000_000))?, 0_u64, |count, ()| *count += 1);
        let (counts, late) = counts.map(|window| window.2).collect().and(late.count()).run()?;
        assert_eq!((counts, late), (on_root(net, [1000; 20]), 0));
        Ok(())
    };
    on_every_transport(|lab| lab.run(2, program));
}

/// For each task, events and when they arrive. The last entry only keeps the source open.
fn scripted<'r>(net: &'r Network, scripts: [&'r [(u64, Event)]; 2]) -> Result<Stream<'r, Event>> {
    let source = move |task: rankflow::TaskId| {
        let mut script = VecDeque::from(scripts[task.index()].to_vec());
        move || match script.pop_front_if(|next| MS(next.0) <= net.now()) {
            Some((_, event)) => Ok(Poll::Ready(Some(event).filter(|_| !script.is_empty()))),
            None => Ok(Poll::Pending),
        }
    };
    Ok(Pipeline::with_tasks(net, 2)?.poll(source).boxed())
}

#[test]
fn an_idle_source_does_not_stall_the_windows() {
    let busy = [(100, (1, 5)), (200, (1, 15)), (3100, (1, 25)), (5100, (1, 45)), (9100, (0, 0))];
    let idle = [(4100, (2, 7)), (4200, (2, 27)), (9100, (0, 0))];
    let program = |net: &Network| {
        let (counts, late) =
            counted(timed(scripted(net, [&busy, &idle])?, 0), Shape::Sliding { size: 10, step: 10 })?;
        let closed = [
            (1, (1, 0, 10, 1)),
            (3, (1, 10, 20, 1)),
            (5, (1, 20, 30, 1)),
            (5, (2, 20, 30, 1)),
            (9, (1, 40, 50, 1)),
        ];
        let with_seconds = counts.gather_streaming().map(|window| (net.now().as_secs(), window));
        assert_eq!(
            with_seconds.collect().and(late.collect()).run()?,
            (on_root(net, closed), on_root(net, [(2, 7)]))
        );
        Ok(())
    };
    Simulation::new(Settings::new().ranks(2)).check(0..3, program).unwrap();
}

#[test]
fn windows_of_processing_time_close_with_no_further_input() {
    let first = [(500, (1, 0)), (1500, (1, 0)), (6500, (1, 0)), (11_500, (0, 0))];
    let second = [(2200, (1, 0)), (2300, (0, 0))];
    let program = |net: &Network| {
        let (windows, expected) = match net.ranks() {
            1 => (Windows::tumbling(MS(2000))?, vec![(2, 0, 2), (4, 2, 1), (8, 6, 1)]),
            2 => (
                Windows::sliding(MS(4000), MS(2000))?,
                vec![(2, 0, 2), (4, 0, 3), (6, 2, 1), (8, 4, 1), (10, 6, 1)],
            ),
            _ => (Windows::session(MS(2000))?, vec![(4, 0, 3), (8, 6, 1)]),
        };
        let counts =
            scripted(net, [&first, &second])?.processing_windows(windows, 0_u64, |count, _| *count += 1);
        let closed = counts.map(|(_, window, count)| (net.now().as_secs(), window.start.as_secs(), count));
        assert_gives(net, closed.collect(), expected)
    };
    (1..4).for_each(|ranks| Simulation::new(Settings::new().ranks(ranks)).check(0..1, program).unwrap());
}

#[test]
fn windows_far_ahead_of_the_watermark_spill() {
    let program = |net: &Network| {
        let events = Pipeline::new(net).iter((0..200_000_u64).map(|at| (at % 200, at * 7919 % 200_000)));
        let (counts, late) =
            counted(timed(events.boxed(), 200_000), Shape::Sliding { size: 1000, step: 1000 })?;
        let totals = counts.map(|window| (window.1, window.3)).reduce_by_key(|a, b| a + b);
        let (totals, late) = totals.collect().and(late.count()).run()?;
        assert_eq!((sorted(totals), late), (on_root(net, (0..200).map(|window| (1000 * window, 1000))), 0));
        assert!(net.budget().spilled() > 0 && net.peak_memory() <= SMALLEST_MEMORY, "{}", net.peak_memory());
        Ok(())
    };
    rankflow::try_run(smallest().buffer_size(4096).ranks(2), program).unwrap();
}

#[test]
fn windows_that_cannot_work_are_refused() {
    assert!(Windows::tumbling(0).is_err() && Windows::session(Duration::ZERO).is_err());
    assert!(Windows::sliding(2, 3).unwrap_err().to_string().contains("gaps"));

    let failure = |change: fn(Stream<'_, Event>) -> Stream<'_, Event>| {
        let program = |net: &Network| {
            let events = Pipeline::new(net).iter((0..100_000).map(|key| (key, 1))).boxed();
            let (counts, late) = counted(change(events), Shape::Session { gap: 5 })?;
            counts.count().and(late.count()).run()
        };
        let error = rankflow::try_run(smallest().ranks(1), program).unwrap_err();
        (error.first().kind, error.to_string())
    };
    let (kind, report) = failure(|events| timed(events, 0).sort().boxed());
    assert!(kind == ErrorKind::Usage && report.contains("call `event_time`"), "{report}");
}
