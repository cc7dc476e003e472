//! Every record arrives once and in order, and every operation ends.

use std::collections::BTreeMap;

use rankflow::{Batch, LoadBalance, Network, Partition, Receiver, Result, Settings, TaskId, barrier, reduce};
use rankflow_tests::{SMALLEST_MEMORY, on_every_transport, on_up_to, placed, smallest};

fn pattern(seed: usize, size: usize) -> Vec<u8> {
    (0..size).map(|at| (at * 31 + at / 251 + seed) as u8).collect()
}

/// Keeps what each source sent, in order.
#[derive(Default)]
struct BySource<T>(BTreeMap<TaskId, Vec<T>>);

impl<T: rankflow::Record> Receiver<T> for BySource<T> {
    type Output = BTreeMap<TaskId, Vec<T>>;

    fn receive(&mut self, source: TaskId, batch: Batch<'_, T>) -> Result<usize> {
        let count = batch.len();
        self.0.entry(source).or_default().extend(batch.owned());
        Ok(count)
    }

    fn into_output(self) -> Self::Output {
        self.0
    }
}

#[test]
fn messages_larger_than_the_pool_cross_in_all_directions_at_once() {
    let exchange = |size: usize| {
        move |net: &Network| {
            let plan = net.plan(net.ranks())?;
            let mut all = LoadBalance::between(net, &plan, &plan)
                .round_robin()
                .receive(|_| Ok(BySource::<Vec<u8>>::default()))?;
            for source in plan.local() {
                plan.iter().try_for_each(|_| all.send(source, &pattern(source.index(), size)))?;
            }
            for (_, received) in all.finish()? {
                assert!(
                    received
                        .into_iter()
                        .eq(plan.iter().map(|source| (source, vec![pattern(source.index(), size)])))
                );
            }
            Ok(())
        }
    };
    on_every_transport(|lab| {
        lab.run_with(smallest(), 3, exchange(SMALLEST_MEMORY / 4));
        lab.run_with(smallest().relay_above(1), 4, exchange(SMALLEST_MEMORY / 4));
        lab.run_with(Settings::new().memory(8 << 20).buffer_size(128 << 10), 2, exchange(3 << 20));
        lab.run_with(Settings::new(), 2, exchange(3 << 20));
    });
}

#[test]
fn operations_end_when_sources_are_silent_and_ranks_have_no_task() {
    on_every_transport(|lab| {
        for ranks in 1..=4 {
            lab.run(ranks, |net| {
                let plan = net.plan_with(4, |task| rankflow::Rank::new(task.index() % 2 * (ranks - 1)))?;
                let (sources, targets) = plan.split_at(2);
                let mut balance = LoadBalance::<u8>::between(net, &sources, &targets)
                    .fold(|_| 0, |seen, batch| *seen += batch.len())?;
                let silent = Partition::<String>::between(net, &sources, &targets).collect()?;
                if plan.is_local(plan.first()) {
                    balance.send(plan.first(), &1)?;
                }
                assert!(silent.finish()?.iter().all(|(_, words)| words.is_empty()));
                let total = reduce(net, &targets, plan.first(), balance.finish()?, |a, b| a + b)?;
                assert_eq!(total, net.is_root().then_some(1));
                assert_eq!(reduce::<u8>(net, &sources, plan.first(), [], |a, _| a)?, None);
                Ok(())
            });
        }
    });
}

#[test]
fn results_are_the_same_on_any_ranks_and_placement() {
    let words = |source: TaskId| {
        (0..300).map(move |n| format!("{}{}", "w".repeat(n % 7 * 50), n * source.index() % 97))
    };
    on_up_to(7, |lab| {
        for (ranks, placement) in [(1, 0), (2, 0), (2, 1), (3, 2), (7, 0), (7, 5)] {
            lab.run(ranks, |net| {
                let plan = placed(net, 9, placement)?;
                let (sources, targets) =
                    (plan.filter(|task| task.index() < 6), plan.filter(|task| task.index() >= 4));
                let mut partition = Partition::between(net, &sources, &targets)
                    .receive(|_| Ok(BySource::<String>::default()))?;
                sources.local().try_for_each(|source| partition.send_all(source, words(source)))?;
                for (target, received) in partition.finish()? {
                    let is_mine = |word: &String| {
                        Partition::<String>::position_of(word, targets.len()).ok() == targets.position(target)
                    };
                    for source in sources.iter() {
                        let expected: Vec<_> = words(source).filter(is_mine).collect();
                        assert_eq!(received.get(&source).cloned().unwrap_or_default(), expected);
                    }
                }
                Ok(())
            });
        }
    });
}

#[test]
fn a_float_sum_has_the_same_bits_on_any_ranks() {
    fn tree(values: &[f64]) -> f64 {
        match values.split_at(values.len().next_power_of_two() / 2) {
            ([], [value]) => *value,
            (left, right) => tree(left) + tree(right),
        }
    }
    let values = [1e16, 1.0, -1e16, 1.0, 0.1, 0.2, 0.3, 1e-9, 7.0, -3e8, 3e8, 0.7, 1e-3];
    assert_ne!(tree(&values), values.iter().sum::<f64>(), "the order must matter");
    on_up_to(7, |lab| {
        for ranks in 1..=7 {
            lab.run(ranks, |net| {
                let plan = placed(net, 13, ranks as u64)?;
                let (own, target) = (plan.local().map(|task| (task, values[task.index()])), TaskId::new(5));
                let sum = reduce(net, &plan, target, own, |a, b| a + b)?;
                assert_eq!(sum.map(f64::to_bits), plan.is_local(target).then(|| tree(&values).to_bits()));
                Ok(())
            });
        }
    });
}

#[test]
fn records_for_an_operation_that_a_slow_rank_has_not_opened_are_kept() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (fast, slow) = net.plan(2)?.split_at(1);
            if !net.is_root() {
                net.sleep(std::time::Duration::from_millis(30))?;
            }
            for operation in 0..20_u32 {
                let mut balance = LoadBalance::between(net, &fast, &slow).collect()?;
                fast.local().try_for_each(|source| balance.send_all(source, operation..operation + 5))?;
                assert!(
                    balance.finish()?.iter().all(|(_, got)| got.iter().copied().eq(operation..operation + 5))
                );
            }
            barrier(net)
        });
    });
}

#[test]
fn a_hundred_thousand_operations_in_turn_leak_nothing() {
    on_every_transport(|lab| {
        // The simulator's three seeds take it through 30,000.
        let operations = if lab.is_simulated() { 10_000 } else { 100_000 };
        lab.run_with(smallest(), 2, |net| {
            let (sources, targets) = net.plan(2)?.split_at(1);
            for operation in 0..operations {
                let mut balance = LoadBalance::<u32>::between(net, &sources, &targets).collect()?;
                sources.local().try_for_each(|source| balance.send(source, &operation))?;
                assert!(balance.finish()?.iter().all(|(_, got)| *got == [operation]));
            }
            net.progress()?;
            assert_eq!((net.budget().used(), net.budget().spilled()), (0, 0));
            Ok(())
        });
    });
}

#[test]
fn two_hundred_open_operations_stay_within_the_budget() {
    const MEMORY: usize = 8 << 20;
    on_every_transport(|lab| {
        for settings in [Settings::new(), smallest()] {
            lab.run_with(settings.memory(MEMORY), 3, |net| {
                let (plan, own) = (net.plan(3)?, TaskId::new(net.rank().index()));
                let open = |_| {
                    Partition::<u64>::between(net, &plan, &plan)
                        .fold(|_| 0, |sum, batch| *sum += batch.iter().sum::<u64>())
                };
                let mut operations = (0..200).map(open).collect::<Result<Vec<_>>>()?;
                for value in 0..300 {
                    operations.iter_mut().try_for_each(|operation| operation.send(own, &value))?;
                }
                let mut sums = Vec::new();
                for operation in operations.into_iter().rev() {
                    sums.extend(operation.finish()?);
                }
                let total = reduce(net, &plan, plan.first(), sums, |a, b| a + b)?;
                assert_eq!(total, net.is_root().then_some(200 * 3 * (299 * 300 / 2)));
                assert!(net.peak_memory() <= MEMORY, "{} bytes", net.peak_memory());
                Ok(())
            });
        }
    });
}

#[test]
#[ignore = "slow, and takes 6 GB"]
fn one_message_of_two_and_a_half_gibibytes_crosses() {
    const WORDS: u64 = (5 << 29) / 8;
    on_up_to(2, |lab| {
        if lab.is_simulated() {
            return;
        }
        lab.run_with(Settings::new(), 2, |net| {
            let (sources, targets) = net.plan(2)?.split_at(1);
            let mut balance = LoadBalance::<Vec<u64>>::between(net, &sources, &targets)
                .fold(|_| false, |intact, batch| *intact = batch[0].iter().copied().eq(0..WORDS))?;
            sources.local().try_for_each(|source| balance.send(source, &Vec::from_iter(0..WORDS)))?;
            assert!(balance.finish()?.iter().all(|&(_, intact)| intact));
            Ok(())
        });
    });
}
