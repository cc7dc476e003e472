//! Containers in pipelines.

use std::cell::Cell;
use std::time::Duration;

use rankflow::containers::{Array, Counter, Map, Set};
use rankflow::pipeline::{Pipeline, Windows};
use rankflow::{ErrorKind, Network};
use rankflow_tests::{on_every_transport, on_threads, sorted};

#[test]
fn streams_fill_containers_look_them_up_and_come_of_them() {
    on_every_transport(|lab| {
        for tasks in [2, 7] {
            lab.run(3, |net| {
                let pipeline = Pipeline::with_tasks(net, tasks)?;
                let (names, counts) = (Map::<u32, String>::new(net)?, Counter::<String>::new(net)?);
                pipeline
                    .iter(0..500_u32)
                    .map(|key| (key, (key % 7).to_string()))
                    .insert_into(&names)
                    .run()?;
                let found = pipeline.iter(0..6000_u32).map(|number| (number % 600, number)).lookup(&names);
                let checked = found.filter_map(|(key, (number, name))| {
                    assert_eq!((number % 600, &name), (key, &(key < 500).then(|| (key % 7).to_string())));
                    name
                });
                checked.insert_into(&counts).run()?;

                let all = pipeline.entries(&counts)?.collect().run()?;
                let expected = (0..7).map(|name| (name.to_string(), if name < 3 { 720 } else { 710 }));
                assert_eq!(sorted(all), Vec::from_iter(expected.filter(|_| net.is_root())));
                Ok(())
            });
        }
    });
}

#[test]
fn watermarks_wait_for_the_records_that_are_being_looked_up() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let doubles = Array::cyclic(net, 10, |index| 2 * index as u64)?;
            let events = Pipeline::new(net)
                .iter(0..2000_u64)
                .event_time(Duration::ZERO, |&second| Duration::from_secs(second));
            let found = events
                .map(|number| (number as usize % 10, ()))
                .lookup(&doubles)
                .map(|(_, ((), double))| ((), double));
            let (sums, late) =
                found.event_windows(Windows::tumbling(Duration::from_secs(10))?, 0, |sum, double| {
                    *sum += double
                });
            assert_eq!(sums.filter(|window| window.2 == 90).count().and(late.count()).run()?, (200, 0));
            Ok(())
        });
    });
}

#[test]
fn a_job_with_endless_look_ups_on_two_branches_starts_and_stops() {
    on_threads(|lab| {
        let program = |net: &Network| {
            let (pipeline, set, seen) = (Pipeline::new(net), Set::<u64>::new(net)?, Cell::new([false; 2]));
            let branch =
                |side: usize| pipeline.generate(|_| 0_u64..).map(move |key| (key, side)).lookup(&set);
            let note = |(_, (side, _))| seen.update(|seen| std::array::from_fn(|it| seen[it] || it == side));
            branch(0).union(branch(1)).for_each(note).stop_when(|| seen.get() == [true; 2]).run()
        };
        lab.fails(2, program, |error| assert_eq!(error.first().kind, ErrorKind::Interrupted));
    });
}
