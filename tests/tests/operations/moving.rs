//! Direct, broadcast, gather, allgather and keyed partition.

use rankflow::{
    AllGather, Broadcast, Direct, Gather, KeyedPartition, Network, Partition, Rank, Result, TaskId,
    allgather, broadcast, gather,
};
use rankflow_tests::{SMALLEST_MEMORY, on_every_transport, smallest};

use crate::case::{Case, for_cases, log, without_sources};

#[test]
fn direct_and_broadcast_deliver_each_round_in_order() {
    on_every_transport(|lab| {
        for_cases(lab, 18, |net, case| {
            let pairs = case.sources.len().min(case.targets.len());
            let (sources, targets) = (case.sources.split_at(pairs).0, case.targets.split_at(pairs).0);
            let from = |source, round| {
                Vec::from_iter(case.words(source, round).into_iter().map(|word| (source, word)))
            };
            let direct = Direct::between(net, &sources, &targets).receive(log)?;
            let checked = case.check(&sources, direct, |target, round, seen| {
                assert_eq!(seen, from(sources.as_slice()[targets.position(target).unwrap()], round));
            })?;
            assert_eq!(checked, targets.local().count());

            let source = sources.as_slice()[0];
            let broadcast = Broadcast::between(net, source, &case.targets)?.receive(log)?;
            let checked = case.check(&sources.split_at(1).0, broadcast, |_, round, seen| {
                assert_eq!(seen, from(source, round));
            })?;
            assert_eq!(checked, case.targets.local().count());
            Ok(())
        });
    });
}

#[test]
fn gathers_are_ordered_as_a_batch_and_name_their_sources_as_a_stream() {
    on_every_transport(|lab| {
        for_cases(lab, 18, |net, case| {
            let Case { sources, targets, .. } = case;
            let target = targets.as_slice()[0];
            let as_batch =
                |_, round, seen| assert_eq!(without_sources(seen), without_sources(case.all_words(round)));
            let as_stream = |_, round, seen| assert_eq!(case.by_source(seen), case.all_words(round));
            let checked = [
                case.check(sources, Gather::between(net, sources, target)?.receive(log)?, as_batch)?,
                case.check(
                    sources,
                    Gather::between(net, sources, target)?.streaming().receive(log)?,
                    as_stream,
                )?,
                case.check(sources, AllGather::between(net, sources, targets).receive(log)?, as_batch)?,
                case.check(
                    sources,
                    AllGather::between(net, sources, targets).streaming().receive(log)?,
                    as_stream,
                )?,
            ];
            let (one, all) = (usize::from(targets.is_local(target)), targets.local().count());
            assert_eq!(checked, [one, one, all, all]);
            one_call_forms(net, case)
        });
    });
}

fn one_call_forms(net: &Network, case: &Case) -> Result<()> {
    let all = without_sources(case.all_words(0));
    let own = || case.all_words(0).into_iter().filter(|(source, _)| case.plan.is_local(*source));
    let target = case.targets.as_slice()[0];
    assert_eq!(gather(net, &case.sources, target, own())?, case.plan.is_local(target).then(|| all.clone()));
    assert_eq!(allgather(net, &case.sources, own())?, all);
    assert_eq!(allgather::<String>(net, &case.plan.filter(|_| false), [])?, [""; 0]);
    let from = Rank::new(case.seed as usize % net.ranks());
    assert_eq!(broadcast(net, from, Some(format!("from {}", net.rank())))?, format!("from {from}"));
    Ok(())
}

#[test]
fn a_keyed_partition_follows_the_hash_the_range_or_the_function() {
    on_every_transport(|lab| {
        for_cases(lab, 12, |net, case| {
            let (Case { sources, targets, .. }, count) = (case, case.targets.len());
            let open = || KeyedPartition::<String, String>::between(net, sources, targets);
            let bounds: Vec<_> = (1..count).map(|bound| (bound * 9 / count).to_string()).collect();
            let mut hashed = open().receive(log)?;
            let mut ranged = open().by_range(bounds.clone())?.receive(log)?;
            let mut chosen = open().by(move |key| key.parse::<usize>().unwrap() % count).receive(log)?;
            let pairs = || {
                let split =
                    |word: String| word.split_once('.').map(|(key, value)| (key.into(), value.into()));
                case.all_words(0).into_iter().map(move |(source, word)| (source, split(word).unwrap()))
            };
            for (source, pair) in pairs().filter(|(source, _)| sources.is_local(*source)) {
                let (key, value): &(String, String) = &pair;
                hashed.send_pair(source, key, value)?;
                ranged.send(source, &pair)?;
                while !chosen.try_send_pair(source, key, value)? {
                    net.progress()?;
                }
            }
            let check = |logs: Vec<(TaskId, Vec<Vec<_>>)>, position: &dyn Fn(&str) -> usize| {
                assert_eq!(logs.len(), targets.local().count());
                for (target, rounds) in logs {
                    let expected =
                        pairs().filter(|(_, (key, _))| targets.as_slice()[position(key)] == target);
                    assert_eq!(case.by_source(rounds.concat()), Vec::from_iter(expected));
                }
            };
            check(hashed.finish()?, &|key| Partition::<String>::position_of(key, count).unwrap());
            check(ranged.finish()?, &|key| bounds.iter().filter(|bound| bound.as_str() <= key).count());
            check(chosen.finish()?, &|key| key.parse::<usize>().unwrap() % count);
            Ok(())
        });
    });
}

#[test]
fn an_allgather_over_256_tasks_ends_with_the_smallest_pool() {
    on_every_transport(|lab| {
        // A rank's 64 targets need 1 KiB each of the quarter that open operations share.
        lab.run_with(smallest().memory(600 << 10), 4, |net| {
            let plan = net.plan(256)?;
            for is_stream in [false, true] {
                let builder = AllGather::<u64>::between(net, &plan, &plan);
                let mut all = if is_stream { builder.streaming() } else { builder }.collect()?;
                plan.local().try_for_each(|task| all.send(task, &(task.index() as u64)))?;
                let gathered = all.finish()?;
                assert_eq!(gathered.len(), 64);
                for (_, mut numbers) in gathered {
                    if is_stream {
                        numbers.sort_unstable();
                    }
                    assert!(numbers.into_iter().eq(0..256));
                }
            }
            Ok(())
        });
    });
}

#[test]
fn a_gather_of_more_than_the_budget_spills_and_keeps_its_order() {
    const EACH: u64 = SMALLEST_MEMORY as u64 / 8;
    on_every_transport(|lab| {
        lab.run_with(smallest().buffer_size(4096), 2, |net| {
            let plan = net.plan_round_robin(6)?;
            let mut all = Gather::<u64>::between(net, &plan, plan.first())?.fold(
                |_| 0,
                |next, numbers| {
                    numbers.iter().for_each(|&number| assert_eq!(number, std::mem::replace(next, number + 1)))
                },
            )?;
            for source in plan.iter().rev().filter(|&source| plan.is_local(source)) {
                all.send_all(source, (0..EACH).map(|n| source.index() as u64 * EACH + n))?;
            }
            for (_, count) in all.finish()? {
                assert_eq!(count, 6 * EACH);
                assert!(net.budget().spilled() > 4 * SMALLEST_MEMORY as u64);
            }
            assert!(net.peak_memory() <= SMALLEST_MEMORY);
            Ok(())
        });
    });
}

#[test]
fn send_to_names_a_task_and_a_round_can_return_a_value() {
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let plan = net.plan_round_robin(7)?;
            let (sources, targets) = (plan.split_at(5).0, plan.select([6, 2, 4].map(TaskId::new))?);
            let mut post = Partition::<(TaskId, TaskId)>::between(net, &sources, &targets).collect()?;
            for round in 1..4 {
                let mut sent = 0;
                for mut out in post.sources() {
                    for target in targets.iter().flat_map(|target| vec![target; round]) {
                        out.send_to(target, &(out.task(), target))?;
                        sent += 1;
                    }
                    let error = out.send_to(TaskId::new(0), &(out.task(), out.task())).unwrap_err();
                    assert!(error.to_string().contains("task 0 is not a target"), "{error}");
                }
                assert_eq!(post.finish_round_with(sent, |a, b| a + b)?, 15 * round);
                let states = post.take_states();
                assert!(states.iter().map(|(target, _)| *target).eq(targets.local()));
                for (target, mut letters) in states {
                    letters.sort_unstable();
                    assert!(
                        letters
                            .into_iter()
                            .eq(sources.iter().flat_map(|source| vec![(source, target); round]))
                    );
                }
            }
            post.finish().map(drop)
        })
    });
}
