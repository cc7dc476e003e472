//! Programs of many jobs, and loops with a state of their own.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rankflow::{Batch, Error, Partition, Result, Settings, sim};
use rankflow_tests::{SMALLEST_MEMORY, seeds};

use super::{Site, budgets, slowly};

const ROUNDS: u64 = 12;

#[test]
fn a_loop_of_jobs_goes_on_with_its_cached_sets_whether_or_not_it_names_them() {
    for seed in seeds(40) {
        Site::new().survive(seed, &budgets(SMALLEST_MEMORY), |net, site| {
            let pipeline = site.pipeline(net, 3)?;
            let steps =
                pipeline.iter(0..300_u64).map(|key| (key, key % 5)).partition_by_key().cache().run()?;
            let mut rounds = pipeline.rounds()?;
            let (first, mut total) = rounds.saved("place")?.unwrap_or((0, 0));
            let mut values = match rounds.saved_set("values")? {
                Some(values) => values,
                None => steps.stream().map_values(|_| 0_u64).cache().run()?,
            };
            for round in first..ROUNDS {
                values = values
                    .stream()
                    .join(steps.stream())
                    .map_values(|(value, step)| value + step)
                    .cache()
                    .run()?;
                total += values.stream().inspect(slowly).values().reduce(|a, b| a + b).run()?.unwrap_or(0);
                if seed % 2 == 0 {
                    rounds.end(|state| {
                        state.save("place", &(round + 1, total)).and(state.save_set("values", &values))
                    })?;
                }
            }
            assert_eq!(total, 600 * ROUNDS * (ROUNDS + 1) / 2, "seed {seed}");
            assert_eq!(values.stream().filter(|pair| pair.1 == ROUNDS * (pair.0 % 5)).count().run()?, 300);
            Ok(())
        });
    }
}

#[test]
fn a_loop_of_raw_operations_gets_each_tasks_state_back_on_other_ranks() {
    let mut plain = [1_u64, 2, 3, 4, 5];
    (0..ROUNDS).for_each(|_| plain = std::array::from_fn(|task| 2 * plain[task] + plain[(task + 4) % 5]));
    let mut resumed = 0;
    for seed in seeds(40) {
        resumed += Site::new().survive(seed, &budgets(SMALLEST_MEMORY), |net, site| {
            let pipeline = site.pipeline(net, 5)?;
            let (tasks, mut rounds) = (pipeline.tasks(), pipeline.rounds()?);
            let start = |task| Ok((task, rounds.saved_on(task, "cell")?.unwrap_or(task.index() as u64 + 1)));
            let mut cells: BTreeMap<_, _> = tasks.local().map(start).collect::<Result<_>>()?;
            for round in rounds.saved("round")?.unwrap_or(0)..ROUNDS {
                let ring = Partition::between(net, tasks, tasks).by(|letter: &[u64; 2]| letter[0] as usize);
                let mut ring = ring.fold(|_| 0, |got, letters: Batch<[u64; 2]>| *got += letters[0][1])?;
                cells
                    .iter()
                    .try_for_each(|(&task, &cell)| ring.send(task, &[(task.index() as u64 + 1) % 5, cell]))?;
                ring.finish()?
                    .into_iter()
                    .for_each(|(task, got)| _ = cells.insert(task, 2 * cells[&task] + got));
                sim::work(Duration::from_micros(100));
                rounds.end(|state| {
                    cells.iter().try_for_each(|(&task, cell)| state.save_on(task, "cell", cell))?;
                    state.save("round", &(round + 1))
                })?;
            }
            assert!(cells.iter().all(|(task, &cell)| cell == plain[task.index()]), "seed {seed}");
            Ok(())
        });
    }
    assert!(resumed > 10, "only {resumed} runs were resumed");
}

#[test]
fn a_restart_does_only_the_rounds_and_records_since_its_checkpoint() {
    let (site, rounds_run, records) = (Site::new(), AtomicU64::new(0), AtomicU64::new(0));
    let run = |ranks, fails_at| {
        site.run(Settings::new().ranks(ranks), |net| {
            let pipeline = site.pipeline(net, 2)?;
            let numbers = pipeline
                .iter(0..1000)
                .inspect(|_| _ = records.fetch_add(1, Ordering::Relaxed))
                .cache()
                .run()?;
            let mut rounds = pipeline.rounds()?;
            for round in rounds.saved("round")?.unwrap_or(0)..100_u64 {
                if round == fails_at {
                    return Err(Error::msg("it is time"));
                }
                rounds_run.fetch_add(net.is_root().into(), Ordering::Relaxed);
                assert_eq!(numbers.stream().inspect(slowly).count().run()?, 1000);
                rounds.end(|state| state.save("round", &(round + 1)))?;
            }
            Ok(())
        })
    };
    run(2, 90).unwrap_err();
    run(3, 100).unwrap();
    assert!(
        (100..110).contains(&rounds_run.load(Ordering::Relaxed)) && records.into_inner() == 1000,
        "{rounds_run:?}"
    );
}

#[test]
fn a_round_gives_back_only_the_names_and_types_that_it_saved() {
    let site = Site { every: Duration::ZERO, ..Site::new() };
    let run = |read: fn(&rankflow::pipeline::Rounds) -> Result<()>| {
        let program = |net: &rankflow::Network| {
            let mut rounds = site.pipeline(net, 2)?.rounds()?;
            read(&rounds)
                .and_then(|()| (0..9).try_for_each(|_| rounds.end(|state| state.save("step", &7_u32))))?;
            Err(Error::msg("it is time"))
        };
        site.run(Settings::new().ranks(2), program).unwrap_err().to_string()
    };
    assert!(
        run(|rounds| rounds.saved::<u32>("step").map(|saved| assert_eq!(saved, None))).contains("it is time")
    );
    assert!(run(|rounds| rounds.saved::<f32>("step").map(drop)).contains("its \"step\" is a u32, not a f32"));
    assert!(run(|_| Ok(())).contains("has saved \"step\", and goes on without it"));
    assert!(run(|rounds| rounds.saved::<u32>("stop").map(drop)).contains("has saved no \"stop\""));
    assert!(
        run(|rounds| rounds.saved::<u32>("step").map(|saved| assert_eq!(saved, Some(7))))
            .contains("it is time")
    );
}

#[test]
fn a_round_that_is_longer_than_the_interval_is_never_done_twice() {
    let site = Site::new();
    for expected in 0..3_u32 {
        let error = site.run(Settings::new().ranks(2), |net| {
            let mut rounds = site.pipeline(net, 2)?.rounds()?;
            assert_eq!(rounds.saved("round")?.unwrap_or(0_u32), expected);
            sim::work(10 * site.every);
            rounds.end(|state| state.save("round", &(expected + 1)))?;
            Err(Error::msg("it is time"))
        });
        assert!(error.unwrap_err().to_string().contains("it is time"));
    }
}
