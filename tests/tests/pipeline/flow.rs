//! Stages run at once, hold each other back, and keep to the budget.

use std::cell::Cell;
use std::sync::mpsc;
use std::time::Duration;

use rankflow::pipeline::Pipeline;
use rankflow::sim::{self, Simulation};
use rankflow::{Network, Result, Settings, allreduce};
use rankflow_tests::{SMALLEST_MEMORY, on_every_transport, smallest};

fn small() -> Settings {
    smallest().buffer_size(4096)
}

#[test]
fn a_slow_stage_holds_back_the_source_and_its_endless_flat_map() {
    Simulation::new(small().ranks(1))
        .check(0..3, |net| {
            let (made, taken) = (Cell::new(0_u64), Cell::new(0));
            let many = |_| (0..400_000_u64).inspect(|_| made.set(made.get() + 1));
            let slowly = |_| {
                taken.set(taken.get() + 1);
                assert!(made.get() - taken.get() < 60_000);
                if taken.get() % 10_000 == 0 {
                    sim::work(Duration::from_millis(5));
                }
            };
            let pipeline = Pipeline::with_tasks(net, 2)?;
            pipeline
                .iter([()])
                .flat_map(many)
                .rebalance()
                .flat_map(|one| [one])
                .rebalance()
                .for_each(slowly)
                .run()?;
            assert_eq!((taken.get(), net.budget().spilled()), (400_000, 0));
            Ok(())
        })
        .unwrap();
}

fn cache_beyond_memory(net: &Network) -> Result<()> {
    const COUNT: u64 = 100_000;
    let pairs = Pipeline::with_tasks(net, 4)?.iter(0..COUNT).map(|number| (number % 100, number));
    let cached = pairs.partition_by_key().cache().run()?;
    assert!(net.budget().spilled() > 0 && net.budget().used() > SMALLEST_MEMORY / 8);

    let sent = || {
        net.traffic()
            .iter()
            .enumerate()
            .filter(|&(to, _)| to != net.rank().index())
            .map(|(_, to)| to.bytes)
            .sum::<u64>()
    };
    let before = sent();
    for _ in 0..2 {
        let sums = cached.stream().partition_by_key().group_by_key(|_, values| values.sum::<u64>());
        let job = sums.map(|(_, sum)| sum).reduce(|a, b| a + b);
        assert!(!job.to_string().contains("partition_by_key"));
        assert_eq!(job.run()?, Some(COUNT * (COUNT - 1) / 2));
    }
    assert!(sent() - before < COUNT / 10, "no pair went to another rank");
    assert!(net.peak_memory() <= SMALLEST_MEMORY, "{}", net.peak_memory());
    drop(cached);
    assert!(net.budget().used() < SMALLEST_MEMORY / 16);
    Ok(())
}

#[test]
fn a_cache_spills_and_stays_partitioned() {
    on_every_transport(|lab| lab.run_with(small(), 2, cache_beyond_memory));
}

/// Task 0's source gives its next record only when its last has been round both ranks.
#[test]
fn a_source_that_waits_does_not_stop_its_rank() {
    let program = |net: &Network| {
        let (answer, asked) = mpsc::channel();
        let mut asked = Some(asked);
        let numbers = Pipeline::new(net).blocking(|task| {
            let answers = asked.take().filter(|_| task.index() == 0).into_iter();
            answers.flat_map(|asked| std::iter::once(0_u64).chain(asked.into_iter().take(20)))
        });
        let mut last = 0;
        let reply = |number: u64| {
            last = number;
            let _ = answer.send(number + 1);
        };
        numbers.rebalance().gather_streaming().for_each(reply).run()?;
        let plan = net.plan(net.ranks())?;
        allreduce(net, &plan, plan.local().map(|task| (task, last)), u64::max)
    };
    assert_eq!(rankflow::try_run(Settings::new().ranks(2), program).unwrap(), [Some(20); 2]);
}
