//! Containers in checkpoints.

use std::time::Duration;

use rankflow::containers::{Array, Counter, DisjointSet, MultiMap};
use rankflow::{Result, Settings, sim};
use rankflow_tests::{SMALLEST_MEMORY, seeds};

use super::{Site, budgets, slowly};

#[test]
fn a_loop_gets_its_containers_back_on_other_ranks() {
    let mut resumed = 0;
    for seed in seeds(30) {
        resumed += Site::new().survive(seed, &budgets(SMALLEST_MEMORY), |net, site| {
            let pipeline = site.pipeline(net, 3)?;
            let (array, sets) = (Array::cyclic(net, 40, |_| 1_u64)?, DisjointSet::<u64>::new(net)?);
            let add = array.updater::<u64>(net, |sum, more| *sum += more)?;
            let (lists, mut rounds) = (MultiMap::<u8, u64>::new(net)?, pipeline.rounds()?);
            rounds.restore("lists", &lists)?;
            rounds.restore("array", &array).and(rounds.restore("sets", &sets))?;
            for round in rounds.saved("round")?.unwrap_or(0_u64)..12 {
                array.for_each(|index, element| add.update((index + 1) % 40, element))?;
                sets.union(&round, &(round + 2))?;
                (0..3).filter(|_| net.is_root()).try_for_each(|key| lists.insert(&key, &round))?;
                sim::work(Duration::from_micros(100));
                rounds.end(|state| {
                    state.save_container("array", &array).and(state.save_container("lists", &lists))?;
                    state.save_container("sets", &sets).and(state.save("round", &(round + 1)))
                })?;
            }
            net.quiet()?;
            assert_eq!(lists.get_all(0..3)?, [(); 3].map(|()| Vec::from_iter(0..12)), "seed {seed}");
            assert_eq!(array.get_all(0..40)?, [1 << 12; 40], "seed {seed}");
            assert_eq!(Vec::from_iter(sets.sizes()?.top(3)?.iter().map(|set| set.1)), [7, 7], "seed {seed}");
            Ok(())
        });
    }
    assert!(resumed > 0);
}

#[test]
fn jobs_fill_containers_once_and_read_them_as_they_were() {
    for seed in seeds(30) {
        Site::new().survive(seed, &budgets(SMALLEST_MEMORY), |net, site| {
            let (pipeline, counts) = (site.pipeline(net, 3)?, Counter::<u64>::new(net)?);
            pipeline
                .iter(0..900_u64)
                .inspect(slowly)
                .map(|number| number % 300)
                .insert_into(&counts)
                .run()?;
            assert_eq!(counts.len()?, 300, "seed {seed}");
            let found = pipeline.entries(&counts)?.inspect(slowly).lookup(&counts);
            found.map(|(key, (count, same))| (key, count * same)).insert_into(&counts).run()?;
            let entries = pipeline.entries(&counts)?.inspect(slowly);
            assert_eq!(entries.filter(|entry| entry.1 == 12).count().run()?, 300, "seed {seed}");
            Ok(())
        });
    }
}

#[test]
fn a_step_that_posts_is_refused() {
    let site = Site::new();
    let error = site.run(Settings::new().ranks(2), |net| {
        let counts = Counter::<u64>::new(net)?;
        site.pipeline(net, 2)?.iter(0..9_u64).try_for_each(|number| counts.insert(&number)).run()
    });
    assert!(error.unwrap_err().to_string().contains("end a stream with `insert_into`"));
}

#[test]
fn a_loop_that_leaves_out_a_container_which_it_changes_is_refused() {
    type Counts = Counter<u64>;
    let run = |body: fn(&Counts, Counts) -> Result<Option<Counts>>| {
        let site = Site::new();
        site.run(Settings::new().ranks(2), |net| {
            let old = Counter::new(net)?;
            old.insert(&0)?;
            let mut rounds = site.pipeline(net, 2)?.rounds()?;
            let _kept = body(&old, Counter::new(net)?)?;
            sim::work(Duration::from_millis(1));
            rounds.end(|_| Ok(()))
        })
    };
    run(|old, new| new.insert(&old.get(&0)?).map(|()| None)).unwrap();
    for refused in [run(|old, _| old.insert(&1).map(|()| None)), run(|_, new| Ok(Some(new)))] {
        assert!(
            refused.unwrap_err().to_string().contains("this loop has made or changed the counter opened at")
        );
    }
}

#[test]
fn a_loop_that_changes_a_container_of_another_group_is_refused() {
    let site = Site::new();
    let refused = site.run(Settings::new().ranks(2), |net| {
        let counts = Counter::<u64>::new(&net.split(|rank| rank.index())?)?;
        let mut rounds = site.pipeline(net, 2)?.rounds()?;
        counts.insert(&1)?;
        sim::work(Duration::from_millis(1));
        rounds.end(|_| Ok(()))
    });
    assert!(refused.unwrap_err().to_string().contains("open it on the pipeline's group"));
}

#[test]
fn a_loop_that_only_reads_a_disjoint_set_need_not_save_it() {
    let site = Site::new();
    let ran = site.run(Settings::new().ranks(2), |net| {
        let sets = DisjointSet::<u64>::new(net)?;
        (0..500).try_for_each(|member| sets.union(&member, &(member + 1)))?;
        let mut rounds = site.pipeline(net, 2)?.rounds()?;
        assert_eq!(sets.sizes()?.len()?, 1);
        sim::work(Duration::from_millis(1));
        rounds.end(|_| Ok(()))
    });
    ran.unwrap();
}
