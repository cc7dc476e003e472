//! Back-pressure, flushing, chaining, and how load is balanced.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use rankflow::sim::{Simulation, work};
use rankflow::{
    Batch, ErrorKind, LoadBalance, Network, Partition, Rank, Receiver, Result, Settings, TaskId, barrier,
    reduce, try_run,
};
use rankflow_tests::{SMALLEST_MEMORY, on_every_transport, smallest};

/// Takes a few records at a time while its gate is open, and checks that they count up from 0.
struct Gated {
    is_open: Rc<Cell<bool>>,
    next: u64,
}

impl Receiver<u64> for Gated {
    type Output = u64;

    fn receive(&mut self, _: TaskId, batch: Batch<'_, u64>) -> Result<usize> {
        let taken = if self.is_open.get() { batch.len().min(1000) } else { 0 };
        assert!(batch[..taken].iter().copied().eq(self.next..self.next + taken as u64));
        self.next += taken as u64;
        Ok(taken)
    }

    fn into_output(self) -> u64 {
        self.next
    }
}

#[test]
fn a_receiver_that_declines_holds_its_senders_back_and_loses_nothing() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (sources, targets) = net.plan(2)?.split_at(1);
            let is_open = Rc::new(Cell::new(false));
            let mut balance = LoadBalance::between(net, &sources, &targets)
                .receive(|_| Ok(Gated { is_open: is_open.clone(), next: 0 }))?;
            let (mut sent, until) = (0, net.now() + Duration::from_millis(50));
            while net.now() < until {
                for source in sources.local() {
                    while balance.try_send(source, &sent)? {
                        sent += 1;
                    }
                }
                net.sleep(Duration::from_millis(1))?;
            }
            // One window, and the buffer that crosses it.
            let most = if net.has_own_process() { 5 * (2 << 20) } else { 9 * (256 << 10) };
            assert!(
                sent * 8 <= most
                    && net.budget().peak() as u64 <= most * 10 / 9
                    && net.budget().spilled() == 0
            );
            barrier(net)?;

            is_open.set(true);
            sources.local().try_for_each(|source| balance.send_all(source, sent..sent + 5000))?;
            let counts =
                balance.finish()?.into_iter().chain(sources.local().map(|source| (source, sent + 5000)));
            let agree =
                reduce(net, net.plan(2)?, TaskId::new(0), counts, |sent, got| u64::from(sent == got))?;
            assert_eq!(agree, net.is_root().then_some(1));
            Ok(())
        });
    });
}

#[test]
fn a_sibling_of_a_declining_task_keeps_receiving() {
    const RECORDS: u64 = 400_000;
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let plan = net.plan_with(3, |task| Rank::new(task.index().min(1)))?;
            let (sources, targets) = plan.split_at(1);
            let (gates, lane) = ([false, true].map(|open| Rc::new(Cell::new(open))), Rc::new(Cell::new(0)));
            let (route, make) = (lane.clone(), |task: TaskId| {
                Ok(Gated { is_open: gates[task.index() - 1].clone(), next: 0 })
            });
            let mut partition =
                Partition::between(net, &sources, &targets).by(move |_: &u64| route.get()).receive(make)?;
            for source in sources.local() {
                let mut stuck = 0;
                while partition.try_send(source, &stuck)? {
                    stuck += 1;
                }
                lane.set(1);
                partition.send_all(source, 0..RECORDS)?;
            }
            if !net.is_root() {
                // Only a target that has not ended has a state.
                net.wait_until(|| partition.states().map(|(task, _)| task.index()).eq([1]))?;
                gates[0].set(true);
            }
            let counts = partition.finish()?;
            assert!(net.is_root() || counts[0].1 > 0 && counts[1].1 == RECORDS);
            Ok(())
        });
    });
}

#[test]
fn a_lone_record_leaves_once_the_flush_interval_has_passed() {
    const INTERVAL: Duration = Duration::from_millis(40);
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (sources, targets) = net.plan(2)?.split_at(1);
            let mut balance =
                LoadBalance::<u8>::between(net, &sources, &targets).flush_interval(INTERVAL).collect()?;
            let buffers_sent = || net.traffic()[1].buffers;
            for source in sources.local() {
                let start = net.now();
                net.progress()?;
                balance.send(source, &7)?;
                net.progress()?;
                assert!(buffers_sent() == 0 || net.now() - start >= INTERVAL, "it left early");
                work(INTERVAL);
                net.progress()?;
                assert_eq!(buffers_sent(), 1);
            }
            assert!(balance.finish()?.iter().all(|(_, records)| *records == [7]));
            Ok(())
        });
    });
}

#[test]
fn a_receiver_that_sends_ten_for_one_stays_within_the_budget() {
    const RECORDS: u64 = 20_000;
    on_every_transport(|lab| {
        for (settings, memory) in [(smallest(), SMALLEST_MEMORY), (Settings::new().memory(4 << 20), 4 << 20)]
        {
            lab.run_with(settings, 3, |net| {
                let plan = net.plan(5)?;
                let count = |count: &mut u64, batch: Batch<(u64, u8)>| *count += batch.len() as u64;
                let (mut downstream, counts) =
                    Partition::between(net, &plan, &plan).fold(|_| 0, count)?.split();
                let mut upstream =
                    LoadBalance::<u64>::between(net, &plan, &plan).for_each(move |task, batch| {
                        downstream.send_all(
                            task,
                            batch.owned().flat_map(|record| (0..10).map(move |copy| (record, copy))),
                        )
                    })?;
                plan.local().try_for_each(|source| upstream.send_all(source, 0..RECORDS / 5))?;
                upstream.finish()?;
                let total = reduce(net, &plan, plan.first(), counts.finish()?, |a, b| a + b)?;
                assert_eq!(total, net.is_root().then_some(10 * RECORDS));
                assert!(net.peak_memory() <= memory && net.budget().spilled() == 0);
                Ok(())
            });
        }
    });
}

#[test]
fn a_rank_ten_times_slower_gets_at_most_a_fifth_of_a_fast_ones_share() {
    let slow = Simulation::new(Settings::new().ranks(3).buffer_size(4096)).slow_down(Rank::new(2), 10);
    for seed in 0..5 {
        let shares = slow.run(seed, |net| {
            let (sources, targets) = net.plan(3)?.split_at(1);
            let mut balance = LoadBalance::<u64>::between(net, &sources, &targets).fold(
                |_| 0,
                |count, batch| {
                    work(Duration::from_micros(batch.len() as u64));
                    *count += batch.len();
                },
            )?;
            sources.local().try_for_each(|source| balance.send_all(source, 0..300_000))?;
            Ok(balance.finish()?.first().map_or(0, |&(_, count)| count))
        });
        let [_, fast, slow] = shares.unwrap()[..] else { panic!("three ranks") };
        assert!(fast + slow == 300_000 && slow * 5 <= fast, "{fast} and {slow}");
    }
}

#[test]
fn a_source_with_one_record_for_each_target_reaches_each() {
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let (sources, targets) = net.plan(8)?.split_at(4);
            let mut balance = LoadBalance::<TaskId>::between(net, &sources, &targets).collect()?;
            for _ in targets.iter() {
                sources.local().try_for_each(|source| balance.send(source, &source))?;
            }
            for (_, mut senders) in balance.finish()? {
                senders.sort();
                assert_eq!(senders, sources.as_slice());
            }
            Ok(())
        });
    });
}

#[test]
fn round_robin_is_the_same_on_every_run() {
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let (sources, targets) = net.plan(5)?.split_at(2);
            let mut balance =
                LoadBalance::<(TaskId, usize)>::between(net, &sources, &targets).round_robin().collect()?;
            sources
                .local()
                .try_for_each(|source| balance.send_all(source, (0..3000).map(|n| (source, n))))?;
            for (target, records) in balance.finish()? {
                assert_eq!(records.len(), 2000);
                assert!(
                    records
                        .iter()
                        .all(|(source, n)| Some((source.index() + n) % 3) == targets.position(target))
                );
            }
            Ok(())
        });
    });
}

#[test]
fn a_program_can_own_its_event_loop() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (plan, own) = (net.plan(2)?, TaskId::new(net.rank().index()));
            let mut partition = Partition::<Vec<u8>>::between(net, &plan, &plan)
                .by(|bytes| bytes.len() % 2)
                .fold(|_| 0, |count, batch| *count += batch.len())?;
            for size in 0..100 {
                while !partition.try_send(own, &vec![1; size * 101])? {
                    net.progress()?;
                    std::thread::yield_now();
                }
            }
            partition.end();
            while !partition.is_complete() {
                net.progress()?;
                std::thread::yield_now();
            }
            assert_eq!(partition.finish()?, [(own, 100)]);
            Ok(())
        });
    });
}

#[test]
fn misuse_is_an_error_that_names_the_cause() {
    let refusals = try_run(smallest().ranks(1), |net| {
        let plan = net.plan(2)?;
        let (sources, targets) = plan.split_at(1);
        let mut partition = Partition::<usize>::between(net, &sources, &targets).by(|&at| at).collect()?;
        let mut errors = vec![
            partition.send(TaskId::new(1), &0).unwrap_err(),
            partition.send(plan.first(), &5).unwrap_err(),
            net.plan_with(2, |_| Rank::new(3)).unwrap_err(),
            plan.select([plan.first(); 2]).unwrap_err(),
            LoadBalance::<u8>::between(net, &plan, &plan.split_at(0).0).collect().err().unwrap(),
            LoadBalance::<u8>::between(net, &plan, net.plan(1000)?).collect().err().unwrap(),
        ];
        partition.end();
        errors.push(partition.send(plan.first(), &0).unwrap_err());
        partition.finish().map(|_| errors)
    });
    let expected = [
        "task 1 is not a source on rank 0 of the partition opened at",
        "there is no target 5 among the 1 of",
        "task 0 is placed on rank 3, but the last rank is 0",
        "task 0 is selected twice",
        "a load_balance needs at least one target task",
        "raise RANKFLOW_MEMORY from 512.0 KiB",
        "already ended its part",
    ];
    for (error, expected) in refusals.unwrap()[0].iter().zip(expected) {
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_receiver_may_not_pump() {
    let pump_inside = |net: &Network| {
        let (plan, inner) = (net.plan(1)?, net.clone());
        let mut balance =
            LoadBalance::<u8>::between(net, &plan, &plan).for_each(move |_, _| inner.progress().map(drop))?;
        balance.send(plan.first(), &0)?;
        balance.finish()
    };
    assert_eq!(try_run(Settings::new().ranks(1), pump_inside).unwrap_err().first().kind, ErrorKind::Usage);
}
